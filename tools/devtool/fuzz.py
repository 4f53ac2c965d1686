"""Builds the fuzzers with Clang's libFuzzer and sanitizers, and runs them from a fixed seed.

They are a CMake project of their own, in tests/fuzz/. To add one, name it there and in `FUZZERS`.
"""

import os
from concurrent.futures import ThreadPoolExecutor

from devtool import environment
from devtool.build import build_variables, job_count
from devtool.environment import BUILD, ROOT, output_of, run, say

# The number of runs of each fuzzer. The first three work on files, and so are slow.
FUZZERS = {
    "bundle": 3000,
    "archive": 3000,
    "imports": 10_000,
    "journal": 100_000,
    "column": 100_000,
    "safetensors": 20_000,
}


def fuzz(scale: int) -> None:
    """Gives each fuzzer `scale` times its runs. One that fails leaves its input in build/fuzz."""
    folder = BUILD / "fuzz"
    variables = dict(build_variables(), CXX=str(environment.prefix() / "bin" / "clang++"))
    run(["cmake", "-GNinja", "--log-level=WARNING", ROOT / "tests/fuzz", "-B", folder], variables)
    run(["cmake", "--build", folder], variables)
    # Syncing costs nothing in memory.
    in_memory = {"TMPDIR": "/dev/shm"} if os.access("/dev/shm", os.W_OK) else {}

    def run_fuzzer(name: str) -> None:
        runs = scale * FUZZERS[name]
        options = ["-seed=1", f"-runs={runs}", "-print_funcs=0", "-verbosity=0"]
        if name in ("bundle", "archive", "imports"):
            options += ["-len_control=0", "-max_len=300"]
        output_of([folder / f"fuzz_{name}", *options], in_memory, folder)
        say(f"the {name} fuzzer found nothing in {runs:,} runs")

    with ThreadPoolExecutor(job_count()) as pool:
        list(pool.map(run_fuzzer, FUZZERS))
