"""Builds the fuzzers with Clang's libFuzzer and sanitizers, and runs them from a fixed seed."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

from devtool import environment
from devtool.build import build_variables, job_count
from devtool.environment import BUILD, ROOT, DevError, run, say

# The runs of each. The first three work on files.
FUZZERS = {
    "bundle": 3000,
    "archive": 3000,
    "imports": 10_000,
    "journal": 100_000,
    "column": 100_000,
    "safetensors": 20_000,
}


def fuzz(scale: int) -> None:
    folder = BUILD / "fuzz"
    variables = build_variables()
    settings = [
        f"-DCMAKE_CXX_COMPILER={environment.prefix() / 'bin' / 'clang++'}",
        "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache",
    ]
    source = ROOT / "tests" / "fuzz"
    run(["cmake", "-GNinja", "--log-level=WARNING", *settings, source, "-B", folder], variables)
    run(["cmake", "--build", folder, "--parallel", str(job_count())], variables)

    def run_fuzzer(name: str) -> None:
        runs = scale * FUZZERS[name]
        command = [str(folder / f"fuzz_{name}"), "-seed=1", f"-runs={runs}", "-print_funcs=0"]
        if name in ("bundle", "archive", "imports"):
            command += ["-len_control=0", "-max_len=300"]
        # Syncing costs nothing in memory.
        in_memory = {"TMPDIR": "/dev/shm"} if os.access("/dev/shm", os.W_OK) else {}
        result = subprocess.run(
            command,
            cwd=str(folder),
            env={**os.environ, **in_memory},
            capture_output=True,
            check=False,
        )
        if result.returncode != 0:
            report = result.stderr[-8000:].decode(errors="replace")
            raise DevError(f"the {name} fuzzer failed, and left its input in {folder}:\n{report}")
        say(f"the {name} fuzzer found nothing in {runs:,} runs")

    with ThreadPoolExecutor(job_count()) as pool:
        list(pool.map(run_fuzzer, FUZZERS))
