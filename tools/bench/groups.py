"""Times the mean and the deviation of a metric over groups of runs, in Waypost and in its peers."""

import json
import sys
import tempfile
from pathlib import Path

from bench.large_sweep import FILTER, GROUPED_RUNS, record_sweep
from bench.viewing import ask_peer, median_cost
from rigs.sdk import enter_private_network

FILL_SECONDS = 30


def main(folder: Path) -> None:
    record_sweep(folder / "store")
    grouping = ("--where", FILTER, "--group-by", "lr", "--json")
    ours = median_cost(folder, "plot", "-m", "loss", *grouping)
    if sum(line["count"] for line in json.loads(ours.output)) != GROUPED_RUNS:
        sys.exit("plot left something out")
    print(f"The curves of {GROUPED_RUNS} runs in groups (goals 20x, and 5x against SQL): {ours}")
    print(f"  their table: {median_cost(folder, 'table', '--columns', 'best:loss', *grouping)}")
    reached: dict[str, int] = {}
    for name in ("MLflow", "Trackio", "Trackio, by SQL"):
        peer = name.split(",")[0]
        if peer not in reached:
            reached[peer] = int(ask_peer(folder / peer, peer, "groups", GROUPED_RUNS, FILL_SECONDS))
        seconds = ask_peer(folder / peer, name, "groups", reached[peer])
        ratio = seconds * GROUPED_RUNS / reached[peer] / ours.seconds
        print(f"  {name}: {seconds:.2f} s for {reached[peer]}, so {ratio:,.1f}x", flush=True)


if __name__ == "__main__":
    enter_private_network()
    with tempfile.TemporaryDirectory() as name:
        main(Path(name).resolve())
