// Where the page's data comes from: the routes of `waypost ui` (tools/ui/viewer.cpp), or the page
// itself if it was exported (tools/ui/report.cpp). `Server` and `Export` have the same methods, so
// other modules use `source` without knowing which it is. A trace is one downsampled series.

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

  async #fetch(route, parameters) {
    const reply = await fetch(this.#address(route, parameters));
    if (!reply.ok) throw new Error(await reply.text());
    return reply;
  }

  async changes(since) {
    return (await this.#fetch("experiments", { since })).json();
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

  /**
   * Returns a URL for the file's content. An exported page gives undefined for all but its
   * pictures.
   */
  fileAddress(key, file) {
    return this.#address("file", { key, hash: file.hash });
  }

  async fileText(key, file) {
    return (await this.#fetch("file", { key, hash: file.hash })).text();
  }
}

function cropped(line, { axis, from, to }) {
  const isInside = (_, row) =>
    from === undefined || (line[axis][row] >= from && line[axis][row] <= to);
  const crop = (column) => line[column]?.filter(isInside);
  return {
    ...line,
    step: crop("step"),
    time: crop("time"),
    value: crop("value"),
    mean: crop("mean"),
  };
}

/** Answers from the page's own data. Zooming only crops the traces, and there is no `fileText`. */
class Export {
  isLive = false;
  hasReplaced = pageData.has_replaced;
  #byKey = new Map(pageData.experiments.map((one) => [one.summary.key, one]));

  async changes() {
    const changed = pageData.experiments.map((one) => one.summary);
    return { generation: 0, count: changed.length, failures: [], changed };
  }

  async description(key) {
    return this.#byKey.get(key).description;
  }

  async trace(run, metric, options) {
    const whole = againstEpochs(this.#byKey.get(run.key).traces[run.metrics.indexOf(metric)]);
    const replaced = options.replaced ? whole.replaced.map((line) => cropped(line, options)) : [];
    return { ...cropped(whole, options), non_finite: cropped(whole.non_finite, options), replaced };
  }

  async output(key) {
    return this.#byKey.get(key).output ?? { pieces: [] };
  }

  fileAddress(key, file) {
    return this.#byKey.get(key).pictures?.[file.hash];
  }
}

export const source = pageData.experiments ? new Export() : new Server();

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
