// The store's experiments, and which of them are listed (they pass the filter) and chosen (they are
// drawn). A run is the object of `summary_for_page` in tools/ui/page.cpp.

import { filtered, nameOf, sorted } from "./fields.js";
import { source } from "./source.js";
import { change, view } from "./view.js";

const palette = [
  "#3b82f6",
  "#f97316",
  "#10b981",
  "#e5489b",
  "#8b5cf6",
  "#d9a406",
  "#06b6d4",
  "#ef4444",
  "#84a816",
  "#8493a8",
];
export const chosenMax = 50;
const chosenAtFirst = source.isLive ? 6 : chosenMax;

/** The runs by key. Only `refresh` changes them. */
export const everyRun = new Map();
export let failures = [];
let generation = 0;
let changeCount = 0;
let listing = {};
const colourSlots = new Map();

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
    const { runs, problems } = sorted(left.runs, view.sort);
    listing = { inputs, runs, problems: [...left.problems, ...problems] };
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

/** Returns the runs that the view names, or else the first few that are listed. */
export function chosenRuns() {
  if (view.runs === "") return listedRuns().slice(0, chosenAtFirst);
  return [...new Set(view.runs.split(","))]
    .flatMap((key) => everyRun.get(key) ?? [])
    .slice(0, chosenMax);
}

/** Returns the value of `view.runs` that chooses these runs. */
export function keysOf(runs) {
  return runs.map((run) => run.key).join(",") || "none";
}

export function setChosen(run, isChosen) {
  const others = chosenRuns().filter((one) => one.key !== run.key);
  change({ runs: keysOf(isChosen ? [...others, run].slice(-chosenMax) : others) });
}

/** Returns the run that the tabs about a single experiment show, or undefined. */
export function focusedRun() {
  return everyRun.get(view.focus) ?? chosenRuns()[0];
}

export function colourAt(slot) {
  return palette[slot] ?? `hsl(${Math.round(slot * 137.5) % 360}, 62%, 55%)`;
}

/** Returns the chosen runs' colours by key. A run keeps its colour for as long as it is chosen. */
export function colours() {
  const keys = chosenRuns().map((run) => run.key);
  for (const key of colourSlots.keys()) {
    if (!keys.includes(key)) colourSlots.delete(key);
  }
  for (const key of keys.filter((one) => !colourSlots.has(one))) {
    let slot = 0;
    while ([...colourSlots.values()].includes(slot)) slot += 1;
    colourSlots.set(key, slot);
  }
  return new Map([...colourSlots].map(([key, slot]) => [key, colourAt(slot)]));
}
