"""Ten floats a step from Python, beside other trackers. docs/benchmarks.md gives the method."""

import argparse
import importlib.metadata
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.trackers import NAMES, TRACKERS
from rigs.sdk import QUIET_SDK, enter_private_network

Figures = dict[str, float]
KILLED_AFTER_STEPS = 2000
# They would report to their makers, and look for newer versions.
QUIET_PEERS = {
    **QUIET_SDK,
    "DO_NOT_TRACK": "1",
    "GRADIO_ANALYTICS_ENABLED": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "WANDB_ERROR_REPORTING": "false",
    "WANDB_MODE": "offline",
}


def run_once(name: str, parent: Path, way: str, steps: int, seconds: float) -> Figures:
    folder = Path(tempfile.mkdtemp(dir=parent))
    for part in ("data", "tmp"):
        (folder / part).mkdir()
    variables = {
        **{one: os.environ[one] for one in ("PATH", "PYTHONPATH")},
        **({} if name == "Waypost" else QUIET_PEERS),
        **dict.fromkeys(("HOME", "TMPDIR"), str(folder / "tmp")),
        **dict.fromkeys(("COMET_OFFLINE_DIRECTORY", "TRACKIO_DIR"), str(folder / "data")),
    }
    worker = [sys.executable, str(Path(__file__).with_name("trackers.py")), name]
    os.sync()
    done = subprocess.run(
        [*worker, way, str(steps), str(seconds)],
        cwd=folder,
        env=variables,
        capture_output=True,
        text=True,
    )
    if not (folder / "result.json").exists():
        sys.exit(f"{name} failed:\n{done.stderr}")
    figures: Figures = json.loads((folder / "result.json").read_text())
    files = [
        file for file in (folder / "data").rglob("*") if file.is_file() and not file.is_symlink()
    ]
    figures["bytes"] = sum(file.stat().st_size for file in files) / figures["steps"] / len(NAMES)
    figures["lost"] = figures["steps"] - int(
        subprocess.check_output([*worker, "count"], cwd=folder, env=variables)
    )
    if way == "close" and figures["lost"] != 0:
        sys.exit(f"{name} was closed, yet {figures['lost']} of its steps are not found")
    shutil.rmtree(folder)
    return figures


def measure(parent: Path, steps: int, seconds: float, rounds: int) -> dict[str, Figures]:
    # The kills come first, and so also fill the caches.
    lost = {
        name: run_once(name, parent, "kill", KILLED_AFTER_STEPS, 600)["lost"] for name in TRACKERS
    }
    runs = [
        {name: run_once(name, parent, "close", steps, seconds) for name in TRACKERS}
        for _ in range(rounds)
    ]
    return {
        name: {
            **{
                field: statistics.median(one[name][field] for one in runs)
                for field in runs[0][name]
            },
            "lost": lost[name],
        }
        for name in TRACKERS
    }


def report(results: dict[str, Figures]) -> None:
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
    for field, words, goal in (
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
        print(f"{ratios[best]:5.1f}x {best}, the best peer: {words} (goal {goal}x: {verdict})")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev bench python", description=__doc__)
    parser.add_argument("--steps", type=int, default=100_000, help="the most that a tracker logs")
    parser.add_argument("--seconds", type=float, default=5, help="the longest that it logs for")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="on the disk to measure; else TMPDIR")
    arguments = parser.parse_args()
    enter_private_network()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as parent:
        report(
            measure(Path(parent).resolve(), arguments.steps, arguments.seconds, arguments.rounds)
        )


if __name__ == "__main__":
    main()
