"""Measures listing, charting and importing, in Waypost and in other trackers.

Waypost is measured as a whole process, and each peer through readers.py.
docs/internals/benchmarks.md gives the method.
"""

import argparse
import importlib
import json
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from bench import readers
from bench.harness import QUIET_PEERS, Cost, run
from rigs.sdk import enter_private_network

EXPERIMENTS = 10_000
POINTS = 10_000_000
DISTINCT_EXPERIMENTS = 500
ROUNDS = 3


def run_waypost(folder: Path, *arguments: object) -> Cost:
    return run("waypost", *arguments, "--store", folder / "store", home=folder)


def median_cost(folder: Path, *arguments: str) -> Cost:
    return sorted(run_waypost(folder, *arguments) for _ in range(ROUNDS))[ROUNDS // 2]


def ask_peer(folder: Path, *arguments: object) -> float:
    """Runs readers.py in `folder`, and returns the number that it prints."""
    folder.mkdir(exist_ok=True)
    variables = {**QUIET_PEERS, "TRACKIO_DIR": str(folder)}
    cost = run(sys.executable, "-B", readers.__file__, *arguments, home=folder, variables=variables)
    return float(cost.output.split()[-1])


def compare(parent: Path, task: str, size: int, ours: Cost, fill_seconds: float) -> None:
    """Fills each peer for `fill_seconds` at most, and prints its time for `task` beside ours.

    A peer that has not reached `size` by then has its time scaled up in proportion.
    """
    reached: dict[str, int] = {}

    def report(name: str, peer: str, seconds: float) -> None:
        ratio = seconds * size / reached[peer] / ours.seconds
        print(f"  {name}: {seconds:.2f} s for {reached[peer]:,}, so {ratio:,.1f}x", flush=True)

    for name in readers.READERS:
        # "Trackio, by SQL" reads what "Trackio" was filled with.
        peer = name.split(",")[0]
        if peer not in reached:
            reached[peer] = int(ask_peer(parent / peer, peer, task, size, fill_seconds))
        report(name, peer, ask_peer(parent / peer, name, task, reached[peer]))
    seconds = loading_seconds(parent / "TensorBoard")
    report("TensorBoard's data server, loading only", "TensorBoard", seconds)


def loading_seconds(folder: Path) -> float:
    return statistics.median(readers.seconds_of_data_server(folder) for _ in range(ROUNDS))


def multiply(store: Path, count: int, *, links: bool) -> None:
    """Copies a store's experiments until it has `count`. A key is only the name of a folder."""
    originals = sorted(store.glob("*/"))
    copy = os.link if links else shutil.copyfile
    for index in range(len(originals), count):
        original = originals[index % len(originals)]
        shutil.copytree(original, store / f"{index:032}", copy_function=copy)
    os.sync()


def measure_listing(folder: Path, fill_seconds: float) -> None:
    waypost = importlib.import_module("waypost")
    for batch in readers.sweep(DISTINCT_EXPERIMENTS):
        options = {"online": False, "capture": False, "quiet": True, "store": folder / "store"}
        with waypost.start("bench", name=batch.run, **options) as experiment:
            experiment.log_params(batch.params)
            for step, values in batch.rows:
                experiment.log(values, step=step)
    multiply(folder / "store", EXPERIMENTS, links=False)
    listing = ("ls", "--sort", "loss")
    first, ours = run_waypost(folder, *listing), median_cost(folder, *listing)
    if ours.output.count("\n") != EXPERIMENTS + 1:
        sys.exit("ls left something out")
    print(f"Listing and sorting {EXPERIMENTS:,} experiments (goal 20x): {ours}")
    print(f"  the first time, with no index: {first}")
    print(f"  the best ten: {median_cost(folder, *listing, '--limit', '10')}", flush=True)
    compare(folder, "listing", EXPERIMENTS, ours, fill_seconds)
    multiply(folder / "store", 10 * EXPERIMENTS, links=True)
    print(f"  ten times the size: {median_cost(folder, *listing)}")
    print(f"  the best ten of those: {median_cost(folder, *listing, '--limit', '10')}")


def chart_cost(folder: Path, points: int) -> Cost:
    shutil.rmtree(folder / "store", ignore_errors=True)
    run("waypost-bench", "--record", folder / "store", 1, points, 1, 0)
    (experiment,) = (folder / "store").glob("*/")
    cost = median_cost(folder, "plot", experiment.name, "--json")
    if json.loads(cost.output)[0]["count"] != points:
        sys.exit("plot left something out")
    return cost


def import_cost(folder: Path, events: Path) -> tuple[Cost, int]:
    """Returns the median cost of importing into an empty store, and the points imported."""
    costs = []
    for _ in range(ROUNDS):
        shutil.rmtree(folder / "store", ignore_errors=True)
        costs.append(run_waypost(folder, "import", events, "--json"))
    return sorted(costs)[ROUNDS // 2], json.loads(costs[0].output)["points"]


def measure_chart(folder: Path, fill_seconds: float) -> None:
    ours = chart_cost(folder, POINTS)
    print(f"A chart's data for {POINTS:,} points (goal 20x): {ours}", flush=True)
    compare(folder, "chart", POINTS, ours, fill_seconds)
    print(f"  ten times the size: {chart_cost(folder, 10 * POINTS)}")


def measure_import(folder: Path, fill_seconds: float) -> None:
    events = folder / "TensorBoard"
    size = int(ask_peer(events, "TensorBoard", "chart", POINTS // 10, fill_seconds))
    ours, points = import_cost(folder, events)
    if points != size:
        sys.exit("import left something out")
    print(f"Importing {size:,} events (goal 10x): {ours}")
    for name, seconds in (
        ("TensorBoard", ask_peer(events, "TensorBoard", "chart", size)),
        ("TensorBoard's data server", loading_seconds(events)),
    ):
        print(f"  {name} reads them in {seconds:.2f} s, so {seconds / ours.seconds:.1f}x")
    (file,) = events.rglob("events.*")
    file.write_bytes(file.read_bytes() * 10)
    print(f"  ten times the size: {import_cost(folder, events)[0]}")


def main() -> None:
    cases = {"listing": measure_listing, "chart": measure_chart, "import": measure_import}
    parser = argparse.ArgumentParser(prog="tools/dev bench viewing", description=__doc__)
    parser.add_argument("cases", nargs="*", choices=list(cases), help="else all")
    parser.add_argument("--seconds", type=float, default=30, help="the time to fill a peer in")
    parser.add_argument("--folder", type=Path, help="on the disk to measure; else TMPDIR")
    arguments = parser.parse_args()
    enter_private_network()
    for name in arguments.cases or cases:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            cases[name](Path(folder).resolve(), arguments.seconds)


if __name__ == "__main__":
    main()
