"""A loop that breaks off after the training may be its second stage, or optional work."""

import re

import pytest

from rigs.trials import run_script

pytestmark = pytest.mark.usefixtures("each_python")


@pytest.mark.parametrize(
    ("training", "later", "state"),
    [
        ("step=step", "run.log({'y': 1 / n})", "unknown"),
        ("step=step", "run.log({'y': 1 / 0})", "unknown"),
        ("step + 1", "run.log({k: 1 / n for k in 'ab'}, step=last, context='test')", "unknown"),
        ("epoch=step", "run.log({'y': 1 / n if n else 1 / 0}, 99)", "unknown"),
        ("step=step", "run.log({'y': 1 / n}, step=args.epochs)", "unknown"),
        ("step=step", "run.log({'y': 1 / n}, step=EPOCHS, context=f'test{n}')", "unknown"),
        ("step=step", "run.log({'y': 1 / n}, step=trainer.step)", "failed"),
        ("step=step", "run.log({'y': 1 / n}, step=n, context='test')", "failed"),
        ("step=step", "run.log({'y': 1 / n}, step=n)", "failed"),
        ("step=step", "run.log({'x': 1 / 0}, last + n)", "failed"),
        ("step=step", "last += 1; run.log({'x': 1 / n}, last)", "failed"),
        ("step=step", "run.log({'y': 1}); tune(run, n)", "failed"),
        ("", "run.log({'y': 1 / n})", "unknown"),
        ("", "run.log({'y': 1 / n}, step=n)", "failed"),
        ("step=step", "plot(run, n)", "unknown"),
        ("step=step", "run.log_text(str(1 / n))", "finished"),
    ],
)
def test_a_later_loop_is_surely_training_only_if_it_counts_steps(place, training, later, state):
    body = f"""
        class args: epochs = step = 99
        trainer, EPOCHS = args, 99
        def tune(run, n): run.log(dict(x=1 / n), step=200 - n)
        def plot(run, n): run.log_text(str(1 / n))
        def main():
            run, last = waypost.start(key=KEY), 99
            for step in range(100): run.log(dict(x=1), {training})
            try:
                for n in 3, 2, 1, 0: {later}
            except ZeroDivisionError: pass
        main()
        """
    run_script(place, body)
    assert place.show()["state"] == state


@pytest.mark.parametrize(
    "later",
    [
        "try: through_helper()\nexcept ArithmeticError: pass",
        "try:\n  for n in 3, 2, 1, 0: log(1 / n)\nexcept ArithmeticError: pass",
        "catching(run)",
        "for stage in int, through_helper:\n  try: stage()\n  except ArithmeticError: pass",
    ],
)
@pytest.mark.parametrize("number", ["float", "__import__('fractions').Fraction"])
def test_a_later_stage_is_found_however_it_logs(place, later, number):
    body = f"""
def log(loss): run.log(dict(loss={number}(loss)))
def through_helper():
    for n in 3, 2, 1, 0: log(1 / n)
def catching(tracker):
    try:
        for n in 3, 2, 1, 0: tracker.log(dict(loss=1 / n))
    except ArithmeticError: pass
run = waypost.start(key=KEY)
for step in range(100): log(1)
{later}
"""
    run_script(place, body)
    assert place.show()["state"] == "unknown"


@pytest.mark.parametrize(
    ("body", "state"),
    [
        ("stage(1)\ntry: stage(0)\nexcept OSError: pass", "unknown"),
        ("for n in 1, 0, 0:\n try: stage(n)\n except OSError: pass", "unknown"),
        ("for n in 1, 0, 1:\n try: stage(n)\n except OSError: pass", "finished"),
        ("for n in 1, 0:\n try:\n  load(n)\n  LOOP\n except OSError: pass", "unknown"),
        ("stage(1)\ntry: score(0)\nexcept OSError: pass", "finished"),
        ("try: stage(0)\nexcept OSError: pass\nrun.log({'seconds': 1})", "failed"),
        ("try: stage(0)\nexcept OSError: stage(1, steps=1)", "finished"),
        ("try: stage(0)\nexcept OSError: pass\nLOOP", "finished"),
        ("try:\n import absent\n LOOP\nexcept Exception: pass", "failed"),
        ("try:\n import absent\n run.log({'x': 1})\nexcept Exception: pass", "finished"),
        ("run.log({'accuracy': 1})\ntry: score(0)\nexcept OSError: pass", "unknown"),
        ("run.log({'accuracy': 1})\ntry: plot(run)\nexcept OSError: pass", "finished"),
        ("run.log({'size': 1})\ntry: plot(run); fit(run)\nexcept OSError: pass", "unknown"),
        ("run.log({'size': 1})\ntry: stage(0)\nexcept OSError: pass", "failed"),
    ],
)
def test_a_stage_may_crash_before_its_loop_begins(place, body, state):
    parts = """
def load(n): n or open("absent")
def stage(n, steps=9):
    load(n)
    for step in range(steps): run.log({"x": 1}, step=step)
def plot(run): run.log_text(load(0))
def score(n):
    load(n)
    for name in "abc": run.log({name: 1})
run = waypost.start(key=KEY)
"""
    loop = "for step in range(9): run.log({'y': 1}, step=step)"
    run_script(place, parts + body.replace("LOOP", loop))
    assert place.show()["state"] == state


@pytest.mark.parametrize(("steps", "work"), [(20, "pass"), (2, "__import__('time').sleep(0.001)")])
def test_a_later_stage_is_found_after_many_calls(place, steps, work):
    body = f"""
        def log(loss): run.log(dict(loss=loss))
        def tune():
            for n in range({steps}, -1, -1): {work}; log(1 / n)
        run = waypost.start(key=KEY)
        for step in range(20_000): log(1)
        try: tune()
        except ArithmeticError: pass
        """
    run_script(place, body)
    assert place.show()["state"] == "unknown"


STAGES = """
run = waypost.start(key=KEY)
def tune(tracker):
    for batch in range(1000): tracker.log({"loss": 1 / (300 - batch)})
for step in range(50): run.log({"rate": 1}, step=step)
try: tune(run)
except ZeroDivisionError: pass
"""


def test_a_doubt_is_said_once_with_its_cure_and_its_traceback(place):
    said = run_script(place, STAGES).stderr
    *traceback, doubt = place.show()["error"].splitlines()
    assert 'run.end("finished") or run.end("failed")' in doubt
    assert traceback[-1].startswith("ZeroDivisionError")
    assert said.count(f"the run's state is unknown: {doubt}\n") == 1
    assert f"unknown: {doubt}" in place.waypost("show", place.keys()[0]).stdout
    assert re.match(r"ZeroDivisionError at \w+\.py:\d+ broke off work", doubt)
    assert doubt in place.waypost("ls", "--state", "unknown", "--columns", "error").stdout


@pytest.mark.parametrize(
    ("ending", "status", "state"),
    [
        ("run.end()", 0, "unknown"),
        ("run.end('finished')", 0, "finished"),
        ("run.end('failed')", 0, "failed"),
        ("{}['later']", 1, "failed"),
        ("sys.exit(3)", 3, "failed"),
    ],
)
def test_the_program_or_a_crash_settles_the_doubt(place, ending, status, state):
    run_script(place, STAGES + ending, status=status)
    shown = place.show()
    assert (shown["state"], "ZeroDivision" in str(shown["error"])) == (state, state == "unknown")


@pytest.mark.parametrize(("then", "state"), [("true", "unknown"), ("false", "failed")])
def test_the_wrapper_keeps_the_doubt_unless_the_command_fails(place, then, state):
    script = " ".join(map(str, place.script(f"import waypost\n{STAGES.replace('key=KEY', '')}")))
    place.waypost(
        "run", "--", "sh", "-c", f"{script}; {then}", variables=place.with_package, status=None
    )
    assert place.only()["state"] == state
