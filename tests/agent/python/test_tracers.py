"""Debuggers and coverage tools work as without Waypost, and hide no exception from it."""

import json
import sys

import pytest

from rigs.trials import ONE_CRASH, run_script, states

pytestmark = pytest.mark.usefixtures("each_python")

SWEEP = """
def train(run, lr):
    for step in range(5):
        try: 1 / (step - 1)
        except ZeroDivisionError: continue
        run.log({"x": 1 / (lr or step - 3)}, step=step)
def begin(lr):
    return waypost.start(name=f"lr{lr}")
def trial(lr):
    run = begin(lr)
    if lr == 0: midway()
    try: train(run, lr)
    except ZeroDivisionError: pass
def sweep():
    for lr in (1, 0, 2): trial(lr)
"""


@pytest.mark.parametrize("options", ["timid=False", "timid=True"])
@pytest.mark.parametrize("begins", ["cover.start(); midway = int", "midway = cover.start"])
def test_coverage_measures_the_same_and_the_crash_is_seen(place, options, begins):
    if place.interpreter == sys.executable:
        pytest.skip("only the environments of Python 3.10 and 3.11 have coverage.py")
    body = f"""
import glob, json
sys.path += glob.glob(sys.base_prefix + "/lib/python3.*/site-packages")
import coverage
from unittest.mock import Mock
if os.environ["UNTRACKED"]: waypost = Mock()
cover = coverage.Coverage(data_file=None, branch=True, include=__file__, {options})
{SWEEP}
{begins}
sweep()
tracer = type(getattr(sys.gettrace(), "__self__", sys.gettrace())).__name__
cover.stop()
print(json.dumps([tracer, sorted(cover.get_data().arcs(__file__))]))
"""
    plain, tracked = (run_script(place, body, variables={"UNTRACKED": one}) for one in ("1", ""))
    tracer, arcs = json.loads(tracked.stdout)
    assert (tracer, len(arcs) > 10) == ("PyTracer" if "True" in options else "CTracer", True)
    assert tracked.stdout == plain.stdout
    assert "Warning" not in tracked.stderr
    assert states(place) == ONE_CRASH


@pytest.mark.parametrize(
    ("begins", "commands"),
    [
        ("midway = breakpoint; sweep()", "next\np lr + 40\ncontinue\n"),
        ("midway = breakpoint; sweep()", "tbreak train\ncontinue\np lr + 40\ncontinue\n"),
        (
            "midway = int; __import__('pdb').run('sweep()')",
            "tbreak train, lr == 0\nc\np lr + 40\nc\n",
        ),
    ],
)
def test_pdb_stops_where_it_should_and_the_crash_is_seen(place, begins, commands):
    assert "(Pdb) 40\n" in run_script(place, SWEEP + begins, input=commands).stdout
    assert states(place) == ONE_CRASH


@pytest.mark.parametrize(("ending", "state"), [("", "unknown"), ("'finished'", "finished")])
def test_a_run_whose_exceptions_were_hidden_is_in_doubt(place, ending, state):
    body = f"""
        import threading
        if hasattr(sys, "monitoring"):
            for number in 3, 4: sys.monitoring.use_tool_id(number, "another tool")
        def train():
            run = waypost.start(key=KEY)
            sys.settrace(lambda *event: None)
            run.end({ending})
        threading.Thread(target=train).start()
        """
    run_script(place, body)
    assert place.show()["state"] == state
