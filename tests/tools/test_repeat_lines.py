"""The test rigs of both languages: the line that ends a failure, the flags, and failed checks.

Each test runs the cases in on_purpose/ as a process of their own, and reads what that prints.
"""

import os
import re
import subprocess
import sys

import pytest

from rigs.place import BUILD, ROOT

SUITES = {
    "catch2": [BUILD / "tests" / "waypost-tests", "[purpose]"],
    "pytest": [sys.executable, "-B", "-m", "pytest", "tests/tools/on_purpose/failures.py"],
}
ONE_FAILURE = {
    "catch2": [SUITES["catch2"][0], "on purpose: an exception"],
    "pytest": [*SUITES["pytest"], "-k", "set_up"],
}
pytestmark = pytest.mark.unsanitized("it tests no part of the tracker")


def run(command, **variables):
    """Runs a command that must fail, with no flags but `variables`, and returns its output."""
    kept = ("PATH", "HOME", "XDG_CACHE_HOME", "WAYPOST_DEV_CACHE")
    clean = {name: os.environ[name] for name in kept if name in os.environ}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    result = subprocess.run(command, env={**clean, **variables}, cwd=ROOT, check=False, **pipes)
    assert result.returncode != 0, result.stdout
    return result.stdout


def lines_in(output):
    return re.findall(r"To repeat it, at the repository's root.*\n(.*)\n", output)


def test_each_line_gives_its_failure_and_no_other_in_a_clean_shell():
    """This is one test, because each line builds, and two builds must not run at once."""
    outputs = [run(SUITES["catch2"]), run([SUITES["catch2"][0], "[crash]"])]
    outputs.append(run([*SUITES["pytest"], "-n", "1"]))
    lines = [line for output in outputs for line in lines_in(output)]
    assert sorted(line.split("tools/dev")[0] for line in lines) == [
        *[""] * 4,
        "WAYPOST_TEST_FILESYSTEM=network WAYPOST_TEST_SEED=2 ",
        "WAYPOST_TEST_SEED=7 ",
    ]
    for line in lines:
        output = run(["sh", "-c", line])
        assert lines_in(output) == [line]
        assert re.search("SIGABRT|crashed" if "crash" in line else "as was meant", output)
        assert re.search(r"assertions: 1 \| 1 failed|^1 (failed|error) in ", output, re.MULTILINE)


def test_a_failed_check_aborts_the_catch2_tests_though_a_handler_would_catch_it():
    output = run([SUITES["catch2"][0], "[check]"])
    assert re.search(r"internal error at failures\.cpp:\d+: holds does not hold", output)
    assert "SIGABRT" in output


@pytest.mark.parametrize("suite", SUITES)
@pytest.mark.parametrize(
    ("variables", "start"),
    [
        ({"CI": "true", "WAYPOST_TEST_FULL": "off", "WAYPOST_TEST_SANITIZER": "none"}, ""),
        *[({"WAYPOST_TEST_FULL": word}, "WAYPOST_TEST_FULL=1 ") for word in ("True", "yes", "on")],
        (
            {"WAYPOST_TEST_FULL": "1", "WAYPOST_TEST_SIMULATIONS": "10000"},
            "WAYPOST_TEST_FULL=1 ",
        ),
        ({"WAYPOST_TEST_SANITIZER": "thread"}, "WAYPOST_TEST_SANITIZER=thread "),
    ],
)
def test_a_line_sets_only_the_flags_that_matter(suite, variables, start):
    (line,) = lines_in(run(ONE_FAILURE[suite], **variables))
    assert line.startswith(f"{start}tools/dev test ")


def test_a_flag_is_in_the_lines_of_the_suite_that_heeds_it_even_at_a_default_that_is_overruled():
    flags = {"WAYPOST_TEST_FULL": "1", "WAYPOST_TEST_ISA": "a b", "WAYPOST_TEST_SOAK_SECONDS": "20"}
    assert [lines_in(run(one, **flags))[0].split(" tools")[0] for one in ONE_FAILURE.values()] == [
        "WAYPOST_TEST_FULL=1 WAYPOST_TEST_ISA='a b'",
        "WAYPOST_TEST_FULL=1 WAYPOST_TEST_SOAK_SECONDS=20",
    ]


@pytest.mark.parametrize("suite", SUITES)
def test_the_line_can_be_turned_off_and_a_misspelled_flag_is_an_error(suite):
    output = run(ONE_FAILURE[suite], WAYPOST_PRINT_REPRO_ON_FAILURE="0")
    assert ("as was meant" in output, "tools/dev" in output) == (True, False)
    for name, cure in (
        ("CI", "one of 1, true, yes, on, 0, false, no, off"),
        ("WAYPOST_TEST_SEED", "a whole number"),
        ("WAYPOST_TEST_FILESYSTEM", "one of each, local, network"),
    ):
        output = run(ONE_FAILURE[suite], **{name: "maybe"})
        assert f"{name} is 'maybe'; make it {cure}\n" in output
        assert "as was meant" not in output
