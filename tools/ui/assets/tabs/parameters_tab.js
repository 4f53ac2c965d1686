// The Parameters tab: the chosen runs side by side, with the parameters that differ among them.

import { toggle } from "../controls.js";
import { box, fill, make, notice, span, swatch, table } from "../dom.js";
import { varyingParameters } from "../fields.js";
import { compareText } from "../format.js";
import { colours } from "../groups.js";
import { chosenRuns, linesMax } from "../runs.js";
import { nameLink } from "../sidebar.js";
import { view } from "../view.js";

/** Returns a parameter's cells, unrounded. Those that differ from the first run's are marked. */
function rowFor(name, runs) {
  const values = runs.map((run) =>
    Object.hasOwn(run.params, name) ? run.params[name] : undefined,
  );
  const cells = values.map((value) => {
    const text = typeof value === "string" ? value : (JSON.stringify(value) ?? "–");
    const differs = JSON.stringify(value) !== JSON.stringify(values[0]);
    return make("td", { className: differs ? "value differs" : "value" }, text);
  });
  return [make("td", { className: "heading", title: name }, name), ...cells];
}

export function parametersTab() {
  const count = span("faint");
  const sheet = box("sheet");
  const update = () => {
    const runs = chosenRuns().slice(0, linesMax);
    const colourOf = colours();
    const every = [...new Set(runs.flatMap((run) => Object.keys(run.params)))];
    const varying = varyingParameters(runs);
    const names = (view.same || runs.length === 1 ? every : varying).sort(compareText);
    count.textContent = runs.length > 1 ? `${varying.length} of ${every.length} differ` : "";
    const headings = [
      "Parameter",
      ...runs.map((run) => [swatch(colourOf.get(run.key)), nameLink(run)]),
    ];
    fill(
      sheet,
      names.length === 0
        ? notice(
            every.length === 0 ? "No parameters" : "No parameter differs",
            "Choose experiments on the left.",
          )
        : table(
            headings,
            names.map((name) => rowFor(name, runs)),
          ),
    );
  };
  return {
    element: box(
      "tab",
      box("toolbar", toggle("same", "Show those that are the same"), count),
      box("scroll", sheet),
    ),
    update,
  };
}
