import { searchBox } from "./controls.js";
import { badge, box, button, fill, make, span } from "./dom.js";
import { nameOf } from "./fields.js";
import { formatCount } from "./format.js";
import {
  chosenMax,
  chosenRuns,
  colours,
  everyRun,
  failures,
  keysOf,
  listedRuns,
  listingProblems,
  setChosen,
} from "./runs.js";
import { change, redraw } from "./view.js";

/** A box to choose the experiment by, in its colour. */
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

export function nameLink(run) {
  const open = () => change({ tab: "details", focus: run.key });
  return button(nameOf(run), open, { className: "link", title: `${nameOf(run)}\n${run.key}` });
}

/** Fills `element`, and returns what keeps it up to date. */
export function sidebar(element) {
  const count = span("faint");
  const list = box("run-list");
  const filter = searchBox("filter", "Filter: sweep lr<0.01 dead");
  let rowsMax = 100;
  const showMore = () => {
    rowsMax *= 3;
    redraw();
  };
  fill(
    element,
    filter,
    box(
      "row",
      count,
      button("All", () => change({ runs: keysOf(listedRuns().slice(0, chosenMax)) }), {
        className: "link",
        title: `The first ${chosenMax} that are listed`,
      }),
      button("None", () => change({ runs: "none" }), { className: "link" }),
    ),
    list,
  );
  return () => {
    const colourOf = colours();
    const listed = listedRuns();
    const shown = listed.slice(0, rowsMax);
    const chosenElsewhere = chosenRuns().filter((run) => !shown.includes(run));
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
      shown.map(rowOf),
      listed.length > rowsMax && button("Show more", showMore),
      chosenElsewhere.length > 0 && [
        box("faint divider", "Also chosen"),
        chosenElsewhere.map(rowOf),
      ],
    );
  };
}
