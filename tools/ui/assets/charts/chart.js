// One metric's card in the Charts tab. It gets its curves from lines.js, and passes them through
// figure.js to plotly.js. hover.js adds the tooltip.

import { box, button, fill, make, span, swatch } from "../dom.js";
import { formatCount, formatValue } from "../format.js";
import { chosenGroups } from "../groups.js";
import { downloadButtons, imageOf } from "../plotting.js";
import { change, listIn, view } from "../view.js";
import { axisFor, barAxis, joinsCurves, parseZoom } from "./axis.js";
import { figureOf, offScaleAmong } from "./figure.js";
import { watchPointer } from "./hover.js";
import { LineSource, ranksMax } from "./lines.js";

const legendMax = 12;
const firstDrawing = Promise.withResolvers();

/** Is fulfilled once any chart has been drawn. */
export const firstChart = firstDrawing.promise;

/** Returns the limits of the y axes that the user has typed, as pairs of texts by metric. */
function typedLimits() {
  const rows = listIn("limits").map((row) => row.match(/^(\S*) (\S*) (.*)$/) ?? []);
  return new Map(rows.map(([, low, high, label]) => [label, [low, high]]));
}

/** Put `element` into the page, call `update` after every change, and `remove` to free the plot. */
export class Chart {
  #label;
  #lines;
  #plot = box("plot");
  #legend = box("legend");
  #notes = box("notes faint");
  #pin = button("Pin", () => this.#togglePin(), { className: "link save" });
  #limits = ["min", "max"].map((end) =>
    make("input", {
      type: "text",
      className: "limit",
      placeholder: `y ${end}`,
      ariaLabel: `y ${end}`,
      onchange: () => this.#saveLimits(),
    }),
  );
  #drawn;
  /** All that the last drawing depended on, as text. If it is unchanged, the plot is left alone. */
  #drawnFrom;
  /** Both have a `range`, and the `scale` on which it was chosen. */
  #ownZoom;
  #heights;
  #showsWholeLegend = false;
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
    this.#lines = new LineSource(label);
    const cursor = watchPointer(this.#plot, () => this.#drawn);
    const widen = button("⤢", () => change({ wide: view.wide === label ? "" : label }), {
      className: "link",
      ariaLabel: "Larger or smaller",
      title: "Larger or smaller",
    });
    const downloads = downloadButtons(
      () => label,
      (format) => imageOf(this.#plot, format, label),
      () => this.#rows(),
    );
    this.element = make(
      "figure",
      { className: "card chart" },
      box("row", make("h3", { title: label }, label), this.#limits, downloads, this.#pin, widen),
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
    this.#pin.textContent = listIn("pins").includes(this.#label) ? "Unpin" : "Pin";
    this.#isStale = true;
    if (this.#isBusy) return;
    this.#isBusy = true;
    while (this.#isStale && this.#isVisible && this.#plot.clientWidth > 0) {
      this.#isStale = false;
      await this.#draw().catch((error) => {
        this.#lines.forget();
        this.#drawnFrom = undefined;
        fill(this.#notes, box("problem", error.message));
      });
    }
    this.#isBusy = false;
  }

  #togglePin() {
    const pinned = new Set(listIn("pins"));
    if (!pinned.delete(this.#label)) pinned.add(this.#label);
    change({ pins: [...pinned].join("\n") });
    this.#pin.focus();
  }

  #saveLimits() {
    const ends = this.#limits.map((input) => input.value.replace(/\s/g, ""));
    const rows = [...typedLimits().set(this.#label, ends)].filter(
      ([, both]) => both.join("") !== "",
    );
    this.#heights = undefined;
    change({ limits: rows.map(([label, both]) => `${both.join(" ")} ${label}`).join("\n") });
  }

  /** Shows the typed limits, and returns them as numbers. One that the scale cannot have is null. */
  #applyLimits() {
    const texts = typedLimits().get(this.#label) ?? ["", ""];
    return this.#limits.map((input, end) => {
      const number = texts[end] === "" ? Number.NaN : Number(texts[end]);
      const isValid = Number.isFinite(number) && (number > 0 || !view.log);
      if (input !== document.activeElement) input.value = texts[end];
      input.ariaInvalid = String(texts[end] !== "" && !isValid);
      return isValid ? number : null;
    });
  }

  async #draw() {
    const { groups, problem } = chosenGroups();
    if (problem) throw new Error(problem);
    if (!groups) return;
    const runs = groups.flatMap((group) => group.runs);
    const series = runs.flatMap((run) => this.#lines.seriesOf(run));
    const isOrderedBy = (word) => series.some((metric) => metric.ordered_by === word);
    const hasBars = series.every((metric) => metric.count === 1 && metric.hidden === 0);
    const counted = ["step", "epoch"].filter(isOrderedBy).join(" or ") || "point";
    const axis = hasBars ? barAxis : axisFor(runs, counted);
    const ownZoom = this.#ownZoom?.scale === view.axis ? this.#ownZoom.range : undefined;
    const zoom = axis.hasOwnZoom ? ownZoom : parseZoom(view.zoom);
    const buckets = Math.ceil(this.#plot.clientWidth / 300) * 300;
    const lines = await (joinsCurves()
      ? this.#lines.ofGroups(groups, axis, zoom, buckets)
      : this.#lines.ofRuns(groups, axis, zoom, buckets));
    const scale = JSON.stringify([view.log, view.axis, zoom]);
    const heights = this.#heights?.scale === scale ? this.#heights.range : undefined;
    const limits = this.#applyLimits();
    const size = { width: this.#plot.clientWidth, height: this.#plot.clientHeight };
    const { theme } = document.documentElement.dataset;
    const looks = [scale, heights, limits, axis.title, view.smoothing, size, theme];
    const drawnFrom = JSON.stringify([lines.inputs, looks]);
    if (!this.#isVisible || drawnFrom === this.#drawnFrom) return;
    const curves = lines
      .curves()
      .map((curve, at) => (hasBars ? { ...curve, positions: [at], marks: [] } : curve));
    const figure = figureOf(curves, axis, { zoom, heights, limits });
    Object.assign(figure.layout, size);
    await Plotly.react(this.#plot, figure);
    if (!this.#drawn) this.#plot.on("plotly_relayout", (moved) => this.#follow(moved));
    this.#drawn = { curves, axis, zoom };
    this.#drawnFrom = drawnFrom;
    this.#showLegend();
    this.#showNotes(runs);
    firstDrawing.resolve();
  }

  /** Handles a drag. A horizontal one zooms every chart, and a vertical one only this chart. */
  #follow(moved) {
    const { axis } = this.#drawn;
    const rangeOf = (name) =>
      `${name}.range[0]` in moved
        ? [moved[`${name}.range[0]`], moved[`${name}.range[1]`]]
        : undefined;
    const ends = rangeOf("xaxis")?.map(axis.positionOf);
    const whole = ends && (axis.isContinuous ? ends : [Math.floor(ends[0]), Math.ceil(ends[1])]);
    const zoom = whole ?? (moved["xaxis.autorange"] ? undefined : this.#drawn.zoom);
    this.#heights = { range: rangeOf("yaxis"), scale: JSON.stringify([view.log, view.axis, zoom]) };
    this.#drawnFrom = undefined;
    if (axis.hasOwnZoom) this.#ownZoom = { range: zoom, scale: view.axis };
    change(axis.hasOwnZoom ? {} : { zoom: zoom?.join("_") ?? "" });
  }

  /** Returns what is drawn, before smoothing, for a CSV file. */
  #rows() {
    const { curves, axis } = this.#drawn;
    const more = view.group ? ["low", "high", "runs"] : [];
    const rowsOf = ({ label, positions, trace }) =>
      trace.value.map((value, row) => [
        label,
        ...(axis === barAxis ? [] : [axis.placeOf(positions[row])]),
        value ?? Number.NaN,
        ...more.map((column) => trace[column][row] ?? Number.NaN),
      ]);
    const position = axis === barAxis ? [] : [axis.title || "clock"];
    return [["line", ...position, this.#label, ...more], ...curves.flatMap(rowsOf)];
  }

  #showLegend() {
    const { curves } = this.#drawn;
    const entryOf = (curve) =>
      make(
        "span",
        { className: "entry", title: curve.label },
        swatch(curve.colour),
        span("name", curve.label),
        span("number faint", formatValue(curve.last ?? undefined)),
        curve.lastAt && span("faint", `at ${curve.lastAt}`),
        view.group !== "" && span("faint", `n=${curve.trace.count}`),
        curve.diverged > 0 && span("badge", view.group ? `${curve.diverged} diverged` : "diverged"),
      );
    const shown = this.#showsWholeLegend ? curves : curves.slice(0, legendMax);
    const showAll = () => {
      this.#showsWholeLegend = true;
      this.#showLegend();
    };
    const rest = curves.length - shown.length;
    fill(
      this.#legend,
      shown.map(entryOf),
      rest > 0 && button(`and ${rest} more`, showAll, { className: "link save" }),
    );
  }

  #showNotes(runs) {
    const { curves, axis } = this.#drawn;
    const total = (count) => curves.reduce((sum, curve) => sum + count(curve.trace), 0);
    const nonFinite = total((trace) => trace.non_finite.count);
    const isUndrawable = (value) => value !== null && value <= 0;
    const notPositive = view.log
      ? total((trace) => (trace.not_positive ?? 0) + trace.value.filter(isUndrawable).length)
      : 0;
    const offScale = offScaleAmong(curves).length;
    const unplaced = joinsCurves() ? curves.filter((curve) => curve.trace.count === 0).length : 0;
    const hasMoreRanks = (run) => this.#lines.seriesOf(run).length > ranksMax;
    fill(
      this.#notes,
      view.ranks !== "" &&
        runs.some(hasMoreRanks) &&
        box("problem", `Only the first ${ranksMax} ranks are drawn`),
      nonFinite > 0 && span("", `✕ ${formatCount(nonFinite, "point")} NaN or infinite`),
      notPositive > 0 && span("", `${formatCount(notPositive, "point")} not above 0`),
      offScale > 0 && span("", `${formatCount(offScale, "line")} off the scale`),
      unplaced > 0 && span("", `${formatCount(unplaced, "line")} with no ${axis.title} here`),
      [...new Set(curves.flatMap((curve) => curve.trace.problems ?? []))].map((problem) =>
        box("problem", problem),
      ),
    );
  }
}
