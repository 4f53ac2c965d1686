"""Fixtures that all of the trainer's tests share."""

import shutil

import pytest

from rigs.training import QUIET_MACHINE, RELEASE, write_text


@pytest.fixture(autouse=True)
def _quiet_machine(place):
    place.variables.update(QUIET_MACHINE)


@pytest.fixture
def text(place):
    return write_text(place.folder / "text.txt")


@pytest.fixture
def small_llama(place):
    """A Llama of 2,048 positions in `model`, whose tokenizer puts a start token before a text."""
    return shutil.copytree(RELEASE / "model", place.folder / "model")
