// The Charts tab: the toolbar, and a card (chart.js) for each metric of the chosen runs, in sections.

import { choice, pager, searchBox, segments, slider, toggle } from "../controls.js";
import { box, button, fill, make, notice, span, whenChanged } from "../dom.js";
import { fitsSearch, metricLabels } from "../fields.js";
import { bandControls, groupControls } from "../groups.js";
import { chosenRuns, everyRun, keysOf, listingRevision } from "../runs.js";
import { source } from "../source.js";
import { change, listIn, view } from "../view.js";
import { joinsCurves } from "./axis.js";
import { Chart } from "./chart.js";

const machine = "The machine";

function emptyNotice() {
  if (everyRun.size === 0)
    return notice(
      "The store has no experiment yet",
      "Runs appear here as they start. `waypost import` brings in old ones.",
    );
  if (chosenRuns().length === 0)
    return notice("No experiment is chosen", "Choose some on the left.");
  return notice(view.metrics ? "No metric fits the search" : "No metrics yet");
}

/**
 * Returns pairs of a title and its metrics. The first section has no title, and holds the pinned
 * metrics and then those that share their prefix with no other.
 */
function sectionsOf(labels, pinned) {
  const prefixOf = (label) =>
    label.startsWith("sys.") ? machine : label.slice(0, Math.max(0, label.indexOf("/")));
  const others = labels.filter((label) => !pinned.includes(label));
  const byPrefix = Map.groupBy(others, prefixOf);
  const titleOf = (label) =>
    byPrefix.get(prefixOf(label)).length > 1 || prefixOf(label) === machine ? prefixOf(label) : "";
  const sections = Map.groupBy(others, titleOf);
  const first = [...pinned.filter((label) => labels.includes(label)), ...(sections.get("") ?? [])];
  return [["", first], ...[...sections].filter(([title]) => title !== "")];
}

export function chartsTab() {
  const charts = new Map();
  const closed = new Set();
  const content = box("scroll");
  const limit = pager(300);
  const sectionFor = ([title, labels]) => {
    const cards = box(
      "charts",
      labels.map((label) => charts.get(label).element),
    );
    if (title === "") return cards;
    const ontoggle = ({ target }) => (target.open ? closed.delete(title) : closed.add(title));
    const heading = make("summary", {}, title, " ", span("faint", labels.length));
    return make(
      "details",
      { className: "section", open: !closed.has(title), ontoggle },
      heading,
      cards,
    );
  };
  const arrange = whenChanged((labels, pinned, count) => {
    for (const [label, chart] of charts) {
      if (!labels.includes(label) && charts.delete(label)) chart.remove();
    }
    for (const label of labels.filter((one) => !charts.has(one)))
      charts.set(label, new Chart(label));
    fill(
      content,
      labels.length === 0 ? emptyNotice() : sectionsOf(labels, pinned).map(sectionFor),
      limit.buttonFor(count),
    );
  });
  let numeric = [];
  const findNumeric = whenChanged(() => {
    const hasNumbers = (metric) => metric.min !== null || metric.hidden > 0;
    numeric = metricLabels(
      chosenRuns().map((run) => ({ metrics: run.metrics.filter(hasNumbers) })),
    );
  });
  const otherAxes = choice("axis", "Another x axis", { zoom: "" }, () => [
    ["step", "Other…"],
    ["epoch", "Epoch"],
    ["running", "Running time"],
    ...numeric.map((label) => [`metric:${label}`, label]),
  ]);
  const unzoom = button("Reset zoom", () => change({ zoom: "" }));
  const ranks = toggle("ranks", "Ranks", "A line for each rank");
  const replaced = toggle("replaced", "Replaced", "Dotted: points that a resumed run has replaced");
  const axes = segments("axis", { step: "Step", elapsed: "Elapsed", clock: "Clock" }, { zoom: "" });
  const key = span("key faint");
  const toolbar = box(
    "toolbar",
    searchBox("metrics", "Find metrics"),
    groupControls(),
    axes,
    otherAxes,
    toggle("log", "Log scale"),
    slider("smoothing", "Smoothing"),
    bandControls(),
    replaced,
    ranks,
    unzoom,
    key,
  );
  const update = () => {
    const runs = chosenRuns();
    findNumeric(listingRevision(), keysOf(runs));
    const pinned = listIn("pins");
    const labels = numeric
      .filter((label) => fitsSearch(view.metrics, label))
      .sort((left, right) => pinned.includes(right) - pinned.includes(left));
    otherAxes.refresh();
    unzoom.hidden = view.zoom === "";
    replaced.hidden = !source.hasReplaced || joinsCurves();
    ranks.hidden = joinsCurves() || !runs.some((run) => run.metrics.some(({ rank }) => rank > 0));
    // The runs of a group ran at different hours.
    axes.lastChild.hidden = view.group !== "";
    const marks = view.group ? ["┈ fewer runs"] : joinsCurves() ? [] : ["┆ resume", "▲ checkpoint"];
    fill(
      key,
      [...marks, "✕ NaN"].map((mark) => span("", mark)),
    );
    const shown = labels.slice(0, limit.max);
    arrange(shown, pinned, labels.length, labels.length === 0 && emptyNotice().textContent);
    for (const chart of charts.values()) chart.update();
  };
  return { element: box("tab", toolbar, content), update };
}
