"""A pytest plugin that ends each failure with the command that repeats it."""

import random
import shlex

import pytest

from devtool.flags import assignments
from rigs.flags import FLAGS, IS_FULL

HEADING = "To repeat it, at the repository's root"


@pytest.fixture
def share(request):
    """Yields a sweep's numbers: all with --full, else a seeded sample. A failure names its own."""

    def take(numbers, quick):
        numbers = list(numbers)
        if FLAGS["WAYPOST_TEST_SEED"] >= 0:
            numbers = [FLAGS["WAYPOST_TEST_SEED"]]
        elif not IS_FULL:
            numbers = random.Random(request.node.name).sample(numbers, min(quick, len(numbers)))
        # A worker sends these along with its report.
        noted = request.node.user_properties
        for number in numbers:
            noted.append(("WAYPOST_TEST_SEED", number))
            yield number
            noted.pop()

    return take


def add_line(report):
    if not report.failed or not FLAGS["WAYPOST_PRINT_REPRO_ON_FAILURE"]:
        return
    # A worker has added it before the report arrives.
    if any(heading == HEADING for heading, _ in report.sections):
        return
    values = {**FLAGS, **dict(getattr(report, "user_properties", []))}
    words = [*assignments(values, "pytest"), "tools/dev test", shlex.quote(report.nodeid)]
    report.sections.append((HEADING, " ".join(words)))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_logreport(report):
    add_line(report)


@pytest.hookimpl(tryfirst=True)
def pytest_collectreport(report):
    add_line(report)
