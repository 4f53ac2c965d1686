// Fetches the lines of one metric's chart: the real points of each run, or the joined curve of each
// group. Both come out as the curves of curves.js.

import { hasBlownUp, nameOf } from "../fields.js";
import { colourAt } from "../groups.js";
import { descriptionOf, source } from "../source.js";
import { view } from "../view.js";
import { curveOfGroup, curveOfRun } from "./curves.js";

export const ranksMax = 64;

/** Remembers the requests of the last drawing, so that the next asks only for what has changed. */
export class LineSource {
  #label;
  #answers = new Map();

  constructor(label) {
    this.#label = label;
  }

  forget() {
    this.#answers.clear();
  }

  /** Returns the run's series of this metric, with the lowest rank first. */
  seriesOf(run) {
    return run.metrics.filter((metric) => metric.metric === this.#label);
  }

  #divergedAmong(runs) {
    return runs.filter((run) => run.health === "diverged" || this.seriesOf(run).some(hasBlownUp))
      .length;
  }

  /** Takes pairs of an id and a function that asks, and returns a promise of the answers. */
  #ask(requests) {
    const before = this.#answers;
    const ids = requests.map(([id]) => JSON.stringify(id));
    this.#answers = new Map(ids.map((id, at) => [id, before.get(id) ?? requests[at][1]()]));
    return Promise.all(ids.map((id) => this.#answers.get(id)));
  }

  /** Returns `curves()`, and the `inputs`, which are equal whenever the curves are. */
  async ofRuns(groups, axis, zoom, buckets) {
    const lines = groups.flatMap(({ runs: [run], colour }) => {
      const ranks = this.seriesOf(run).slice(0, view.ranks ? ranksMax : 1);
      return ranks.map((metric, dash) => ({
        run,
        metric,
        dash,
        diverged: this.#divergedAmong([run]),
        // Dashes alone do not tell eight ranks apart.
        colour: dash > 0 && groups.length === 1 ? colourAt(dash) : colour,
        label: nameOf(run) + (metric.rank > 0 || ranks.length > 1 ? ` rank ${metric.rank}` : ""),
      }));
    });
    const requestFor = ({ run, metric }) => {
      const [from, to] = zoom?.map((position) => position + axis.originOf(run)) ?? [];
      const [replaced, positive] = [view.replaced, view.log].map((flag) => (flag ? 1 : undefined));
      const options = { axis: axis.column, from, to, buckets, replaced, positive };
      return [[run.key, metric, options], () => source.trace(run, metric, options)];
    };
    const [traces, descriptions] = await Promise.all([
      this.#ask(lines.map(requestFor)),
      Promise.all(lines.map(({ run }) => descriptionOf(run))),
    ]);
    const checkpoints = descriptions.map((one) => one.checkpoints);
    const looks = lines.map((one) => [
      one.label,
      one.colour,
      one.diverged,
      one.run.attempts.length,
    ]);
    return {
      inputs: [[...this.#answers.keys()], looks, checkpoints],
      curves: () =>
        lines.map((line, at) =>
          curveOfRun({ ...line, trace: traces[at], checkpoints: checkpoints[at] }, axis, zoom),
        ),
    };
  }

  /** Returns what `ofRuns` does. */
  async ofGroups(groups, axis, zoom, buckets) {
    const present = groups
      .map((group) => ({ ...group, runs: group.runs.filter((run) => this.seriesOf(run).length) }))
      .filter((group) => group.runs.length > 0);
    const members = present.map((group) => group.runs);
    const [from, to] = zoom ?? [];
    const options = { x: axis.name, from, to, buckets, center: view.center, band: view.band };
    const id = members.map((runs) => runs.map((run) => [run.key, this.seriesOf(run)[0]]));
    const [joined] = await this.#ask([
      [[id, options], () => source.curves(members, this.#label, options)],
    ]);
    const lines = present.map((group) => ({
      ...group,
      label: group.label ?? nameOf(group.runs[0]),
      diverged: this.#divergedAmong(group.runs),
    }));
    return {
      inputs: [
        [...this.#answers.keys()],
        lines.map((one) => [one.label, one.colour, one.diverged]),
      ],
      curves: () => lines.map((line, at) => curveOfGroup(line, joined[at], axis)),
    };
  }
}
