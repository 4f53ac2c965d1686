// What all the drawings share: the look of a plotly.js figure, drawing only what is in sight, and
// downloads.

import { button, make } from "./dom.js";

export const plotConfig = {
  displayModeBar: false,
  showTips: false,
  doubleClick: "autosize",
  showAxisDragHandles: false,
};

/** Escapes a user's text for plotly.js, which obeys some markup. */
export function plain(text) {
  return String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** Returns a layout in the page's theme. `xaxis` and `yaxis` in `more` add to the usual ones. */
export function layoutWith(more) {
  const theme = getComputedStyle(document.documentElement);
  const axis = {
    gridcolor: theme.getPropertyValue("--grid"),
    zeroline: false,
    automargin: true,
    exponentformat: "e",
    minexponent: 5,
    ticklabelstandoff: 4,
  };
  return {
    margin: { l: 44, r: 14, t: 8, b: 38 },
    showlegend: false,
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    font: { family: theme.fontFamily, size: 11, color: theme.getPropertyValue("--faint") },
    ...more,
    xaxis: { ...axis, ...more.xaxis },
    yaxis: { ...axis, ...more.yaxis },
  };
}

export function axisTitle(text) {
  return { text: plain(text), standoff: 4, font: { size: 11 } };
}

/** Calls `draw` once, when the element comes near the window. */
export function whenInSight(element, draw) {
  const observer = new IntersectionObserver(
    (entries) => {
      if (!entries.at(-1).isIntersecting) return;
      observer.disconnect();
      draw();
    },
    { scrollMargin: "200px" },
  );
  observer.observe(element);
  return element;
}

export function saveAs(name, ending, address) {
  make("a", {
    href: address,
    download: `${name.replace(/[^\p{L}\d.-]+/gu, "_")}.${ending}`,
  }).click();
}

/** Text that a spreadsheet would take for a formula gets an apostrophe, as in `waypost export`. */
function csvField(value) {
  if (typeof value !== "string") return value ?? "";
  const text = /^[=+\-@\t\r]/.test(value) ? `'${value}` : value;
  return /[,;"\r\n\t]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

export function saveCsv(name, rows) {
  const text = rows.map((row) => `${row.map(csvField).join(",")}\n`).join("");
  saveAs(name, "csv", `data:text/csv;charset=utf-8,${encodeURIComponent(text.toWellFormed())}`);
}

/** Returns a promise of a plot as a `data:` URL, in black on white and with its legend. */
export function imageOf(plot, format, yTitle) {
  const layout = structuredClone(plot.layout);
  const ink = { gridcolor: "#e6e6e6", automargin: true };
  Object.assign(layout.xaxis, ink);
  Object.assign(layout.yaxis, ink, yTitle && { title: axisTitle(yTitle) });
  Object.assign(layout, {
    showlegend: plot.data.some((trace) => trace.showlegend),
    paper_bgcolor: "white",
    plot_bgcolor: "white",
    font: { family: "Helvetica, Arial, sans-serif", size: 12, color: "black" },
  });
  const size = { width: 760, height: 400, scale: format === "png" ? 3 : 1 };
  return Plotly.toImage({ data: plot.data, layout }, { format, ...size });
}

/** `image(format)` gives a promise of a URL, and `rows()` gives the data with a row of headings. */
export function downloadButtons(name, image, rows) {
  const properties = (format) => ({ className: "link save", title: `Download as ${format}` });
  const saveImage = (format) => async () => saveAs(name(), format, await image(format));
  return [
    button("SVG", saveImage("svg"), properties("SVG")),
    button("PNG", saveImage("png"), properties("PNG")),
    button("CSV", () => saveCsv(name(), rows()), properties("CSV")),
  ];
}
