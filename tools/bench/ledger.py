"""Measures the ledger of a followed run against its state, and what reading it costs.

An online run logs 100 series, and its own uploader sends them to the stand-in for Comet. The run
logs each step once the last one has arrived, so every step has a pass of its own. Only the
uploader's pause of 2 s between passes and its limit on points a minute are switched off.
"""

import argparse
import os
import random
import sys
import tempfile
import time
from pathlib import Path

import waypost
from bench.harness import run
from rigs.sdk import enter_private_network
from rigs.stand_in import StandIn

SERIES = 100
KEY = "a" * 32
ROUNDS = 7


def bytes_under(folder: Path) -> int:
    """Counts a journal, but not the snapshot that may be about to replace it."""
    files = [*folder.glob("*/*/*.journal"), *folder.glob("*/*/claim.json")]
    return sum(file.stat().st_size for file in files)


def log_in_passes(live: waypost.Run, comet: StandIn, ledgers: Path, passes: int) -> int:
    """Returns the most bytes that the ledger had when a pass's points arrived."""
    peak = 0
    for step in range(passes):
        live.log({f"layer{i}/grad_norm": random.random() for i in range(SERIES)}, step=step)
        deadline = time.monotonic() + 60
        while KEY not in comet.experiments or comet[KEY].point_count < SERIES * (step + 1):
            if time.monotonic() > deadline:
                sys.exit(f"step {step} did not arrive")
            time.sleep(0.001)
        peak = max(peak, bytes_under(ledgers))
    return peak


def median_cpu(*command: object, home: Path, variables: dict[str, str]) -> str:
    costs = [run("waypost", *command, home=home, variables=variables) for _ in range(ROUNDS)]
    return f"{sorted(cost.cpu_seconds for cost in costs)[ROUNDS // 2] * 1000:.1f} ms"


def measure(passes: int, folder: Path) -> None:
    store = folder / "store"
    ledgers = store / KEY / "uploads"
    with StandIn() as comet:
        comet.model.keeps_points = comet.keeps_requests = False
        variables = comet.variables | {"WAYPOST_STORE": str(store), "HOME": str(folder)}
        os.environ.update(variables, WAYPOST_TEST_PASS_PAUSE="0.002", WAYPOST_LIVE_RATE="0")
        live = waypost.start(key=KEY, online=True, capture=False)
        peak = log_in_passes(live, comet, ledgers, passes)
        live.end()
        # A receipt is the state, written once.
        said = run("waypost", "upload", "--receipt", "state", home=folder, variables=variables)
        if "up to date" not in said.output or comet[KEY].point_count != SERIES * passes:
            sys.exit("the run was not delivered exactly once")
        state, final = (folder / "state").stat().st_size, bytes_under(ledgers)
        show = median_cpu("show", KEY, home=folder, variables=variables)
        upload = median_cpu("upload", home=folder, variables=variables)
    print(
        f"{passes:7,} passes: state {state / 1000:.1f} kB;"
        f" ledger {peak / 1000:.1f} kB at most ({peak / state:.1f}x),"
        f" {final / 1000:.1f} kB at the end ({final / state:.1f}x);"
        f" CPU of show {show}, of an upload with nothing to send {upload}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev bench ledger", description=__doc__)
    parser.add_argument("--passes", type=int, default=100, help="it also runs ten times as many")
    parser.add_argument("--folder", type=Path, default=Path.cwd(), help="where the store is made")
    arguments = parser.parse_args()
    enter_private_network()
    for passes in (arguments.passes, 10 * arguments.passes):
        with tempfile.TemporaryDirectory(prefix="waypost-bench-", dir=arguments.folder) as folder:
            measure(passes, Path(folder).resolve())


if __name__ == "__main__":
    main()
