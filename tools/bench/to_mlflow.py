"""Measures `waypost upload --to mlflow` beside a loop over the `log_batch` of MLflow's own client.

Each uploads the same points to a new `mlflow server` on SQLite, through a proxy that adds latency.
The benchmark starts itself again in a network namespace that has only loopback.
"""

import argparse
import contextlib
import sqlite3
import sys
import tempfile
from pathlib import Path

from bench.harness import Cost, run
from rigs.real_mlflow import QUIET_MLFLOW, MlflowServer, Proxy
from rigs.sdk import enter_private_network

LATENCY = 0.05
EXPERIMENTS = 100
METRICS = 10

# It makes its points up, so it is spared the reading that Waypost must do.
CLIENT_LOOP = """
import random, sys, time
from mlflow import MlflowClient
from mlflow.entities import Metric, Param

experiments, steps, metrics = map(int, sys.argv[1:])
client = MlflowClient()
for number in range(experiments):
    run = client.create_run("0", run_name=f"run {number}").info.run_id
    client.log_batch(run, params=[Param("rate", "0.001"), Param("seed", str(number))])
    now = int(time.time() * 1000)
    points = [
        Metric(f"train/metric{index}", random.random(), now + step, step)
        for index in range(metrics)
        for step in range(steps)
    ]
    for first in range(0, len(points), 1000):
        client.log_batch(run, metrics=points[first : first + 1000])
    client.set_terminated(run)
"""


def measure(name: str, command: list[object], points: int, folder: Path) -> Cost:
    """Uploads to a new server, and prints a line."""
    with MlflowServer(sys.executable, folder) as server, Proxy(server) as proxy:
        proxy.latency, proxy.keeps_requests = LATENCY, False
        before = server.cpu_seconds()
        cost = run(
            *command, home=folder, variables={"MLFLOW_TRACKING_URI": proxy.root} | QUIET_MLFLOW
        )
        server_seconds = server.cpu_seconds() - before
    with contextlib.closing(sqlite3.connect(folder / "mlflow.db")) as database:
        ((stored,),) = database.execute("SELECT count(*) FROM metrics")
    if stored != points:
        sys.exit(f"{name} delivered {stored} of {points} points")
    busy, cores = proxy.busy_seconds / cost.seconds, server_seconds / cost.seconds
    print(
        f"  {name:20} {cost.seconds:6.1f} s  {cost.cpu_seconds:6.2f} s of CPU"
        f"  {cost.mebibytes:4.0f} MiB  the server was {busy:.0%} busy, on {cores:.2f} cores",
        flush=True,
    )
    return cost


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev bench mlflow", description=__doc__)
    parser.add_argument("--steps", type=int, default=300, help="of each experiment")
    parser.add_argument("--folder", type=Path, default=Path.cwd(), help="it needs 1 GB there")
    arguments = parser.parse_args()
    enter_private_network()
    shape = (EXPERIMENTS, arguments.steps, METRICS)
    points = EXPERIMENTS * arguments.steps * METRICS
    print(
        f"\n{EXPERIMENTS} experiments of {points // EXPERIMENTS:,} points to MLflow,"
        f" with {LATENCY * 1000:.0f} ms of latency",
        flush=True,
    )
    with tempfile.TemporaryDirectory(prefix="waypost-bench-", dir=arguments.folder) as name:
        folder = Path(name).resolve()
        run("waypost-bench", "--record", folder / "store", *shape, 0)
        loop = [sys.executable, "-c", CLIENT_LOOP, *shape]
        upload: list[object] = ["waypost", "upload", "--to", "mlflow", "--store", folder / "store"]
        peer = measure("a loop of log_batch", loop, points, folder / "peer")
        own = measure("waypost upload", upload, points, folder / "own")
    speed, thrift = peer.seconds / own.seconds, peer.cpu_seconds / own.cpu_seconds
    print(f"  {speed:.1f}x as fast, 1/{thrift:.1f} of the CPU")


if __name__ == "__main__":
    main()
