// The frame that the Console and Details tabs share: a menu of runs, and content for the one in
// focus.

import { box, fill, keepingFocus, make, notice, whenChanged } from "../dom.js";
import { nameOf } from "../fields.js";
import { chosenRuns, focusedRun } from "../runs.js";
import { change } from "../view.js";

/**
 * A tab about one experiment. `contentFor(run)` promises its content, and is asked again when the
 * experiment changes. With `staysAtEnd`, a reader who is at the end stays there as it grows.
 */
export function singleRunTab(contentFor, { staysAtEnd = false } = {}) {
  const chooser = make("select", {
    ariaLabel: "Experiment",
    onchange: () => change({ focus: chooser.value }),
  });
  const content = box("scroll");
  let shownKey;
  let latest = 0;
  const offer = whenChanged((choices) =>
    fill(
      chooser,
      choices.map(([value, name]) => make("option", { value }, name)),
    ),
  );
  const load = whenChanged(async (key) => {
    const request = ++latest;
    const run = focusedRun();
    const nodes = run
      ? await contentFor(run).catch((error) => notice("This cannot be read", error.message))
      : notice("No experiment is chosen", "Choose one on the left.");
    // A later load has overtaken this one.
    if (request !== latest) return;
    const isAtEnd = content.scrollHeight - content.scrollTop - content.clientHeight < 30;
    keepingFocus(() => fill(content, nodes));
    if (key !== shownKey) content.scrollTop = 0;
    if (staysAtEnd && (isAtEnd || key !== shownKey)) content.scrollTop = content.scrollHeight;
    shownKey = key;
  });
  const update = () => {
    const run = focusedRun();
    offer([...new Set(run ? [...chosenRuns(), run] : [])].map((one) => [one.key, nameOf(one)]));
    chooser.value = run?.key;
    load(run?.key, run?.revision);
  };
  return { element: box("tab", box("toolbar", chooser), content), update };
}
