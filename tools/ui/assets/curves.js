// Works out what a chart shows of one trace: its positions, its smoothed values, and the marks for
// resumes, checkpoints and NaN. figure.js draws the resulting curve, and hover.js reads it.

import { view } from "./view.js";

/** Returns an exponential moving average, corrected for its bias at the start. */
function smoothed(values, weight) {
  let sum = 0;
  let share = 0;
  return values.map((value) => {
    sum = sum * weight + value * (1 - weight);
    share = share * weight + (1 - weight);
    return sum / share;
  });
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
export function curveOf(line, axis, zoom) {
  const { run, trace } = line;
  const positionsOf = (columns) => columns[axis.column].map((at) => at - axis.originOf(run));
  // A sparse series is smoothed less, or it would lag far behind its points.
  const chosen = Math.min(Math.max(Number(view.smoothing) || 0, 0), 0.999);
  const weight = trace.value.length < 3 ? 0 : chosen ** Math.max(1, 300 / trace.value.length);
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
    smooth: weight > 0.02 ? smoothed(trace.mean ?? trace.value, weight) : undefined,
    replaced: trace.replaced.map((one) => ({ positions: positionsOf(one), values: one.value })),
    marks,
  };
}
