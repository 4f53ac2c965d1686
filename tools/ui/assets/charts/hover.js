// The tooltip of the charts, which shows each curve's value under the pointer. It replaces that of
// plotly.js, which would obey markup in users' names.

import { box, fill, span, swatch } from "../dom.js";
import { formatValue } from "../format.js";
import { margin } from "./figure.js";

const tooltip = document.getElementById("tooltip");
const reachPixels = 5;
const rowsMax = 14;

/**
 * Returns functions from positions and values to the window's pixels, for the plot's current range.
 */
function scalesOf(plot, axis) {
  const frame = plot.getBoundingClientRect();
  const [first, last] = plot.layout.xaxis.range.map(axis.positionOf);
  const {
    range: [low, high],
    type,
  } = plot.layout.yaxis;
  const [left, width] = [frame.left + margin.l, frame.width - margin.l - margin.r];
  const [bottom, height] = [frame.bottom - margin.b, frame.height - margin.b - margin.t];
  return {
    contains: (event) =>
      event.clientX >= left && event.clientX <= left + width && event.clientY <= bottom,
    x: (position) => left + ((position - first) / (last - first)) * width,
    y: (value) =>
      bottom - (((type === "log" ? Math.log10(value) : value) - low) / (high - low)) * height || 0,
  };
}

/**
 * Finds the curve's point that is nearest horizontally. Within a few pixels the height counts too,
 * so that the pointer can pick out a spike.
 */
function rowUnder(curve, event, scales) {
  let best = { cost: Infinity };
  for (const [row, position] of curve.positions.entries()) {
    const across = Math.abs(scales.x(position) - event.clientX);
    const away = Math.abs(scales.y(curve.trace.value[row]) - event.clientY);
    const cost = across > reachPixels ? 1e6 + across : across + away / 8;
    if (cost < best.cost) best = { cost, row, position, across };
  }
  return { ...best, curve, value: curve.trace.value[best.row] };
}

function show(event, nodes) {
  fill(tooltip, nodes).hidden = false;
  const isAtRight = event.clientX + tooltip.offsetWidth + 30 > innerWidth;
  tooltip.style.left = `${Math.max(4, event.clientX + (isAtRight ? -tooltip.offsetWidth - 16 : 16))}px`;
  tooltip.style.top = `${Math.max(4, Math.min(event.clientY + 12, innerHeight - tooltip.offsetHeight - 8))}px`;
}

/**
 * Shows the tooltip while the pointer is over `plot`. `drawn()` gives the plot's `curves` and
 * `axis`, or undefined. Returns the element of the vertical line, for the caller to place.
 */
export function watchPointer(plot, drawn) {
  const cursor = Object.assign(box("cursor"), { hidden: true });
  const hide = () => {
    tooltip.hidden = cursor.hidden = true;
  };
  plot.addEventListener("pointerleave", hide);
  plot.addEventListener("pointerdown", hide, true);
  plot.addEventListener("pointermove", (event) => {
    const { curves, axis } = drawn() ?? {};
    const scales = curves && scalesOf(plot, axis);
    if (!scales?.contains(event)) return hide();
    const hits = curves
      .filter((curve) => curve.positions.length > 0)
      .map((curve) => rowUnder(curve, event, scales));
    const nearest = hits.toSorted((left, right) => left.cost - right.cost)[0];
    const rows = hits
      .toSorted((left, right) => left.cost - right.cost)
      .slice(0, rowsMax)
      .sort((left, right) => right.value - left.value);
    const marks = curves.flatMap((curve) =>
      curve.marks
        .filter((mark) => Math.abs(scales.x(mark.position) - event.clientX) <= reachPixels)
        .slice(0, 2)
        .map((mark) => box("mark", swatch(curve.colour), mark.text)),
    );
    if (!nearest && marks.length === 0) return hide();
    const rowOf = (hit) =>
      box(
        hit === nearest ? "entry nearest" : "entry",
        swatch(hit.curve.colour),
        span("name", hit.curve.label),
        span("number", formatValue(hit.value ?? "NaN")),
        span(
          "number faint",
          hit.curve.smooth && `~ ${formatValue(hit.curve.smooth[hit.row] ?? "NaN")} `,
          hit.curve.runs?.length > 1 && `n=${hit.curve.trace.runs[hit.row]}`,
        ),
        span(
          "faint",
          axis.describe(hit.position),
          axis.column === "time" &&
            hit.curve.trace.has_steps &&
            `, step ${hit.curve.trace.step[hit.row]}`,
        ),
      );
    const rest = hits.length > rowsMax && box("faint", `and ${hits.length - rowsMax} more`);
    show(event, [rows.map(rowOf), rest, marks.slice(0, 6)]);
    cursor.hidden = false;
    cursor.style.left = `${(nearest ? scales.x(nearest.position) : event.clientX) - plot.getBoundingClientRect().left}px`;
  });
  return cursor;
}
