// The Sweep tab: a result of every listed run against its parameters, in parallel coordinates
// (parallel.js) and in a scatter plot for each parameter. What is brushed stands out in all of them.

import { choice } from "../controls.js";
import { box, button, fill, make, notice, span, whenChanged } from "../dom.js";
import { findField, hasBlownUp, metricLabels, nameOf, varyingParameters } from "../fields.js";
import { formatCount, formatValue } from "../format.js";
import { findMetric } from "../names.js";
import {
  axisTitle,
  downloadButtons,
  imageOf,
  layoutWith,
  plain,
  plotConfig,
  whenInSight,
} from "../plotting.js";
import { keysOf, listedRuns, listingRevision } from "../runs.js";
import { change, view } from "../view.js";
import { dimensionOf, ParallelCoordinates } from "./parallel.js";

const parametersMax = 12;
/** Text with more values than this, or with one for each run, would make no readable axis. */
const categoriesMax = 12;

/** Returns the fields that can be the result: each metric's best value if it has one, and its last. */
function resultsAmong(runs) {
  const hasBest = (run) => run.metrics.filter((metric) => metric.best !== null);
  const withBest = new Set(metricLabels(runs.map((run) => ({ metrics: hasBest(run) }))));
  const isValidation = (label) => /^(val|eval)/.test(label) && withBest.has(label);
  return metricLabels(runs)
    .filter((label) => !label.startsWith("sys."))
    .sort((left, right) => isValidation(right) - isValidation(left))
    .flatMap((label) => [...(withBest.has(label) ? [`best:${label}`] : []), `last:${label}`]);
}

/** The colour goes from orange for the highest result to blue for the lowest. */
function colourOf(share) {
  if (share === undefined) return "#ef4444";
  const [low, high] = [
    [47, 111, 237],
    [245, 158, 11],
  ];
  return `rgb(${low.map((part, at) => Math.round(part + (high[at] - part) * share))})`;
}

function rowsFor(runs, dimensions) {
  return [
    ["key", "name", ...dimensions.map((one) => one.name)],
    ...runs.map((run, row) => [run.key, run.name, ...dimensions.map((one) => one.values[row])]),
  ];
}

/** Returns the card's `element`, and `show(isBrushed)`. A diverged run is a cross at the top. */
function scatterCard(runs, parameter, result, colours) {
  const plot = box("plot");
  let isBrushed;
  let isInSight = false;
  const traceOf = (isDiverged) => {
    const rows = [...runs.keys()].filter(
      (row) =>
        parameter.values[row] !== undefined &&
        (isDiverged ? result.values[row] === "diverged" : result.shares[row] !== undefined),
    );
    const placeOf = (value) => (parameter.categories ? plain(formatValue(value)) : Number(value));
    return {
      meta: isDiverged ? "diverged" : "values",
      mode: "markers",
      x: rows.map((row) => placeOf(parameter.values[row])),
      y: rows.map((row) => (isDiverged ? 0.97 : result.values[row])),
      yaxis: isDiverged ? "y2" : "y",
      customdata: rows.map((row) => runs[row].key),
      text: rows.map((row) => plain(`${nameOf(runs[row])}: ${formatValue(result.values[row])}`)),
      hoverinfo: "text",
      marker: {
        size: 8,
        symbol: isDiverged ? "x" : "circle",
        color: rows.map((row) => colours[row]),
        opacity: rows.map((row) => (isBrushed[row] ? 0.85 : 0.1)),
      },
    };
  };
  const draw = () => {
    const typeOf = (one) => (one.categories ? "category" : one.isLogarithmic ? "log" : "linear");
    const layout = layoutWith({
      hovermode: "closest",
      xaxis: {
        type: typeOf(parameter),
        title: axisTitle(parameter.name),
        categoryarray: parameter.categories?.map(plain),
        ...(!parameter.categories && { tickvals: parameter.ticks.map((tick) => tick.value) }),
      },
      yaxis: { type: typeOf(result), title: axisTitle(result.name), minorloglabels: "complete" },
      yaxis2: { overlaying: "y", range: [0, 1], fixedrange: true, visible: false },
    });
    return Plotly.react(plot, [traceOf(false), traceOf(true)], layout, plotConfig);
  };
  whenInSight(plot, async () => {
    isInSight = true;
    await draw();
    plot.on("plotly_click", ({ points }) =>
      change({ tab: "details", focus: points[0].customdata }),
    );
  });
  const downloads = downloadButtons(
    () => `${result.name} by ${parameter.name}`,
    (format) => imageOf(plot, format),
    () => rowsFor(runs, [parameter, result]),
  );
  return {
    element: make(
      "figure",
      { className: "card scatter" },
      box("row", make("h3", {}, parameter.name), downloads),
      plot,
    ),
    show: (brushed) => {
      isBrushed = brushed;
      if (isInSight) draw();
    },
  };
}

function dimensionsOf(runs, field) {
  const parameters = varyingParameters(runs)
    .map((name) => dimensionOf(name, runs.map(findField(`param:${name}`, runs).of)))
    .filter(
      ({ categories = [] }) =>
        categories.length <= Math.min(categoriesMax, Math.max(4, runs.length - 1)),
    )
    .slice(0, parametersMax);
  const { of } = findField(field, runs);
  const metric = findMetric(field.slice(field.indexOf(":") + 1), runs);
  // The best value of a run that diverged later would make it look like a good one.
  const resultOf = (run) => {
    const value = of(run);
    if (run.health === "diverged" || hasBlownUp(metric?.of(run) ?? {})) return "diverged";
    return typeof value === "number" ? value : undefined;
  };
  return [parameters, dimensionOf(field, runs.map(resultOf), true)];
}

export function sweepTab() {
  const content = box("scroll");
  const count = span("faint");
  const brushes = new Map();
  let brushed = [];
  let clearings = 0;
  const results = choice("result", "The result", {}, () =>
    resultsAmong(listedRuns()).map((field) => [field, field]),
  );
  const clear = button("Clear the brushes", () => {
    brushes.clear();
    clearings += 1;
    update();
  });
  const build = whenChanged((field) => {
    const runs = listedRuns();
    for (const plot of content.querySelectorAll(".plot")) Plotly.purge(plot);
    const [parameters, result] = field ? dimensionsOf(runs, field) : [[]];
    if (parameters.length === 0) {
      const advice = "This tab needs runs with a metric, and with parameters that differ.";
      return fill(content, notice("There is no sweep among the listed experiments", advice));
    }
    const colours = result.shares.map(colourOf);
    const cards = parameters.map((parameter) => scatterCard(runs, parameter, result, colours));
    const dimensions = [...parameters, result];
    const lines = runs.map((run, row) => ({ title: nameOf(run), colour: colours[row] }));
    const parallel = new ParallelCoordinates(dimensions, lines, brushes, (isBrushed) => {
      brushed = runs.filter((_, row) => isBrushed[row]);
      count.textContent = `${brushed.length} of ${formatCount(runs.length, "run")}`;
      clear.hidden = brushes.size === 0;
      for (const card of cards) card.show(isBrushed);
    });
    const downloads = downloadButtons(
      () => "sweep",
      (format) => parallel.image(format),
      () => rowsFor(runs, dimensions),
    );
    const advice = span("faint", "Drag along an axis to brush, or use the arrow keys on it");
    fill(
      content,
      make(
        "figure",
        { className: "card parallel" },
        box("row", make("h3", {}, "Parallel coordinates"), advice, downloads),
        parallel.element,
      ),
      box(
        "charts small",
        cards.map((card) => card.element),
      ),
    );
  });
  const update = () => {
    results.refresh();
    const { theme } = document.documentElement.dataset;
    build(results.value, listingRevision(), view.filter, theme, clearings);
  };
  const chart = button("Chart these", () => change({ tab: "charts", runs: keysOf(brushed) }));
  return { element: box("tab", box("toolbar", results, count, chart, clear), content), update };
}
