"""The trackers that viewing.py compares with, each filled and queried through its own API.

As a program, this fills or queries one of them in the current directory, and prints a number:
    readers.py NAME listing|chart|groups SIZE [FILL_SECONDS]
To add a tracker, subclass `Reader`, name the class in `READERS`, and pin its package in peers.txt.
"""

import importlib
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

Rows = list[tuple[int, dict[str, float]]]
METRICS = ("loss", "accuracy", "lr")
RUN_STEPS = 100
ROWS_PER_BATCH = 1000
GROUPED_STEPS = 10_000
# Waypost averages this many steps in each point of a group's curve.
BUCKET_STEPS = 16


class Batch(NamedTuple):
    """Parameters and rows to add to the run of this name."""

    run: str
    params: dict[str, float]
    rows: Rows


def sweep(count: int) -> Iterator[Batch]:
    """Yields `count` short runs, the same ones each time."""
    random = Random(0)
    for index in range(count):
        params = {f"param_{number}": random.random() for number in range(10)}
        rows = [(step, {name: random.random() for name in METRICS}) for step in range(RUN_STEPS)]
        yield Batch(f"run-{index}", params, rows)


def series(points: int) -> Iterator[Batch]:
    """Yields one long run in batches, the same ones each time."""
    random = Random(0)
    for first in range(0, points, ROWS_PER_BATCH):
        steps = range(first, first + ROWS_PER_BATCH)
        yield Batch("long", {}, [(step, {"loss": random.gauss(2, 0.1)}) for step in steps])


def seeds(count: int) -> Iterator[Batch]:
    """Yields `count` long runs of two rates, the same ones each time."""
    random = Random(0)
    for index in range(count):
        rows = [
            (step, {name: random.random() for name in METRICS}) for step in range(GROUPED_STEPS)
        ]
        yield Batch(f"run-{index}", {"lr": index % 2}, rows)


def grouped_runs(curves: Iterable[tuple[object, list[tuple[int, float]]]]) -> int:
    """Takes each run's rate and points, computes the groups' curves, and counts their runs."""
    pd = importlib.import_module("pandas")
    means = [
        pd.DataFrame(points, columns=["step", "loss"])
        .assign(bucket=lambda frame: frame["step"] // BUCKET_STEPS, lr=lr)
        .groupby(["lr", "bucket"])["loss"]
        .mean()
        for lr, points in curves
    ]
    figures = pd.concat(means).groupby(["lr", "bucket"]).agg(["mean", "std", "count"])
    return int(figures["count"].sum()) * BUCKET_STEPS // GROUPED_STEPS


class Reader:
    """One tracker's data in the current directory."""

    def add(self, batch: Batch) -> None:
        raise NotImplementedError

    def listing(self) -> int:
        """Sorts all runs by their last loss, and returns how many there are."""
        raise NotImplementedError

    def chart(self) -> int:
        """Reads the long run's loss, and returns the number of its points."""
        raise NotImplementedError

    def groups(self) -> int:
        """Computes the loss' mean and deviation for each rate, and returns the number of runs."""
        raise NotImplementedError


class Mlflow(Reader):
    def __init__(self) -> None:
        self.client = importlib.import_module("mlflow").MlflowClient("sqlite:///mlflow.db")
        self.entities = importlib.import_module("mlflow.entities")
        self.runs = {run.info.run_name: run.info.run_id for run in self.search(max_results=1)}

    def search(self, **options: Any) -> Any:
        return self.client.search_runs(["0"], **options)

    def add(self, batch: Batch) -> None:
        if batch.run not in self.runs:
            self.runs[batch.run] = self.client.create_run("0", run_name=batch.run).info.run_id
        metrics = [
            self.entities.Metric(name, value, step, step)
            for step, values in batch.rows
            for name, value in values.items()
        ]
        params = [self.entities.Param(name, str(value)) for name, value in batch.params.items()]
        for first in range(0, len(metrics), ROWS_PER_BATCH):
            some = metrics[first : first + ROWS_PER_BATCH]
            self.client.log_batch(self.runs[batch.run], some, [] if first else params)

    def listing(self) -> int:
        return len(self.search(order_by=["metrics.loss"], max_results=50_000))

    def chart(self) -> int:
        return len(self.client.get_metric_history(self.runs["long"], "loss"))

    def groups(self) -> int:
        def points_of(run: Any) -> list[tuple[int, float]]:
            history = self.client.get_metric_history(run.info.run_id, "loss")
            return [(one.step, one.value) for one in history]

        return grouped_runs((run.data.params["lr"], points_of(run)) for run in self.search())


class Trackio(Reader):
    def __init__(self) -> None:
        self.storage = importlib.import_module("trackio.sqlite_storage").SQLiteStorage

    def add(self, batch: Batch) -> None:
        steps, values = zip(*batch.rows, strict=True)
        self.storage.bulk_log("bench", batch.run, list(values), steps, config=batch.params or None)

    def listing(self) -> int:
        def last_loss(run: dict[str, str]) -> float:
            points = self.storage.get_metric_values(
                "bench", run["name"], "loss", step=RUN_STEPS - 1, run_id=run["id"]
            )
            return float(points[-1]["value"])

        return len(sorted(self.storage.get_run_records("bench"), key=last_loss))

    def chart(self) -> int:
        return len(self.storage.get_metric_values("bench", "long", "loss"))

    def groups(self) -> int:
        def curve_of(run: dict[str, str]) -> tuple[object, list[tuple[int, float]]]:
            points = self.storage.get_metric_values("bench", run["name"], "loss", run_id=run["id"])
            config = self.storage.get_run_config("bench", run["name"], run_id=run["id"])
            return config["lr"], [(one["step"], one["value"]) for one in points]

        return grouped_runs(map(curve_of, self.storage.get_run_records("bench")))


class TrackioSql(Trackio):
    """Trackio at its fastest, for a user who knows its tables and writes SQL."""

    def listing(self) -> int:
        query = """SELECT run_name, max(step), json_extract(CAST(metrics AS TEXT), '$.loss') AS loss
                   FROM metrics GROUP BY run_id ORDER BY loss"""
        return int(self.storage.query_project("bench", query)["row_count"])

    def chart(self) -> int:
        query = """SELECT count(*) AS points, min(loss), max(loss) FROM (
                     SELECT step, json_extract(CAST(metrics AS TEXT), '$.loss') AS loss FROM metrics
                   ) GROUP BY step / 10000"""
        return sum(row["points"] for row in self.storage.query_project("bench", query)["rows"])

    def groups(self) -> int:
        query = f"""SELECT count(*) AS runs, avg(loss), avg(loss * loss) FROM (
                      SELECT run_id, step / {BUCKET_STEPS} AS bucket,
                             avg(json_extract(CAST(metrics AS TEXT), '$.loss')) AS loss
                      FROM metrics GROUP BY run_id, bucket
                    ) JOIN configs USING (run_id)
                    GROUP BY json_extract(CAST(config AS TEXT), '$.lr'), bucket"""
        runs = sum(int(row["runs"]) for row in self.storage.query_project("bench", query)["rows"])
        return runs * BUCKET_STEPS // GROUPED_STEPS


class TensorBoard(Reader):
    def __init__(self) -> None:
        self.events = importlib.import_module("tensorboard.compat.proto.event_pb2")
        self.records = importlib.import_module("tensorboard.summary.writer.record_writer")
        self.reading = importlib.import_module(
            "tensorboard.backend.event_processing.event_multiplexer"
        )

    def add(self, batch: Batch) -> None:
        Path(batch.run).mkdir(exist_ok=True)
        with Path(batch.run, "events.out.tfevents.1").open("ab") as file:
            writer = self.records.RecordWriter(file)
            for step, values in batch.rows:
                for name, value in values.items():
                    event = self.events.Event(wall_time=1.7e9 + step / 10, step=step)
                    event.summary.value.add(tag=name, simple_value=value)
                    writer.write(event.SerializeToString())

    def losses(self) -> list[list[Any]]:
        runs = self.reading.EventMultiplexer(size_guidance={"scalars": 0})
        runs.AddRunsFromDirectory(".").Reload()
        return [runs.Scalars(run, "loss") for run in runs.Runs()]

    def listing(self) -> int:
        return len(sorted(self.losses(), key=lambda points: float(points[-1].value)))

    def chart(self) -> int:
        return len(self.losses()[0])


READERS: dict[str, Callable[[], Reader]] = {
    "MLflow": Mlflow,
    "Trackio": Trackio,
    "Trackio, by SQL": TrackioSql,
    "TensorBoard": TensorBoard,
}


def seconds_of_data_server(folder: Path) -> float:
    """Returns the time that TensorBoard's Rust server reports for loading the folder."""
    program = importlib.import_module("tensorboard_data_server").server_binary()
    options = ["--reload", "once", "--verbose", "--host", "127.0.0.1", "--port", "0"]
    pipes: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([program, "--logdir", folder, *options], **pipes) as server:
        for line in server.stderr or ():
            if found := re.search(r"Finished load cycle \(([\d.]+)(\w?)s\)", line):
                server.kill()
                return float(found[1]) * {"": 1, "m": 1e-3, "µ": 1e-6}[found[2]]
    sys.exit("TensorBoard's data server loaded nothing")


def fill(reader: Reader, batches: Iterable[Batch], seconds_max: float) -> int:
    """Adds batches until they or the time run out, and returns how many it added."""
    deadline = time.monotonic() + seconds_max
    count = 0
    for batch in batches:
        reader.add(batch)
        count += 1
        if time.monotonic() > deadline:
            break
    return count


def main(name: str, task: str, size: str, seconds_max: str | None = None) -> None:
    """With `seconds_max`, fills the tracker and prints the size reached. Else times `task`."""
    reader = READERS[name]()
    if seconds_max is not None:
        batches = {"listing": sweep, "chart": series, "groups": seeds}[task](int(size))
        count = fill(reader, batches, float(seconds_max))
        print(count * ROWS_PER_BATCH if task == "chart" else count)
        return
    if task == "groups":
        importlib.import_module("pandas")
    began = time.perf_counter()
    length = getattr(reader, task)()
    print(time.perf_counter() - began)
    if length != int(size):
        sys.exit(f"{name} gave {length} of {size}")


if __name__ == "__main__":
    main(*sys.argv[1:])
