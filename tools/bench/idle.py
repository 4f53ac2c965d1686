"""Measures what many finished experiments cost: an idle watcher, an idle viewer, and a look-up.

The store holds copies of one uploaded experiment. The watcher talks to a stand-in on loopback, and
the viewer is polled as its page does. CPU time and filesystem calls are measured one after the
other, since tracing takes CPU time. Counting the calls needs strace, and the right to attach it.
"""

import argparse
import contextlib
import http.client
import json
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from bench.harness import Variables, run
from rigs.stand_in import StandIn

SIZES = [1000, 10_000]
ROUNDS = 5
PAGE_POLL_SECONDS = 1.5
# The calls that take a path or use an open file. A few of the reads and closes are of sockets.
TRACED = "trace=%file,getdents64,fstat,read,pread64,pwrite64,lseek,close"
# The watcher comes to this key last.
NAMED_KEY = "z" * 32
ORDINARY_RUN = """
import waypost
with waypost.start(name="hay", online=False, capture=False) as run:
    run.log_params({f"setting{index}": index for index in range(20)})
    for step in range(100):
        run.log({"loss": 1 / (step + 1), "accuracy": step / 100, "lr": 0.1}, step=step)
"""
OPEN_IN_PYTHON = """
import time, waypost
began = time.process_time()
waypost.open("needle")
print(time.process_time() - began)
"""


def fill(folder: Path, count: int, variables: Variables) -> None:
    """Makes `count` experiments, all uploaded but the one that is named `needle`."""
    store = folder / "store"
    run(sys.executable, "-c", ORDINARY_RUN, home=folder, variables=variables)
    run("waypost", "upload", home=folder, variables=variables)
    (original,) = store.glob("*/")
    for index in range(count - 2):
        shutil.copytree(original, store / f"{index:032}")
    script = f"import waypost; waypost.start(key={NAMED_KEY!r}, name='needle', online=False).end()"
    run(sys.executable, "-c", script, home=folder, variables=variables)


def calls_in(summary: Path) -> int | None:
    """Returns the total of `strace -c`, or None if it could not trace."""
    totals = [line.split() for line in summary.read_text().splitlines() if line.endswith("total")]
    return int(totals[0][3]) if totals else None


def cpu_seconds_of(pid: int) -> float:
    """Returns the time of all of a process's threads, including those that have ended."""
    return time.clock_gettime((~pid << 3) | 2)  # This is what clock_getcpuclockid returns.


@contextlib.contextmanager
def started(folder: Path, variables: Variables, *words: str) -> Iterator[tuple[int, str]]:
    """Starts a command, and gives its process id and its first line."""
    own = {"PATH": os.environ["PATH"], "HOME": str(folder), **variables}
    with subprocess.Popen(["waypost", *words], env=own, stdout=subprocess.PIPE, text=True) as child:
        try:
            assert child.stdout is not None
            yield child.pid, child.stdout.readline()
        finally:
            child.kill()


def idle_cost(pid: int, folder: Path, seconds: float, poll: Callable[[], object]) -> str:
    def idle(duration: float) -> float:
        began = time.monotonic()
        while time.monotonic() < began + duration:
            time.sleep(PAGE_POLL_SECONDS)
            poll()
        return time.monotonic() - began

    idle(3)
    before = cpu_seconds_of(pid)
    elapsed = idle(seconds)
    share = f"{(cpu_seconds_of(pid) - before) / elapsed:.2%} of a core"
    if not shutil.which("strace"):
        return share
    summary = folder / "calls"
    with subprocess.Popen(["strace", "-qfc", "-e", TRACED, "-o", summary, "-p", str(pid)]) as trace:
        elapsed = idle(seconds)
        trace.send_signal(signal.SIGINT)
    calls = calls_in(summary)
    return share if calls is None else f"{share}, {calls / elapsed:,.0f} calls a second"


def delay_of_resume(folder: Path, variables: Variables, is_seen: Callable[[], object]) -> str:
    run("waypost", "log", "--offline", "--key", NAMED_KEY, "a=1", home=folder, variables=variables)
    began = time.monotonic()
    while not is_seen():
        time.sleep(0.1)
    return f"a new point of an old experiment is noticed after {time.monotonic() - began:.1f} s"


def measure_watcher(folder: Path, variables: Variables, seconds: float, comet: StandIn) -> None:
    with started(folder, variables, "upload", "--watch") as (pid, line):
        if NAMED_KEY not in line:
            sys.exit("the watcher did not find the one experiment that was left to upload")
        print(f"  upload --watch: {idle_cost(pid, folder, seconds, lambda: None)}", flush=True)
        print(f"    {delay_of_resume(folder, variables, lambda: comet[NAMED_KEY].point_count)}")


def measure_viewer(folder: Path, variables: Variables, seconds: float, count: int) -> None:
    with started(folder, variables, "ui", "--json", "--port", "0") as (pid, line):
        viewer = json.loads(line)
        link = http.client.HTTPConnection("127.0.0.1", viewer["port"])
        generation = 0

        def poll() -> list[object]:
            nonlocal generation
            link.request("GET", f"/api/experiments?token={viewer['token']}&since={generation}")
            reply = json.load(link.getresponse())
            generation = reply["generation"]
            return list(reply["changed"])

        if len(poll()) != count:
            sys.exit("the viewer left something out")
        print(f"  ui, with a page open: {idle_cost(pid, folder, seconds, poll)}", flush=True)
        print(f"    {delay_of_resume(folder, variables, poll)}")


def measure_look_up(folder: Path, variables: Variables) -> None:
    """Prints the median CPU time of each command, with a warm index, and its calls."""
    commands = [
        "ls",
        "show needle",
        "upload needle",
        "bundle needle -o needle.bundle",
        "log --offline --key needle loss=1",
        "gc needle",
        "gc --delete --force --dry-run needle",
    ]
    run("waypost", "ls", home=folder, variables=variables)
    for command in commands:
        words = ["waypost", *command.split()]
        costs = [run(*words, home=folder, variables=variables) for _ in range(ROUNDS)]
        line = f"  {command:37} {statistics.median(one.cpu_seconds for one in costs):.3f} s of CPU"
        if shutil.which("strace"):
            trace = ["strace", "-fc", "-e", TRACED, "-o", folder / "calls"]
            run(*trace, *words, home=folder, variables=variables)
            line += f", {calls_in(folder / 'calls'):,} calls"
        print(line, flush=True)
    seconds = statistics.median(
        float(run(sys.executable, "-c", OPEN_IN_PYTHON, home=folder, variables=variables).output)
        for _ in range(ROUNDS)
    )
    print(f"  {'waypost.open, once it is imported':37} {seconds:.3f} s of CPU")


def main() -> None:
    cases = ["watch", "ui", "name"]
    parser = argparse.ArgumentParser(prog="tools/dev bench idle", description=__doc__)
    parser.add_argument("cases", nargs="*", choices=cases, help="else all")
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, help="experiments")
    parser.add_argument("--seconds", type=float, default=60, help="the length of each measurement")
    parser.add_argument("--folder", type=Path, help="on the disk to measure; else TMPDIR")
    arguments = parser.parse_args()
    chosen = arguments.cases or cases
    for count in arguments.sizes:
        print(f"Beside {count:,} finished experiments", flush=True)
        with StandIn() as comet, tempfile.TemporaryDirectory(dir=arguments.folder) as name:
            folder = Path(name).resolve()
            variables = {**comet.variables, "WAYPOST_STORE": str(folder / "store")}
            fill(folder, count, variables)
            if "watch" in chosen:
                measure_watcher(folder, variables, arguments.seconds, comet)
            if "ui" in chosen:
                measure_viewer(folder, variables, arguments.seconds, count)
            if "name" in chosen:
                measure_look_up(folder, variables)


if __name__ == "__main__":
    main()
