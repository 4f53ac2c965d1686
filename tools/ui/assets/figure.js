// Turns curves (curves.js) into the figure that plotly.js draws. No user's text may go into it,
// because plotly.js obeys some markup. chart.js and hover.js make the legend and tooltip instead.

import { view } from "./view.js";

export const margin = { l: 56, r: 14, t: 8, b: 38 };
const rankDashes = ["solid", "dash", "dashdot", "longdash"];

/**
 * Leaves out each place that lies within `gap` of the last one kept, so that marks do not overlap.
 */
function spacedOut(places, gap) {
  let last = -Infinity;
  return places.filter((place) => {
    const isClear = Math.abs(place - last) >= gap;
    if (isClear) last = place;
    return isClear;
  });
}

function tracesOf(curve, index, axis, gap) {
  const color = curve.colour;
  const x = curve.positions.map(axis.placeOf);
  const line = {
    color,
    width: curve.trace.mean ? 1.1 : 1.6,
    dash: rankDashes[curve.dash % rankDashes.length],
  };
  const mode = x.length <= 30 || x.every((place) => place === x[0]) ? "lines+markers" : "lines";
  const placesOf = (kind) =>
    curve.marks.filter((mark) => mark.kind === kind).map((mark) => axis.placeOf(mark.position));
  const marked = (kind, height, marker) => {
    const places = spacedOut(placesOf(kind), gap);
    return {
      meta: kind,
      x: places,
      y: places.map(() => height),
      yaxis: "y2",
      mode: "markers",
      marker,
      cliponaxis: false,
    };
  };
  const resumes = placesOf("resume");
  const lane = (index % 4) * 0.028;
  return [
    ...curve.replaced.map(({ positions, values }) => ({
      meta: "replaced",
      x: positions.map(axis.placeOf),
      y: values,
      mode: values.length <= 30 ? "lines+markers" : "lines",
      opacity: 0.55,
      line: { color, width: 1.3, dash: "2px,2px" },
      marker: { symbol: "circle-open", size: 5 },
    })),
    {
      meta: "values",
      x,
      y: curve.trace.value,
      mode,
      line,
      marker: { size: 5 },
      opacity: curve.smooth ? 0.3 : 1,
    },
    {
      meta: "smoothed",
      x: curve.smooth ? x : [],
      y: curve.smooth,
      mode: "lines",
      line: { ...line, width: 2 },
    },
    {
      meta: "resume",
      x: resumes.flatMap((place) => [place, place, null]),
      y: resumes.flatMap(() => [0, 1, null]),
      yaxis: "y2",
      mode: "lines",
      opacity: 0.7,
      line: { color, width: 1, dash: "4px,3px" },
    },
    marked("checkpoint", 0.018 + lane, { color, symbol: "triangle-up", size: 8 }),
    marked("nan", 0.975 - lane, { color, symbol: "x", size: 9 }),
  ].filter((trace) => trace.x.length > 0);
}

/**
 * Returns the argument for `Plotly.react`. `zoom` is two positions, and `heights` is a range of the
 * y axis in plotly's own terms. Either may be undefined, to show everything.
 */
export function figureOf(curves, axis, zoom, heights) {
  const theme = getComputedStyle(document.documentElement);
  const grid = theme.getPropertyValue("--grid");
  const common = {
    gridcolor: grid,
    zeroline: false,
    automargin: false,
    exponentformat: "e",
    minexponent: 5,
    ticklabelstandoff: 4,
  };
  const rangeOf = (given) => (given ? { range: [...given] } : { autorange: true });
  const ends = curves.flatMap((curve) => [
    ...curve.positions.slice(0, 1),
    ...curve.positions.slice(-1),
    ...curve.marks.map((mark) => mark.position),
  ]);
  const gap = (axis.placeOf(Math.max(...ends)) - axis.placeOf(Math.min(...ends))) / 50;
  const order = ["replaced", "values", "smoothed"];
  return {
    data: curves
      .flatMap((curve, index) => tracesOf(curve, index, axis, gap))
      .sort((left, right) => order.indexOf(left.meta) - order.indexOf(right.meta)),
    layout: {
      margin,
      showlegend: false,
      hovermode: false,
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      font: { family: theme.fontFamily, size: 11, color: theme.getPropertyValue("--faint") },
      xaxis: {
        ...common,
        ...rangeOf(zoom?.map(axis.placeOf)),
        type: axis.type,
        exponentformat: "SI",
        minexponent: 3,
        title: { text: axis.title, standoff: 4, font: { size: 11 } },
      },
      yaxis: {
        ...common,
        ...rangeOf(heights),
        type: view.log ? "log" : "linear",
        minorloglabels: "complete",
      },
      yaxis2: { overlaying: "y", range: [0, 1], fixedrange: true, visible: false },
    },
    config: {
      displayModeBar: false,
      showTips: false,
      doubleClick: "autosize",
      showAxisDragHandles: false,
    },
  };
}
