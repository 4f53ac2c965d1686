// Works out what a chart shows of one run or group: its positions, its smoothed values, and the marks for
// resumes, checkpoints and NaN. figure.js draws the resulting curve, and hover.js reads it.

import { view } from "../view.js";

/** Returns an exponential moving average, corrected for its bias at the start. */
function smoothed(values, weight) {
  let sum = 0;
  let share = 0;
  return values.map((value) => {
    if (value === null) return null;
    sum = sum * weight + value * (1 - weight);
    share = share * weight + (1 - weight);
    return sum / share;
  });
}

/** A sparse series is smoothed less, or it would lag far behind its points. 0 means not at all. */
function smoothingFor(count) {
  const chosen = Math.min(Math.max(Number(view.smoothing) || 0, 0), 0.999);
  const weight = count < 3 ? 0 : chosen ** Math.max(1, 300 / count);
  return weight > 0.02 ? weight : 0;
}

/** Returns a mark for each training launch after the first. */
function resumesOf(run) {
  const launches = new Map();
  for (const attempt of run.attempts) {
    if (attempt.role === "training" && attempt.first_step !== null && !launches.has(attempt.launch))
      launches.set(attempt.launch, attempt);
  }
  return [...launches.values()].slice(1).map((one) => ({
    kind: "resume",
    step: one.first_step,
    time: one.started,
    text: `resumed at step ${one.first_step}, in attempt ${one.attempt}`,
  }));
}

function nonFiniteOf({ step, epoch, time, value }) {
  return step.map((at, row) => ({
    kind: "nan",
    step: at,
    time: time?.[row],
    text: `${value[row]} at ${epoch ? "epoch" : "step"} ${at}`,
  }));
}

/**
 * Takes a `line` with its `run`, `label`, `colour`, `trace` and `checkpoints`, and returns it with
 * `positions`, `smooth`, `replaced` and `marks` added. A downsampled trace is smoothed by its
 * buckets' means.
 */
export function curveOfRun(line, axis, zoom) {
  const { run, trace } = line;
  const positionsOf = (columns) => columns[axis.column].map((at) => at - axis.originOf(run));
  const weight = smoothingFor(trace.value.length);
  const checkpoints = line.checkpoints
    .filter((one) => !one.superseded)
    .map((one) => ({
      ...one,
      kind: "checkpoint",
      text: `checkpoint at step ${one.step}`,
    }));
  const marks = [
    ...(axis.hasOwnZoom ? [] : [...resumesOf(run), ...checkpoints]),
    ...nonFiniteOf(trace.non_finite),
  ]
    .map((mark) => ({ ...mark, position: mark[axis.column] - axis.originOf(run) }))
    .filter((mark) => !zoom || (mark.position >= zoom[0] && mark.position <= zoom[1]));
  return {
    ...line,
    positions: positionsOf(trace),
    smooth: weight > 0 ? smoothed(trace.mean ?? trace.value, weight) : undefined,
    replaced: trace.replaced.map((one) => ({ positions: positionsOf(one), values: one.value })),
    marks,
    last: line.metric.last,
  };
}

/**
 * Does the same for a group's joined curve, and adds its `band`. `isWhole` says for each position
 * whether as many runs reach it as any, and `last` is the value at the last such position,
 * which `lastAt` names unless it is the end.
 */
export function curveOfGroup(line, joined, axis) {
  const weight = smoothingFor(joined.x.length);
  const gaps = joined.x.filter((_, row) => joined.value[row] === null);
  const most = Math.max(...joined.runs);
  const isWhole = joined.runs.map((count) => count === most);
  return {
    ...line,
    dash: 0,
    trace: { ...joined, non_finite: { count: gaps.length } },
    positions: joined.x,
    smooth: weight > 0 ? smoothed(joined.value, weight) : undefined,
    band: most > 1 && [joined.low, joined.high].map((edge) => smoothed(edge, weight)),
    isWhole,
    replaced: [],
    marks: gaps.map((position) => ({
      kind: "nan",
      position,
      text: `NaN at ${axis.describe(position)}`,
    })),
    last: joined.x.length > 0 ? (joined.value[isWhole.lastIndexOf(true)] ?? "NaN") : null,
    lastAt: isWhole.at(-1) === false && axis.describe(joined.x[isWhole.lastIndexOf(true)]),
  };
}
