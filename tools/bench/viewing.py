"""Listing, charting and importing, beside other trackers. docs/benchmarks.md gives the method."""

import argparse
import importlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from bench import readers
from bench.from_python import QUIET_PEERS
from rigs.sdk import enter_private_network

EXPERIMENTS = 10_000
POINTS = 10_000_000
DISTINCT_EXPERIMENTS = 500
ROUNDS = 3


class Cost(NamedTuple):
    seconds: float
    mebibytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.mebibytes:.0f} MiB"


def run_waypost(folder: Path, *words: str | Path) -> Cost:
    """The whole process, with its output in a pipe."""
    variables = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "WAYPOST_STORE": str(folder / "store"),
    }
    (folder / "cost").unlink(missing_ok=True)
    began = time.perf_counter()
    output = subprocess.check_output(
        ["waypost-bench", "--cost", folder / "cost", "waypost", *words], env=variables, text=True
    )
    seconds = time.perf_counter() - began
    return Cost(seconds, float((folder / "cost").read_text().split()[1]) / 2**20, output)


def usual_cost(folder: Path, *words: str) -> Cost:
    return sorted(run_waypost(folder, *words) for _ in range(ROUNDS))[ROUNDS // 2]


def ask_peer(folder: Path, name: str, *words: object) -> float:
    folder.mkdir(exist_ok=True)
    variables = {**os.environ, **QUIET_PEERS, "HOME": str(folder), "TRACKIO_DIR": str(folder)}
    command = [sys.executable, "-B", readers.__file__, name, *map(str, words)]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"{name} failed:\n{done.stderr}")
    return float(done.stdout.split()[-1])


def compare(parent: Path, task: str, size: int, ours: Cost, fill_seconds: float) -> None:
    """A peer that takes in less in that time has its time scaled up to the whole size."""
    reached: dict[str, int] = {}

    def report(name: str, peer: str, seconds: float) -> None:
        scaled = seconds * size / reached[peer]
        print(
            f"  {name}: {seconds:.2f} s for {reached[peer]:,}, so {scaled / ours.seconds:,.1f}x",
            flush=True,
        )

    for name in readers.READERS:
        peer = name.split(",")[0]
        folder = parent / peer
        if peer not in reached:
            reached[peer] = int(ask_peer(folder, peer, task, size, fill_seconds))
        report(name, peer, ask_peer(folder, name, task, reached[peer]))
    report(
        "TensorBoard's data server, loading only",
        "TensorBoard",
        loading_seconds(parent / "TensorBoard"),
    )


def loading_seconds(folder: Path) -> float:
    return statistics.median(readers.seconds_of_data_server(folder) for _ in range(ROUNDS))


def multiply(store: Path, count: int, *, links: bool) -> None:
    """An experiment's key is only its folder's name."""
    originals = sorted(store.glob("*/"))
    copy = os.link if links else shutil.copyfile
    for index in range(len(originals), count):
        shutil.copytree(
            originals[index % len(originals)], store / f"{index:032}", copy_function=copy
        )
    os.sync()


def measure_listing(folder: Path, fill_seconds: float) -> None:
    waypost = importlib.import_module("waypost")
    for batch in readers.sweep(DISTINCT_EXPERIMENTS):
        options = {"online": False, "capture": False, "quiet": True, "store": folder / "store"}
        with waypost.start("bench", name=batch.run, **options) as run:
            run.log_params(batch.params)
            for step, values in batch.rows:
                run.log(values, step=step)
    multiply(folder / "store", EXPERIMENTS, links=False)
    words = ("ls", "--sort", "loss")
    first, ours = run_waypost(folder, *words), usual_cost(folder, *words)
    if ours.output.count("\n") != EXPERIMENTS + 1:
        sys.exit("ls left something out")
    print(f"Listing and sorting {EXPERIMENTS:,} experiments (goal 20x): {ours}")
    print(f"  the first time, with no index: {first}")
    print(f"  the best ten: {usual_cost(folder, *words, '--limit', '10')}", flush=True)
    compare(folder, "listing", EXPERIMENTS, ours, fill_seconds)
    multiply(folder / "store", 10 * EXPERIMENTS, links=True)
    print(f"  ten times the size: {usual_cost(folder, *words)}")
    print(f"  the best ten of those: {usual_cost(folder, *words, '--limit', '10')}")


def chart_cost(folder: Path, points: int) -> Cost:
    shutil.rmtree(folder / "store", ignore_errors=True)
    subprocess.run(
        ["waypost-bench", "--record", folder / "store", "1", str(points), "1", "0"], check=True
    )
    (experiment,) = (folder / "store").glob("*/")
    cost = usual_cost(folder, "plot", experiment.name, "--json")
    if json.loads(cost.output)[0]["count"] != points:
        sys.exit("plot left something out")
    return cost


def import_cost(folder: Path, events: Path) -> tuple[Cost, int]:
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
    parser.add_argument(
        "--seconds", type=float, default=30, help="the longest that a peer is filled for"
    )
    parser.add_argument("--folder", type=Path, help="on the disk to measure; else TMPDIR")
    arguments = parser.parse_args()
    enter_private_network()
    for name in arguments.cases or cases:
        with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
            cases[name](Path(folder).resolve(), arguments.seconds)


if __name__ == "__main__":
    main()
