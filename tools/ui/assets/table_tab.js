// The Table tab: a row for each listed run, with columns to choose and sort by. fields.js supplies
// the values. `fixedColumns` and `closingColumns` may name any built-in column of `ls`.

import { pager, segments } from "./controls.js";
import { badge, box, button, fill, make, notice, span, table } from "./dom.js";
import { findField, metricLabels, varyingParameters } from "./fields.js";
import { compareText, formatTime, formatValue } from "./format.js";
import { colours, listedRuns } from "./runs.js";
import { checkboxFor, nameLink } from "./sidebar.js";
import { change, redraw, view } from "./view.js";

const fixedColumns = {
  name: "Name",
  state: "State",
  "run:health": "Health",
  project: "Project",
  step: "Step",
};
const closingColumns = { tags: "Tags", created: "Created", unsent: "Unsent" };

/**
 * Returns the optional columns, each as `metric:LABEL` or `param:NAME`. Unless the user has chosen
 * some, they are the first few metrics and the parameters that differ.
 */
function chosenColumns(runs) {
  if (view.columns) return view.columns.split("\n").filter((column) => column.includes(":"));
  const metrics = metricLabels(runs).filter((label) => !label.startsWith("sys."));
  return [
    ...metrics.slice(0, 3).map((label) => `metric:${label}`),
    ...varyingParameters(runs)
      .slice(0, 4)
      .map((name) => `param:${name}`),
  ];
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
  if (field === "state") return badge(run.state);
  if (field === "tags") return run.tags.map((tag) => span("tag", tag));
  const text = field === "created" ? formatTime(value) : formatValue(value);
  const className = [
    field.includes(":") && "number",
    (value === undefined || field in closingColumns) && "faint",
  ];
  return make("td", { className: className.filter(Boolean).join(" "), title: text }, text);
}

function columnChoices(runs, chosen) {
  const parameters = [...new Set(runs.flatMap((run) => Object.keys(run.params)))].sort(compareText);
  const columns = [
    ...metricLabels(runs).map((label) => `metric:${label}`),
    ...parameters.map((name) => `param:${name}`),
  ];
  return columns.map((column) => {
    const checked = chosen.includes(column);
    const others = chosen.filter((one) => one !== column);
    const onchange = () =>
      change({ columns: (checked ? others : [...others, column]).join("\n") || "none" });
    const [, kind, name] = column.match(/^(\w+):(.*)$/s);
    return make(
      "label",
      {},
      make("input", { type: "checkbox", checked, onchange }),
      span("name", name),
      span("faint", kind),
    );
  });
}

export function tableTab() {
  const choices = box("menu");
  const picker = make(
    "details",
    { className: "picker", ontoggle: redraw },
    make("summary", {}, "Columns"),
    choices,
  );
  const sheet = box("sheet");
  const limit = pager(100);
  const update = () => {
    const runs = listedRuns();
    const chosen = chosenColumns(runs);
    fill(choices, picker.open && columnChoices(runs, chosen));
    const columns = [
      ...Object.entries(fixedColumns),
      ...chosen.map((column) => {
        const name = column.slice(column.indexOf(":") + 1);
        return column.startsWith("param:")
          ? [column, name, "parameter"]
          : [`${view.statistic}:${name}`, name, view.statistic];
      }),
      ...Object.entries(closingColumns),
    ];
    const colourOf = colours();
    const fields = columns.map(([field]) => [field, findField(field, runs)]);
    const rowOf = (run) => [
      checkboxFor(run, colourOf.get(run.key)),
      ...fields.map(([field, found]) => cellFor(run, field, found.of(run))),
    ];
    fill(
      sheet,
      runs.length === 0
        ? notice(
            "No experiment fits the filter",
            "Try a word of a name or tag, or a condition such as lr<0.01.",
          )
        : table(
            ["", ...columns.map((column) => headingFor(...column))],
            runs.slice(0, limit.max).map(rowOf),
          ),
      limit.buttonFor(runs.length),
    );
  };
  const toolbar = box(
    "toolbar",
    span("faint", "Of each metric"),
    segments("statistic", { last: "Last", min: "Lowest", max: "Highest" }),
    picker,
  );
  return { element: box("tab", toolbar, box("scroll", sheet)), update };
}
