// The groups that the chosen runs fall into, the controls that choose them, and the colours of runs
// and groups. `source.table` makes the groups, so they arrive after a redraw and cause another.

import { checkList, picker, segments } from "./controls.js";
import { box, button, span } from "./dom.js";
import { parameterField, varyingParameters } from "./fields.js";
import { chosenRuns, everyRun, listedRuns, listingRevision } from "./runs.js";
import { latestAnswer, source } from "./source.js";
import { change, listIn, onChange, view } from "./view.js";

const allButSeed = "all-but-seed";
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
const colourSlots = new Map();
const askForGroups = latestAnswer((keys, groupBy) => source.table(keys, groupBy, []));

export function colourAt(slot) {
  return palette[slot] ?? `hsl(${Math.round(slot * 137.5) % 360}, 62%, 55%)`;
}

/**
 * Returns `{ groups, problem }`, where each group has a `label`, a `colour` and its `runs`.
 * `groups` is undefined while they are on their way. Without
 * a grouping, each chosen run is a group whose label is null.
 */
export function chosenGroups() {
  const runs = chosenRuns();
  if (view.group === "" || runs.length === 0) {
    const colourOf = ownColours(runs);
    const groupOf = (run) => ({
      label: null,
      colour: colourOf.get(run.key),
      runs: [run],
    });
    return { groups: runs.map(groupOf) };
  }
  const keys = runs.map((run) => run.key).sort();
  const { answer, problem } = askForGroups([keys, listIn("group")], listingRevision());
  const groups = answer?.groups.map((group, slot) => ({
    label: group.label,
    colour: colourAt(slot),
    runs: group.keys.flatMap((key) => everyRun.get(key) ?? []),
  }));
  return { groups, problem };
}

/** A run keeps its colour for as long as it is chosen. */
function ownColours(runs) {
  const keys = new Set(runs.map((run) => run.key));
  for (const key of colourSlots.keys()) {
    if (!keys.has(key)) colourSlots.delete(key);
  }
  const taken = new Set(colourSlots.values());
  let slot = 0;
  for (const key of keys) {
    while (taken.has(slot)) slot += 1;
    if (!colourSlots.has(key)) colourSlots.set(key, slot++);
  }
  return new Map([...colourSlots].map(([key, own]) => [key, colourAt(own)]));
}

/** Returns the chosen runs' colours by key. In a grouping, a run has its group's. */
export function colours() {
  const found = new Map(chosenRuns().map((run) => [run.key, palette.at(-1)]));
  for (const { runs, colour } of chosenGroups().groups ?? []) {
    for (const run of runs) found.set(run.key, colour);
  }
  return found;
}

/** Returns the controls that set `view.group`. */
export function groupControls() {
  const seeds = button(
    "Group seeds",
    () => change({ group: view.group === allButSeed ? "" : allButSeed }),
    { title: "Group by every parameter that differs, except the seed" },
  );
  const menu = picker("Group by", () => {
    const chosen = listIn("group").filter((one) => one !== allButSeed);
    const parameters = varyingParameters(listedRuns()).map((name) =>
      parameterField(name, listedRuns()),
    );
    const names = new Set([...chosen, ...parameters, "project", "tags"]);
    return checkList(
      [...names].map((name) => [name, name]),
      chosen,
      (next) => change({ group: next.join("\n") }),
    );
  });
  onChange(() => {
    seeds.ariaPressed = String(view.group === allButSeed);
    const names = view.group === allButSeed ? [] : listIn("group");
    menu.firstChild.textContent = names.length > 0 ? `By ${names.join(", ")}` : "Group by";
  });
  return [seeds, menu];
}

/** Returns the controls for a group's line and band, which show only in a grouping. */
export function bandControls() {
  const element = box(
    "row",
    segments("center", { mean: "Mean", median: "Median" }),
    span("faint", "±"),
    segments("band", { std: "Deviation", sem: "Standard error", range: "Range", none: "No band" }),
  );
  onChange(() => {
    element.hidden = view.group === "";
  });
  return element;
}
