// Where the page's data comes from: the routes of `waypost ui` (tools/ui/viewer.cpp), or the page
// itself if it was exported (report/export.js). `Server` and `Export` have the same methods, so
// other modules use `source` without knowing which it is. A trace is one downsampled series.

import { Export } from "./report/export.js";
import { redraw } from "./view.js";

/** The JSON inside the page: the store's path if it is served, or else all of the exported data. */
export const pageData = JSON.parse(document.getElementById("data").textContent);

/** A series that has epochs and no steps is drawn against its epochs. */
function againstEpochs(trace) {
  if (!trace.epoch) return trace;
  return {
    ...trace,
    step: trace.epoch,
    non_finite: { ...trace.non_finite, step: trace.non_finite.epoch },
  };
}

/** Fetches from the server. A request that is refused rejects with the server's message. */
class Server {
  isLive = true;
  hasReplaced = true;
  #token = new URLSearchParams(location.search).get("token");

  #address(route, parameters) {
    const present = Object.entries(parameters).filter(([, value]) => (value ?? null) !== null);
    return `/api/${route}?${new URLSearchParams([["token", this.#token], ...present])}`;
  }

  async #fetch(route, parameters, method = "GET") {
    const reply = await fetch(this.#address(route, parameters), { method });
    if (!reply.ok) throw new Error(await reply.text());
    return reply;
  }

  async changes(since) {
    return (await this.#fetch("experiments", { since })).json();
  }

  async newest(count) {
    return (await this.#fetch("newest", { count })).json();
  }

  /** Returns the `groups` of `waypost table --json`, each with its `label` and `keys` too. */
  async table(keys, groupBy, columns) {
    const lists = Object.entries({ keys, group_by: groupBy, columns });
    const parameters = lists.map(([name, list]) => [name, JSON.stringify(list)]);
    return (await this.#fetch("table", Object.fromEntries(parameters))).json();
  }

  /** Returns the joined curve of a metric for each list of runs. */
  async curves(groups, name, options) {
    const keys = JSON.stringify(groups.map((runs) => runs.map((run) => run.key).join(",")));
    return (await this.#fetch("curves", { groups: keys, name, ...options })).json();
  }

  async edit(key, change) {
    await this.#fetch("edit", { key, change: JSON.stringify(change) }, "POST");
  }

  async description(key) {
    return (await this.#fetch("experiment", { key })).json();
  }

  async trace(run, { metric, rank }, options) {
    const reply = await this.#fetch("trace", { key: run.key, name: metric, rank, ...options });
    return againstEpochs(await reply.json());
  }

  async output(key) {
    return (await this.#fetch("output", { key })).json();
  }

  /** Returns a URL for the file's content. An exported page gives undefined if it lacks that. */
  fileAddress(key, file) {
    return this.#address("file", { key, hash: file.hash });
  }

  async fileContent(key, file) {
    return (await this.#fetch("file", { key, hash: file.hash })).blob();
  }
}

export const source = pageData.experiments ? new Export(pageData, againstEpochs) : new Server();

/**
 * Lets code that draws at once use a request that takes time. The function that this returns takes
 * the request's arguments and the revision of the data, and gives `{ answer, problem }` as far as
 * they are known. A new answer causes a redraw, and until then that of the last revision stays.
 */
export function latestAnswer(ask) {
  let known = {};
  return (request, revision) => {
    const id = JSON.stringify(request);
    if (known.id !== id) known = { id };
    const own = known;
    if (own.revision !== revision && !own.isPending) {
      Object.assign(own, { revision, isPending: true });
      const settle = (outcome) => {
        Object.assign(own, { isPending: false, problem: undefined }, outcome);
        if (own === known) redraw();
      };
      ask(...request).then(
        (answer) => settle({ answer }),
        (error) => settle({ problem: error.message }),
      );
    }
    return own;
  };
}

const descriptions = new Map();

/** Returns a promise of what `show --json` gives. It is cached until the experiment changes. */
export function descriptionOf(run) {
  const known = descriptions.get(run.key);
  if (known && known.revision === run.revision) return known.promise;
  const promise = source.description(run.key);
  descriptions.set(run.key, { revision: run.revision, promise });
  promise.catch(() => descriptions.delete(run.key));
  return promise;
}
