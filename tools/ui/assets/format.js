// Formats numbers, sizes, times and durations for display, and compares text for sorting.

/** Rounds to five significant digits, but gives an integer in full. */
export function formatNumber(number) {
  if (Number.isInteger(number) && Math.abs(number) < 1e15) return String(number);
  const rounded = Number(number.toPrecision(5));
  const size = Math.abs(rounded);
  return size < 1e-3 || size >= 1e7 ? rounded.toExponential() : String(rounded);
}

export function formatValue(value) {
  if (value === undefined) return "–";
  if (typeof value === "number") return formatNumber(value);
  return typeof value === "string" ? value : JSON.stringify(value);
}

export function formatCount(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function formatBytes(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  const unit = ["B", "KiB", "MiB", "GiB", "TiB"][power];
  return `${(bytes / 1024 ** power).toFixed(power === 0 ? 0 : 1)} ${unit}`;
}

export function formatDuration(milliseconds) {
  const seconds = Math.max(0, milliseconds) / 1000;
  if (seconds < 60) return `${Number(seconds.toPrecision(2))} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor((seconds % 3600) / 60)} min`;
}

/** Shifts a time so that its UTC reading is the local clock's. plotly.js knows no time zones. */
export function localClock(milliseconds) {
  return milliseconds - new Date(milliseconds).getTimezoneOffset() * 60_000;
}

export function formatTime(milliseconds) {
  const date = new Date(localClock(milliseconds));
  return Number.isNaN(date.getTime()) ? "–" : date.toISOString().slice(0, 19).replace("T", " ");
}

/** Compares text with numbers in the order of their values: `run-2` before `run-10`. */
export const compareText = new Intl.Collator("en", { numeric: true }).compare;
