// The entry point of the viewer's page. It builds the tabs, polls for new summaries, and redraws.
//
// The page has two kinds of state: what the user looks at (view.js) and the experiments (runs.js).
// After a change to either, the sidebar and the visible tab update themselves from both.
//
// To add a tab, write a module whose function returns `{ element, update }`, and list it in `tabs`.

import { firstChart } from "./charts/chart.js";
import { chartsTab } from "./charts/charts_tab.js";
import { button, fill } from "./dom.js";
import { formatTime } from "./format.js";
import { filesTab } from "./media/files_tab.js";
import { chosenRuns, keysOf, loadNewest, refresh } from "./runs.js";
import { savedViews } from "./saved_views.js";
import { sidebar } from "./sidebar.js";
import { pageData, source } from "./source.js";
import { consoleTab } from "./tabs/console_tab.js";
import { detailsTab } from "./tabs/details_tab.js";
import { parametersTab } from "./tabs/parameters_tab.js";
import { sweepTab } from "./tabs/sweep_tab.js";
import { tableTab } from "./tabs/table_tab.js";
import { bindTheme } from "./theme.js";
import { addressOf, change, onChange, redraw, view } from "./view.js";

const byId = (id) => document.getElementById(id);
const tabs = Object.entries({
  Charts: chartsTab,
  Table: tableTab,
  Sweep: sweepTab,
  Parameters: parametersTab,
  Files: filesTab,
  Console: consoleTab,
  Details: detailsTab,
}).map(([title, makeTab]) => {
  const name = title.toLowerCase();
  return {
    name,
    opener: button(title, () => change({ tab: name }), { role: "tab" }),
    ...makeTab(),
  };
});

function showTab() {
  const shown = tabs.find((tab) => tab.name === view.tab) ?? tabs[0];
  for (const tab of tabs) {
    tab.element.hidden = tab !== shown;
    tab.opener.ariaSelected = String(tab === shown);
  }
  shown.update();
}

/**
 * Copies a link to this view. It lists the chosen keys, since the newest few will be others
 * tomorrow.
 */
async function share() {
  const address = addressOf({ ...view, runs: keysOf(chosenRuns()) });
  history.replaceState(null, "", address);
  const isCopied = await navigator.clipboard?.writeText(address).then(
    () => true,
    () => false,
  );
  byId("share").textContent = isCopied ? "Copied" : "Copy the address";
  setTimeout(() => fill(byId("share"), "Copy link"), 2000);
}

/**
 * Polls for changes: less often the longer the store takes to list, and not while the page is
 * hidden.
 */
async function follow(isFirst) {
  const status = byId("status");
  const start = performance.now();
  try {
    if (isFirst || !document.hidden) {
      const wasLost = status.className === "lost";
      if ((await refresh()) || isFirst || wasLost) redraw();
      status.className = source.isLive ? "live" : "";
      status.textContent = source.isLive ? "Live" : "";
    }
  } catch (error) {
    status.className = "lost";
    status.textContent = error instanceof TypeError ? "Disconnected" : error.message;
  }
  if (source.isLive)
    setTimeout(follow, Math.min(Math.max(1500, 10 * (performance.now() - start)), 15_000));
}

// Replacing an element between a press and its release would lose the click.
let isPressed = false;
let isRedrawDue = false;
const updateSidebar = sidebar(byId("sidebar"));
addEventListener("pointerdown", (event) => {
  isPressed = event.target.closest("button, label:not(.slider), [type=checkbox]") !== null;
});
for (const type of ["pointerup", "pointercancel"]) {
  addEventListener(type, () => {
    isPressed = false;
    if (isRedrawDue) setTimeout(redraw);
  });
}
onChange(() => {
  isRedrawDue = isPressed;
  if (isPressed) return;
  updateSidebar();
  showTab();
});

bindTheme(byId("theme"));
byId("share").before(savedViews());
fill(
  byId("tabs"),
  tabs.map((tab) => tab.opener),
);
fill(
  byId("main"),
  tabs.map((tab) => Object.assign(tab.element, { hidden: true })),
);
fill(byId("place"), pageData.store ?? `Exported ${formatTime(pageData.exported)}`);
Object.assign(byId("share"), {
  onclick: share,
  title: source.isLive ? "It has the token, and so opens the whole store" : "",
});
fill(byId("status"), "Loading");
if (await loadNewest().catch(() => false)) {
  redraw();
  // Listing a large store would hold up the first chart. The runs may have no metric to draw.
  await Promise.race([firstChart, new Promise((resolve) => setTimeout(resolve, 1000))]);
}
follow(true);
