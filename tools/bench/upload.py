"""Measures `waypost upload` beside `comet upload`, on the same data and the same stand-in.

It starts itself again in a network namespace that has only loopback."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from rigs.sdk import QUIET_SDK, enter_private_network
from rigs.stand_in import StandIn, Storage

LATENCY = 0.05
MEBIBYTE = 1024 * 1024


@dataclass
class Case:
    title: str
    experiments: int
    steps: int
    metrics: int
    checkpoint_bytes: int = 0

    @property
    def points(self) -> int:
        return self.experiments * self.steps * self.metrics


CASES = {
    "many": Case("100 experiments of 10,000 points", 100, 1000, 10),
    "long": Case("one experiment of ten million points", 1, 10_000_000, 1),
    "checkpoint": Case("a 2 GB checkpoint", 1, 1, 1, 2_000_000_000),
}


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    connections: int


def prepare(case: Case, folder: Path) -> list[Path]:
    """Fills a store, and returns the same experiments as Comet's archives."""
    sizes = map(str, (case.experiments, case.steps, case.metrics, case.checkpoint_bytes))
    subprocess.run(["waypost-bench", "--record", folder / "store", *sizes], check=True)
    archives = []
    for experiment in sorted((folder / "store").glob("*/")):
        archives.append(folder / f"{experiment.name}.zip")
        export = ["waypost", "export", experiment.name, "--store", str(folder / "store")]
        subprocess.run([*export, "-o", archives[-1]], check=True)
    os.sync()
    return archives


def measure(command: list[str | Path], case: Case, folder: Path) -> Cost:
    home = Path(tempfile.mkdtemp(dir=folder))
    with StandIn() as comet, Storage() as storage:
        comet.model.storage = storage
        comet.model.keeps_points = storage.keeps_bytes = False
        for server in (comet, storage):
            server.latency, server.keeps_requests = LATENCY, False
        variables = {
            **comet.variables,
            **QUIET_SDK,
            "PATH": os.environ["PATH"],
            "HOME": str(home),
            "TMPDIR": str(home),
            "COMET_OFFLINE_SAMPLING_SIZE": str(max(case.points, 15_000)),
        }
        began = time.monotonic()
        # A child's peak memory starts at its parent's, so the parent is a small program.
        watched = ["waypost-bench", "--cost", home / "cost", *command]
        result = subprocess.run(
            watched,
            env=variables,
            cwd=home,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        seconds = time.monotonic() - began
        points = sum(held.point_count for held in comet.model.experiments.values())
        stored = sum(size for size, _ in storage.parts.values())
        if result.returncode != 0 or (points, stored) != (case.points, case.checkpoint_bytes):
            said = result.stderr[-2000:]
            sys.exit(f"{command[0]} delivered {points} points and {stored} bytes:\n{said}")
        cpu_seconds, peak_bytes = (home / "cost").read_text().split()
        shutil.rmtree(home)
        return Cost(
            seconds, float(cpu_seconds), int(peak_bytes), max(comet.busiest, storage.busiest)
        )


def compare(case: Case, folder: Path, has_peer: bool) -> None:
    print(f"\n{case.title}, with {LATENCY * 1000:.0f} ms of latency", flush=True)
    archives = prepare(case, folder)
    commands: dict[str, list[str | Path]] = {
        "comet upload *.zip": ["comet", "upload", *archives],
        "waypost upload": ["waypost", "upload", "--store", folder / "store"],
        "waypost upload *.zip": ["waypost", "upload", *archives],
    }
    peer = None
    for name, command in list(commands.items())[0 if has_peer else 1 :]:
        cost = measure(command, case, folder)
        line = (
            f"  {name:21} {cost.seconds:7.1f} s  {cost.cpu_seconds:7.1f} s of CPU"
            f"  {cost.peak_bytes / MEBIBYTE:7.1f} MiB  {cost.connections:2} requests at once"
        )
        if peer:
            line += f"  {peer.seconds / cost.seconds:.1f}x as fast,"
            line += f" 1/{peer.cpu_seconds / cost.cpu_seconds:.1f} of the CPU"
        elif has_peer:
            peer = cost
        print(line, flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev bench upload", description=__doc__)
    parser.add_argument("cases", nargs="*", choices=list(CASES), help="else all")
    parser.add_argument(
        "--alone", action="store_true", help="leave out comet upload, which is slow"
    )
    parser.add_argument("--folder", type=Path, default=Path.cwd(), help="it needs 8 GB there")
    arguments = parser.parse_args()
    enter_private_network()
    for name in arguments.cases or CASES:
        with tempfile.TemporaryDirectory(prefix="waypost-bench-", dir=arguments.folder) as folder:
            compare(CASES[name], Path(folder).resolve(), not arguments.alone)


if __name__ == "__main__":
    main()
