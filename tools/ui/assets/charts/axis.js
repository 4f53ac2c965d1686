// A chart's x axis, which shows steps, time, epochs or another metric. The rest of the chart's code
// works in positions, and converts them through the object that `axisFor` returns.

import { formatDuration, formatNumber, formatTime, localClock } from "../format.js";
import { view } from "../view.js";

const units = [
  ["hours", 3_600_000],
  ["minutes", 60_000],
  ["seconds", 1000],
];

const plainAxis = {
  type: "linear",
  column: "step",
  originOf: () => 0,
  placeOf: Number,
  positionOf: Number,
};

/** The axis of a metric that has one value in each run, whose positions number the bars. */
export const barAxis = {
  ...plainAxis,
  name: "step",
  title: "",
  hasOwnZoom: true,
  describe: () => "",
};

/** Whether the charts show joined curves, and not real points. Each run may be a group of one. */
export function joinsCurves() {
  return view.group !== "" || !["step", "elapsed", "clock"].includes(view.axis);
}

function timeUnitFor(milliseconds) {
  return units.find(([, size]) => milliseconds >= 3 * size) ?? units[2];
}

/** `name` is what `source.curves` takes, whose positions in time are seconds. */
function joinedAxis(runs, counted) {
  const isTime = ["running", "elapsed", "clock"].includes(view.axis);
  // A series that has only epochs cannot share an axis of steps.
  const needsEpochs = view.axis === "step" && counted.includes("epoch");
  const name = isTime ? "time" : needsEpochs ? "epoch" : view.axis;
  const isOnSteps = name === "step" && counted === "step";
  const axis = { ...plainAxis, name, hasOwnZoom: !isOnSteps, isContinuous: !isOnSteps };
  if (!isTime) {
    const title = name === "step" ? counted : name.replace(/^metric:/, "");
    return { ...axis, title, describe: (position) => `${title} ${formatNumber(position)}` };
  }
  const [unit, size] = timeUnitFor(1000 * Math.max(...runs.map((run) => run.columns.duration)));
  return {
    ...axis,
    title: `${unit} of running`,
    placeOf: (seconds) => (seconds * 1000) / size,
    positionOf: (place) => (place * size) / 1000,
    describe: (seconds) => formatDuration(1000 * seconds),
  };
}

/**
 * Returns the axis that the view asks for. A point's `position` is a step, or milliseconds after
 * `originOf(run)`, and the view's zoom is in positions. Its `place` is the same in the unit that
 * the chart shows. `counted` is what orders the points: "step", "epoch", both, or "point".
 */
export function axisFor(runs, counted) {
  if (joinsCurves()) return joinedAxis(runs, counted);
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
  const [unit, size] = timeUnitFor(longest);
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
