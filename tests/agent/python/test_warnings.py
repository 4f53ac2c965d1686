"""A scheduler's warning makes a run `preempted`, unless its training is known to be complete."""

import textwrap

import pytest

from rigs.trials import TRIAL, run_script, states

pytestmark = pytest.mark.usefixtures("each_python")


HANDLERS = {
    "exits": "lambda *_: sys.exit(0)",
    "exits_with_75": "lambda number, frame: sys.exit(75)",
    "sets_a_flag": "Stopper().stop",
    "partial": "functools.partial(Stopper.stop, Stopper())",
    "object": "Stopper()",
}
STOPPER = """
    import functools, signal
    class Stopper:
        def stop(self, number=None, frame=None): pass
        def __call__(self, number, frame): pass
    """


@pytest.mark.parametrize("handler", HANDLERS)
@pytest.mark.parametrize(
    "body",
    [
        "{install}; waypost.start(key=KEY); {send}",
        "with waypost.start(key=KEY): {install}; {send}",
        "run = waypost.start(key=KEY); {install}; {send}; run.end()",
    ],
)
def test_a_program_that_stops_on_the_schedulers_warning_is_preempted(place, handler, body):
    script = textwrap.dedent(STOPPER) + body.format(
        install=f"signal.signal(signal.SIGUSR1, {HANDLERS[handler]})",
        send="signal.raise_signal(signal.SIGUSR1)",
    )
    run_script(place, script, status=75 if handler == "exits_with_75" else 0)
    assert place.show()["state"] == "preempted"


@pytest.mark.parametrize(
    "body",
    [
        "waypost.start(key=KEY); Stopper().stop(int(signal.SIGUSR1))",
        "waypost.start(key=KEY); signal.raise_signal(signal.SIGALRM)",
        "run = waypost.start(key=KEY); signal.raise_signal(signal.SIGUSR1); run.end('finished')",
        "waypost.start().end(); signal.raise_signal(10); waypost.start(key=KEY).log({'x': 1})",
    ],
)
def test_other_uses_of_a_signal_handler_leave_the_run_finished(place, body):
    install = "for one in signal.SIGUSR1, signal.SIGALRM: signal.signal(one, Stopper().stop)\n"
    run_script(place, textwrap.dedent(STOPPER) + install + body)
    assert place.show()["state"] == "finished"


def test_a_trial_that_starts_after_the_warning_and_stops_at_once_is_preempted(place):
    body = """
        import signal
        signal.signal(signal.SIGUSR1, lambda number, frame: None)
        with waypost.start(name="first"): signal.raise_signal(signal.SIGUSR1)
        with waypost.start(name="second"): pass
        """
    run_script(place, body)
    assert states(place) == {"first": "preempted", "second": "preempted"}


TRAINING = """
    import signal
    stop = False
    def note(number, frame):
        global stop
        stop = True
    signal.signal(signal.SIGUSR1, note if sys.argv[1:] else lambda number, frame: print("saved"))
    def step(n):
        run.log({"x": n})
        if n == 40: signal.raise_signal(signal.SIGUSR1)
    def epoch(first):
        for n in [first, first + 1]: step(n)
    def until_stopped():
        for n in range(50):
            if stop: return
            yield n
    run = waypost.start(key=KEY)
    """


@pytest.mark.parametrize(
    ("body", "state"),
    [
        ("for n in range(50): step(n)", "finished"),
        ("for n in range(50): step(n)\nsys.exit(0)", "finished"),
        ("with run:\n  for n in range(0, 50, 2): epoch(n)", "finished"),
        ("step(40)\nfor n in range(9): step(n)\nrun.end()", "finished"),
        ("for n in range(50):\n  step(n)\n  if n == 45: break", "preempted"),
        ("for n in range(50):\n  if n < 41: step(n)", "preempted"),
        ("for n in range(50):\n  step(n)\n  if n == 45: sys.exit(0)", "preempted"),
        ("for n in range(50):\n  step(n)\n  if n == 45: run.end(); os._exit(0)", "preempted"),
        ("try:\n  for n in range(50): step(n); assert n < 45\nexcept: pass", "preempted"),
        ("for n, _ in zip(range(50), until_stopped()): step(n)", "preempted"),
        ("n = 0\nwhile n < 45: step(n); n += 1", "preempted"),
        ("for n in range(50): step(n)\nif stop: run.log({'second_phase': 1})", "preempted"),
    ],
)
def test_only_a_loop_that_cannot_stop_early_finishes_in_spite_of_a_warning(place, body, state):
    run_script(place, textwrap.dedent(TRAINING) + body)
    assert place.show()["state"] == state


@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT"])
def test_a_handler_that_sets_a_flag_may_stop_any_function_of_the_loop(place, name):
    body = "for n in range(50): step(n); run.log({'batches': len(list(until_stopped()))})"
    place.python(TRIAL + textwrap.dedent(TRAINING).replace("SIGUSR1", name) + body, "with a flag")
    assert place.show()["state"] == "preempted"


def test_a_native_handler_before_the_programs_stays(place):
    body = """
        import faulthandler, signal
        signal.signal(signal.SIGUSR1, lambda number, frame: None)
        faulthandler.register(signal.SIGUSR1, chain=True)
        waypost.start(key=KEY)
        signal.raise_signal(signal.SIGUSR1)
        """
    assert "most recent call first" in run_script(place, body).stderr
    assert place.show()["state"] == "preempted"


def test_a_trial_that_starts_after_the_warning_and_stops_at_its_first_step_is_preempted(place):
    body = """
        step(40)
        run = waypost.start(name="next")
        for n in range(9):
            step(n)
            if n == 0: break
        """
    run_script(place, textwrap.dedent(TRAINING) + textwrap.dedent(body))
    assert states(place)["next"] == "preempted"


def test_a_rank_that_does_not_log_finishes_with_the_others(place):
    body = """
        for n in range(50):
            if n < 0: run.log({"x": n})
            if n == 40: signal.raise_signal(signal.SIGUSR1)
        """
    run_script(place, textwrap.dedent(TRAINING) + textwrap.dedent(body))
    assert place.show()["state"] == "finished"
