// The Console tab: the end of one experiment's output, which follows a running job.

import { box, make, notice, span } from "../dom.js";
import { source } from "../source.js";
import { singleRunTab } from "./single_run_tab.js";

/** Makes control characters visible, as `waypost logs` does. */
function escapeControls(text) {
  return text.replace(
    /(?![\n\t])\p{Cc}/gu,
    (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`,
  );
}

async function consoleOf(run) {
  const { pieces, is_cut: isCut } = await source.output(run.key);
  if (pieces.length === 0)
    return notice("No console output", "`waypost run -- COMMAND` records what a program prints.");
  const nodes = pieces.map((piece, index) => [
    piece.attempt !== pieces[index - 1]?.attempt &&
      box("divider faint", `Attempt ${piece.attempt}${piece.rank ? `, rank ${piece.rank}` : ""}`),
    span(piece.stderr ? "stderr" : "", escapeControls(piece.text)),
  ]);
  return make(
    "pre",
    { className: "console" },
    isCut && box("faint", "This is only the end; `waypost logs` has all."),
    nodes,
  );
}

export function consoleTab() {
  return singleRunTab(consoleOf, { staysAtEnd: true });
}
