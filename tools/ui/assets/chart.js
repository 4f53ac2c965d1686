// One metric's card in the Charts tab. It fetches a trace for each chosen run, and passes them
// through curves.js and figure.js to plotly.js. hover.js adds the tooltip.

import { axisFor, parseZoom } from "./axis.js";
import { curveOf } from "./curves.js";
import { box, button, fill, make, span, swatch } from "./dom.js";
import { nameOf } from "./fields.js";
import { figureOf } from "./figure.js";
import { formatCount, formatValue } from "./format.js";
import { watchPointer } from "./hover.js";
import { chosenRuns, colourAt, colours } from "./runs.js";
import { descriptionOf, source } from "./source.js";
import { change, view } from "./view.js";

const legendMax = 10;
const ranksMax = 64;

/** Put `element` into the page, call `update` after every change, and `remove` to free the plot. */
export class Chart {
  #label;
  #plot = box("plot");
  #legend = box("legend");
  #notes = box("notes faint");
  #widen = button("⤢", () => change({ wide: view.wide === this.#label ? "" : this.#label }), {
    className: "link",
    title: "Larger or smaller",
  });
  /**
   * The promises of the last drawing's traces, by their request, so that a redraw can reuse them.
   */
  #traces = new Map();
  #drawn;
  /** All that the last drawing depended on, as text. If it is unchanged, the plot is left alone. */
  #drawnFrom;
  #ownZoom;
  #heights;
  #isVisible = false;
  #isBusy = false;
  #isStale = false;
  #observers = [
    new IntersectionObserver(
      (entries) => {
        this.#isVisible = entries.at(-1).isIntersecting;
        this.update();
      },
      { scrollMargin: "200px" },
    ),
    new ResizeObserver(() => this.update()),
  ];

  constructor(label) {
    this.#label = label;
    const cursor = watchPointer(this.#plot, () => this.#drawn);
    this.element = make(
      "figure",
      { className: "card chart" },
      box("row", make("h3", { title: label }, label), this.#widen),
      box("stage", this.#plot, cursor),
      this.#legend,
      this.#notes,
    );
    for (const observer of this.#observers) observer.observe(this.#plot);
  }

  remove() {
    for (const observer of this.#observers) observer.disconnect();
    this.#isVisible = false;
    Plotly.purge(this.#plot);
    this.element.remove();
  }

  /** Redraws if the card is in sight. Calls during a drawing are merged into one more drawing. */
  async update() {
    this.element.classList.toggle("wide", view.wide === this.#label);
    this.#isStale = true;
    if (this.#isBusy) return;
    this.#isBusy = true;
    while (this.#isStale && this.#isVisible && this.#plot.clientWidth > 0) {
      this.#isStale = false;
      await this.#draw().catch((error) => {
        this.#traces.clear();
        this.#drawnFrom = undefined;
        fill(this.#notes, box("problem", error.message));
      });
    }
    this.#isBusy = false;
  }

  #lines() {
    const colourOf = colours();
    return chosenRuns().flatMap((run) => {
      const metrics = run.metrics.filter((metric) => metric.metric === this.#label);
      return metrics.slice(0, view.ranks ? ranksMax : 1).map((metric, dash) => ({
        run,
        metric,
        dash,
        // Dashes alone do not tell eight ranks apart.
        colour: dash > 0 && colourOf.size === 1 ? colourAt(dash) : colourOf.get(run.key),
        label:
          nameOf(run) +
          (metric.rank > 0 || (view.ranks && metrics.length > 1) ? ` rank ${metric.rank}` : ""),
      }));
    });
  }

  #askForTraces(lines, axis, zoom) {
    const before = this.#traces;
    this.#traces = new Map();
    return lines.map(({ run, metric }) => {
      const [from, to] = zoom?.map((position) => position + axis.originOf(run)) ?? [];
      const buckets = Math.ceil(this.#plot.clientWidth / 300) * 300;
      const options = {
        axis: axis.column,
        from,
        to,
        buckets,
        replaced: view.replaced ? 1 : undefined,
        positive: view.log ? 1 : undefined,
      };
      const id = JSON.stringify([run.key, metric, options]);
      this.#traces.set(id, before.get(id) ?? source.trace(run, metric, options));
      return this.#traces.get(id);
    });
  }

  async #draw() {
    const lines = this.#lines();
    const isOrderedBy = (word) => lines.some(({ metric }) => metric.ordered_by === word);
    const axis = axisFor(chosenRuns(), ["step", "epoch"].find(isOrderedBy) ?? "point");
    const zoom = axis.hasOwnZoom ? this.#ownZoom : parseZoom(view.zoom);
    const [traces, descriptions] = await Promise.all([
      Promise.all(this.#askForTraces(lines, axis, zoom)),
      Promise.all(lines.map(({ run }) => descriptionOf(run))),
    ]);
    const scale = JSON.stringify([view.log, view.axis, zoom]);
    const heights = this.#heights?.scale === scale ? this.#heights.range : undefined;
    const drawnFrom = JSON.stringify([
      [...this.#traces.keys()],
      lines.map((line, index) => [
        line.label,
        line.colour,
        line.run.attempts.length,
        descriptions[index].checkpoints,
      ]),
      [
        scale,
        heights,
        axis.title,
        view.smoothing,
        this.#plot.clientWidth,
        this.#plot.clientHeight,
        document.documentElement.dataset.theme,
      ],
    ]);
    if (!this.#isVisible || drawnFrom === this.#drawnFrom) return;
    const curves = lines.map((line, index) =>
      curveOf(
        { ...line, trace: traces[index], checkpoints: descriptions[index].checkpoints },
        axis,
        zoom,
      ),
    );
    const figure = figureOf(curves, axis, zoom, heights);
    Object.assign(figure.layout, {
      width: this.#plot.clientWidth,
      height: this.#plot.clientHeight,
    });
    await Plotly.react(this.#plot, figure);
    if (!this.#drawn) this.#plot.on("plotly_relayout", (moved) => this.#follow(moved));
    this.#drawn = { curves, axis, zoom };
    this.#drawnFrom = drawnFrom;
    this.#describe(curves);
  }

  /** Handles a drag. A horizontal one zooms every chart, and a vertical one only this chart. */
  #follow(moved) {
    const { axis } = this.#drawn;
    const rangeOf = (name) =>
      `${name}.range[0]` in moved
        ? [moved[`${name}.range[0]`], moved[`${name}.range[1]`]]
        : undefined;
    const ends = rangeOf("xaxis")?.map(axis.positionOf);
    const kept = moved["xaxis.autorange"] ? undefined : this.#drawn.zoom;
    const zoom = ends ? [Math.floor(ends[0]), Math.ceil(ends[1])] : kept;
    this.#heights = { range: rangeOf("yaxis"), scale: JSON.stringify([view.log, view.axis, zoom]) };
    this.#drawnFrom = undefined;
    if (axis.hasOwnZoom) this.#ownZoom = zoom;
    change(axis.hasOwnZoom ? {} : { zoom: zoom?.join("_") ?? "" });
  }

  #describe(curves) {
    const entryOf = (curve) =>
      make(
        "span",
        { className: "entry", title: curve.label },
        swatch(curve.colour),
        span("name", curve.label),
        span("number faint", formatValue(curve.metric.last ?? undefined)),
      );
    fill(
      this.#legend,
      curves.slice(0, legendMax).map(entryOf),
      curves.length > legendMax && span("faint", `and ${curves.length - legendMax} more`),
    );
    const total = (count) => curves.reduce((sum, curve) => sum + count(curve.trace), 0);
    const nonFinite = total((trace) => trace.non_finite.count);
    const notPositive = view.log
      ? total((trace) => trace.not_positive + trace.value.filter((value) => value <= 0).length)
      : 0;
    const hasMoreRanks = (run) =>
      run.metrics.filter((one) => one.metric === this.#label).length > ranksMax;
    fill(
      this.#notes,
      view.ranks !== "" &&
        chosenRuns().some(hasMoreRanks) &&
        box("problem", `Only the first ${ranksMax} ranks are drawn`),
      nonFinite > 0 && span("", `✕ ${formatCount(nonFinite, "point")} NaN or infinite`),
      notPositive > 0 && span("", `${formatCount(notPositive, "point")} not above 0`),
      [...new Set(curves.flatMap((curve) => curve.trace.problems ?? []))].map((problem) =>
        box("problem", problem),
      ),
    );
  }
}
