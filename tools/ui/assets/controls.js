// The page's inputs. Each that takes a `field` sets that field of the view (view.js), and shows its
// value again after every change, so the URL and the controls always agree.

import { box, button, fill, make, span, whenChanged } from "./dom.js";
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

/**
 * Returns a `select`, whose `refresh()` fills it with the pairs of a value and a label that `offered`
 * returns. It shows the first if the view's value is not among them.
 */
export function choice(field, ariaLabel, alongside, offered) {
  const onchange = () => change({ [field]: element.value, ...alongside });
  const element = make("select", { ariaLabel, title: ariaLabel, onchange });
  const offer = whenChanged((pairs) =>
    fill(
      element,
      pairs.map(([value, label]) => make("option", { value }, label)),
    ),
  );
  element.refresh = () => {
    const pairs = offered();
    offer(pairs);
    element.value = pairs.some(([value]) => value === view[field]) ? view[field] : pairs[0]?.[0];
  };
  return element;
}

/** Returns a button that opens a menu of `content()`, with `footer` below that. */
export function picker(label, content, footer) {
  const items = box("");
  const summary = make("summary", {}, label);
  const element = make("details", { className: "picker" }, summary, box("menu", items, footer));
  const show = () => fill(items, element.open && content());
  element.ontoggle = show;
  element.onkeydown = ({ key }) => {
    if (key !== "Escape") return;
    element.open = false;
    summary.focus();
  };
  addEventListener("pointerdown", ({ target }) => {
    if (!element.contains(target)) element.open = false;
  });
  onChange(show);
  return element;
}

/** `offered` has a value, a label and perhaps a remark for each checkbox. */
export function checkList(offered, chosen, onChoice) {
  return offered.map(([value, label, remark]) => {
    const checked = chosen.includes(value);
    const others = chosen.filter((one) => one !== value);
    const onchange = () => onChoice(checked ? others : [...others, value]);
    const input = make("input", { type: "checkbox", checked, onchange, ariaLabel: label });
    return make("label", {}, input, span("name", label), span("faint", remark));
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
