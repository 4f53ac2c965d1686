// The Table tab: a row for each listed run or for each group, with columns to choose and sort by.
// fields.js supplies the values that a summary has, and `source.table` the others.

import { checkList, choice, pager, picker, segments } from "../controls.js";
import { badge, box, button, fill, make, notice, span, swatch, table } from "../dom.js";
import { findField, metricLabels, sorted, varyingParameters } from "../fields.js";
import { compareText, formatNumber, formatTime, formatValue } from "../format.js";
import { colours, groupControls } from "../groups.js";
import { saveCsv } from "../plotting.js";
import { chosenRuns, groupedMax, listedRuns, listingRevision } from "../runs.js";
import { checkboxFor, nameLink } from "../sidebar.js";
import { latestAnswer, source } from "../source.js";
import { change, listIn, view } from "../view.js";

/** These may name any built-in column of `ls`. Each shows only if the runs differ in it. */
const openingColumns = { state: "State", "run:health": "Health", project: "Project", step: "Step" };
const closingColumns = { tags: "Tags", created: "Created", unsent: "Unsent" };
const askForTable = latestAnswer((...request) => source.table(...request));

/**
 * Returns the optional columns, each as `metric:LABEL` or `param:NAME`. Unless the user has chosen
 * some, they are the parameters that differ and the first few metrics.
 */
function chosenColumns(runs) {
  if (view.columns) return listIn("columns").filter((column) => column.includes(":"));
  const metrics = metricLabels(runs).filter((label) => !label.startsWith("sys."));
  return [
    ...varyingParameters(runs)
      .slice(0, 8)
      .map((name) => `param:${name}`),
    ...metrics.slice(0, 4).map((label) => `metric:${label}`),
  ];
}

/** Returns `[field, label, kind]`. A metric that has no best value shows its last one. */
function describeColumn(column, runs) {
  const name = column.slice(column.indexOf(":") + 1);
  if (column.startsWith("param:")) return [column, name, "parameter"];
  if (view.at) return [`${name}@best:${view.at}`, name, `at the best ${view.at}`];
  const hasNoBest = view.statistic === "best" && findField(`best:${name}`, runs).problem;
  const statistic = hasNoBest ? "last" : view.statistic || "last";
  return [`${statistic}:${name}`, name, statistic];
}

function headingFor(field, label, kind = "") {
  const direction = { [field]: "ascending", [`-${field}`]: "descending" }[view.sort] ?? "none";
  const sort = () => change({ sort: direction === "ascending" ? `-${field}` : field });
  return make(
    "th",
    { ariaSort: direction, className: kind && "number" },
    span("kind", kind),
    button(label, sort, { className: "link", title: label }),
  );
}

function cellFor(run, field, value) {
  if (field === "name") return nameLink(run);
  if (field === "state" || (field === "run:health" && value !== "ok")) return badge(value);
  if (field === "tags") return run.tags.map((tag) => span("tag", tag));
  const text = field === "created" ? formatTime(value) : formatValue(value);
  const className = [
    field.includes(":") && !field.startsWith("run:") && "number",
    (value === undefined || field in closingColumns) && "faint",
  ];
  return make("td", { className: className.filter(Boolean).join(" "), title: text }, text);
}

/** Sorts by the view's order if `valueIn` knows its field, and otherwise leaves the items alone. */
function inViewOrder(items, fields, valueIn) {
  const field = view.sort.replace(/^-/, "");
  return fields.includes(field) ? sorted(items, view.sort, (item) => valueIn(item, field)) : items;
}

/** The two functions return the `headings`, the `items`, each one's `rowOf` and the `csv` rows. */
function sheetOfRuns(listed, optional) {
  const differs = ([field]) => new Set(listed.map(findField(field, listed).of)).size > 1;
  const columns = [
    ["name", "Name"],
    ...Object.entries(openingColumns).filter(differs),
    ...optional,
    ...Object.entries(closingColumns).filter(differs),
  ];
  const asked = optional.map(([field]) => field).filter((field) => field.includes("@best:"));
  const keys = listed.slice(0, groupedMax).map((run) => run.key);
  const { answer, problem } =
    asked.length > 0 ? askForTable([keys.sort(), ["run:key"], asked], listingRevision()) : {};
  const byKey = new Map(answer?.groups.map((group) => [group.keys[0], group.columns]));
  const askedValue = (run, field) => byKey.get(run.key)?.[field].mean ?? undefined;
  const fields = columns.map(([field]) => [
    field,
    asked.includes(field) ? (run) => askedValue(run, field) : findField(field, listed).of,
  ]);
  const colourOf = colours();
  const items = inViewOrder(listed, asked, askedValue);
  return {
    problem,
    items,
    headings: ["", ...columns.map((column) => headingFor(...column))],
    rowOf: (run) => [
      checkboxFor(run, colourOf.get(run.key)),
      ...fields.map(([field, of]) => cellFor(run, field, of(run))),
    ],
    csv: () => {
      const flat = (value) => (typeof value === "object" ? JSON.stringify(value) : value);
      const rows = items.map((run) => [run.key, ...fields.map(([, of]) => flat(of(run)))]);
      return [["key", ...fields.map(([field]) => field)], ...rows];
    },
  };
}

function figuresCell({ mean, std, count }, groupCount) {
  const parts = [
    formatValue(mean ?? undefined),
    typeof std === "number" && span("faint", ` ± ${formatNumber(Number(std.toPrecision(2)))}`),
    count > 0 && count < groupCount && span("faint", ` (of ${count})`),
  ];
  return make("td", { className: "number" }, parts);
}

function sheetOfGroups(optional) {
  const columns = optional.filter(([, , kind]) => kind !== "parameter");
  const fields = columns.map(([field]) => field);
  const keys = chosenRuns().map((run) => run.key);
  const { answer, problem } = askForTable(
    [keys.sort(), listIn("group"), fields],
    listingRevision(),
  );
  const names = answer?.group_by ?? [];
  const valueIn = (group, field) =>
    (fields.includes(field) ? group.columns[field].mean : group.group[field]) ?? undefined;
  const items = inViewOrder(answer?.groups ?? [], [...names, ...fields], valueIn).toSorted(
    (left, right) => Boolean(left.diverged) - Boolean(right.diverged),
  );
  const colourOf = colours();
  return {
    problem,
    items,
    headings: [
      "",
      ...names.map((name) => headingFor(name, name)),
      "Runs",
      ...columns.map((column) => headingFor(...column)),
    ],
    rowOf: (group) => [
      swatch(colourOf.get(group.keys[0])),
      ...names.map((name) => formatValue(valueIn(group, name))),
      [
        `${group.count} `,
        group.diverged > 0 && span("badge", `${group.diverged} diverged`),
        group.unfinished > 0 && span("badge unknown", `${group.unfinished} not finished`),
      ],
      ...fields.map((field) => figuresCell(group.columns[field], group.count)),
    ],
    csv: () => [
      [...names, ...fields.flatMap((one) => [`${one} mean`, `${one} std`]), "count", "diverged"],
      ...items.map((group) => [
        ...names.map((name) => group.group[name]),
        ...fields.flatMap((field) => [group.columns[field].mean, group.columns[field].std]),
        group.count,
        group.diverged ?? 0,
      ]),
    ],
  };
}

function columnChoices() {
  const runs = listedRuns();
  const parameters = [...new Set(runs.flatMap((run) => Object.keys(run.params)))].sort(compareText);
  const offered = [
    ...metricLabels(runs).map((label) => [`metric:${label}`, label, "metric"]),
    ...parameters.map((name) => [`param:${name}`, name, "param"]),
  ];
  return checkList(offered, chosenColumns(runs), (next) =>
    change({ columns: next.join("\n") || "none" }),
  );
}

export function tableTab() {
  const content = box("sheet");
  const limit = pager(100);
  let sheet;
  const deciding = choice(
    "at",
    "At the step where another metric was best",
    { statistic: "" },
    () => {
      const withBest = (run) => ({ metrics: run.metrics.filter((metric) => metric.best !== null) });
      const labels = metricLabels(listedRuns().map(withBest));
      return [["", "At the best of…"], ...labels.map((label) => [label, `At the best ${label}`])];
    },
  );
  const update = () => {
    const runs = view.group ? chosenRuns() : listedRuns();
    deciding.refresh();
    if (runs.length === 0) {
      const advice = "Try a word of a name or tag, or a condition such as lr<0.01.";
      return fill(content, notice("No experiment fits the filter", advice));
    }
    const optional = chosenColumns(runs).map((column) => describeColumn(column, runs));
    sheet = view.group ? sheetOfGroups(optional) : sheetOfRuns(runs, optional);
    fill(
      content,
      sheet.problem && box("problem", sheet.problem),
      table(sheet.headings, sheet.items.slice(0, limit.max).map(sheet.rowOf)),
      limit.buttonFor(sheet.items.length),
    );
  };
  const toolbar = box(
    "toolbar",
    groupControls(),
    segments(
      "statistic",
      { last: "Last", best: "Best", min: "Lowest", max: "Highest" },
      { at: "" },
    ),
    deciding,
    picker("Columns", columnChoices),
    button("CSV", () => saveCsv("table", sheet?.csv() ?? []), { title: "Download as CSV" }),
  );
  return { element: box("tab", toolbar, box("scroll", content)), update };
}
