// Light or dark. It is the reader's own, and so no part of a shared address.

import { redraw } from "./view.js";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/** A browser may deny a page that was opened from a disk any storage. */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export function bindTheme(button) {
  let chosen = withStorage((storage) => storage.getItem("theme"));
  const apply = () => {
    const theme = chosen ?? (prefersDark.matches ? "dark" : "light");
    document.documentElement.dataset.theme = theme;
    button.textContent = theme === "dark" ? "Light" : "Dark";
  };
  button.onclick = () => {
    chosen = button.textContent.toLowerCase();
    withStorage((storage) => storage.setItem("theme", chosen));
    apply();
    redraw();
  };
  prefersDark.onchange = () => {
    apply();
    redraw();
  };
  apply();
}
