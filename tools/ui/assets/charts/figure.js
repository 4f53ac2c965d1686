// Turns curves (curves.js) into the figure that plotly.js draws. chart.js and hover.js make the
// legend and the tooltip, and the figure's own legend shows only in a download.

import { axisTitle, layoutWith, plain, plotConfig } from "../plotting.js";
import { view } from "../view.js";
import { barAxis } from "./axis.js";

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

function legendOf({ label, trace, diverged }) {
  const notes = [view.group && `n=${trace.count}`, diverged > 0 && `${diverged} diverged`];
  const note = notes.filter(Boolean).join(", ");
  return { name: plain(note ? `${label} (${note})` : label), showlegend: true };
}

function barOf(curve) {
  const [value] = curve.trace.value;
  const [[low], [high]] = curve.band || [[value], [value]];
  const spread = { array: [high - value], arrayminus: [value - low], symmetric: false };
  return {
    meta: "values",
    type: "bar",
    x: curve.positions,
    y: curve.trace.value,
    marker: { color: curve.colour },
    error_y: { ...spread, visible: low < high, color: "#687387", thickness: 1.2 },
    ...legendOf(curve),
  };
}

/** A band is an outline for each stretch between NaNs. A logarithmic scale cuts it off at the foot. */
function bandOf({ band, colour, trace }, x) {
  const floor = view.log ? Math.min(...trace.value.filter((value) => value > 0)) / 2 : -Infinity;
  const stretches = [[]];
  for (const row of x.keys())
    band[0][row] === null ? stretches.push([]) : stretches.at(-1).push(row);
  const outline = (rows, upper, lower) => [
    ...rows.map(upper),
    ...rows.toReversed().map(lower),
    null,
  ];
  const [place, high, low] = [
    (row) => x[row],
    (row) => band[1][row],
    (row) => Math.max(band[0][row], floor),
  ];
  return {
    meta: "band",
    x: stretches.flatMap((rows) => outline(rows, place, place)),
    y: stretches.flatMap((rows) => outline(rows, high, low)),
    mode: "none",
    fill: "toself",
    fillcolor: colour,
    opacity: 0.18,
  };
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
  // Where some of a group's runs have ended or not begun, its line is dotted.
  const isPartial = curve.isWhole?.includes(false);
  const whole = (values) =>
    isPartial ? values?.map((value, row) => (curve.isWhole[row] ? value : null)) : values;
  const resumes = placesOf("resume");
  const lane = (index % 4) * 0.028;
  return [
    curve.band ? bandOf(curve, x) : { x: [] },
    {
      meta: "partial",
      x: isPartial ? x : [],
      y: curve.smooth ?? curve.trace.value,
      mode: "lines",
      line: { color, width: 1.2, dash: "2px,3px" },
    },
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
      y: whole(curve.trace.value),
      mode,
      line,
      marker: { size: 5 },
      opacity: curve.smooth ? 0.3 : 1,
      ...(!curve.smooth && legendOf(curve)),
    },
    {
      meta: "smoothed",
      x: curve.smooth ? x : [],
      y: whole(curve.smooth),
      mode: "lines",
      line: { ...line, width: 2 },
      ...legendOf(curve),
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
    {
      ...marked("nan", 0.975 - lane, { color, symbol: "x", size: 9 }),
      name: "NaN",
      showlegend: true,
    },
  ].filter((trace) => trace.x.length > 0);
}

/** Returns the lowest and the highest value that the scale can show of some lists of values. */
function extentOf(lists) {
  let [low, high] = [Infinity, -Infinity];
  for (const values of lists) {
    for (const value of values) {
      if (value === null || (view.log && value <= 0)) continue;
      [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
  }
  return [low, high];
}

/** Returns where the curves that have not diverged begin and end, and nine tenths of their points lie. */
function usualExtent(curves) {
  const usualOf = ({ trace, diverged }) => {
    const values = trace.value.filter((value) => value !== null);
    if (diverged > 0 || trace.non_finite.count > 0 || values.length === 0) return [];
    const [sorted, rare] = [Float64Array.from(values).sort(), Math.floor(values.length / 20)];
    return [values[0], values.at(-1), sorted[rare], sorted.at(-1 - rare)];
  };
  return extentOf(curves.map(usualOf));
}

/** Returns the curves that would squeeze the usual values into a fifth of the height, unless all would. */
export function offScaleAmong(curves) {
  const usual = usualExtent(curves);
  const drawn = curves.filter((curve) => curve.trace.value.length > 0);
  const squeezing = drawn.filter((curve) => {
    const [low, high] = extentOf([usual, curve.trace.value]);
    return usual[0] < usual[1] && high - low > 5 * (usual[1] - usual[0]);
  });
  return squeezing.length < drawn.length ? squeezing : [];
}

/** Returns the range of the y axis in plotly's own terms, or undefined to leave it to plotly. */
function heightsFor(curves, limits, hasBars) {
  const offScale = offScaleAmong(curves);
  if (offScale.length === 0 && limits.every((limit) => limit === null)) return undefined;
  const kept = curves.filter((curve) => !offScale.includes(curve));
  const scale = view.log ? Math.log10 : Number;
  const lists = kept.flatMap((curve) => [curve.trace.value, ...(curve.band || [])]);
  const [low, high] = extentOf([
    usualExtent(curves).filter(Number.isFinite),
    hasBars ? [0] : [],
    ...lists,
  ]).map(scale);
  const padded = [low - (high - low) / 20, high + (high - low) / 20];
  return limits.map((limit, end) => (limit === null ? padded[end] : scale(limit)));
}

/**
 * Returns the argument for `Plotly.react`. `zoom` is two positions, and `heights` is a range of the
 * y axis in plotly's own terms. Either may be undefined. `limits` are two values or nulls, which
 * hold if there are no `heights`.
 */
export function figureOf(curves, axis, { zoom, heights, limits }) {
  const hasBars = axis === barAxis;
  const rangeOf = (given) => ({
    automargin: false,
    ...(given ? { range: [...given] } : { autorange: true }),
  });
  const ends = curves.flatMap((curve) => [
    ...curve.positions.slice(0, 1),
    ...curve.positions.slice(-1),
    ...curve.marks.map((mark) => mark.position),
  ]);
  const [first, last] = [Math.min, Math.max].map((pick) =>
    ends.reduce((one, other) => pick(one, other), ends[0]),
  );
  const gap = (axis.placeOf(last) - axis.placeOf(first)) / 50;
  const order = ["band", "partial", "replaced", "values", "smoothed"];
  return {
    data: curves
      .flatMap((curve, index) => (hasBars ? barOf(curve) : tracesOf(curve, index, axis, gap)))
      .map((trace) => ({ showlegend: false, ...trace }))
      .sort((left, right) => order.indexOf(left.meta) - order.indexOf(right.meta)),
    layout: layoutWith({
      margin,
      hovermode: false,
      barmode: "overlay",
      xaxis: {
        ...rangeOf(zoom?.map(axis.placeOf)),
        type: axis.type,
        visible: !hasBars,
        fixedrange: hasBars,
        exponentformat: "SI",
        minexponent: 3,
        title: axisTitle(axis.title),
      },
      yaxis: {
        ...rangeOf(heights ?? heightsFor(curves, limits, hasBars)),
        type: view.log ? "log" : "linear",
        minorloglabels: "complete",
      },
      yaxis2: { overlaying: "y", range: [0, 1], fixedrange: true, visible: false },
    }),
    config: plotConfig,
  };
}
