// The Files tab. Each name that can be drawn (kinds.js) gets a section, with the chosen runs side by
// side and one slider over the steps. The other files are in a table, to preview or download.

import { pager, searchBox } from "../controls.js";
import {
  box,
  button,
  fill,
  make,
  notice,
  popUp,
  span,
  swatch,
  table,
  whenChanged,
} from "../dom.js";
import { fitsSearch, nameOf } from "../fields.js";
import { compareText, formatBytes } from "../format.js";
import { colours } from "../groups.js";
import { whenInSight } from "../plotting.js";
import { chosenRuns, linesMax } from "../runs.js";
import { descriptionOf, source } from "../source.js";
import { view } from "../view.js";
import { extensionOf, kindOf, textOf } from "./kinds.js";

const previewBytesMax = 2 ** 20;
const [listedMax, togetherMax] = [300, 32];
/** By name: the step that the slider was left at, unless that was the last. */
const positions = new Map();

/** Comet's SDK gives every text this name, for its server to replace. */
const titleOf = (file) => (file.name === "auto-generated-in-the-backend" ? "text" : file.name);
const stepOf = (file) => file.step ?? -1;

/** Stored HTML goes into a frame that may run nothing and has no origin. */
function frameFor(title, srcdoc) {
  return make("iframe", { sandbox: "", title, referrerPolicy: "no-referrer", srcdoc });
}

async function preview(run, file) {
  const text = await textOf(run, file).catch((error) => error.message);
  if (["html", "htm"].includes(extensionOf(file))) popUp(file.name, frameFor(file.name, text));
  else popUp(file.name, make("pre", {}, text.includes("\0") ? "This is not text." : text));
}

/** Replaces the element's content, and frees what the browser would otherwise keep of the old. */
function replaceMedia(element, ...content) {
  for (const plot of element.querySelectorAll(".plot")) Plotly.purge(plot);
  for (const player of element.querySelectorAll("audio, video")) URL.revokeObjectURL(player.src);
  fill(element, ...content);
}

/** Returns one run's `element`, and `show(step)`, which shows its last files up to that step. */
function cardFor({ run, colour, files, kind }) {
  const stage = box("media");
  const caption = span("faint number");
  let latest = 0;
  const show = whenChanged(async (step) => {
    const request = ++latest;
    const own = files.filter((file) => stepOf(file) === step);
    const draw = async (work) => work().catch((error) => box("problem", error.message));
    const nodes = await Promise.all(
      kind.drawAll
        ? [draw(async () => kind.drawAll(run, files))]
        : own.slice(-togetherMax).map((file) => draw(async () => kind.draw(run, file))),
    );
    if (request !== latest) return;
    const left = own.length > togetherMax ? `, the last ${togetherMax} of ${own.length}` : "";
    caption.textContent = kind.drawAll || !(step >= 0) ? "" : `step ${step}${left}`;
    stage.classList.toggle(
      "several",
      nodes.length > 1 && nodes.every((one) => one.localName === "img"),
    );
    replaceMedia(stage, nodes.length > 0 ? nodes : span("faint", "Nothing yet at this step"));
  });
  return {
    element: make(
      "figure",
      { className: "card" },
      box("row", swatch(colour), span("name", nameOf(run)), caption),
      stage,
    ),
    show: (step) => show(files.map(stepOf).findLast((own) => own <= step || kind.drawAll)),
  };
}

function sectionFor(title, albums) {
  const cards = albums.map(cardFor);
  const steps = [...new Set(albums.flatMap(({ files }) => files.map(stepOf)))];
  steps.sort((left, right) => left - right);
  const caption = span("faint number");
  const slider = make("input", {
    type: "range",
    max: steps.length - 1,
    value: steps.includes(positions.get(title))
      ? steps.indexOf(positions.get(title))
      : steps.length,
    hidden: steps.length === 1 || albums.every(({ kind }) => kind.drawAll),
    ariaLabel: `Step of ${title}`,
  });
  const show = () => {
    const step = steps[slider.value];
    positions.set(title, slider.value === slider.max ? undefined : step);
    caption.textContent = slider.hidden || step < 0 ? "" : `step ${step}`;
    for (const card of cards) card.show(step);
  };
  slider.oninput = show;
  const grid = box(
    albums[0].kind.isWide ? "albums tables" : "albums",
    cards.map((card) => card.element),
  );
  const heading = box("row", make("h2", { title }, title), slider, caption);
  return whenInSight(make("section", { className: "logged-name" }, heading, grid), show);
}

function fileRow({ run, file, colour }) {
  const address = file.uri || file.freed ? undefined : source.fileAddress(run.key, file);
  const canShow = address && file.bytes <= previewBytesMax;
  return [
    canShow ? button(file.name, () => preview(run, file), { className: "link" }) : file.name,
    [swatch(colour), nameOf(run)],
    file.step ?? "–",
    file.uri ?? formatBytes(file.bytes),
    address && make("a", { href: address, download: source.isLive ? "" : file.name }, "Download"),
  ];
}

function contentFor(runs, descriptions, limit) {
  const colourOf = colours();
  const entries = runs.flatMap((run, index) =>
    descriptions[index].files
      .filter((file) => fitsSearch(view.files, titleOf(file)))
      .map((file) => ({ run, file, colour: colourOf.get(run.key), kind: kindOf(run, file) })),
  );
  const drawn = entries.filter((entry) => entry.kind);
  const names = [...Map.groupBy(drawn, ({ file }) => titleOf(file))];
  // A watched model has hundreds of histograms, which would bury the rest.
  const isLate = ([, [first]]) => Boolean(first.kind.drawAll);
  names.sort((left, right) => isLate(left) - isLate(right) || compareText(left[0], right[0]));
  const albumOf = (own) => ({
    ...own[0],
    files: own.map(({ file }) => file).sort((left, right) => stepOf(left) - stepOf(right)),
  });
  const albumsOf = (own) => [...Map.groupBy(own, ({ run }) => run).values()].map(albumOf);
  const pages = runs.flatMap((run, index) => {
    const { html } = descriptions[index].details;
    const title = `HTML of ${nameOf(run)}`;
    return html ? button(title, () => popUp(title, frameFor(title, html))) : [];
  });
  const listed = entries.filter((entry) => !entry.kind);
  if (entries.length + pages.length === 0)
    return notice("No files", "The chosen experiments have logged no such image or file.");
  return [
    pages.length > 0 && box("row pages", pages),
    names.slice(0, limit.max).map(([title, own]) => sectionFor(title, albumsOf(own))),
    limit.buttonFor(names.length),
    listed.length > 0 &&
      box(
        "sheet",
        table(["File", "Experiment", "Step", "Size", ""], listed.slice(-listedMax).map(fileRow)),
      ),
    listed.length > listedMax &&
      box("faint", `Only ${listedMax} are listed; search for the others.`),
  ];
}

export function filesTab() {
  const content = box("scroll");
  const limit = pager(30);
  let latest = 0;
  let loaded = [];
  const show = whenChanged(() => replaceMedia(content, contentFor(...loaded, limit)));
  const update = async () => {
    const request = ++latest;
    const runs = chosenRuns().slice(0, linesMax);
    const describe = (run) => descriptionOf(run).catch(() => ({ files: [], details: {} }));
    const descriptions = await Promise.all(runs.map(describe));
    // A later update has overtaken this one.
    if (request !== latest) return;
    loaded = [runs, descriptions];
    const colourOf = colours();
    show(
      runs.map((run) => [run.key, run.name, colourOf.get(run.key)]),
      descriptions.map((one) => [one.files, one.details.html]),
      [view.files, limit.max, document.documentElement.dataset.theme],
    );
  };
  return { element: box("tab", box("toolbar", searchBox("files", "Find files")), content), update };
}
