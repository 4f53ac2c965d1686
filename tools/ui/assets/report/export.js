// The source of an exported page, which answers from the data that tools/ui/report.cpp put into it.
// It has the methods of `Server` in source.js.

import { findField, hasBlownUp } from "../fields.js";
import { findMetric } from "../names.js";
import { groupsOf, joinCurves, valueAt } from "./groups.js";

function cropped(line, { axis, from, to }) {
  const isInside = (_, row) =>
    from === undefined || (line[axis][row] >= from && line[axis][row] <= to);
  const crop = (column) => line[column]?.filter(isInside);
  return {
    ...line,
    step: crop("step"),
    time: crop("time"),
    value: crop("value"),
    mean: crop("mean"),
  };
}

function pointsOf({ x, value, count }) {
  return x.map((at, row) => ({ x: at, value: value[row] ?? Number.NaN, count: count[row] }));
}

/** Zooming only crops the traces. */
export class Export {
  isLive = false;
  #data;
  #byKey;
  #againstEpochs;

  constructor(data, againstEpochs) {
    this.#data = data;
    this.#byKey = new Map(data.experiments.map((one) => [one.summary.key, one]));
    this.#againstEpochs = againstEpochs;
    this.hasReplaced = data.has_replaced;
  }

  async changes() {
    const changed = this.#data.experiments.map((one) => one.summary);
    return { generation: 0, count: changed.length, failures: [], changed };
  }

  async description(key) {
    return this.#byKey.get(key).description;
  }

  #traceOf(run, metric) {
    return this.#byKey.get(run.key).traces[run.metrics.indexOf(metric)];
  }

  #traceNamed(run, name) {
    return this.#traceOf(run, findMetric(name, [run])?.of(run));
  }

  async trace(run, metric, options) {
    const whole = this.#againstEpochs(this.#traceOf(run, metric));
    const replaced = options.replaced ? whole.replaced.map((line) => cropped(line, options)) : [];
    return { ...cropped(whole, options), non_finite: cropped(whole.non_finite, options), replaced };
  }

  #curveOf(run, name, x) {
    const { curves } = this.#traceNamed(run, name);
    if (curves[x]?.x.length > 0) return { points: pointsOf(curves[x]), width: curves[x].width };
    const axis = this.#traceNamed(run, x.replace(/^metric:/, ""));
    const positions = axis ? pointsOf(axis.curves.step) : [];
    const moved = pointsOf(curves.step).map((one) => ({ ...one, x: valueAt(positions, one.x) }));
    const placed = moved.filter((point) => Number.isFinite(point.x));
    return { points: placed.sort((left, right) => left.x - right.x), width: 0 };
  }

  async curves(groups, name, options) {
    const curvesOf = (runs) => runs.map((run) => this.#curveOf(run, name, options.x));
    return groups.map((runs) => joinCurves(curvesOf(runs), options));
  }

  /** A downsampled series may lack the step of `NAME@best:OTHER`, and then has no such value. */
  #columnFor(text, runs) {
    const [, name, other] = text.match(/^(.*)@((?:best|min|max):.*)$/s) ?? [];
    if (!other) return findField(text, runs).of;
    const extremeOf = findField(other, runs).of;
    return (run) => {
      const deciding = this.#traceNamed(run, other.replace(/^\w+:/, ""));
      const step = deciding?.step[deciding.value.indexOf(extremeOf(run))];
      const own = this.#traceNamed(run, name);
      return own?.value[own.step.lastIndexOf(step)];
    };
  }

  async table(keys, groupBy, columns) {
    const runs = keys.map((key) => this.#byKey.get(key).summary);
    const names = groupBy.flatMap((name) =>
      name === "all-but-seed" ? this.#data.all_but_seed : name,
    );
    const isColumn = (name) => name.startsWith("run:") || Object.hasOwn(runs[0].columns, name);
    const fieldOf = (name) =>
      isColumn(name) || name.startsWith("param:") ? name : `param:${name}`;
    const fields = names.map((name) => [name, findField(fieldOf(name), runs).of]);
    const cells = columns.map((text) => [text, this.#columnFor(text, runs)]);
    const metricsIn = (text) =>
      text
        .split(/@(?=(?:best|min|max):)/)
        .flatMap((part) => findMetric(part.replace(/^(last|best|min|max):/, ""), runs) ?? []);
    const metrics = columns.flatMap(metricsIn);
    const hasDiverged = (run) =>
      run.health === "diverged" || metrics.some(({ of }) => hasBlownUp(of(run) ?? {}));
    const [first = ""] = columns;
    const series = runs.flatMap((run) => metricsIn(first)[0]?.of(run) ?? []);
    const isHigher = series.some(({ best, min }) => best !== null && best !== min);
    const byName = series.some(({ best }) => best !== null) ? (isHigher ? -1 : 1) : 0;
    const sign = { "min:": 1, "max:": -1 }[first.slice(0, 4)] ?? byName;
    return { group_by: names, groups: groupsOf(runs, fields, cells, hasDiverged, sign) };
  }

  async output(key) {
    return this.#byKey.get(key).output ?? { pieces: [] };
  }

  fileAddress(key, file) {
    return this.#byKey.get(key).files?.[file.hash];
  }

  async fileContent(key, file) {
    const bytes = atob(this.fileAddress(key, file).split(",")[1]);
    return new Blob([Uint8Array.from(bytes, (byte) => byte.charCodeAt(0))]);
  }
}
