// The Files tab: the chosen runs' pictures, with a slider over their steps, and a table of their
// other files to preview or download.

import { box, button, fill, make, notice, span, swatch, table, whenChanged } from "./dom.js";
import { nameOf } from "./fields.js";
import { compareText, formatBytes } from "./format.js";
import { chosenRuns, colours } from "./runs.js";
import { descriptionOf, source } from "./source.js";

const previewBytesMax = 2 ** 20;
const shownMax = 300;
/** By experiment and name: the picture that the slider was left at, unless that was the newest. */
const positions = new Map();

function extensionOf(file) {
  return (file.extension ?? file.name).split(".").at(-1).toLowerCase();
}

function isPicture(run, file) {
  const looksLikeOne =
    file.type === "image" ||
    ["png", "jpg", "jpeg", "gif", "webp", "bmp", "svg"].includes(extensionOf(file));
  return looksLikeOne && !file.uri && source.fileAddress(run.key, file) !== undefined;
}

function popUp(title, content) {
  const dialog = make("dialog", { onclose: () => dialog.remove() });
  fill(
    dialog,
    box(
      "row",
      make("h2", {}, title),
      button("Close", () => dialog.close()),
    ),
    content,
  );
  document.body.append(dialog);
  dialog.showModal();
}

/**
 * Shows a file in a dialog. Stored HTML goes into a frame that may run nothing and has no origin.
 */
async function preview(run, file) {
  const text = await source.fileText(run.key, file).catch((error) => error.message);
  const frame = make("iframe", { sandbox: "", title: file.name, referrerPolicy: "no-referrer" });
  if (["html", "htm"].includes(extensionOf(file)))
    popUp(file.name, Object.assign(frame, { srcdoc: text }));
  else popUp(file.name, make("pre", {}, text.includes("\0") ? "This is not text." : text));
}

/** One name's pictures, with a slider over their steps. */
function album(run, files, colour) {
  files.sort((left, right) => left.step - right.step);
  const id = `${run.key}/${files[0].name}`;
  const image = make("img", {
    loading: "lazy",
    alt: files[0].name,
    onclick: () => popUp(image.alt, make("img", { src: image.src })),
  });
  const step = span("faint number");
  const slider = make("input", {
    type: "range",
    min: 0,
    max: files.length - 1,
    hidden: files.length === 1,
    ariaLabel: "Step",
  });
  const show = (index) => {
    slider.value = index;
    image.src = source.fileAddress(run.key, files[index]);
    step.textContent = files[index].step === null ? "" : `step ${files[index].step}`;
  };
  slider.oninput = () => {
    positions.set(id, slider.value === slider.max ? undefined : Number(slider.value));
    show(Number(slider.value));
  };
  show(positions.get(id) ?? files.length - 1);
  return make(
    "figure",
    { className: "card" },
    box("row", make("h3", { title: image.alt }, image.alt), step),
    image,
    box("row", swatch(colour), span("name", nameOf(run)), slider),
  );
}

function fileRow(run, file, colour) {
  const address = file.uri ? undefined : source.fileAddress(run.key, file);
  const canShow = address && source.isLive && file.bytes <= previewBytesMax;
  return [
    canShow ? button(file.name, () => preview(run, file), { className: "link" }) : file.name,
    [swatch(colour), nameOf(run)],
    file.step ?? "–",
    file.uri ?? formatBytes(file.bytes),
    address && make("a", { href: address, download: "" }, "Download"),
  ];
}

function contentFor(runs, fileLists) {
  const colourOf = colours();
  const albumsById = new Map();
  const rows = [];
  for (const [index, run] of runs.entries()) {
    const colour = colourOf.get(run.key);
    for (const file of fileLists[index]) {
      const id = `${run.key}/${file.name}`;
      if (!isPicture(run, file)) rows.push([run, file, colour]);
      else if (albumsById.has(id)) albumsById.get(id)[1].push(file);
      else albumsById.set(id, [run, [file], colour]);
    }
  }
  const albums = [...albumsById.values()];
  if (albums.length + rows.length === 0)
    return notice("No files", "The chosen experiments have logged no image or file.");
  albums.sort((left, right) => compareText(left[1][0].name, right[1][0].name));
  return [
    box(
      "albums",
      albums.slice(0, shownMax).map((one) => album(...one)),
    ),
    rows.length > 0 &&
      box(
        "sheet",
        table(
          ["File", "Experiment", "Step", "Size", ""],
          rows.slice(-shownMax).map((one) => fileRow(...one)),
        ),
      ),
    Math.max(albums.length, rows.length) > shownMax &&
      box("faint", `Only ${shownMax} are shown; \`waypost show\` lists all.`),
  ];
}

export function filesTab() {
  const content = box("scroll");
  let latest = 0;
  let loaded = [];
  const show = whenChanged(() => fill(content, contentFor(...loaded)));
  const update = async () => {
    const request = ++latest;
    const runs = chosenRuns();
    const filesOf = async (run) => (await descriptionOf(run)).files;
    const fileLists = await Promise.all(runs.map((run) => filesOf(run).catch(() => [])));
    // A later update has overtaken this one.
    if (request !== latest) return;
    loaded = [runs, fileLists];
    show(
      runs.map((run) => run.key),
      fileLists,
    );
  };
  return { element: box("tab", content), update };
}
