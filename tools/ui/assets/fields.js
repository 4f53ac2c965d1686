// What an experiment's summary can be filtered and sorted by, under the names that `ls` has.

import { compareText } from "./format.js";

export function nameOf(run) {
  return run.name ?? run.key.slice(0, 8);
}

export function labelOf(metric) {
  return metric.context ? `${metric.context}/${metric.name}` : metric.name;
}

export function parameterOf(run, name) {
  return Object.hasOwn(run.params, name) ? run.params[name] : undefined;
}

function lastStepOf(run) {
  const steps = run.metrics.map((metric) => metric.last_step).filter((step) => step !== null);
  return steps.length === 0 ? undefined : steps.reduce((left, right) => Math.max(left, right));
}

/** The last training attempt, or else the last of any kind. */
function latestAttemptOf(run) {
  return run.attempts.findLast((one) => one.role === "training") ?? run.attempts.at(-1);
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
  ["error", (run) => latestAttemptOf(run)?.error ?? undefined],
  ["unsent", (run) => run.delivery.unsent],
]);

function statisticOf(run, statistic, name) {
  const metric =
    run.metrics.find((one) => labelOf(one) === name) ??
    run.metrics.find((one) => one.name === name);
  return metric?.[statistic] ?? undefined;
}

/** Undefined if the experiment has no such thing. */
export function fieldOf(run, field) {
  if (builtins.has(field)) return builtins.get(field)(run);
  const [, kind, name] = field.match(/^(?:(param|last|min|max):)?(.*)$/s);
  if (kind && kind !== "param") return statisticOf(run, kind, name);
  const parameter = parameterOf(run, name);
  if (kind || !Number.isNaN(numberOf(parameter))) return parameter;
  return statisticOf(run, "last", name) ?? parameter;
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

/** Each word must be in the name, key, project, state or tags, or be a condition like `lr<0.01`. */
export function testFor(filter) {
  const terms = termsOf(filter);
  return (run) =>
    terms.every(({ word, field, relation, operand }) => {
      if (field === "tag")
        return run.tags.some((tag) => isAmong(operand, tag)) !== (relation === "!=");
      const value = field && fieldOf(run, field);
      if (value !== undefined) return holds(value, relation, operand);
      const text = [nameOf(run), run.project, run.state, ...run.tags].join("\n").toLowerCase();
      return text.includes(word.toLowerCase()) || (word.length >= 4 && run.key.startsWith(word));
    });
}

/** Those in the filter's conditions that none of these has, which may be mistyped. */
export function unknownFields(filter, runs) {
  return termsOf(filter)
    .map((term) => term.field)
    .filter((field) => field && field !== "tag" && !builtins.has(field))
    .filter((field) => runs.every((run) => fieldOf(run, field) === undefined));
}

/** `order` is a field, with a `-` before it for the greatest first. NaN and gaps always come last. */
export function sorted(runs, order) {
  const sign = order.startsWith("-") ? -1 : 1;
  const keyed = runs.map((run) => {
    const value = fieldOf(run, order.replace(/^-/, ""));
    const number = numberOf(value);
    const rank = value === undefined ? 3 : value === "NaN" ? 2 : Number.isNaN(number) ? 1 : 0;
    return { run, rank, number, text: String(value) };
  });
  const compare = (left, right) =>
    left.rank - right.rank ||
    sign * (left.rank === 0 ? left.number - right.number : compareText(left.text, right.text)) ||
    left.run.created - right.run.created;
  return keyed.sort(compare).map((one) => one.run);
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
  const labels = new Set(runs.flatMap((run) => run.metrics.map(labelOf)));
  return [...labels].sort(
    (left, right) => rankOf(left) - rankOf(right) || compareText(left, right),
  );
}
