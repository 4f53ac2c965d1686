"""`tools/dev test`: builds what the chosen tests need, and runs Catch2, pytest and the fuzzers.

The test flags (flags.py) reach both suites as environment variables.
"""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from typing import Dict, List, Optional

from devtool import environment, flags
from devtool.build import build, job_count
from devtool.environment import ROOT
from devtool.fuzz import fuzz
from devtool.package import OLD_PYTHONS, install_for_tests, make_wheel, package


def pytest_command(arguments: List[str]) -> List[str]:
    # The tests wait more than they compute, so there are more workers than cores. Even a single
    # test runs in a worker, so that pytest survives its crash and reports it.
    is_single = len(arguments) == 1 and "::" in arguments[0]
    workers = 1 if is_single else min(2 * job_count(), 8)
    return ["python", "-m", "pytest", "-q", "-n", str(workers), "--dist", "worksteal", *arguments]


def test_variables(is_slow: bool) -> Dict[str, str]:
    """Returns the variables for both suites. For the slow tests, it first installs torchtune."""
    variables = dict(environment.variables(), PYTHONDONTWRITEBYTECODE="1")
    # A sanitizer's report then aborts, which Catch2 reports as a crash, with the line to repeat it.
    for name in ("ASAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"):
        variables.setdefault(name, "halt_on_error=1:abort_on_error=1:print_stacktrace=1")
    if is_slow:
        torchtune = ROOT / "tests" / "agent" / "python" / "torchtune.txt"
        python = environment.side_environment(torchtune, sees_main=True)
        variables["WAYPOST_TEST_TORCHTUNE"] = str(python)
    return variables


def make_packages(is_slow: bool, is_everything: bool) -> None:
    """Makes the wheels, and installs those for old Pythons where tests/conftest.py finds them."""
    old_pythons = OLD_PYTHONS if is_slow else OLD_PYTHONS[-1:]
    if is_slow and is_everything:
        package(makes_archive=True)
    else:
        for version in (*old_pythons, None):
            make_wheel(version)
    for version in old_pythons:
        install_for_tests(version)


def run_catch(arguments: List[str], variables: Dict[str, str]) -> List[int]:
    """Runs the chosen cases, and returns the statuses. The whole suite runs on all cores."""
    catch = str(environment.build_folder() / "tests" / "waypost-tests")
    if arguments:
        return [subprocess.call([catch, *arguments], env=variables, cwd=ROOT)]
    # The cases differ much in length, so there are more shards than cores.
    count = 4 * job_count()

    def run_shard(index: int) -> int:
        shard = [f"--shard-count={count}", f"--shard-index={index}", "--order=decl"]
        result = subprocess.run([catch, *shard], env=variables, cwd=ROOT, stdout=subprocess.PIPE)
        print(result.stdout.decode(errors="replace").strip(), flush=True)
        return result.returncode

    with ThreadPoolExecutor(job_count()) as pool:
        return list(pool.map(run_shard, range(count)))


def test(
    pytest_arguments: List[str], catch_arguments: Optional[List[str]], only_builds: bool
) -> int:
    """Runs the suites that have arguments, or everything if neither has, and returns the status.

    An empty list of `catch_arguments` chooses all of Catch2.
    """
    values = flags.read(os.environ)
    is_everything = not pytest_arguments and catch_arguments is None
    is_plain = environment.sanitizer() is None
    is_slow = bool(values["WAYPOST_TEST_SLOW"]) and is_plain
    runs_pytest = is_everything or bool(pytest_arguments)
    build(["waypost-tests", *(["install", "waypost-rigs"] if runs_pytest else [])])
    if only_builds:
        return 0
    commands = []
    if runs_pytest:
        environment.ensure_test_packages()
        if is_everything or any("mlflow" in argument for argument in pytest_arguments):
            environment.mlflow_environment()
        if is_slow or (values["WAYPOST_TEST_WHEEL"] and is_plain):
            make_packages(is_slow, is_everything)
        commands.append(pytest_command(pytest_arguments))
    variables = test_variables(is_slow)
    runs_catch = is_everything or catch_arguments is not None
    statuses = run_catch(catch_arguments or [], variables) if runs_catch else []
    statuses += [subprocess.call(command, env=variables, cwd=ROOT) for command in commands]
    if is_everything and is_plain:
        fuzz(scale=20 if values["WAYPOST_TEST_FULL"] else 1)
    return 1 if any(statuses) else 0
