"""Measures `waypost upload` beside `comet upload`, on the same data and the same stand-in.

The benchmark starts itself again in a network namespace that has only loopback.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from bench.harness import Cost, run
from rigs.sdk import QUIET_SDK, enter_private_network
from rigs.stand_in import StandIn, Storage

LATENCY = 0.05


class Case(NamedTuple):
    """The fields after `title` are the arguments of `waypost-bench --record`, in order."""

    title: str
    experiments: int
    steps: int
    metrics: int
    checkpoint_bytes: int = 0


CASES = {
    "many": Case("100 experiments of 10,000 points", 100, 1000, 10),
    "long": Case("one experiment of ten million points", 1, 10_000_000, 1),
    "checkpoint": Case("a 2 GB checkpoint", 1, 1, 1, 2_000_000_000),
}


def prepare(case: Case, store: Path) -> list[Path]:
    """Fills a store, and returns the same experiments as Comet's archives."""
    run("waypost-bench", "--record", store, *case[1:])
    archives = [store.with_name(f"{one.name}.zip") for one in sorted(store.glob("*/"))]
    for archive in archives:
        run("waypost", "export", archive.stem, "--store", store, "-o", archive)
    os.sync()
    return archives


def measure(command: list[str | Path], case: Case, folder: Path) -> tuple[Cost, int]:
    """Uploads to a fresh stand-in. Returns the cost, and the most requests that ran at once."""
    points = case.experiments * case.steps * case.metrics
    with StandIn() as comet, Storage() as storage, tempfile.TemporaryDirectory(dir=folder) as home:
        comet.model.storage = storage
        comet.model.keeps_points = storage.keeps_bytes = False
        for server in (comet, storage):
            server.latency, server.keeps_requests = LATENCY, False
        # Comet's SDK would thin a longer series, and so send less than Waypost does.
        no_thinning = {"COMET_OFFLINE_SAMPLING_SIZE": str(max(points, 15_000))}
        cost = run(*command, home=Path(home), variables=comet.variables | QUIET_SDK | no_thinning)
    received = sum(held.point_count for held in comet.model.experiments.values())
    stored = sum(size for size, _ in storage.parts.values())
    if (received, stored) != (points, case.checkpoint_bytes):
        sys.exit(f"{command[0]} delivered {received} points and {stored} bytes")
    return cost, max(comet.busiest, storage.busiest)


def compare(case: Case, folder: Path, has_peer: bool) -> None:
    """Prints a line for each command. With `has_peer`, Comet's is first and is the baseline."""
    print(f"\n{case.title}, with {LATENCY * 1000:.0f} ms of latency", flush=True)
    archives = prepare(case, folder / "store")
    commands: dict[str, list[str | Path]] = {
        "comet upload *.zip": ["comet", "upload", *archives],
        "waypost upload": ["waypost", "upload", "--store", folder / "store"],
        "waypost upload *.zip": ["waypost", "upload", *archives],
    }
    peer = None
    for name, command in list(commands.items())[0 if has_peer else 1 :]:
        cost, connections = measure(command, case, folder)
        line = (
            f"  {name:21} {cost.seconds:7.1f} s  {cost.cpu_seconds:7.1f} s of CPU"
            f"  {cost.mebibytes:7.1f} MiB  {connections:2} requests at once"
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
    parser.add_argument("--alone", action="store_true", help="leave out the slow comet upload")
    parser.add_argument("--folder", type=Path, default=Path.cwd(), help="it needs 8 GB there")
    arguments = parser.parse_args()
    enter_private_network()
    for name in arguments.cases or CASES:
        with tempfile.TemporaryDirectory(prefix="waypost-bench-", dir=arguments.folder) as folder:
            compare(CASES[name], Path(folder).resolve(), not arguments.alone)


if __name__ == "__main__":
    main()
