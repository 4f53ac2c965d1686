"""Several runs in one process: each one's state comes from what happened to that run."""

import textwrap

import pytest

from rigs.trials import assert_one_crash, run_script, states

pytestmark = pytest.mark.usefixtures("each_python")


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
    "a coroutine that is given its run": """
        import asyncio
        async def train(run, lr):
            for step in range(3): run.log({"x": step}); await asyncio.sleep(0); 1 / (lr or step - 2)
        async def main(lr):
            run = waypost.start(name=f"lr{lr}")
            await asyncio.gather(train(run, lr), return_exceptions=True)
        for lr in (1, 0, 2): asyncio.run(main(lr))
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
        ("while True:\n  try: step(queue.pop())\n  except IndexError: break", "finished"),
        ("try:\n  for n in 1, 2, 3: step(queue[n - 1])\nexcept IndexError: pass", "failed"),
        ("try:\n  for n in 1, 2: step(n); raise WorkerExitError\nexcept OSError: pass", "failed"),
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
        class WorkerExitError(OSError): pass
        batches, queue = iter([1, 2]), [1, 2]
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


@pytest.mark.parametrize(("in_thread", "state"), [(99, "failed"), (1, "finished")])
def test_a_threads_crash_counts_if_it_did_most_of_the_logging(place, in_thread, state):
    body = f"""
        import threading
        run = waypost.start(key=KEY)
        def work():
            for step in range({in_thread}): run.log(dict(y=step))
            1 / 0
        for step in range(20): run.log(dict(x=step))
        threading.Thread(target=work).start()
        """
    run_script(place, body)
    assert place.show()["state"] == state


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


@pytest.mark.parametrize(("steps", "state"), [(0, "failed"), (3, "finished")])
def test_a_cancelled_task_fails_the_run_only_if_it_was_all_of_the_training(place, steps, state):
    body = f"""
        import asyncio
        run = waypost.start(key=KEY)
        async def endless():
            while True: run.log(dict(y=1)); await asyncio.sleep(0)
        async def main():
            task = asyncio.create_task(endless())
            for step in range({steps}): run.log(dict(x=1))
            for _ in range(3): await asyncio.sleep(0)
            task.cancel()
        asyncio.run(main())
        """
    run_script(place, body)
    assert place.show()["state"] == state


def test_a_second_task_in_one_thread_is_judged_too(place):
    body = """
        from concurrent.futures import ThreadPoolExecutor
        run = waypost.start(key=KEY)
        def train(lr):
            for step in range(50): run.log({"x": step})
            1 / lr
        with ThreadPoolExecutor(1) as pool: pool.map(train, (1, 0))
        """
    run_script(place, body)
    assert place.show()["state"] == "failed"


@pytest.mark.parametrize(
    ("method", "children", "state"),
    [
        ("fork", [(9, 0)], "failed"),
        ("spawn", [(9, 0)], "failed"),
        ("fork", [(9, 1)], "finished"),
        ("fork", [(1, 0)], "finished"),
        ("fork", [(9, 0), (5, 1)], "finished"),
    ],
)
def test_a_childs_crash_counts_if_it_did_the_training(place, method, children, state):
    body = f"""
        import multiprocessing
        def work(run, steps, lr):
            for step in range(steps): run.log(dict(y=step))
            1 / lr
        if __name__ == "__main__":
            run = waypost.start(key=KEY)
            for step in range(3): run.log(dict(x=step))
            for arguments in {children}:
                context = multiprocessing.get_context({method!r})
                child = context.Process(target=work, args=(run, *arguments))
                child.start()
                child.join()
        """
    run_script(place, body)
    shown = place.show()
    assert (shown["state"], "ZeroDivision" in str(shown["error"])) == (state, state == "failed")


def test_so_does_the_crash_of_a_task_in_a_pool_of_processes(place):
    body = """
        from concurrent.futures import ProcessPoolExecutor
        def train(run): run.log({"x": 1}); sys.exit(3)
        if __name__ == "__main__":
            with ProcessPoolExecutor(1) as pool: pool.submit(train, waypost.start(key=KEY))
        """
    run_script(place, body)
    assert place.show()["error"] == "exited with status 3"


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


def test_a_recursion_error_reaches_the_program_and_fails_its_run(place):
    body = """
        from traceback import format_exception
        def deep(): deep()
        def train(): waypost.start(key=KEY); deep()
        try: train()
        except RecursionError as error: assert "_states" not in "".join(format_exception(error))
        """
    run_script(place, body)
    assert "RecursionError" in place.show()["error"]
