// What an experiment's summary can be filtered and sorted by, under the names that `ls` has.

import { compareText } from "./format.js";
import { findMetric, findNested, nearestName } from "./names.js";

export function nameOf(run) {
  return run.name ?? run.key.slice(0, 8);
}

export function parameterOf(run, name) {
  return Object.hasOwn(run.params, name) ? run.params[name] : undefined;
}

function lastStepOf(run) {
  const steps = run.metrics.map((metric) => metric.last_step).filter((step) => step !== null);
  return steps.length === 0 ? undefined : steps.reduce((left, right) => Math.max(left, right));
}

/** Of the last training launch, the first attempt that ended as the experiment did. */
function latestAttemptOf(run) {
  const isTraining = (one) => Number(one.role === "training");
  const isTelling = (one) => Number(one.state === run.state);
  return run.attempts.toSorted(
    (left, right) =>
      isTraining(right) - isTraining(left) ||
      right.launch - left.launch ||
      isTelling(right) - isTelling(left),
  )[0];
}

/** In seconds, without the time between launches. */
function durationOf(run) {
  let [total, until] = [0, 0];
  for (const one of run.attempts) {
    total += Math.max(0, one.last_seen - Math.max(one.started, until));
    until = Math.max(until, one.last_seen);
  }
  return Math.floor(total / 1000);
}

const builtins = new Map([
  ["name", nameOf],
  ["key", (run) => run.key],
  ["project", (run) => run.project ?? undefined],
  ["state", (run) => run.state],
  ["tags", (run) => run.tags.join(", ") || undefined],
  ["step", lastStepOf],
  ["created", (run) => run.created],
  ["last_seen", (run) => run.last_seen],
  ["duration", durationOf],
  ["attempts", (run) => run.attempts.length],
  ["job", (run) => latestAttemptOf(run)?.slurm_job?.split("/").at(-1)],
  ["host", (run) => latestAttemptOf(run)?.host || undefined],
  ["error", (run) => run.error?.trim().split("\n").at(-1)],
  ["unsent", (run) => run.delivery.unsent],
]);

function unknownField(field, name, runs) {
  const known = runs.flatMap((run) => [
    ...Object.keys(run.params),
    ...run.metrics.map((one) => one.metric),
  ]);
  const nearest = nearestName(name, [...known, ...builtins.keys()]);
  return {
    of: () => undefined,
    isUnknown: true,
    problem: `No experiment has “${field}”. Did you mean “${nearest}”?`,
  };
}

/**
 * What a field means among these experiments. `of(run)` is undefined if that one has no such thing.
 * There is a `problem` if the field is ambiguous, or if none of them has it.
 */
export function findField(field, runs) {
  const [, kind, name] = field.match(/^(?:(run|param|last|min|max|best):)?(.*)$/s);
  if ((kind ?? "run") === "run" && builtins.has(name)) return { of: builtins.get(name) };
  const parameter = (run) => findNested(run.params, name);
  const values = (kind ?? "param") === "param" ? runs.map(parameter) : [];
  const takesMetric =
    kind !== "param" && kind !== "run" && values.every((value) => Number.isNaN(numberOf(value)));
  const metric = takesMetric && findMetric(name, runs);
  if (!metric)
    return values.some((value) => value !== undefined)
      ? { of: parameter }
      : unknownField(field, name, runs);
  const of = (run) => metric.of(run)?.[kind ?? "last"] ?? undefined;
  if (metric.meanings.length > 1)
    return { of, problem: `“${name}” may mean “${metric.meanings.join("” or “")}”` };
  if (kind === "best" && runs.every((run) => of(run) === undefined))
    return { of, problem: `Whether more of “${name}” is better is not known. Use min: or max:` };
  return { of };
}

/** Some frameworks log every value as text. */
function numberOf(value) {
  const isText = typeof value === "string" && value.trim() !== "";
  return typeof value === "number" || isText ? Number(value) : Number.NaN;
}

/** With `*` for any text. */
function fits(pattern, text) {
  const parts = pattern.toLowerCase().split("*");
  let rest = text.toLowerCase();
  if (parts.length === 1) return rest === parts[0];
  if (!rest.startsWith(parts[0])) return false;
  rest = rest.slice(parts[0].length);
  for (const part of parts.slice(1, -1)) {
    if (!rest.includes(part)) return false;
    rest = rest.slice(rest.indexOf(part) + part.length);
  }
  return rest.endsWith(parts.at(-1));
}

/** A long integer, such as a seed, has more digits than a number keeps. */
function isAmong(operand, value) {
  const number = numberOf(value);
  return [operand, ...operand.split(",")].some(
    (one) => (number === numberOf(one) && Math.abs(number) < 9e15) || fits(one, String(value)),
  );
}

function holds(value, relation, operand) {
  const [left, right] = [numberOf(value), numberOf(operand)];
  if (relation.endsWith("=") && isAmong(operand, value)) return relation !== "!=";
  if (relation.startsWith("<")) return left < right;
  return relation.startsWith(">") ? left > right : relation === "!=";
}

function termsOf(filter) {
  const words = filter.replace(/\s*([<>]=?|[!=]?=)\s*/g, "$1").match(/\S+/g) ?? [];
  return words.map((word) => {
    const [, field, relation, operand] = word.match(/^(.+?)([<>]=?|[!=]?=)(.+)$/) ?? [];
    return { word, field, relation, operand };
  });
}

/**
 * Each word must be in the name, key, project, state or tags, or be a condition like `lr<0.01`.
 * Returns the `runs` that are left, and the `problems` of the conditions' names.
 */
export function filtered(runs, filter) {
  const terms = termsOf(filter).map((term) => ({
    ...term,
    found: term.field && term.field !== "tag" ? findField(term.field, runs) : undefined,
  }));
  const meets = (run, { word, field, relation, operand, found }) => {
    if (field === "tag")
      return run.tags.some((tag) => isAmong(operand, tag)) !== (relation === "!=");
    if (found?.problem && !found.isUnknown) return false;
    const value = found?.of(run);
    if (value !== undefined) return holds(value, relation, operand);
    const text = [nameOf(run), run.project, run.state, ...run.tags].join("\n").toLowerCase();
    return text.includes(word.toLowerCase()) || (word.length >= 4 && run.key.startsWith(word));
  };
  const left = runs.filter((run) => terms.every((term) => meets(run, term)));
  // A word like `lr=0.1` that is no condition may still be part of a name.
  const problems = left.length === 0 ? terms.flatMap((term) => term.found?.problem ?? []) : [];
  return { runs: left, problems };
}

/**
 * `order` is a field, with a `-` before it for the greatest first. NaN and gaps always come last.
 * Returns the `runs`, which stay in the order of their creation if there are `problems`.
 */
export function sorted(runs, order) {
  const sign = order.startsWith("-") ? -1 : 1;
  const field = findField(order.replace(/^-/, ""), runs);
  const keyed = runs.map((run) => {
    const value = field.problem ? undefined : field.of(run);
    const number = numberOf(value);
    const rank = value === undefined ? 3 : value === "NaN" ? 2 : Number.isNaN(number) ? 1 : 0;
    return { run, rank, number, text: String(value) };
  });
  const compare = (left, right) =>
    left.rank - right.rank ||
    sign * (left.rank === 0 ? left.number - right.number : compareText(left.text, right.text)) ||
    left.run.created - right.run.created ||
    (left.run.key < right.run.key ? -1 : 1);
  const problems = field.problem && runs.length > 0 ? [field.problem] : [];
  return { runs: keyed.sort(compare).map((one) => one.run), problems };
}

/** The names of the parameters whose values are not the same in all of these. */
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

/** Losses first, and the machine's own last. */
export function metricLabels(runs) {
  const rankOf = (label) => (label.startsWith("sys.") ? 2 : /loss/i.test(label) ? 0 : 1);
  const labels = new Set(runs.flatMap((run) => run.metrics.map((one) => one.metric)));
  return [...labels].sort(
    (left, right) => rankOf(left) - rankOf(right) || compareText(left, right),
  );
}
