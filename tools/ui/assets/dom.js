// Builds the page's elements. Everything is made from nodes and never from HTML text, so that
// users' text cannot become markup. Other modules must not use `innerHTML`.

/** Properties such as `className` and `onclick` are set on the element. Strings become text. */
export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  return fill(element, ...children);
}

/** Replaces the children. Lists are flattened, and null, undefined and false left out. */
export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child !== null && child !== undefined && child !== false) fragment.append(child);
  }
  element.replaceChildren(fragment);
  return element;
}

export function box(className, ...children) {
  return make("div", { className }, ...children);
}

export function span(className, ...children) {
  return make("span", { className }, ...children);
}

export function button(label, onclick, properties = {}) {
  return make("button", { type: "button", onclick, ...properties }, label);
}

export function swatch(colour) {
  const dot = span("swatch");
  dot.style.background = colour;
  return dot;
}

export function badge(state) {
  return span(`badge ${state}`, state);
}

export function notice(title, advice = "") {
  return box("notice", make("h2", {}, title), make("p", {}, advice));
}

/** A heading or cell may be a `th` or `td` of its own. */
export function table(headings, rows) {
  const wrap = (tag) => (cell) => (cell?.localName === tag ? cell : make(tag, {}, cell));
  return make(
    "table",
    {},
    headings && make("thead", {}, make("tr", {}, headings.map(wrap("th")))),
    make(
      "tbody",
      {},
      rows.map((row) => make("tr", {}, row.map(wrap("td")))),
    ),
  );
}

/** Shows `content` in a modal dialog, which it returns. */
export function popUp(title, content) {
  const dialog = make("dialog", { onclose: () => dialog.remove() });
  const close = button("Close", () => dialog.close());
  document.body.append(fill(dialog, box("row", make("h2", {}, title), close), content));
  dialog.showModal();
  return dialog;
}

/**
 * Calls `rebuild`. If that replaces the control that has the focus, its like gets it, so that a user
 * of the keyboard keeps their place.
 */
export function keepingFocus(rebuild) {
  const before = document.activeElement;
  const area = before?.closest(".menu, .run-list, .scroll");
  const nameOf = (one) => [one.localName, one.ariaLabel, one.title, one.textContent].join();
  const alike = () =>
    [...area.querySelectorAll(before.localName)].filter((one) => nameOf(one) === nameOf(before));
  const index = area ? alike().indexOf(before) : -1;
  rebuild();
  if (index >= 0 && document.activeElement !== before) alike()[index]?.focus();
}

/** Gives a function that runs `work` only if its arguments differ from the last call's. */
export function whenChanged(work) {
  let last;
  return (...inputs) => {
    const now = JSON.stringify(inputs);
    if (now === last) return;
    last = now;
    work(...inputs);
  };
}
