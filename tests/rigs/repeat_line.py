"""A pytest plugin that ends each failure with the command that repeats it.

pyproject.toml loads the plugin, and repeat_line.cpp does the same for Catch2. A test that sweeps
over seeds takes them from the fixture `share`, so that the command can name the one that failed.
"""

import random
import shlex

import pytest

from devtool.flags import assignments
from rigs.flags import FLAGS, IS_FULL

HEADING = "To repeat it, at the repository's root"


@pytest.fixture
def share(request):
    """`share(numbers, quick)` yields all `numbers` with --full, and else a sample of `quick`.

    The sample depends only on the test's name. If `WAYPOST_TEST_SEED` is set, it alone is yielded.
    """

    def take(numbers, quick):
        numbers = list(numbers)
        if FLAGS["WAYPOST_TEST_SEED"] >= 0:
            numbers = [FLAGS["WAYPOST_TEST_SEED"]]
        elif not IS_FULL:
            numbers = random.Random(request.node.name).sample(numbers, min(quick, len(numbers)))
        # A worker of pytest-xdist sends these properties along with its report.
        properties = request.node.user_properties
        for number in numbers:
            properties.append(("WAYPOST_TEST_SEED", number))
            yield number
            properties.pop()

    return take


def add_line(report):
    if not report.failed or not FLAGS["WAYPOST_PRINT_REPRO_ON_FAILURE"]:
        return
    # A report that comes from a worker has the line already.
    if any(heading == HEADING for heading, _ in report.sections):
        return
    values = {**FLAGS, **dict(getattr(report, "user_properties", []))}
    parts = [*assignments(values, "pytest").values(), "tools/dev test", shlex.quote(report.nodeid)]
    report.sections.append((HEADING, " ".join(parts)))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_logreport(report):
    add_line(report)


@pytest.hookimpl(tryfirst=True)
def pytest_collectreport(report):
    add_line(report)
