"""A sweep's trial, which crashes if its rate is 0, for the tests of how runs end."""

import json
import textwrap

TRIAL = """
import os, sys, waypost
def trial(lr):
    waypost.start(name=f"lr{lr}").log({"x": 1 / lr}, step=1)
"""
ONE_CRASH = {"lr1": "finished", "lr0": "failed", "lr2": "finished"}


def states(place):
    return {one["name"]: one["state"] for one in json.loads(place.waypost("ls", "--json").stdout)}


def run_script(place, body, **options):
    return place.python(TRIAL + textwrap.dedent(body), **options)


def assert_one_crash(place):
    assert states(place) == ONE_CRASH
    assert "ZeroDivisionError" in place.show(key="lr0")["error"]
