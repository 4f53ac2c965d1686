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

const builtins = new Map([
  ["name", nameOf],
  ["key", (run) => run.key],
  ["project", (run) => run.project ?? undefined],
  ["state", (run) => run.state],
  ["tags", (run) => run.tags.join(", ") || undefined],
  ["step", lastStepOf],
  ["created", (run) => run.created],
  ["last_seen", (run) => run.last_seen],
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

function holds(value, relation, operand) {
  if (value === undefined) return false;
  const [left, right] = [numberOf(value), numberOf(operand)];
  const isEqual = left === right || String(value).toLowerCase() === operand.toLowerCase();
  if (relation.endsWith("=") && isEqual) return relation !== "!=";
  if (relation.startsWith("<")) return left < right;
  return relation.startsWith(">") ? left > right : relation === "!=";
}

/** Each word must be in the name, key, project, state or tags, or be a condition like `lr<0.01`. */
export function testFor(filter) {
  const words = filter.replace(/\s*([<>]=?|[!=]?=)\s*/g, "$1").match(/\S+/g) ?? [];
  const tests = words.map((word) => {
    const condition = word.match(/^(.+?)([<>]=?|[!=]?=)(.+)$/);
    return (run) => {
      if (condition?.[1] === "tag")
        return run.tags.includes(condition[3]) !== (condition[2] === "!=");
      const value = condition ? fieldOf(run, condition[1]) : undefined;
      if (value !== undefined) return holds(value, condition[2], condition[3]);
      const text = [nameOf(run), run.project, run.state, ...run.tags].join("\n").toLowerCase();
      return text.includes(word.toLowerCase()) || (word.length >= 4 && run.key.startsWith(word));
    };
  });
  return (run) => tests.every((test) => test(run));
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
