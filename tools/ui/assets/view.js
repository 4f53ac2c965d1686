// What the user is looking at: the tab, the chosen experiments, the filter and the charts' options.
// It lives in the URL's fragment, so that a view can be shared and the Back button works. To add an
// option, give it a default here and a control from controls.js. Every value is a string.

import { keepingFocus } from "./dom.js";

const defaults = {
  tab: "charts",
  /** Keys with commas between, or "none". Empty for the first few that the filter leaves. */
  runs: "",
  focus: "",
  filter: "",
  sort: "-created",
  columns: "",
  statistic: "last",
  /** The metric at whose best step the table shows the others. */
  at: "",
  /** The field that the Sweep tab draws. */
  result: "",
  metrics: "",
  files: "",
  /** These three have an item on each line. A limit is `LOW HIGH METRIC`. */
  group: "",
  pins: "",
  limits: "",
  center: "mean",
  band: "std",
  /** `step`, `elapsed`, `clock`, `epoch`, `running` or `metric:NAME`. */
  axis: "step",
  smoothing: "0",
  /** `from_to`, in steps or milliseconds. */
  zoom: "",
  log: "",
  replaced: "",
  ranks: "",
  wide: "",
  same: "",
};

/** The current values. Read them freely, and set them only through `change`. */
export const view = {};
const listeners = [];
let pendingAddress;

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const name of Object.keys(defaults)) view[name] = given.get(name) ?? defaults[name];
}

/** Returns the items of a value that has one on each line. */
export function listIn(name) {
  return view[name].split("\n").filter(Boolean);
}

/** Returns the page's URL with those of `values` that are not the defaults. */
export function addressOf(values) {
  const changed = Object.entries(values).filter(([name, value]) => value !== defaults[name]);
  return `${location.href.split("#")[0]}#${new URLSearchParams(changed)}`;
}

/** Has `listener` called at every redraw. */
export function onChange(listener) {
  listeners.push(listener);
}

export function redraw() {
  keepingFocus(() => {
    for (const listener of listeners) listener();
  });
}

/** Sets some values, updates the URL and redraws. Only another tab makes a new history entry. */
export function change(values) {
  const isNewTab = (values.tab ?? view.tab) !== view.tab;
  clearTimeout(pendingAddress);
  if (isNewTab) history.replaceState(null, "", addressOf(view));
  Object.assign(view, values);
  if (isNewTab) history.pushState(null, "", addressOf(view));
  // Browsers refuse as many changes of address as a slider makes.
  const write = () => history.replaceState(null, "", addressOf(view));
  if ("smoothing" in values) pendingAddress = setTimeout(write, 100);
  else write();
  redraw();
}

readAddress();
addEventListener("hashchange", () => {
  readAddress();
  redraw();
});
