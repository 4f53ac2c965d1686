// The Charts tab: the toolbar, and a card (chart.js) for each metric of the chosen runs.

import { Chart } from "./chart.js";
import { pager, searchBox, segments, slider, toggle } from "./controls.js";
import { box, button, fill, make, notice, span, whenChanged } from "./dom.js";
import { metricLabels } from "./fields.js";
import { chosenRuns, everyRun } from "./runs.js";
import { source } from "./source.js";
import { change, view } from "./view.js";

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

/** Returns the metrics that have numbers, and any word of the search in their name. */
function shownLabels() {
  const words = view.metrics.toLowerCase().match(/[^\s|,]+/g) ?? [""];
  const withNumbers = chosenRuns().map((run) => ({
    metrics: run.metrics.filter((metric) => metric.min !== null || metric.hidden > 0),
  }));
  return metricLabels(withNumbers).filter((label) =>
    words.some((word) => label.toLowerCase().includes(word)),
  );
}

export function chartsTab() {
  const charts = new Map();
  const content = box("scroll");
  const limit = pager(60);
  const arrange = whenChanged((labels, count) => {
    for (const [label, chart] of charts) {
      if (!labels.includes(label) && charts.delete(label)) chart.remove();
    }
    for (const label of labels.filter((one) => !charts.has(one)))
      charts.set(label, new Chart(label));
    const cardsOf = (isSystem) =>
      labels
        .filter((label) => label.startsWith("sys.") === isSystem)
        .map((label) => charts.get(label).element);
    fill(
      content,
      labels.length === 0 ? emptyNotice() : box("charts", cardsOf(false)),
      cardsOf(true).length > 0 && [make("h2", {}, "The machine"), box("charts", cardsOf(true))],
      limit.buttonFor(count),
    );
  });
  const unzoom = button("Reset zoom", () => change({ zoom: "" }));
  const ranks = toggle("ranks", "Ranks", "A line for each rank");
  const toolbar = box(
    "toolbar",
    searchBox("metrics", "Find metrics"),
    segments("axis", { step: "Step", elapsed: "Elapsed", clock: "Clock" }, { zoom: "" }),
    toggle("log", "Log scale"),
    slider("smoothing", "Smoothing"),
    source.hasReplaced &&
      toggle("replaced", "Replaced", "Dotted: points that a resumed run has replaced"),
    ranks,
    unzoom,
    span("key faint", span("", "┆ resume"), span("", "▲ checkpoint"), span("", "✕ NaN")),
  );
  const update = () => {
    const labels = shownLabels();
    unzoom.hidden = view.zoom === "";
    ranks.hidden = !chosenRuns().some((run) => run.metrics.some((metric) => metric.rank > 0));
    arrange(
      labels.slice(0, limit.max),
      labels.length,
      labels.length === 0 && emptyNotice().textContent,
    );
    for (const chart of charts.values()) chart.update();
  };
  return { element: box("tab", toolbar, content), update };
}
