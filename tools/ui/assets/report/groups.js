// The groups of an exported page, which has no server to ask. This repeats tools/query/compare/,
// and tests/tools/viewing/test_groups.py checks that the two agree.

import { compareText, formatValue } from "../format.js";

/** A value that is not finite makes both NaN. */
function meanAndDeviation(values) {
  const sum = values.reduce((total, value) => total + (value - values[0]), 0);
  const mean = Number.isFinite(sum) ? values[0] + sum / values.length : Number.NaN;
  const squares = values.reduce((total, value) => total + (value - mean) ** 2, 0);
  return { mean, deviation: values.length > 1 ? Math.sqrt(squares / (values.length - 1)) : 0 };
}

function cellOf(values) {
  if (values.length === 0) return { mean: null, std: null, count: 0 };
  const { mean, deviation } = meanAndDeviation(values.map(Number));
  const word = (number) => (Number.isNaN(number) ? "NaN" : number);
  return {
    mean: word(mean),
    std: values.length > 1 ? word(deviation) : null,
    count: values.length,
  };
}

/**
 * Gives what `/api/table` does. `fields` and `columns` are pairs of a name and a function of a run.
 * `sign` is 1 if the first column's lowest mean comes first, -1 for its highest, and else 0.
 */
export function groupsOf(runs, fields, columns, hasDiverged, sign) {
  const valuesOf = (run) => fields.map(([name, of]) => [name, of(run)]);
  const members = Map.groupBy(runs, (run) => JSON.stringify(valuesOf(run)));
  const groups = [...members.values()].map((own) => {
    const values = valuesOf(own[0]);
    const cells = columns.map(([name, of]) => [name, cellOf(own.flatMap((run) => of(run) ?? []))]);
    const sound = own.filter((run) => !hasDiverged(run));
    return {
      group: Object.fromEntries(values),
      label: values.map(([name, value]) => `${name}=${formatValue(value)}`).join(", ") || "all",
      keys: own.map((run) => run.key),
      count: own.length,
      diverged: own.length - sound.length,
      unfinished: sound.filter((run) => run.state !== "finished").length,
      columns: Object.fromEntries(cells),
    };
  });
  const byValue = (left, right) =>
    typeof left === "number" && typeof right === "number"
      ? left - right
      : compareText(formatValue(left), formatValue(right));
  const placeOf = (group) => {
    const mean = group.columns[columns[0]?.[0]]?.mean;
    return typeof mean === "number" ? sign * mean : Math.abs(sign) * Number.MAX_VALUE;
  };
  return groups.sort(
    (left, right) =>
      Math.sign(left.diverged) - Math.sign(right.diverged) ||
      placeOf(left) - placeOf(right) ||
      fields.reduce((order, [name]) => order || byValue(left.group[name], right.group[name]), 0),
  );
}

const bucketOf = (x, width) => (width === 0 ? x : Math.floor(x / width));

function averaged(points, width) {
  return [...Map.groupBy(points, (point) => bucketOf(point.x, width)).values()].map((own) => {
    const total = (part) => own.reduce((sum, point) => sum + part(point) * point.count, 0);
    const count = total(() => 1);
    const x = own[0].x + total((point) => point.x - own[0].x) / count;
    return { x, value: total((point) => point.value) / count, count };
  });
}

function widthFor(points, buckets, least) {
  if (points.length === 0 || (least === 0 && new Set(points.map(({ x }) => x)).size <= buckets))
    return 0;
  const [first, last] = [points[0].x, points.at(-1).x];
  let width = Math.max(least, 2 ** Math.floor(Math.log2((last - first) / buckets)));
  while (bucketOf(last, width) - bucketOf(first, width) >= buckets) width *= 2;
  return width;
}

/** Returns the value on the straight line between the points on either side, if there are both. */
export function valueAt(points, x) {
  const index = points.findIndex((point) => point.x >= x);
  const [before, after] = [points[index - 1], points[index]];
  if (after?.x === x) return after.value;
  if (!before || !after) return undefined;
  return before.value + (after.value - before.value) * ((x - before.x) / (after.x - before.x));
}

function centerAndBand(values, { center, band }) {
  const { mean, deviation } = meanAndDeviation(values);
  if (Number.isNaN(mean)) return [null, null, null];
  const sorted = values.toSorted((left, right) => left - right);
  const median = (sorted[(values.length - 1) >> 1] + sorted[values.length >> 1]) / 2;
  const middle = center === "median" ? median : mean;
  const spread = { std: deviation, sem: deviation / Math.sqrt(values.length) }[band] ?? 0;
  return band === "range"
    ? [middle, sorted[0], sorted.at(-1)]
    : [middle, middle - spread, middle + spread];
}

/** Takes each run's `points` and `width`, and gives one item of what `/api/curves` does. */
export function joinCurves(curves, options) {
  const all = curves.flatMap((curve) => curve.points).sort((left, right) => left.x - right.x);
  const present = curves.filter((curve) => curve.points.length > 0);
  const least = Math.max(0, ...curves.map((curve) => curve.width));
  const hasOneValueEach = present.every(({ points }) => points.length === 1);
  const width = hasOneValueEach ? Infinity : widthFor(all, options.buckets, least);
  const runs = present.map((curve) => {
    const points = averaged(curve.points, width);
    return { points, byBucket: new Map(points.map((one) => [bucketOf(one.x, width), one.value])) };
  });
  const { from = -Infinity, to = Infinity } = options;
  const positions = averaged(all, width).filter(({ x }) => x >= from && x <= to);
  const rows = positions.map(({ x }) => {
    const values = runs.flatMap(
      (run) => run.byBucket.get(bucketOf(x, width)) ?? valueAt(run.points, x) ?? [],
    );
    return [x, ...centerAndBand(values, options), values.length];
  });
  const [x, value, low, high, counts] = [0, 1, 2, 3, 4].map((at) => rows.map((row) => row[at]));
  return { count: runs.length, x, value, low, high, runs: counts };
}
