"""The one way in which the Python benchmarks run a process and measure what it took.

Each benchmark is a script in this folder, which `tools/dev bench` starts with the tests' rigs on
its path. docs/internals/benchmarks.md gives the methods and the results.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from rigs.sdk import QUIET_SDK

Figures = dict[str, float]
Variables = dict[str, str]

# Without these, the other trackers would report to their makers and look for newer versions.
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
# Linux starts a child's peak memory at its parent's, and a benchmark can hold gigabytes. So each
# command's parent is a bare interpreter that runs this. Its own 9 MiB are the least it can report.
PARENT = """
import os, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
cost = time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
print(os.waitstatus_to_exitcode(status), *cost, file=open(sys.argv[1], "w"), flush=True)
"""


class Cost(NamedTuple):
    """What one whole process took, and what it printed on stdout. Costs sort by their seconds."""

    seconds: float
    cpu_seconds: float
    mebibytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.mebibytes:.0f} MiB"


def run(
    *command: object, home: Path | None = None, status: int = 0, variables: Variables | None = None
) -> Cost:
    """Runs a command to its end. The benchmark stops unless the command exits with `status`.

    With `home`, the command works in that folder, keeps its settings and temporary files there,
    and inherits only the search paths, so that the user's own settings change no figure.
    """
    merged = dict(os.environ)
    if home:
        merged = {name: os.environ[name] for name in ("PATH", "PYTHONPATH")}
        merged |= {"HOME": str(home), "TMPDIR": str(home)}
    merged |= variables or {}
    with tempfile.NamedTemporaryFile("r") as report:
        measured = [sys.executable, "-IS", "-c", PARENT, report.name, *map(str, command)]
        done = subprocess.run(
            measured, env=merged, cwd=home, input="", capture_output=True, text=True
        )
        actual_status, *cost = report.read().split() or [""]
    if actual_status != str(status):
        sys.exit(f"`{' '.join(map(str, command[:3]))} ...` failed:\n{done.stderr[-4000:]}")
    seconds, cpu_seconds, mebibytes = map(float, cost)
    return Cost(seconds, cpu_seconds, mebibytes, done.stdout)


def medians(rounds: list[dict[str, Figures]]) -> dict[str, Figures]:
    """Takes each round's figures by contender, and returns the median of every figure."""
    return {
        name: {field: statistics.median(one[name][field] for one in rounds) for field in figures}
        for name, figures in rounds[0].items()
    }
