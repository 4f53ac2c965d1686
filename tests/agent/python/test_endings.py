"""Several runs in one process: each one's state comes from what happened to that run."""

import json
import textwrap

import pytest

from rigs.place import KEY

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


LOOPS = {
    "trained in a pool, and started outside it": """
        from concurrent.futures import ThreadPoolExecutor
        def train(run, lr):
            run.log({"x": 1}, step=0)
            run.log({"x": 1 / lr}, step=1)
        with ThreadPoolExecutor(2) as pool:
            for lr in (1, 0, 2): pool.submit(train, waypost.start(name=f"lr{lr}"), lr)
        """,
    "caught outside the function": """
        for lr in (1, 0, 2):
            try: trial(lr)
            except ZeroDivisionError: pass
        """,
    "ended in finally": """
        def trial(lr):
            run = waypost.start(name=f"lr{lr}")
            try: run.log({"x": 1 / lr}, step=1)
            finally: run.end()
        for lr in (1, 0, 2):
            try: trial(lr)
            except ZeroDivisionError: pass
        """,
    "ended and caught in one frame": """
        for lr in (1, 0, 2):
            run = waypost.start(name=f"lr{lr}")
            try:
                try: run.log({"x": 1 / lr}, step=1)
                finally: run.end()
            except ZeroDivisionError: pass
        """,
    "caught around the start by a handler that logs": """
        for lr in (1, 0, 2):
            try:
                run = waypost.start(name=f"lr{lr}")
                run.log({"x": 1 / lr}, step=1)
            except ZeroDivisionError: run.log({"crashed": 1})
        """,
    "started by a helper": """
        def set_up(lr): return waypost.start(name=f"lr{lr}")
        def trial(lr): set_up(lr).log({"x": 1 / lr}, step=1)
        for lr in (1, 0, 2):
            try: trial(lr)
            except ZeroDivisionError: pass
        """,
    "caught after the start, in the first step": """
        for lr in (1, 0, 2):
            run = waypost.start(name=f"lr{lr}")
            try: run.log({"x": 1 / lr}, step=1)
            except Exception: print("skipped")
            run.end()
        """,
    "caught after the start, before any step": """
        def train(run, lr):
            model = 1 / lr
            run.log({"x": model}, step=1)
        for lr in (1, 0, 2):
            with waypost.start(name=f"lr{lr}") as run:
                try: train(run, lr)
                except Exception: continue
        """,
    "caught by a function around the training loop": """
        def epoch(number):
            for step in range(50): run.log({"x": step}, step=50 * number + step)
        def train(lr):
            number = 0
            while number < 3:
                epoch(number)
                number += 1
                if number == 2: 1 / lr
        def safely(work, *arguments):
            try: work(*arguments)
            except ArithmeticError: pass
        for lr in (1, 0, 2):
            run = waypost.start(name=f"lr{lr}")
            run.log({"parameters": 9})
            safely(train, lr)
        """,
    "retried in vain": """
        for lr in (1, 0, 2):
            run = waypost.start(name=f"lr{lr}")
            for attempt in range(2):
                try:
                    for step in range(3): run.log({"x": step}, step=step); 1 / (lr or step - 2)
                    break
                except ZeroDivisionError: pass
        """,
    "threads": """
        import threading
        for lr in (1, 0, 2): threading.Thread(target=trial, args=(lr,)).start()
        """,
    "coroutines": """
        import asyncio
        async def trial(lr):
            run = waypost.start(name=f"lr{lr}")
            await asyncio.sleep(0)
            run.log({"x": 1 / lr}, step=1)
        async def main(): await asyncio.gather(*map(trial, (1, 0, 2)), return_exceptions=True)
        asyncio.run(main())
        """,
}


@pytest.mark.parametrize("loop", LOOPS)
def test_a_trial_whose_exception_is_caught_has_failed(place, loop):
    run_script(place, LOOPS[loop])
    assert_one_crash(place)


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


@pytest.mark.parametrize(
    ("body", "state"),
    [
        (
            "try:\n  for n in 1, 2: step(n); ctrl_c(n)\nexcept KeyboardInterrupt: pass",
            "failed",
        ),
        ("try:\n  for n in 1, 2: step(n)\n  1 / 0\nexcept Exception: pass", "failed"),
        ("for n in 1, 2, 0:\n  try: step(n)\n  except Exception: continue", "finished"),
        ("for n in 1, 2, 0: skipping(n)", "finished"),
        ("for n in 1, 0, 2:\n  try: step(n)\n  except Exception: break", "failed"),
        ("try: train(1, 2, 0)\nexcept Exception: pass\nrun.log({'seconds': 1})", "failed"),
        ("try: train(1, 2, 0)\nexcept Exception: pass\ntrain(3, 4)", "finished"),
        ("try: train(1, 2, 0)\nexcept Exception: run.end('finished')", "finished"),
        ("train(*range(1, 99))\ntry: tune()\nexcept Exception: pass", "failed"),
        ("run.log({'size': 1})\ntry: model = 1 / 0; fit(run)\nexcept Exception: pass", "failed"),
        ("import math\ntry: math.log(0)\nexcept ValueError: pass", "finished"),
        ("for n in 1, 0:\n try:\n  with open(os.devnull): train(1, n)\n except: pass", "finished"),
        ("for n in 1, 2: step(n)\ntry: step(0)\nexcept Exception: pass", "finished"),
        ("step(1)\ntry:\n  for n in 'ab': os.remove(n)\nexcept OSError: pass", "finished"),
        ("try: import absent\nexcept ImportError: pass", "finished"),
        ("try:\n  for n in 1, 2: step(n); raise EarlyStop\nexcept EarlyStop: pass", "finished"),
        ("try:\n  while True: step(next(batches))\nexcept StopIteration: pass", "finished"),
        (
            "for n in 0, 1:\n  try:\n    for _ in 1, 2: step(n)\n  except: pass",
            "finished",
        ),
    ],
)
def test_a_caught_exception_fails_the_run_only_if_it_broke_off_the_training(place, body, state):
    parts = """
        class EarlyStop(Exception): pass
        batches = iter([1, 2])
        def step(n): run.log({"x": 1 / n})
        def train(*numbers):
            for n in numbers: step(n)
        def tune():
            for n in range(9):
                run.log({"y": n})
                if n == 5: raise MemoryError
        def skipping(n):
            try: step(n)
            except ZeroDivisionError: pass
        def ctrl_c(n):
            if n == 2: raise KeyboardInterrupt
        run = waypost.start(key=KEY)
        """
    run_script(place, f"{textwrap.dedent(parts)}{body}\nrun.end()")
    assert place.show()["state"] == state


def test_a_command_line_library_may_exit_by_an_exception(place):
    pytest.importorskip("click")
    run_script(place, "import click\nclick.command()(lambda: trial(1))()")
    assert states(place) == {"lr1": "finished"}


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


@pytest.mark.parametrize(("in_thread", "state"), [(9, "failed"), (1, "finished")])
def test_a_threads_crash_counts_if_it_did_most_of_the_logging(place, in_thread, state):
    body = f"""
        import threading
        run = waypost.start(key=KEY)
        def work():
            for step in range({in_thread}): run.log(dict(y=step))
            1 / 0
        for step in range(3): run.log(dict(x=step))
        threading.Thread(target=work).start()
        """
    run_script(place, body)
    assert place.show()["state"] == state


def test_a_trial_that_starts_after_the_warning_and_stops_at_once_is_preempted(place):
    body = """
        import signal
        signal.signal(signal.SIGUSR1, lambda number, frame: None)
        with waypost.start(name="first"): signal.raise_signal(signal.SIGUSR1)
        with waypost.start(name="second"): pass
        """
    run_script(place, body)
    assert states(place) == {"first": "preempted", "second": "preempted"}


def test_a_start_in_the_first_batch_does_not_make_each_batch_a_trial(place):
    body = """
        run = None
        for batch in (1, 2, 0):
            try:
                loss = 1 / batch
                run = run or waypost.start(key=KEY)
                run.log({"x": loss})
            except ZeroDivisionError: continue
        run.end()
        """
    run_script(place, body)
    assert place.show()["state"] == "finished"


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


POOLS = {
    "threads": "with futures.ThreadPoolExecutor(2) as pool: pool.map(trial, LRS)",
    "processes": "with futures.ProcessPoolExecutor(2) as pool: pool.map(trial, LRS)",
    **{
        method: f"with multiprocessing.get_context({method!r}).Pool(2) as pool: "
        "[one.wait() for one in [pool.apply_async(trial, (lr,)) for lr in LRS]]"
        for method in ("fork", "spawn")
    },
    "one chunk": "with multiprocessing.Pool(1) as pool: pool.map_async(trial, LRS, 3).wait()",
}


@pytest.mark.parametrize("pool", POOLS)
def test_a_run_ends_with_its_task(place, pool):
    body = f"""
        import multiprocessing
        from concurrent import futures
        LRS = (1, 2, 0)
        if __name__ == "__main__":
            {POOLS[pool]}
            assert "running" not in [one.state for one in waypost.experiments()]
        """
    run_script(place, body)
    assert_one_crash(place)


def test_joblib_kills_its_workers_after_their_runs_have_ended(place):
    pytest.importorskip("joblib")
    body = """
        import joblib
        with joblib.Parallel(2) as parallel:
            for lrs in ((1, 2), (0,)): parallel(joblib.delayed(trial)(lr) for lr in lrs)
        """
    run_script(place, body, status=1)
    assert_one_crash(place)


@pytest.mark.parametrize(
    ("imports", "body"),
    [
        ("", "trial(config.lr)"),
        (
            "import comet_ml",
            "run = comet_ml.start(); run.set_name(f'lr{config.lr}'); "
            "run.log_metric('x', 1 / config.lr)",
        ),
    ],
)
def test_each_job_of_a_hydra_multirun_has_its_own_state(place, imports, body):
    pytest.importorskip("hydra")
    script = f"""
        {imports}
        import hydra
        sys.argv[1:] = ["-m", "+lr=1,2,0"]
        @hydra.main(version_base=None)
        def main(config): {body}
        main()
        """
    (place.wrapped if imports else place.python)(TRIAL + textwrap.dedent(script), status=1)
    assert_one_crash(place)


@pytest.mark.parametrize(
    ("body", "status", "state"),
    [
        (
            "try: 1 / 0\nexcept ArithmeticError:\n  with waypost.start(): pass\n  raise",
            1,
            "finished",
        ),
        ("try: 1 / 0\nexcept ArithmeticError: waypost.start().end(); raise", 1, "finished"),
        ("r = waypost.start()\ntry: 1 / 0\nexcept ArithmeticError: pass", 0, "finished"),
        (
            "r = waypost.start()\ntry: 1 / 0\nexcept Exception: r.end(); sys.exit('bad')",
            1,
            "failed",
        ),
        ("r = waypost.start()\ntry: sys.exit(0)\nfinally: r.end()", 0, "finished"),
        ("r = waypost.start()\ntry: sys.exit(2)\nfinally: r.end()", 2, "failed"),
        ("try: r = waypost.start(); 1 / 0\nexcept Exception: pass\nr.log({'x': 1})", 0, "finished"),
        ("try: r = waypost.start(); 1 / 0\nexcept Exception: pass\nfinally: r.end()", 0, "failed"),
        ("def main(): trial(1); return 4\nsys.exit(main())", 4, "failed"),
    ],
)
def test_only_an_exception_that_ends_the_runs_work_fails_it(place, body, status, state):
    run_script(place, body, status=status)
    assert place.only()["state"] == state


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


def test_without_monitoring_an_uncaught_exception_still_finds_its_run(place):
    script = """
        import sys
        del sys.monitoring  # As before Python 3.12.
        import waypost
        for lr in (1, 2, 0):
            run = waypost.start(name=f"lr{lr}")
            try: run.log({"x": 1 / lr}, step=1)
            finally: lr == 1 or run.end()
        """
    place.python(script, status=1)
    assert_one_crash(place)


@pytest.mark.parametrize(
    ("body", "state"),
    [
        ("install(); run = start(); raise_signal(SIGUSR1)", "preempted"),
        ("run = start(); install(); raise_signal(SIGUSR1)", "preempted"),
        (
            "start(); install(); assert getsignal(SIGUSR1) is signal(SIGUSR1, 1) is print",
            "finished",
        ),
        (
            "try:\n  try: run = start(); 1 / 0\n  finally: run.end()\nexcept Exception: pass",
            "failed",
        ),
    ],
)
def test_without_monitoring_warnings_and_passing_exceptions_are_noticed(place, body, state):
    script = """
        import sys
        del sys.monitoring  # As before Python 3.12.
        from signal import SIGUSR1, getsignal, raise_signal, signal
        from waypost import start
        def install(): signal(SIGUSR1, print)
        """
    place.python(textwrap.dedent(script) + body)
    assert place.only()["state"] == state


def test_printing_works_until_the_interpreter_is_gone(place):
    script = """
        import atexit
        atexit.register(print, "late")
        import waypost
        class Last:
            def __del__(self, print=print): print("last")
        waypost.last = Last()
        run = waypost.start(key=KEY, quiet=True)
        """
    result = place.python(script)
    assert (result.stdout, result.stderr) == ("late\nlast\n", "")
    assert place.output() == "late\n"


def test_a_task_may_hand_its_run_to_the_program(place):
    body = """
        from concurrent.futures import ThreadPoolExecutor
        def set_up():
            global kept
            kept = waypost.start(name="kept")
            kept.log({"x": 1})
        with ThreadPoolExecutor() as pool:
            run = pool.submit(waypost.start, name="returned").result()
            pool.submit(set_up)
        assert waypost.open("returned").state == "running"
        kept.end("preempted")
        """
    run_script(place, body)
    assert states(place) == {"returned": "finished", "kept": "preempted"}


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


def test_the_layer_says_that_it_reuses_the_running_experiment(place):
    result = place.wrapped("import comet_ml\nassert comet_ml.start() is comet_ml.start()")
    assert result.stderr.count("will be reused") == 1


@pytest.mark.parametrize("flags", [{}, {"PYTHONUNBUFFERED": "1"}])
@pytest.mark.parametrize(
    "change",
    [
        "sys.stdout = io.TextIOWrapper(sys.stdout.buffer, line_buffering=True)",
        "sys.stdout = io.TextIOWrapper(sys.stdout.detach())",
        "sys.stdout = codecs.getwriter('utf-8')(sys.stdout.buffer)",
        "sys.stdout = os.fdopen(sys.stdout.fileno(), 'w', 1)",
        "sys.stdout = Tee()",
    ],
)
def test_output_is_kept_once_when_the_program_changes_its_streams(place, change, flags):
    body = f"""
        import codecs, io
        class Tee:
            write = lambda self, text: sys.__stdout__.write(text)
            flush = lambda self: None
        waypost.start(key=KEY)
        print("text é")
        sys.stdout.buffer.write(b"bytes\\n")
        sys.stdout.flush()
        {change}
        print("changed")
        """
    assert run_script(place, body, variables=flags).stdout == "text é\nbytes\nchanged\n"
    assert place.output() == "text é\nbytes\nchanged\n"


@pytest.mark.parametrize(("ending", "has_stdout"), [("pass", False), ("1 / 0", True)])
def test_another_rank_keeps_its_stderr_and_after_a_crash_its_last_stdout(place, ending, has_stdout):
    script = """
        waypost.start(key=KEY)
        for number in range(20_000): print("line", number)
        print("warned", file=sys.stderr)
        """
    launch = {"WORLD_SIZE": 2, "MASTER_ADDR": "node1"}
    place.python("import waypost; waypost.start(key=KEY)", variables={**launch, "RANK": 0})
    second = {**launch, "RANK": 1, "LOCAL_RANK": 1}
    run_script(place, textwrap.dedent(script) + ending, variables=second, status=int(has_stdout))
    logs = place.waypost("logs", KEY, "--rank", 1).stdout
    assert "warned\n" in logs
    assert ("line 19999\n" in logs, "ZeroDivisionError" in logs) == (has_stdout, has_stdout)
    assert "line 100\n" not in logs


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


@pytest.mark.parametrize(
    ("body", "status", "state"),
    [
        ("run = waypost.start(key=KEY)\ntry: next(iter([]))\nfinally: run.end()", 1, "failed"),
        ("def f(): waypost.start(key=KEY); next(iter([]))\ntry: f()\nexcept: pass", 0, "failed"),
        ("try: waypost.start(key=KEY); next(iter([]))\nexcept StopIteration: pass", 0, "finished"),
    ],
)
def test_an_exhausted_iterator_is_a_crash_unless_its_loop_catches_it(place, body, status, state):
    run_script(place, body, status=status)
    assert place.show()["state"] == state
