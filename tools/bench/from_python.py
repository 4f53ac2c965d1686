"""Measures logging ten floats a step from Python, in Waypost and in other trackers.

Each measurement is a process of trackers.py. docs/internals/benchmarks.md gives the method.
"""

import argparse
import importlib.metadata
import json
import os
import signal
import sys
import tempfile
from pathlib import Path

from bench import trackers
from bench.harness import QUIET_PEERS, Figures, medians, run
from bench.trackers import NAMES, TRACKERS
from rigs.sdk import enter_private_network

KILLED_AFTER_STEPS = 2000


def run_once(name: str, parent: Path | None, ending: str, steps: int, seconds: float) -> Figures:
    """Logs with one tracker in a new folder, and counts what it stored after a kill or a close."""
    with tempfile.TemporaryDirectory(dir=parent) as folder:
        home = Path(folder).resolve()
        data = home / "data"
        data.mkdir()
        variables = dict.fromkeys(("COMET_OFFLINE_DIRECTORY", "TRACKIO_DIR"), str(data))
        # Waypost heeds Comet's switches too, and is measured with all that it captures by default.
        variables |= {} if name == "Waypost" else QUIET_PEERS
        worker = [sys.executable, trackers.__file__, name]
        status = -signal.SIGKILL if ending == "kill" else 0
        os.sync()
        run(*worker, ending, steps, seconds, home=home, status=status, variables=variables)
        figures: Figures = json.loads((home / "result.json").read_text())
        files = [file for file in data.rglob("*") if file.is_file() and not file.is_symlink()]
        size = sum(file.stat().st_size for file in files)
        stored = int(run(*worker, "count", home=home, variables=variables).output)
    lost = figures["steps"] - stored
    if ending == "close" and lost != 0:
        sys.exit(f"{name} was closed, yet {lost} of its steps are not found")
    return figures | {"bytes": size / figures["steps"] / len(NAMES), "lost": lost}


def measure(parent: Path | None, steps: int, seconds: float, rounds: int) -> dict[str, Figures]:
    """Returns each tracker's median figures, with the steps that a kill cost it."""
    # The kills come first, and so also fill the caches.
    killed = {name: run_once(name, parent, "kill", KILLED_AFTER_STEPS, 600) for name in TRACKERS}
    runs = [
        {name: run_once(name, parent, "close", steps, seconds) for name in TRACKERS}
        for _ in range(rounds)
    ]
    return {name: one | {"lost": killed[name]["lost"]} for name, one in medians(runs).items()}


def report(results: dict[str, Figures]) -> None:
    """Prints a Markdown table, and then Waypost beside the best peer for each goal."""
    heads = ["Tracker", "Steps", "A call, µs: median", "mean", "p99", "Points a second"]
    heads += ["Import and start, ms", "Bytes a point", "Memory, MiB", "Steps lost"]
    print(f"| {' | '.join(heads)} |\n|---|{'---:|' * (len(heads) - 1)}")
    for name, one in results.items():
        version = (
            "" if name == "Waypost" else " " + importlib.metadata.version(TRACKERS[name].package)
        )
        calls = " | ".join(f"{1e6 * one[field]:,.1f}" for field in ("median", "mean", "p99"))
        print(
            f"| {name}{version} | {one['steps']:,.0f} | {calls} | {one['rate']:,.0f} "
            f"| {1e3 * one['start']:,.0f} "
            f"| {one['bytes']:,.1f} | {one['memory'] / 2**20:,.0f} | {one['lost']:,.0f} |"
        )
    ours = results.pop("Waypost")
    print()
    for field, claim, goal in (
        ("median", "a call is cheaper, by the median", 8),
        ("mean", "a call is cheaper, by the mean", 8),
        ("rate", "the throughput is greater", 10),
        ("start", "import and start are faster", 1),
    ):
        ratios = {
            name: (one[field] / ours[field]) ** (-1 if field == "rate" else 1)
            for name, one in results.items()
        }
        best = min(ratios, key=ratios.__getitem__)
        verdict = "reached" if ratios[best] >= goal else "NOT REACHED"
        print(f"{ratios[best]:5.1f}x {best}, the best peer: {claim} (goal {goal}x: {verdict})")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev bench python", description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000, help="the most that a tracker logs")
    parser.add_argument("--seconds", type=float, default=5, help="the longest that it logs for")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="on the disk to measure; else TMPDIR")
    arguments = parser.parse_args()
    enter_private_network()
    report(measure(arguments.folder, arguments.steps, arguments.seconds, arguments.rounds))


if __name__ == "__main__":
    main()
