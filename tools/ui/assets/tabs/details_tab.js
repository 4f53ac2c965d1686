// The Details tab: one experiment's state, attempts, metrics, checkpoints and surroundings, from
// the description that `show --json` also prints.

import { badge, box, button, make, span, table } from "../dom.js";
import { formatBytes, formatDuration, formatTime, formatValue } from "../format.js";
import { everyRun } from "../runs.js";
import { nameLink } from "../sidebar.js";
import { descriptionOf, pageData } from "../source.js";
import { openEditor } from "./editor.js";
import { singleRunTab } from "./single_run_tab.js";

const rowsMax = 500;

/** Returns a titled table, or false if there are no rows. */
function panel(title, headings, rows) {
  const note =
    rows.length > rowsMax &&
    box("faint", `The last ${rowsMax} of ${rows.length}; \`waypost show\` has all.`);
  return (
    rows.length > 0 &&
    make(
      "section",
      { className: "panel" },
      make("h2", {}, title),
      box("sheet", table(headings, rows.slice(-rowsMax))),
      note,
    )
  );
}

function pair(name, value) {
  const text =
    value instanceof Node || Array.isArray(value) ? value : formatValue(value ?? undefined);
  return [make("td", { className: "heading" }, name), make("td", { className: "value" }, text)];
}

function surroundingsOf(details) {
  const textOf = (value) =>
    (typeof value === "string" ? value : JSON.stringify(value)).slice(0, 2000);
  return ["git", "system_info", "host"].flatMap((topic) =>
    Object.entries(details[topic] ?? {}).map(([name, value]) => pair(name, textOf(value))),
  );
}

function attemptRow(one) {
  return [
    one.attempt,
    badge(one.state),
    one.role,
    one.rank,
    one.host || one.source || "–",
    one.slurm_job?.split("/").at(-1) ?? "–",
    one.first_step === null ? "–" : `${one.first_step} to ${one.last_step}`,
    formatTime(one.started),
    formatDuration(one.last_seen - one.started),
    make("td", { className: "value" }, one.error?.trim().split("\n").at(-1)),
  ];
}

/** The links lead on through the lineage, from a version to the runs that made and used it. */
function artifactRow({ name, digest, type, action }) {
  const runsThat = (wanted) => {
    const isIt = (one) => one.name === name && one.digest === digest && one.action === wanted;
    const runs = [...everyRun.values()].filter((run) => run.artifacts.some(isIt));
    return make("td", { className: "value links" }, runs.length > 0 ? runs.map(nameLink) : "–");
  };
  return [action, `${name}:${digest.slice(0, 12)}`, type, runsThat("made"), runsThat("used")];
}

async function detailsOf(run) {
  const full = await descriptionOf(run);
  const figure = (value) => formatValue(value ?? undefined);
  return box(
    "panels",
    [...full.problems, ...full.forks].map((problem) => box("problem", problem)),
    full.error && make("pre", { className: "problem" }, full.error),
    pageData.can_edit &&
      box(
        "row",
        button("Edit", () => openEditor(run)),
      ),
    panel("Experiment", null, [
      pair("State", [badge(full.state), full.archived && span("tag", "archived")]),
      pair("Health", full.health === "ok" ? "ok" : [badge(full.health), ` ${full.health_reason}`]),
      pair("Note", full.note),
      pair("Key", full.key),
      pair("Project", full.project),
      pair("Tags", full.tags.length > 0 ? full.tags.map((tag) => span("tag", tag)) : null),
      pair("Created", formatTime(full.created)),
      pair("Last seen", formatTime(full.last_seen)),
      pair("Delivery", full.delivery.text),
      ...Object.entries(full.others).map(([name, value]) => pair(name, formatValue(value))),
    ]),
    panel(
      "Alerts",
      ["Time", "Title", "Text"],
      full.alerts.map((one) => [
        formatTime(one.time),
        one.title,
        make("td", { className: "value" }, one.text),
      ]),
    ),
    panel(
      "Artifacts",
      ["", "Version", "Type", "Made by", "Used by"],
      full.artifacts.map(artifactRow),
    ),
    panel(
      "Attempts",
      ["", "State", "Role", "Rank", "Host", "Job", "Steps", "Started", "Took", "Error"],
      full.attempts.map(attemptRow),
    ),
    panel(
      "Metrics",
      ["", "Rank", "Points", "Last step", "Last", "Lowest", "Highest"],
      full.metrics.map((one) => [
        one.metric,
        ...[one.rank, one.count, one.last_step, one.last, one.min, one.max].map(figure),
      ]),
    ),
    panel(
      "Checkpoints",
      ["Step", "Score", "Size", "Note", "Folder"],
      full.checkpoints.map((one) => [
        one.step,
        figure(one.score),
        formatBytes(one.bytes),
        [one.best && "best", one.sent ? "sent" : "only here", one.superseded && "set aside"]
          .filter(Boolean)
          .join(", "),
        make("td", { className: "value" }, one.path),
      ]),
    ),
    panel("Surroundings", null, surroundingsOf(full.details)),
  );
}

export function detailsTab() {
  return singleRunTab(detailsOf);
}
