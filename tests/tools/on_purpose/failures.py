"""Tests that fail on purpose, for test_repeat_lines.py. pytest collects them only when named."""

import os

import pytest


@pytest.mark.parametrize("name", ["sound", """it's "quoted", has [brackets]::$HOME, a \\ and é"""])
def test_a_seed(name, share):
    for seed in share(range(9), quick=9):
        assert (name, seed) != (name.replace("sound", ""), 7), "as was meant"


@pytest.fixture
def broken():
    raise RuntimeError("as was meant")


@pytest.mark.usefixtures("broken")
def test_a_set_up():
    pytest.fail("it is never reached")


def test_a_skip():
    pytest.skip("as was meant")


def test_a_crash():
    os.abort()
