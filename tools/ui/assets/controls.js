// The page's inputs. Each that takes a `field` sets that field of the view (view.js), and shows its
// value again after every change, so the URL and the controls always agree.

import { box, button, make, span } from "./dom.js";
import { change, onChange, redraw, view } from "./view.js";

function boundToView(element, show) {
  onChange(show);
  show();
  return element;
}

export function searchBox(field, placeholder) {
  const input = make("input", {
    type: "search",
    placeholder,
    ariaLabel: placeholder,
    spellcheck: false,
    oninput: () => change({ [field]: input.value }),
  });
  return boundToView(input, () => {
    if (input.value !== view[field]) input.value = view[field];
  });
}

export function toggle(field, label, title = "") {
  const element = button(label, () => change({ [field]: view[field] ? "" : "1" }), { title });
  return boundToView(element, () => {
    element.ariaPressed = String(view[field] !== "");
  });
}

/** `choices` has a label for each value. Choosing one also makes the changes in `alongside`. */
export function segments(field, choices, alongside = {}) {
  const buttons = Object.entries(choices).map(([value, label]) => {
    const element = button(label, () => change({ [field]: value, ...alongside }));
    return boundToView(element, () => {
      element.ariaPressed = String(view[field] === value);
    });
  });
  return box("segments", buttons);
}

export function slider(field, label) {
  const shown = span("number");
  const input = make("input", {
    type: "range",
    min: 0,
    max: 0.99,
    step: 0.01,
    ariaLabel: label,
    oninput: () => change({ [field]: input.value }),
  });
  return boundToView(make("label", { className: "slider" }, label, input, shown), () => {
    input.value = view[field];
    shown.textContent = Number(input.value).toFixed(2);
  });
}

/** Limits a long list to `max` items. `buttonFor(count)` offers more if there are more. */
export function pager(max) {
  const showMore = () => {
    limit.max *= 3;
    redraw();
  };
  const limit = { max, buttonFor: (count) => count > limit.max && button("Show more", showMore) };
  return limit;
}
