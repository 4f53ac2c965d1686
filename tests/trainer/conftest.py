"""Fixtures that all of the trainer's tests share."""

import pytest

from rigs.training import QUIET_MACHINE, write_text


@pytest.fixture(autouse=True)
def _quiet_machine(place):
    place.variables.update(QUIET_MACHINE)


@pytest.fixture
def text(place):
    return write_text(place.folder / "text.txt")
