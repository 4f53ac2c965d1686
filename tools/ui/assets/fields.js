// Filters and sorts the runs, by the names and rules of `ls` (tools/query/field.hpp). This happens
// in the page, because an exported page has no server. The built-in columns are not defined here:
// each run brings their values in `run.columns`. Beyond `ls`, the filter ignores case, and takes
// plain words and alternatives such as `state=dead,failed`.

import { compareText } from "./format.js";
import { findMetric, findNested, nearestName } from "./names.js";

export function nameOf(run) {
  return run.name ?? run.key.slice(0, 8);
}

function unknownField(field, name, runs) {
  const known = runs.flatMap((run) => [
    ...Object.keys(run.params),
    ...run.metrics.map((one) => one.metric),
  ]);
  const nearest = nearestName(name, [...known, ...Object.keys(runs[0]?.columns ?? {})]);
  return {
    of: () => undefined,
    isUnknown: true,
    problem: `No experiment has “${field}”. Did you mean “${nearest}”?`,
  };
}

/**
 * Returns what a field means among these runs, as `{ of, problem, isUnknown }`. `of(run)` is the
 * value, or undefined. There is a `problem` if the field is ambiguous, or if no run has it.
 */
export function findField(field, runs) {
  const [, kind, name] = field.match(/^(?:(run|param|last|min|max|best):)?(.*)$/s);
  const isTheirs = (run) =>
    Object.hasOwn(run.params, name) || run.metrics.some((one) => one.metric === name);
  // These columns have names that a parameter or a metric may have too, and yield to that.
  const yields = !kind && ["health", "note"].includes(name) && runs.some(isTheirs);
  if ((kind ?? "run") === "run" && !yields && Object.hasOwn(runs[0]?.columns ?? {}, name))
    return { of: (run) => run.columns[name] ?? undefined };
  const parameter = (run) => findNested(run.params, name);
  const values = (kind ?? "param") === "param" ? runs.map(parameter) : [];
  const takesMetric =
    kind !== "param" &&
    kind !== "run" &&
    values.every((value) => Number.isNaN(exactNumberOf(value)));
  const metric = takesMetric && findMetric(name, runs);
  if (!metric)
    return values.some((value) => value !== undefined)
      ? { of: parameter }
      : unknownField(field, name, runs);
  const of = (run) => metric.of(run)?.[kind ?? "last"] ?? undefined;
  if (metric.meanings.length > 1)
    return { of, problem: `“${name}” may mean “${metric.meanings.join("” or “")}”` };
  if (kind === "best" && runs.every((run) => of(run) === undefined))
    return { of, problem: `“${name}” does not say whether higher is better. Use min: or max:` };
  return { of };
}

/**
 * Returns a value as a number, or NaN. Text counts, since some frameworks log every value as text.
 */
function numberOf(value) {
  const isText = typeof value === "string" && value.trim() !== "";
  return typeof value === "number" || isText ? Number(value) : Number.NaN;
}

/**
 * Like `numberOf`, but NaN for text that says more than its number: the version "1.10", the shard
 * "007", or a seed with more digits than a number keeps. `ls` has the same rule.
 */
function exactNumberOf(value) {
  const number = numberOf(value);
  const isLabel = /^0\d|^[^e]*\.\d+0$/i.test(value) || /^-?\d{16,}$/.test(value);
  return typeof value === "string" && isLabel ? Number.NaN : number;
}

/** Returns whether `text` fits a pattern with the wildcards `*` and `?`, ignoring case. */
function matchesPattern(pattern, text) {
  const escaped = pattern.replace(/[$()+.[\\\]^{|}]/g, "\\$&");
  return new RegExp(`^${escaped.replaceAll("?", ".").replace(/\*+/g, ".*")}$`, "isu").test(text);
}

/** Returns whether `value` equals or fits `operand`, or one of its comma-separated alternatives. */
function isAmong(operand, value) {
  return [operand, ...operand.split(",")].some(
    (one) => exactNumberOf(value) === numberOf(one) || matchesPattern(one, String(value)),
  );
}

function holds(value, relation, operand) {
  const [left, right] = [numberOf(value), numberOf(operand)];
  if (relation.endsWith("=") && isAmong(operand, value)) return relation !== "!=";
  const isAtBound = relation.endsWith("=") && left === right;
  if (relation.startsWith("<")) return left < right || isAtBound;
  return relation.startsWith(">") ? left > right || isAtBound : relation === "!=";
}

function termsOf(filter) {
  const joined = filter.replace(/("[^"]*"|(?<=[\s=]|^)'[^']*')|\s*([<>]=?|[!=]?=)\s*/g, "$1$2");
  const words = joined.match(/(?:"[^"]*"|(?<=[\s=]|^)'[^']*'|\S)+/g) ?? [];
  return words.map((quoted) => {
    const word = quoted.replace(/(?<=^|=)(["'])(.*?)\1/g, "$2");
    const [, field, relation, operand] = word.match(/^(.+?)([<>]=?|[!=]?=)(.+)$/) ?? [];
    return { word, field, relation, operand };
  });
}

/**
 * Each word must be in the name, key, project, state or tags, or be a condition like `lr<0.01`.
 * Archived runs are left out unless a condition names `archived`.
 * Returns the `runs` that are left, and the `problems` of the conditions' names.
 */
export function filtered(runs, filter) {
  const terms = termsOf(filter).map((term) => ({
    ...term,
    found: term.field && term.field !== "tag" ? findField(term.field, runs) : undefined,
  }));
  const meets = (run, { word, field, relation, operand, found }) => {
    if (/^(tag|(run:)?tags)$/.test(field))
      return run.tags.some((tag) => isAmong(operand, tag)) !== (relation === "!=");
    if (found?.problem && !found.isUnknown) return false;
    const value = found?.of(run);
    if (value !== undefined) return holds(value, relation, operand);
    const text = [nameOf(run), run.project, run.state, ...run.tags].join("\n").toLowerCase();
    return text.includes(word.toLowerCase()) || (word.length >= 4 && run.key.startsWith(word));
  };
  const takesArchived = terms.some((term) => term.field?.replace(/^run:/, "") === "archived");
  const left = runs.filter(
    (run) => (takesArchived || !run.archived) && terms.every((term) => meets(run, term)),
  );
  // A word like `lr=0.1` that is no condition may still be part of a name.
  const hasLostAll = left.length === 0 && runs.length > 0;
  return {
    runs: left,
    problems: hasLostAll ? terms.flatMap((term) => term.found?.problem ?? []) : [],
  };
}

/**
 * Returns the items in the order of `valueIn`, with the greatest first if `order` begins with a `-`.
 * NaN and gaps always come last, and equal items stay as they are.
 */
export function sorted(items, order, valueIn) {
  const sign = order.startsWith("-") ? -1 : 1;
  const keyed = items.map((item) => {
    const value = valueIn(item);
    const number = exactNumberOf(value);
    const rank = value === undefined ? 3 : value === "NaN" ? 2 : Number.isNaN(number) ? 1 : 0;
    return { item, rank, number, text: String(value) };
  });
  const compare = (left, right) =>
    left.rank - right.rank ||
    sign * (left.rank === 0 ? left.number - right.number : compareText(left.text, right.text));
  return keyed.sort(compare).map((one) => one.item);
}

/** Whether a run's series has ended as `has_blown_up` in tools/query/field.hpp says. */
export function hasBlownUp({ last, min, max, best }) {
  if (typeof last !== "number") return /^(NaN|-?Infinity)$/.test(last);
  const isFarAbove = (last > 100 * min && last === max) || last > 1000 * Math.max(min, 1);
  return best === min && min > 0 && isFarAbove;
}

/** Returns the field that means this parameter, even if a built-in column has its name. */
export function parameterField(name, runs) {
  return Object.hasOwn(runs[0]?.columns ?? {}, name) || name === "size" ? `param:${name}` : name;
}

/** Returns whether any word of a search is in the name, or fits all of it if it has wildcards. */
export function fitsSearch(search, name) {
  const fits = (word) =>
    /[*?]/.test(word) ? matchesPattern(word, name) : name.toLowerCase().includes(word);
  return (search.toLowerCase().match(/[^\s|,]+/g) ?? [""]).some(fits);
}

/** Returns the names of the parameters whose values are not the same in all of these runs. */
export function varyingParameters(runs) {
  const seen = new Map();
  for (const run of runs) {
    for (const [name, value] of Object.entries(run.params)) {
      const text = JSON.stringify(value);
      const entry = seen.get(name) ?? { text, alike: 0 };
      entry.alike += entry.text === text ? 1 : 0;
      seen.set(name, entry);
    }
  }
  return [...seen].filter(([, entry]) => entry.alike < runs.length).map(([name]) => name);
}

/** Returns the names of the runs' metrics, with the losses first and the `sys.` metrics last. */
export function metricLabels(runs) {
  const rankOf = (label) => (label.startsWith("sys.") ? 2 : /loss/i.test(label) ? 0 : 1);
  const labels = new Set();
  for (const run of runs) {
    for (const { metric } of run.metrics) labels.add(metric);
  }
  return [...labels].sort(
    (left, right) => rankOf(left) - rankOf(right) || compareText(left, right),
  );
}
