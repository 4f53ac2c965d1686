// The store's experiments, and which of them are listed (they pass the filter) and chosen (they are
// drawn). A run is the object of `summary_for_page` in tools/ui/page.cpp.

import { filtered, findField, nameOf, sorted } from "./fields.js";
import { source } from "./source.js";
import { change, view } from "./view.js";

/** The most runs that can be chosen without a grouping, and with one. */
export const [linesMax, groupedMax] = [100, 2000];
const chosenAtFirst = source.isLive ? 6 : linesMax;

/** The runs by key. Only `refresh` changes them. */
export const everyRun = new Map();
export let failures = [];
let generation = 0;
let changeCount = 0;
let listing = {};

/**
 * Fetches only the runs that a page shows at first, and returns whether they are enough for the
 * view. All the summaries of a large store take seconds.
 */
export async function loadNewest() {
  const isAsAtFirst = view.runs + view.filter + view.group === "" && view.sort === "-created";
  if (!source.isLive || !isAsAtFirst || view.tab !== "charts") return false;
  for (const run of await source.newest(chosenAtFirst)) everyRun.set(run.key, run);
  changeCount += 1;
  return everyRun.size > 0;
}

/** Returns a number that changes whenever any summary does. */
export function listingRevision() {
  return changeCount;
}

/** Fetches the summaries that have changed, and returns whether there were any. */
export async function refresh() {
  let reply = await source.changes(generation);
  const count = new Set([...everyRun.keys(), ...reply.changed.map((run) => run.key)]).size;
  // The server does not list deletions, so a count that differs means starting again.
  const hasLostSome = count !== reply.count;
  if (hasLostSome) {
    reply = await source.changes(0);
    everyRun.clear();
  }
  for (const run of reply.changed) everyRun.set(run.key, run);
  const hasChanged =
    hasLostSome || reply.changed.length > 0 || failures.length !== reply.failures.length;
  ({ generation, failures } = reply);
  if (hasChanged) changeCount += 1;
  return hasChanged;
}

/** Returns the runs that pass the filter, sorted. The result is cached, so do not modify it. */
export function listedRuns() {
  const inputs = JSON.stringify([changeCount, view.filter, view.sort]);
  if (listing.inputs !== inputs) {
    const left = filtered([...everyRun.values()], view.filter);
    const oldestFirst = left.runs.toSorted(
      (one, other) => one.created - other.created || (one.key < other.key ? -1 : 1),
    );
    // The table sorts by a metric at another's best step, which no summary has.
    const order = view.sort.includes("@best:") ? "-created" : view.sort;
    const { of, problem } = findField(order.replace(/^-/, ""), oldestFirst);
    const runs = problem ? oldestFirst : sorted(oldestFirst, order, of);
    listing = { inputs, runs, problems: left.problems.concat((runs.length > 0 && problem) || []) };
  }
  return listing.runs;
}

/** Returns messages about bad names in the filter and the order, and about damaged listed runs. */
export function listingProblems() {
  const damaged = listedRuns().filter((run) => run.problems.length > 0);
  return [
    ...listing.problems,
    ...damaged.map((run) => `Only a part of ${nameOf(run)} can be read: ${run.problems[0]}`),
  ];
}

export function chosenMax() {
  return view.group ? groupedMax : linesMax;
}

/** Returns the runs that the view names, or else those that are listed: in groups all, else a few. */
export function chosenRuns() {
  if (view.runs === "") return listedRuns().slice(0, view.group ? groupedMax : chosenAtFirst);
  return [...new Set(view.runs.split(","))]
    .flatMap((key) => everyRun.get(key) ?? [])
    .slice(0, chosenMax());
}

/** Returns the value of `view.runs` that chooses these runs. */
export function keysOf(runs) {
  return runs.map((run) => run.key).join(",") || "none";
}

export function setChosen(run, isChosen) {
  const others = chosenRuns().filter((one) => one.key !== run.key);
  change({ runs: keysOf(isChosen ? [...others, run].slice(-chosenMax()) : others) });
}

/** Returns the run that the tabs about a single experiment show, or undefined. */
export function focusedRun() {
  return everyRun.get(view.focus) ?? chosenRuns()[0];
}
