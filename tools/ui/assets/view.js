// What is being looked at. It lives in the address, so that it can be shared and gone back to.

const defaults = {
  tab: "charts",
  /** Keys with commas between, or "none". Empty for the first few that the filter leaves. */
  runs: "",
  focus: "",
  filter: "",
  sort: "-created",
  columns: "",
  statistic: "last",
  metrics: "",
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

export const view = {};
const listeners = [];
let pendingAddress;

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const name of Object.keys(defaults)) view[name] = given.get(name) ?? defaults[name];
}

export function addressOf(values) {
  const changed = Object.entries(values).filter(([name, value]) => value !== defaults[name]);
  return `${location.href.split("#")[0]}#${new URLSearchParams(changed)}`;
}

export function onChange(listener) {
  listeners.push(listener);
}

export function redraw() {
  for (const listener of listeners) listener();
}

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
