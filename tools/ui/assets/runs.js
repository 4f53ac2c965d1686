// The store's experiments, and which of them are listed and chosen.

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

export const everyRun = new Map();
export let failures = [];
let generation = 0;
let edition = 0;
let listing = {};
const colourSlots = new Map();

/** Returns whether anything has changed. */
export async function refresh() {
  let news = await source.changes(generation);
  const count = new Set([...everyRun.keys(), ...news.changed.map((run) => run.key)]).size;
  const hasLostSome = count !== news.count;
  if (hasLostSome) {
    news = await source.changes(0);
    everyRun.clear();
  }
  for (const run of news.changed) everyRun.set(run.key, run);
  const hasChanged =
    hasLostSome || news.changed.length > 0 || failures.length !== news.failures.length;
  ({ generation, failures } = news);
  if (hasChanged) edition += 1;
  return hasChanged;
}

/** Filtered and sorted. */
export function listedRuns() {
  const inputs = JSON.stringify([edition, view.filter, view.sort]);
  if (listing.inputs !== inputs) {
    const left = filtered([...everyRun.values()], view.filter);
    const { runs, problems } = sorted(left.runs, view.sort);
    listing = { inputs, runs, problems: [...left.problems, ...problems] };
  }
  return listing.runs;
}

/** What is wrong with the names in the filter and the order, and what is damaged of those listed. */
export function listingProblems() {
  const damaged = listedRuns().filter((run) => run.problems.length > 0);
  return [
    ...listing.problems,
    ...damaged.map((run) => `Only a part of ${nameOf(run)} can be read: ${run.problems[0]}`),
  ];
}

export function chosenRuns() {
  if (view.runs === "") return listedRuns().slice(0, chosenAtFirst);
  return [...new Set(view.runs.split(","))]
    .flatMap((key) => everyRun.get(key) ?? [])
    .slice(0, chosenMax);
}

export function keysOf(runs) {
  return runs.map((run) => run.key).join(",") || "none";
}

export function setChosen(run, isChosen) {
  const others = chosenRuns().filter((one) => one.key !== run.key);
  change({ runs: keysOf(isChosen ? [...others, run].slice(-chosenMax) : others) });
}

/** The one that the tabs about a single experiment show. */
export function focusedRun() {
  return everyRun.get(view.focus) ?? chosenRuns()[0];
}

export function colourAt(slot) {
  return palette[slot] ?? `hsl(${Math.round(slot * 137.5) % 360}, 62%, 55%)`;
}

/** By key. An experiment keeps its colour for as long as it is chosen. */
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
