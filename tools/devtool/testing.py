"""`tools/dev test`."""

import os
import subprocess
from typing import Dict, List

from devtool import environment, flags
from devtool.build import build, job_count
from devtool.environment import ROOT
from devtool.fuzz import fuzz
from devtool.package import package


def pytest_command(arguments: List[str]) -> List[str]:
    # The tests wait more than they compute. Even one runs in a worker, so that its crash is told.
    is_single = len(arguments) == 1 and "::" in arguments[0]
    workers = 1 if is_single else min(2 * job_count(), 8)
    return ["python", "-m", "pytest", "-q", "-n", str(workers), "--dist", "worksteal", *arguments]


def test_variables(is_slow: bool) -> Dict[str, str]:
    variables = dict(environment.variables(), PYTHONDONTWRITEBYTECODE="1")
    # Catch2 takes an abort for a crash, and says how to repeat it.
    for name in ("ASAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"):
        variables.setdefault(name, "halt_on_error=1:abort_on_error=1:print_stacktrace=1")
    if is_slow:
        torchtune = ROOT / "tests" / "agent" / "python" / "torchtune.txt"
        python = environment.side_environment(torchtune, sees_main=True)
        variables["WAYPOST_TEST_TORCHTUNE"] = str(python)
    return variables


def test(pytest_arguments: List[str], catch_arguments: List[str]) -> int:
    """With arguments for either, only the tests that they choose."""
    values = flags.read(os.environ)
    is_everything = not pytest_arguments and not catch_arguments
    is_plain = environment.sanitizer() is None
    is_slow = bool(values["WAYPOST_TEST_SLOW"]) and is_plain
    build(["waypost-tests"])
    environment.ensure_test_packages()
    if is_slow and is_everything:
        package(makes_archive=True)
    commands = []
    if is_everything or catch_arguments:
        catch = environment.build_folder() / "tests" / "waypost-tests"
        commands.append([str(catch), *catch_arguments])
    if is_everything or pytest_arguments:
        commands.append(pytest_command(pytest_arguments))
    variables = test_variables(is_slow)
    statuses = [subprocess.call(command, env=variables, cwd=str(ROOT)) for command in commands]
    if is_everything and is_plain:
        fuzz(scale=20 if values["WAYPOST_TEST_FULL"] else 1)
    return 1 if any(statuses) else 0
