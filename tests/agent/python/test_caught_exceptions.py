"""An exception that the program catches fails a run only if it has ended that run's training."""

import textwrap

import pytest

from rigs.trials import assert_one_crash, run_script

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
        ("try: train(1, 2, 0)\nexcept Exception: pass\nfor n in 1, 2, 3: step(n)", "failed"),
        ("try: train(1, 2, 0)\nexcept Exception: run.end('finished')", "finished"),
        ("train(*range(1, 99))\ntry: tune()\nexcept Exception: pass", "unknown"),
        ("run.log({'size': 1})\ntry: model = 1 / 0; fit(run)\nexcept Exception: pass", "unknown"),
        ("import math\ntry: math.log(0)\nexcept ValueError: pass", "finished"),
        ("for n in 1, 0:\n try:\n  with open(os.devnull): train(1, n)\n except: pass", "unknown"),
        ("for n in 0, 1:\n try: train(1, 2, n)\n except: pass", "finished"),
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


def test_a_recursion_error_reaches_the_program_and_fails_its_run(place):
    body = """
        from traceback import format_exception
        def deep():
            try: deep()
            except OSError: pass
        def train(): waypost.start(key=KEY); deep()
        try: train()
        except RecursionError as error: assert "_states" not in "".join(format_exception(error))
        """
    run_script(place, body)
    assert "RecursionError" in place.show()["error"]


def test_a_monitor_that_logs_on_does_not_hide_a_crash(place):
    body = """
        import queue, threading
        run, requests = waypost.start(key=KEY), queue.Queue()
        def monitor():
            while True: run.log({"memory": requests.get()}); requests.task_done()
        def measure(): requests.put(1); requests.join()
        threading.Thread(target=monitor, daemon=True).start()
        try:
            for step in range(9): run.log({"x": 1 / (5 - step)}, step=step); measure()
        except ZeroDivisionError: pass
        measure(), measure()
        """
    run_script(place, body)
    assert place.show()["state"] == "failed"


def test_a_retry_counts_although_its_logging_call_was_not_among_the_first(place):
    body = """
        run = waypost.start(key=KEY)
        for step in range(50): run.log({"warm-up": 1})
        def train(lr):
            for step in range(9): run.log({"x": 1 / (lr or step - 5)})
        try: train(0)
        except ZeroDivisionError: train(1)
        """
    run_script(place, body)
    assert place.show()["state"] == "finished"
