"""The trackers that from_python.py compares, each offline and with its default settings.

As a program, this logs with one of them into ./data, or counts the steps that are stored there:
    trackers.py NAME close|kill STEPS SECONDS
    trackers.py NAME count
To add a tracker, write its `start_` and `steps_in_` functions, name them in `TRACKERS`, and pin its
package in peers.txt.
"""

import importlib
import json
import os
import re
import signal
import sqlite3
import struct
import sys
import time
import zipfile
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from random import Random
from typing import NamedTuple

Log = Callable[[dict[str, float], int], object]
# A started run is its function to log a step, and its function to close.
Started = tuple[Log, Callable[[], object]]
NAMES = [f"metric_{number}" for number in range(10)]


def start_waypost() -> Started:
    run = importlib.import_module("waypost").start("bench", online=False, store="data")
    return lambda values, step: run.log(values, step=step), run.end


def start_comet() -> Started:
    run = importlib.import_module("comet_ml").start(project="bench", online=False)
    return lambda values, step: run.log_metrics(values, step=step), run.end


def start_wandb() -> Started:
    run = importlib.import_module("wandb").init(project="bench", mode="offline", dir="data")
    return lambda values, step: run.log(values, step=step), run.finish


def start_mlflow() -> Started:
    mlflow = importlib.import_module("mlflow")
    mlflow.set_tracking_uri("sqlite:///data/mlflow.db")
    mlflow.start_run()
    return lambda values, step: mlflow.log_metrics(values, step=step), mlflow.end_run


def start_trackio() -> Started:
    trackio = importlib.import_module("trackio")
    trackio.init(project="bench")
    return lambda values, step: trackio.log(values, step=step), trackio.finish


def start_tensorboard() -> Started:
    writer = importlib.import_module("tensorboard.summary").Writer("data")

    def log(values: dict[str, float], step: int) -> None:
        for name, value in values.items():
            writer.add_scalar(name, value, step)

    return log, writer.close


def steps_in_waypost() -> int:
    (experiment,) = importlib.import_module("waypost").experiments(store="data")
    return len(experiment.series(NAMES[-1])[0])


def steps_in_comet() -> int:
    """Counts only what is in Comet's archive, since `comet upload` takes nothing else."""
    with zipfile.ZipFile(next(Path("data").glob("*.zip"))) as archive:
        text = archive.read("messages.json") if archive.namelist() else b""
    return text.count(f'"{NAMES[-1]}"'.encode())


def steps_in_wandb() -> int:
    """W&B's file is a LevelDB log: blocks of 32 KiB, whose fragments have headers of 7 bytes."""
    log = next(Path("data").rglob("*.wandb")).read_bytes()
    whole, record, at = 0, b"", 7
    while at + 7 <= len(log):
        if -at % 32768 in range(1, 7):
            at += -at % 32768
            continue
        length, kind = struct.unpack_from("<HB", log, at + 4)
        record += log[at + 7 : at + 7 + length]
        at += 7 + length
        if kind in (1, 4) and at <= len(log):
            # A step is a protobuf record with an optional number, and then the field for history.
            whole += bool(re.match(rb"(\x08[\x80-\xff]*[\x00-\x7f])?\x12", record))
            record = b""
    return whole


def count_rows(query: str) -> int:
    """Runs a count on the tracker's database. A tracker that was killed may have no table yet."""
    for file in Path("data").glob("*.db"):
        with closing(sqlite3.connect(file)) as database, suppress(sqlite3.OperationalError):
            return int(database.execute(query).fetchone()[0])
    return 0


def steps_in_tensorboard() -> int:
    return next(Path("data").glob("events.*")).read_bytes().count(NAMES[-1].encode())


class Tracker(NamedTuple):
    """`package` is the name under which the tracker's version is looked up."""

    package: str
    start: Callable[[], Started]
    steps_stored: Callable[[], int]


TRACKERS = {
    "Waypost": Tracker("waypost", start_waypost, steps_in_waypost),
    "Comet": Tracker("comet_ml", start_comet, steps_in_comet),
    "W&B": Tracker("wandb", start_wandb, steps_in_wandb),
    "MLflow": Tracker(
        "mlflow",
        start_mlflow,
        lambda: count_rows(f"select count(*) from metrics where key = '{NAMES[-1]}'"),
    ),
    "Trackio": Tracker(
        "trackio", start_trackio, lambda: count_rows("select count(*) from metrics")
    ),
    "TensorBoard": Tracker("tensorboard", start_tensorboard, steps_in_tensorboard),
}


def process_tree(pid: int) -> list[int]:
    """Returns `pid` and then all its descendants. Some trackers log through a helper process."""
    files = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(child) for file in files for child in file.read_text().split()]
    return [pid, *(one for child in children for one in process_tree(child))]


def peak_bytes_of(pid: int) -> int:
    _, _, rest = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")
    return 1024 * int(rest.split()[0]) if rest else 0


def work(tracker: Tracker, steps_max: int, seconds_max: float, is_killed: bool) -> None:
    """Logs until either limit, writes result.json, and closes the run or kills its processes.

    The values are made beforehand, and repeat only far apart, so that they do not compress well.
    """
    random = Random(0)
    rows = [
        {name: struct.unpack("f", struct.pack("f", random.gauss(2, 0.1)))[0] for name in NAMES}
        for _ in range(20_011)
    ]
    began = time.perf_counter()
    log, close = tracker.start()
    started = time.perf_counter()
    calls = []
    for step in range(steps_max):
        values = dict(rows[step % len(rows)])
        before = time.perf_counter()
        log(values, step)
        after = time.perf_counter()
        calls.append(after - before)
        if after - started > seconds_max:
            break
    logged = time.perf_counter()
    processes = process_tree(os.getpid())
    if is_killed:
        Path("result.json").write_text(json.dumps({"steps": len(calls)}))
        for pid in reversed(processes):
            os.kill(pid, signal.SIGKILL)
    helpers_bytes = sum(map(peak_bytes_of, processes[1:]))
    closing_began = time.perf_counter()
    close()
    seconds = logged - started + time.perf_counter() - closing_began
    calls.sort()
    result = {
        "steps": len(calls),
        "start": started - began,
        "median": calls[len(calls) // 2],
        "mean": sum(calls) / len(calls),
        "p99": calls[len(calls) * 99 // 100],
        "rate": len(calls) * len(NAMES) / seconds,
        "memory": helpers_bytes + peak_bytes_of(os.getpid()),
    }
    Path("result.json").write_text(json.dumps(result))


if __name__ == "__main__":
    chosen = TRACKERS[sys.argv[1]]
    if sys.argv[2] == "count":
        print(chosen.steps_stored())
    else:
        work(chosen, int(sys.argv[3]), float(sys.argv[4]), sys.argv[2] == "kill")
