"""Measures whether cost follows the new work: beside a long history, many ranks or many names.

Each figure stands beside the same work on a small run. docs/internals/benchmarks.md has the method.
"""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bench.harness import Figures, run
from rigs.sdk import enter_private_network
from rigs.stand_in import StandIn

KEY = "a" * 32
JOB = Path(__file__).with_name("scale_job.py")
POLLS = 20
FILE_CALLS = "%file,%desc"


def job(home: Path, *arguments: object, variables: dict[str, str] | None = None) -> Figures:
    """Runs scale_job.py, and returns what it has measured of itself."""
    run(sys.executable, "-B", JOB, KEY, *arguments, home=home, variables=variables)
    return dict(json.loads((home / "figures.json").read_text()))


def spawn(home: Path, *command: object, variables: dict[str, str]) -> subprocess.Popen[bytes]:
    inherited = {name: os.environ[name] for name in ("PATH", "PYTHONPATH")}
    return subprocess.Popen(
        list(map(str, command)),
        cwd=home,
        env=inherited | variables | {"HOME": str(home)},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    )


def cpu_ms_of(process: subprocess.Popen[bytes]) -> float:
    # Linux names a process's CPU clock by this function of its id.
    return 1000 * time.clock_gettime((~process.pid << 3) | 2)


def peak_mib_of(process: subprocess.Popen[bytes]) -> float:
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def follow(home: Path, variables: dict[str, str]) -> Figures:
    """Measures a watcher and a viewer beside a job that logs and prints ten times a second."""
    live = spawn(home, sys.executable, "-B", JOB, KEY, "live", variables={})
    watcher = spawn(home, "waypost", "upload", "--watch", variables=variables)
    viewer = spawn(home, "waypost", "ui", "--json", "--port", "0", variables=variables)
    try:
        assert viewer.stdout is not None
        page = urlsplit(json.loads(viewer.stdout.readline())["url"])

        def ask(route: str) -> Any:
            return json.load(
                urllib.request.urlopen(f"http://{page.netloc}/api/{route}&{page.query}")
            )

        def poll(generation: int) -> int:
            """Asks for the experiment, and for the list's changes as the page does."""
            ask(f"experiment?key={KEY}")
            return int(ask(f"experiments?since={generation}")["generation"])

        time.sleep(8)
        generation = poll(poll(0))
        before = cpu_ms_of(watcher), cpu_ms_of(viewer)
        for _ in range(POLLS):
            time.sleep(2)
            generation = poll(generation)
        return {
            "watch, ms": (cpu_ms_of(watcher) - before[0]) / POLLS,
            "watch, MiB": peak_mib_of(watcher),
            "ui, ms": (cpu_ms_of(viewer) - before[1]) / POLLS,
            "ui, MiB": peak_mib_of(viewer),
        }
    finally:
        for process in (live, watcher, viewer):
            process.send_signal(signal.SIGKILL)
            process.communicate()


def medians(samples: list[Figures]) -> Figures:
    return {name: statistics.median(one[name] for one in samples) for name in samples[0]}


def history(home: Path, steps: int) -> Figures:
    figures = job(home, "train", steps)
    figures |= {f"{name} (killed)": one for name, one in job(home, "resume").items()}
    figures |= medians([job(home, "resume") for _ in range(5)])
    figures["logs --tail, ms"] = 1000 * run("waypost", "logs", KEY, "--tail", 10, home=home)[1]
    with StandIn() as comet:
        comet.model.keeps_points = comet.keeps_requests = False
        run("waypost", "upload", home=home, variables=comet.variables)
        return figures | follow(home, comet.variables)


def count_calls(home: Path, variables: dict[str, str]) -> int:
    """Counts the calls on files and descriptors that a start and a resume make."""
    trace = home / "trace"
    command = ["strace", "-f", "-e", FILE_CALLS, "-o", trace, sys.executable, "-B", JOB]
    run(*command, KEY, "resume", home=home, variables=variables)
    return trace.read_text().split("/measured")[1].count("\n")


def ranks(home: Path, count: int) -> Figures:
    launches = 21
    run("waypost-bench", "--requeue", home / ".waypost" / KEY, count, launches - 1)

    def slurm(launch: int, rank: int) -> dict[str, str]:
        names = ("JOB_ID", "STEP_ID", "RESTART_COUNT", "PROCID", "NTASKS")
        given = zip(names, (7, 0, launch, rank, count), strict=True)
        return {f"SLURM_{name}": str(value) for name, value in given}

    job(home, "save-shards", count, variables=slurm(launches - 1, 0))
    first = job(home, "resume", variables=slurm(launches, 0))
    others = [job(home, "resume", variables=slurm(launches, rank)) for rank in (4, 5, 6)]
    figures = {f"first rank: {name}": one for name, one in first.items()}
    figures |= medians(others)
    figures["calls"] = count_calls(home, slurm(launches, 7))
    figures["first rank: calls"] = count_calls(home, slurm(launches + 1, 0))
    figures["show, ms"] = 1000 * run("waypost", "show", KEY, "--json", home=home).cpu_seconds
    return figures


def commands(home: Path, *names: str) -> Figures:
    costs = {name: run("waypost", *name.split(), KEY, home=home) for name in names}
    return {f"{name}, ms": 1000 * cost.cpu_seconds for name, cost in costs.items()}


def names(home: Path, count: int) -> Figures:
    return job(home, "names", count) | commands(home, "show", "upload --dry-run", "export")


def varying(home: Path, steps: int) -> Figures:
    figures = job(home, "varying", steps) | commands(home, "show")
    size = sum(file.stat().st_size for file in (home / ".waypost" / KEY).glob("*.sqlite"))
    return figures | {"bytes a point": size / (9 * steps)}


def texts(home: Path, steps: int) -> Figures:
    figures = job(home, "texts", steps) | job(home, "resume") | commands(home, "show")
    size = sum(file.stat().st_size for file in (home / ".waypost" / KEY).glob("*.sqlite"))
    return figures | {"bytes a point": size / steps}


def images(home: Path, count: int) -> Figures:
    return job(home, "images", count) | commands(home, "show", "upload --dry-run")


def checkpoints(home: Path, count: int) -> Figures:
    return job(home, "checkpoints", count)


CASES: dict[str, tuple[Callable[[Path, int], Figures], str, tuple[int, ...]]] = {
    "history": (history, "steps of ten points and a line", (1000, 100_000, 1_000_000)),
    "ranks": (ranks, "ranks, after 20 requeues", (8, 102, 1024)),
    "names": (names, "names in each of ten steps", (5000, 50_000)),
    "varying": (varying, "steps of 9 names out of 41", (5000, 50_000)),
    "texts": (texts, "steps of a point that is text", (20_000, 200_000)),
    "images": (images, "logged images", (10_000, 100_000)),
    "checkpoints": (checkpoints, "checkpoints", (200, 2000)),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev bench scale", description=__doc__)
    parser.add_argument("cases", nargs="*", choices=list(CASES), help="else all")
    parser.add_argument("--sizes", type=int, nargs="+", help="in place of each case's own")
    parser.add_argument("--folder", type=Path, default=Path.cwd(), help="it needs 1 GB there")
    arguments = parser.parse_args()
    enter_private_network()
    for name in arguments.cases or CASES:
        measure, title, sizes = CASES[name]
        columns = {}
        for size in arguments.sizes or sizes:
            with tempfile.TemporaryDirectory(prefix="waypost-bench-", dir=arguments.folder) as home:
                columns[size] = measure(Path(home).resolve(), size)
        print(f"\n{title:44}", *(f"{size:12,}" for size in columns), " last to first")
        for row in next(iter(columns.values())):
            values = [column[row] for column in columns.values()]
            ratio = f"{values[-1] / values[0]:8.1f}x" if values[0] else ""
            print(f"{row:44}", *(f"{value:12,.1f}" for value in values), ratio, flush=True)


if __name__ == "__main__":
    main()
