// The switch between the light and the dark theme. The choice is kept in the browser and not in the
// view, so that a shared link does not impose it.

import { redraw } from "./view.js";

const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/**
 * Calls `use` with the local storage, which a browser may deny to a page that is opened from a
 * disk.
 */
export function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

/** Applies the saved theme, or else the system's, and makes `button` switch it. */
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
