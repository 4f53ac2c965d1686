// The menu of views that the user has saved by name. They are kept in the browser, for each store,
// so that a read-only store can have them too.

import { picker } from "./controls.js";
import { box, button, make } from "./dom.js";
import { pageData } from "./source.js";
import { withStorage } from "./theme.js";
import { addressOf, redraw, view } from "./view.js";

const item = `views of ${pageData.store ?? location.pathname}`;

function saved() {
  return new Map(withStorage((storage) => JSON.parse(storage.getItem(item))) ?? []);
}

function update(edit) {
  const views = saved();
  edit(views);
  withStorage((storage) => storage.setItem(item, JSON.stringify([...views])));
  redraw();
}

export function savedViews() {
  const save = () => {
    const name = input.value.trim();
    input.value = "";
    if (name) update((views) => views.set(name, new URL(addressOf(view)).hash || "#"));
  };
  const input = make("input", {
    type: "text",
    placeholder: "Name this view",
    ariaLabel: "Name this view",
    onkeydown: (event) => event.key === "Enter" && save(),
  });
  const rowOf = ([name, fragment]) =>
    box(
      "row",
      make("a", { className: "name", href: fragment }, name),
      button("✕", () => update((views) => views.delete(name)), {
        className: "link",
        ariaLabel: `Forget ${name}`,
      }),
    );
  return picker("Views", () => [...saved()].map(rowOf), box("row", input, button("Save", save)));
}
