// Draws or plays each kind of logged file. agent/rich_formats.cpp writes the formats, which are
// Comet's. To add a kind, add a row to `kinds`, and its type to tools/ui/report.cpp.

import { box, make, popUp, span, table } from "../dom.js";
import { axisTitle, downloadButtons, imageOf, layoutWith, plain, plotConfig } from "../plotting.js";
import { source } from "../source.js";

const [textBytesMax, mediaBytesMax] = [8 * 2 ** 20, 256 * 2 ** 20];
const [rowsMax, histogramsMax, histogramBins] = [200, 100, 48];
const shades = [
  [0, "rgba(47,111,237,0.04)"],
  [1, "rgb(47,111,237)"],
];

export function extensionOf(file) {
  return (file.extension ?? file.name).split(".").at(-1).toLowerCase();
}

export async function textOf(run, file) {
  return (await source.fileContent(run.key, file)).text();
}

/** Returns a plot with its download buttons. It is drawn once it is in the page. */
function plotted(name, data, layout, rows) {
  const plot = box("plot");
  requestAnimationFrame(() => {
    if (plot.isConnected) Plotly.react(plot, data, layoutWith(layout), plotConfig);
  });
  const downloads = downloadButtons(
    () => name,
    (format) => imageOf(plot, format),
    () => rows,
  );
  return [plot, box("row end", downloads)];
}

function picture(run, file) {
  const src = source.fileAddress(run.key, file);
  return make("img", {
    src,
    alt: file.name,
    onclick: () => popUp(file.name, make("img", { src })),
  });
}

/** The content comes whole, since a player can seek only in what it can fetch in parts or has. */
async function player(tag, run, file) {
  const src = URL.createObjectURL(await source.fileContent(run.key, file));
  return make(tag, { src, controls: true, ariaLabel: file.name });
}

async function curve(run, file) {
  const { x, y } = JSON.parse(await textOf(run, file));
  const data = [{ meta: "curve", x: x.map(Number), y: y.map(Number), line: { color: "#3b82f6" } }];
  return plotted(file.name, data, {}, [["x", "y"], ...x.map((at, row) => [at, y[row]])]);
}

async function confusionMatrix(run, file) {
  const { labels, matrix, rowLabel, columnLabel } = JSON.parse(await textOf(run, file));
  const ticks = labels.length <= 30 && {
    tickvals: [...labels.keys()],
    ticktext: labels.map(plain),
  };
  const data = {
    type: "heatmap",
    z: matrix,
    text: labels.map((row) => labels.map((column) => plain(`${row} as ${column}`))),
    hovertemplate: "%{text}: %{z}<extra></extra>",
    texttemplate: labels.length <= 12 ? "%{z}" : "",
    textfont: { color: getComputedStyle(document.body).color },
    // The counts must stay legible on the darkest cell.
    colorscale: [shades[0], [1, "rgba(47,111,237,0.55)"]],
    showscale: false,
  };
  const layout = {
    xaxis: { ...ticks, showgrid: false, title: axisTitle(columnLabel) },
    yaxis: { ...ticks, showgrid: false, title: axisTitle(rowLabel), autorange: "reversed" },
  };
  const rows = [["", ...labels], ...matrix.map((row, at) => [labels[at], ...row])];
  return plotted(file.name, [data], layout, rows);
}

/** Returns each bin that has a count as `[low, high, count]`. The bins grow from the offset out. */
function binsOf({ index_values: counted, offset, start, stop, step }) {
  const side = Math.floor(Math.log((stop - offset) / start) / Math.log(step)) + 1;
  const edge = (index) => {
    const away = Math.min(side, Math.abs(index - side - 1));
    return away === 0 ? offset : offset + Math.sign(index - side - 1) * start * step ** (away - 1);
  };
  return counted.map(([index, count]) => [edge(index), edge(index + 1), count]);
}

/** Spreads each bin's count evenly over the equal bins that it overlaps, as shares of the total. */
function sharesIn(bins, low, size) {
  const shares = new Array(histogramBins).fill(0);
  const total = bins.reduce((sum, [, , count]) => sum + count, 0);
  for (const [from, to, count] of bins) {
    const [first, last] = [from, to].map((end) =>
      Math.min((end - low) / size, histogramBins - 1e-9),
    );
    for (let bin = Math.floor(first); bin <= last; bin += 1) {
      const part =
        last === first ? 1 : (Math.min(last, bin + 1) - Math.max(first, bin)) / (last - first);
      shares[bin] += (part * count) / total;
    }
  }
  return shares;
}

/** Draws all of a name's steps at once, as a heat map. Of very many, it takes evenly spaced ones. */
async function histograms(run, logged) {
  // A step that a resumed run has logged again counts once, as it was last.
  const all = [...new Map(logged.map((file) => [file.step ?? file, file])).values()];
  const stride = Math.ceil(all.length / histogramsMax);
  const files = all.filter((_, index) => (all.length - 1 - index) % stride === 0);
  const read = async (file) => binsOf(JSON.parse(await textOf(run, file)));
  const steps = await Promise.all(files.map(read));
  const low = Math.min(...steps.map((bins) => bins[0][0]));
  const size = (Math.max(...steps.map((bins) => bins.at(-1)[1])) - low) / histogramBins || 1;
  const shares = steps.map((bins) => sharesIn(bins, low, size));
  const middles = shares[0].map((_, bin) => low + (bin + 0.5) * size);
  const x = files.map((file, index) => file.step ?? index);
  const rows = shares.flatMap((own, at) => own.map((share, bin) => [x[at], middles[bin], share]));
  const isSingle = files.length === 1;
  const data = isSingle
    ? { type: "bar", x: middles, y: shares[0], marker: { color: "#3b82f6" } }
    : {
        type: "heatmap",
        x,
        y: middles,
        z: shares,
        transpose: true,
        colorscale: shades,
        showscale: false,
      };
  const layout = { bargap: 0, xaxis: { title: axisTitle(isSingle ? "value" : "step") } };
  return plotted(files[0].name, [data], layout, [["step", "value", "share"], ...rows]);
}

function parseTable(text, separator) {
  const field = new RegExp(
    `(?:"((?:[^"]|"")*)"|([^${separator}\\r\\n]*))(${separator}|\\r?\\n|\\r|$)`,
    "gy",
  );
  const rows = [[]];
  for (const { 1: quoted, 2: bare, 3: end, index } of text.matchAll(field)) {
    if (index === text.length && rows.at(-1).length === 0) break;
    rows.at(-1).push(quoted?.replaceAll('""', '"') ?? bare);
    if (end !== separator) rows.push([]);
  }
  return rows.filter((row) => row.length > 0);
}

/** pandas writes a data frame as JSON with an object for each column, or with one for each row. */
function rowsOfFrame(frame) {
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  if (Array.isArray(frame))
    return [Object.keys(frame[0] ?? {}), ...frame.map((row) => Object.values(row).map(text))];
  const columns = Object.values(frame);
  const rows = Object.keys(columns[0] ?? {}).map((row) => columns.map((one) => text(one[row])));
  return [Object.keys(frame), ...rows];
}

async function sheet(run, file) {
  const text = await textOf(run, file);
  const separator = { csv: ",", tsv: "\t" }[extensionOf(file)];
  const [headings, ...rows] = separator
    ? parseTable(text, separator)
    : rowsOfFrame(JSON.parse(text));
  return [
    box("logged", table(headings, rows.slice(0, rowsMax))),
    rows.length > rowsMax && span("faint", `The first ${rowsMax} of ${rows.length} rows`),
  ];
}

const ending = (file, ...extensions) => extensions.includes(extensionOf(file));

/**
 * The first row that `fits` a file says what it is. `draw(run, file)` gives nodes, or a promise of
 * them. A kind with `drawAll(run, files)` shows all steps at once, and needs no slider.
 */
const kinds = [
  {
    fits: (file) =>
      file.type === "image" || ending(file, "png", "jpg", "jpeg", "gif", "webp", "bmp", "svg"),
    draw: picture,
    bytesMax: mediaBytesMax,
  },
  {
    fits: (file) => file.type === "audio" || ending(file, "wav", "mp3", "ogg", "flac"),
    draw: (run, file) => player("audio", run, file),
    bytesMax: mediaBytesMax,
  },
  {
    fits: (file) => file.type === "video" || ending(file, "mp4", "webm"),
    draw: (run, file) => player("video", run, file),
    bytesMax: mediaBytesMax,
  },
  { fits: (file) => file.type === "histogram3d", drawAll: histograms },
  { fits: (file) => file.type === "confusion-matrix", draw: confusionMatrix },
  { fits: (file) => file.type === "curve", draw: curve },
  {
    fits: (file) => file.type === "text-sample",
    draw: async (run, file) => make("pre", { className: "logged" }, await textOf(run, file)),
  },
  {
    fits: (file) =>
      ending(file, "csv", "tsv") || (file.type === "dataframe" && ending(file, "json")),
    draw: sheet,
    isWide: true,
  },
];

/** Returns how to show the file, or undefined if it can only be listed. */
export function kindOf(run, file) {
  const kind = kinds.find((one) => one.fits(file));
  const isHere = !file.uri && !file.freed && source.fileAddress(run.key, file) !== undefined;
  return isHere && file.bytes <= (kind?.bytesMax ?? textBytesMax) ? kind : undefined;
}
