// The sidebar: the filter, and the list from which runs are chosen. The tabs reuse its checkbox and
// link.

import { pager, searchBox } from "./controls.js";
import { badge, box, button, fill, make, span } from "./dom.js";
import { nameOf } from "./fields.js";
import { formatCount } from "./format.js";
import { colours } from "./groups.js";
import {
  chosenMax,
  chosenRuns,
  everyRun,
  failures,
  keysOf,
  listedRuns,
  listingProblems,
  setChosen,
} from "./runs.js";
import { change, view } from "./view.js";

/**
 * Returns the checkbox that chooses a run. `colour` is the run's, or undefined if it is not chosen.
 */
export function checkboxFor(run, colour) {
  const input = make("input", {
    type: "checkbox",
    checked: colour !== undefined,
    ariaLabel: nameOf(run),
    onchange: () => setChosen(run, input.checked),
  });
  if (colour) input.style.setProperty("--tick", colour);
  return input;
}

/** Returns the run's name as a link to its details. */
export function nameLink(run) {
  const open = () => change({ tab: "details", focus: run.key });
  return button(nameOf(run), open, { className: "link", title: `${nameOf(run)}\n${run.key}` });
}

/** Fills `element`, and returns the function that brings it up to date. */
export function sidebar(element) {
  const count = span("faint");
  const list = box("run-list");
  const filter = searchBox("filter", "Filter: sweep lr<0.01 dead");
  const limit = pager(100);
  const chooseAll = () =>
    change({ runs: view.group ? "" : keysOf(listedRuns().slice(0, chosenMax())) });
  fill(
    element,
    filter,
    box(
      "row",
      count,
      button("All", chooseAll, { className: "link", title: "Those that are listed" }),
      button("None", () => change({ runs: "none" }), { className: "link" }),
    ),
    list,
  );
  return () => {
    const colourOf = colours();
    const listed = listedRuns();
    const shown = listed.slice(0, limit.max);
    const chosenElsewhere =
      view.runs === ""
        ? []
        : chosenRuns()
            .filter((run) => !shown.includes(run))
            .slice(0, limit.max);
    const rowOf = (run) =>
      box(
        "run",
        make(
          "label",
          { title: nameOf(run) },
          checkboxFor(run, colourOf.get(run.key)),
          span("name", nameOf(run)),
        ),
        run.state !== "finished" && badge(run.state),
        run.health !== "ok" && badge(run.health),
        button("›", () => change({ tab: "details", focus: run.key }), {
          className: "link open",
          title: "Details",
        }),
      );
    const all = formatCount(everyRun.size, "experiment");
    count.textContent =
      listed.length === everyRun.size ? all : `${listed.length.toLocaleString("en")} of ${all}`;
    fill(
      list,
      [...failures, ...listingProblems()].map((problem) => box("problem", problem)),
      colourOf.size === chosenMax() &&
        listed.length > chosenMax() &&
        box(
          "problem",
          `At most ${chosenMax()} can be chosen${view.group ? "" : " without a grouping"}`,
        ),
      shown.map(rowOf),
      limit.buttonFor(listed.length),
      chosenElsewhere.length > 0 && [
        box("faint divider", "Also chosen"),
        chosenElsewhere.map(rowOf),
      ],
    );
  };
}
