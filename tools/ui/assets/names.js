// What the name of a metric or a parameter means. This repeats the rules of
// store/read/series_names.hpp, because an exported page has no server to ask.
// tests/tools/viewing/test_readers.py runs one table of cases through both.

/** How well a name fits a series, from the worst to the best. */
const fits = { none: 0, withoutContext: 1, otherSpelling: 2, ownName: 3 };

function labelOf(metric) {
  return metric.context ? `${metric.context}/${metric.name}` : metric.name;
}

function fitOf(metric, text) {
  if (!text.includes(metric.name)) return fits.none;
  const is = (spelling) => text === spelling || text === `rank${metric.rank}/${spelling}`;
  if (is(metric.metric)) return fits.ownName;
  if (is(labelOf(metric)) || is(`${metric.name}@${metric.context ?? ""}`))
    return fits.otherSpelling;
  return is(metric.name) ? fits.withoutContext : fits.none;
}

function bestFits(run, text) {
  const fit = run.metrics.reduce((best, one) => Math.max(best, fitOf(one, text)), fits.none);
  return { fit, metrics: run.metrics.filter((one) => fit > fits.none && fitOf(one, text) === fit) };
}

/**
 * What `text` means among these experiments, or undefined if none has such a metric. `of(run)` is
 * the series of the lowest rank. The name is ambiguous if it has several `meanings`.
 */
export function findMetric(text, runs) {
  const found = new Map(runs.map((run) => [run, bestFits(run, text)]));
  const all = [...found.values()];
  if (all.every((one) => one.fit === fits.none)) return undefined;
  const isFullName = all.some((one) => one.fit > fits.withoutContext);
  const namesIn = ({ metrics }) => [...new Set(metrics.map((one) => one.metric))];
  const isClash = (one) => one.fit > fits.withoutContext && namesIn(one).length > 1;
  const meanings = isFullName
    ? all.filter(isClash).flatMap(namesIn)
    : all.flatMap((one) => one.metrics.map(labelOf));
  const of = (run) => {
    const one = found.get(run);
    return isClash(one) || (isFullName && one.fit === fits.withoutContext)
      ? undefined
      : one.metrics[0];
  };
  return { of, meanings: [...new Set(meanings)].sort() };
}

/** The part of a map or a list that a dotted name such as `layers.1.width` leads to. */
export function findNested(value, name) {
  if (typeof value !== "object" || value === null) return undefined;
  for (let end = name.length; end > 0; end = name.lastIndexOf(".", end - 1)) {
    const head = name.slice(0, end);
    if (!Object.prototype.propertyIsEnumerable.call(value, head)) continue;
    const found = end === name.length ? value[head] : findNested(value[head], name.slice(end + 1));
    if (found !== undefined) return found;
  }
  return undefined;
}

function editDistance(left, right) {
  let row = Array.from({ length: right.length + 1 }, (_, at) => at);
  for (const character of left) {
    const next = [row[0] + 1];
    for (let at = 0; at < right.length; at += 1)
      next.push(
        Math.min(row[at] + (character === right[at] ? 0 : 1), row[at + 1] + 1, next[at] + 1),
      );
    row = next;
  }
  return row.at(-1);
}

/** Returns the name in `known` that is most like `name`, or undefined if there is none. */
export function nearestName(name, known) {
  const distanceOf = (one) =>
    Math.min(editDistance(name, one), editDistance(name, one.split(/[/.]/).at(-1)) + 0.5);
  return [...new Set(known)]
    .map((one) => ({ one, distance: distanceOf(one) }))
    .sort((left, right) => left.distance - right.distance)[0]?.one;
}
