"""Several runs in one process: each one's state comes from what happened to that run."""

import pytest

from rigs.trials import assert_one_crash, run_script, states

pytestmark = pytest.mark.usefixtures("each_python")


@pytest.mark.parametrize(
    "body",
    [
        "trial(lr)",
        "run = waypost.start(name=f'lr{lr}'); run.log({'x': 1 / lr}, 1)",
        "kept.append(waypost.start(name=f'lr{lr}')); kept[-1].log({'x': 1 / lr}, 1)",
    ],
)
def test_a_crash_spares_the_earlier_trials_and_their_output(place, body):
    run_script(place, f"kept = []\nfor lr in (1, 2, 0): {body}; print('after', lr)", status=1)
    assert_one_crash(place)
    assert [place.output(name) for name in ("lr1", "lr2")] == ["after 1\n", "after 2\n"]


def test_a_trial_that_is_stopped_early_has_not_failed(place):
    body = """
        class TrialPruned(Exception): pass
        def left_open(): trial(1); raise TrialPruned
        def in_a_block():
            with waypost.start(name="block"): raise TrialPruned
        for objective in left_open, in_a_block:
            try: objective()
            except TrialPruned: pass
        """
    run_script(place, body)
    assert states(place) == {"lr1": "finished", "block": "finished"}


@pytest.mark.parametrize(
    ("start", "state"),
    [
        ("run = waypost.start()", "finished"),
        ("run = begin()", "finished"),
        ("run = run or waypost.start()", "failed"),
        ("run = lazily()", "failed"),
    ],
)
def test_a_crash_in_a_loops_next_pass_spares_a_run_that_was_to_be_replaced(place, start, state):
    body = f"""
        run = None
        def begin(): return waypost.start()
        def lazily():
            if run: return run
            return waypost.start()
        for lr in (1, 0):
            x = 1 / lr
            {start}
            for step in range(3): run.log(dict(x=x))
        """
    run_script(place, body, status=1)
    assert place.only()["state"] == state


def test_a_side_run_is_complete_once_the_program_drops_it_and_goes_on(place):
    body = """
        main = waypost.start(name="main")
        for step in range(100): main.log({"x": 1}, step=step)
        trial(1)
        main.log({"x": 1}, step=100)
        1 / 0
        """
    run_script(place, body, status=1)
    assert states(place) == {"main": "failed", "lr1": "finished"}


def test_a_crash_before_a_trials_start_spares_the_trial_before(place):
    body = """
        def trial(lr):
            x = 1 / lr
            waypost.start(name=f"lr{lr}").log({"x": x}, step=1)
        for lr in (1, 0): trial(lr)
        """
    run_script(place, body, status=1)
    assert states(place) == {"lr1": "finished"}


def test_replaced_runs_hold_no_descriptors(place):
    body = """
        counts = []
        for lr in range(1, 13):
            run = waypost.start(capture=False)
            counts.append(len(os.listdir("/proc/self/fd")))
        assert counts[-1] < counts[1] + 5, counts  # A writer's thread opens a few for a moment.
        """
    run_script(place, body)


def test_runs_that_are_open_together_stay_open_and_share_a_crash(place):
    body = """
        runs = []
        for name in "ab":
            runs.append(waypost.start(name=name))
            runs[-1].log({"x": 0}, 0)
        for run in runs: run.log({"x": 1}, 1)
        print("both")
        assert [one.state for one in waypost.experiments()] == ["running"] * 2
        raise KeyError("shared")
        """
    run_script(place, body, status=1)
    for name in "ab":
        assert "KeyError: 'shared'" in place.show(key=name)["error"]
        assert place.output(name).startswith("both\n")


def test_a_sweeps_own_run_outlives_the_trials_that_one_helper_starts(place):
    body = """
        def start(name): return waypost.start(name=name)
        sweep = start("sweep")
        sweep.log({"trials": 2})
        for lr in (1, 0):
            with start(f"lr{lr}") as run: run.log({"x": 1 / lr})
        """
    run_script(place, body, status=1)
    assert states(place) == {"sweep": "failed", "lr1": "finished", "lr0": "failed"}


def test_a_crashed_trials_objects_are_freed_and_logging_stays_native(place):
    body = """
        import weakref
        class Model: pass
        def trial():
            global alive, run
            run, model = waypost.start(), Model()
            alive = weakref.ref(model)
            raise MemoryError
        try: trial()
        except MemoryError: pass
        assert alive() is None
        for step in range(40): run.log({"x": 1}, step)
        assert type(run.log) is type(run._flush) and type(run) is waypost.Run
        """
    run_script(place, body)


def test_a_retry_in_one_process_resumes_without_a_warning(place):
    body = """
        for lr in (0, 1, 2):
            try: run = waypost.start(key=KEY); run.log({"x": 1 / lr}, step=lr)
            except ZeroDivisionError: pass
        """
    assert "may still be training" not in run_script(place, body).stderr
    assert place.only()["state"] == "finished"


def test_a_trial_that_crashes_before_its_start_does_not_fail_the_one_before(place):
    body = """
        def begin(lr): return waypost.start(name=f"lr{lr}")
        def trial(lr):
            x = 1 / lr
            begin(lr).log({"x": x}, step=1)
        for lr in (1, 0, 2):
            try: trial(lr)
            except ZeroDivisionError: pass
        """
    run_script(place, body)
    assert states(place) == {"lr1": "finished", "lr2": "finished"}


def test_a_side_run_from_the_same_helper_does_not_replace_the_main_one(place):
    body = """
        def begin(name): return waypost.start(name=name)
        main = begin("main")
        main.log({"x": 1}, step=1)
        begin("side").log({"x": 1}, step=1)
        print("later")
        1 / 0
        """
    run_script(place, body, status=1)
    assert states(place)["main"] == "failed"
    assert "later" in place.waypost("logs", "main").stdout


def test_the_program_sees_no_debugger_and_may_start_one(place):
    body = """
        def train():
            run = waypost.start(key=KEY)
            assert sys.gettrace() is None
            lines = []
            def trace(frame, event, argument): lines.append(event); return trace
            sys.settrace(trace)
            (lambda: run.log({"x": 1}))()
            sys.settrace(None)
            assert "line" in lines
            try: run.log({"x": 1 / 0})
            finally: run.end()
        try: train()
        except ZeroDivisionError: pass
        """
    run_script(place, body)
    assert place.show()["state"] == "failed"
