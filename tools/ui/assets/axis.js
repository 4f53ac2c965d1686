// A chart's x axis, which shows steps, elapsed time or clock time. The rest of the chart's code
// works in positions, and converts them through the object that `axisFor` returns.

import { formatDuration, formatTime, localClock } from "./format.js";
import { view } from "./view.js";

const units = [
  ["hours", 3_600_000],
  ["minutes", 60_000],
  ["seconds", 1000],
];

/**
 * Returns the axis that the view asks for. A point's `position` is a step, or milliseconds after
 * `originOf(run)`, and the view's zoom is in positions. Its `place` is the same in the unit that
 * the chart shows. `counted` is what orders the points: "step", "epoch" or "point".
 */
export function axisFor(runs, counted) {
  if (view.axis === "clock") {
    return {
      column: "time",
      title: "",
      type: "date",
      originOf: () => 0,
      placeOf: localClock,
      positionOf: (place) => {
        const shown =
          typeof place === "string"
            ? Date.parse(`${place.replace(" ", "T")}${place.length === 13 ? ":00" : ""}Z`)
            : place;
        return 2 * shown - localClock(shown);
      },
      describe: formatTime,
    };
  }
  const isElapsed = view.axis === "elapsed";
  const longest = Math.max(...runs.map((run) => run.last_seen - run.created));
  const [unit, size] = units.find(([, milliseconds]) => longest >= 3 * milliseconds) ?? units[2];
  return {
    column: isElapsed ? "time" : "step",
    title: isElapsed ? unit : counted,
    type: "linear",
    /** Epochs and the numbers of points have nothing to do with the other charts' steps. */
    hasOwnZoom: !isElapsed && counted !== "step",
    originOf: (run) => (isElapsed ? run.created : 0),
    placeOf: (position) => (isElapsed ? position / size : position),
    positionOf: (place) => (isElapsed ? place * size : place),
    describe: (position) =>
      isElapsed ? formatDuration(position) : `${counted} ${position.toLocaleString("en")}`,
  };
}

/** Parses the view's `zoom` into two positions, or gives undefined for no zoom. */
export function parseZoom(text) {
  const ends = text.split("_").map(Number);
  return ends.length === 2 && ends.every(Number.isSafeInteger) && ends[0] < ends[1]
    ? ends
    : undefined;
}
