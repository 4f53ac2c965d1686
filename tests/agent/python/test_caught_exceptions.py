"""An exception that the program catches fails a run only if it has ended that run's training."""

import json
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


STOPPING = """
class Trainer: stops = False
trainer, stop, state, errors, ok = Trainer(), __import__("threading").Event(), {}, 0, True
run = waypost.start(key=KEY)
def loss_of(epoch): return 1 / (2 - epoch)
def epoch_loop(epoch):
    for step in range(20): run.log({"x": 1 / (50 - 20 * epoch - step)}, step=20 * epoch + step)
def careful(epoch):
    try: epoch_loop(epoch); return True
    except ZeroDivisionError: return False
def careful_step(epoch):
    try: run.log({"x": loss_of(epoch)}, step=epoch); return True
    except ZeroDivisionError: return False
"""


@pytest.mark.parametrize(
    ("loop", "block", "handler", "rest", "state"),
    [
        ("range(5)", "epoch_loop(e)", "ok = False", "if not ok: break", "failed"),
        ("range(5)", "ok = False; epoch_loop(e); ok = True", "pass", "if not ok: break", "failed"),
        ("range(5)", "ok and epoch_loop(e)", "ok = False", "pass", "failed"),
        (
            "range(5)",
            "x = loss_of(e)",
            "ok = False",
            "run.log({'x': x})\n if not ok: break",
            "failed",
        ),
        ("range(5)", "LOG", "trainer.stops = True", "if trainer.stops and e: break", "failed"),
        ("range(5)", "LOG", "stop.set()", "if stop.is_set(): break", "failed"),
        ("range(5)", "LOG", "state['bad'] = 1", "if state.get('bad'): break", "failed"),
        ("0, 2, 1, 0, 2", "LOG", "errors += 1", "if errors > 1: break", "failed"),
        ("range(5)", "pass", "pass", "if not careful(e): break", "failed"),
        ("range(5)", "pass", "pass", "ok = careful_step(e)\n if not ok: break", "failed"),
        ("range(5)", "epoch_loop(e)", "errors += 1", "if errors > 1: break", "finished"),
        ("range(3)", "LOG", "errors += 1", "if e > 8: break", "finished"),
        ("range(3)", "LOG", "errors += 1", "if errors > 8: raise OSError", "finished"),
        ("range(3)", "LOG", "x = None; continue", "if e > 8: break", "finished"),
        (
            "range(3)",
            "x = loss_of(e)",
            "x = 0",
            "if not x: continue\n LOG\n if e > 8: break",
            "finished",
        ),
        ("range(5)", "ok = False; LOG; ok = True", "pass", "if not ok: break", "failed"),
        ("range(5)", "LOG", "ok = False", "end = not ok or e > 8\n if end: break", "failed"),
        ("range(5)", "epoch_loop(e)", "break", "pass\nSUMMARY", "failed"),
        ("range(5)", "epoch_loop(e)", "ok = False", "if not ok: break\nSUMMARY", "failed"),
        ("range(5)", "epoch_loop(e)", "ok = False", "SUMMARY\n if not ok: break", "failed"),
        ("0, 2, 2, 0", "LOG", "errors += 1; run.log({'n': 1})", "if errors > 1: break", "failed"),
        (
            "0, 1, 2, 3",
            "loss_of(e)",
            "errors += 1",
            "e < 2 and LOG\n if errors > 8: break",
            "finished",
        ),
        ("0, 1, 3", "LOG; score = 1 / 0", "score = 0", "if score > 1: break", "finished"),
    ],
)
def test_a_handler_may_stop_the_training_by_a_flag(place, loop, block, handler, rest, state):
    body = f"for e in {loop}:\n try: {block}\n except ZeroDivisionError: {handler}\n {rest}"
    body = body.replace("SUMMARY", "for name in 'abc': run.log({name: 1})")
    run_script(place, STOPPING + body.replace("LOG", "run.log({'x': loss_of(e)}, step=e)"))
    shown = place.show()
    assert (shown["state"], "ZeroDivision" in str(shown["error"])) == (state, state == "failed")


@pytest.mark.parametrize("rest", ["pass", "run.log({'lr': 1}, step=epoch)"])
def test_so_it_may_before_the_first_logging_call(place, rest):
    body = f"""
        def train_one_epoch(run):
            for step in range(9): run.log(dict(x=1 / step), step=step)
        def train():
            ok = True
            for epoch in range(9):
                try: train_one_epoch(run)
                except ZeroDivisionError: ok = False
                {rest}
                if not ok: break
        run = waypost.start(key=KEY)
        train()
        run.log(dict(seconds=1))
        """
    run_script(place, body)
    assert place.show()["state"] == "failed"


def test_so_it_may_in_a_function_with_a_while_loop(place):
    body = """
        def train():
            step, ok = 0, True
            while ok and step < 99:
                step += 1
                try: run.log({"x": 1 / (50 - step)}, step=step)
                except ZeroDivisionError as error: ok = False
        run = waypost.start(key=KEY)
        train()
        run.log({"seconds": 1})
        """
    run_script(place, body)
    assert place.show()["state"] == "failed"


def test_a_late_batch_that_is_skipped_fails_nothing(place):
    body = """
        def epoch_loop(epoch):
            global skipped
            for batch in range(9):
                try: 1 / (9 * epoch + batch - 22)
                except ZeroDivisionError: skipped += 1
        def train():
            for epoch in range(3):
                epoch_loop(epoch)
                run.log({"x": 1}, step=epoch)
                if skipped > 9: return
        run, skipped = waypost.start(key=KEY), 0
        train()
        """
    run_script(place, body)
    assert place.show()["state"] == "finished"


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


@pytest.mark.parametrize(
    ("training", "later", "state"),
    [
        ("step=step", "run.log({'y': 1 / n})", "finished"),
        ("step=step", "run.log({'y': 1 / 0})", "finished"),
        ("step + 1", "run.log({k: 1 / n for k in 'ab'}, step=last, context='test')", "finished"),
        ("epoch=step", "run.log({'y': 1 / n if n else 1 / 0}, 99)", "finished"),
        ("step=step", "run.log({'y': 1 / n}, step=args.epochs)", "finished"),
        ("step=step", "run.log({'y': 1 / n}, step=EPOCHS, context=f'test{n}')", "finished"),
        ("step=step", "run.log({'y': 1 / n}, step=trainer.step)", "failed"),
        ("step=step", "run.log({'y': 1 / n}, step=n, context='test')", "failed"),
        ("step=step", "run.log({'y': 1 / n}, step=n)", "failed"),
        ("step=step", "run.log({'x': 1 / 0}, last + n)", "failed"),
        ("step=step", "last += 1; run.log({'x': 1 / n}, last)", "failed"),
        ("step=step", "run.log({'y': 1}); tune(run, n)", "failed"),
        ("", "run.log({'y': 1 / n})", "failed"),
    ],
)
def test_a_later_loop_is_training_unless_it_cannot_advance_the_steps(place, training, later, state):
    body = f"""
        class args: epochs = step = 99
        trainer, EPOCHS = args, 99
        def tune(run, n): run.log(dict(x=1 / n), step=200 - n)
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


SKIPPING = """
    run = waypost.start()
    for step in range(1, 391):
        try: loss = 1 / (not ({raises}))
        except ZeroDivisionError: {handler}
        if step % {every} == 0: run.log({{"loss": loss}}, step=step)
    """


@pytest.mark.parametrize(
    ("raises", "handler", "every", "state"),
    [
        ("step > 200", "continue", 1, "failed"),
        ("step > 200 or step % 70 == 0", "continue", 10, "failed"),
        ("200 < step < 300", "continue", 1, "finished"),
        ("step > 388", "continue", 1, "finished"),
        ("step % 7 == 3", "continue", 100, "finished"),
        ("step > 1", "pass", 100, "finished"),
        ("step > 210", "pass", 100, "finished"),
    ],
)
def test_a_loop_that_ends_with_nothing_but_exceptions_has_failed(
    place, raises, handler, every, state
):
    run_script(place, SKIPPING.format(raises=raises, handler=handler, every=every))
    assert [one["state"] for one in json.loads(place.waypost("ls", "--json").stdout)] == [state]


def test_a_long_loop_without_steps_after_a_short_warm_up_is_the_training(place):
    run_script(
        place,
        """
        run = waypost.start()
        for step in range(5): run.log({"rate": 1}, step=step)
        try:
            for batch in range(1000): run.log({"loss": 1 / (300 - batch)})
        except ZeroDivisionError: pass
        """,
    )
    assert [one["state"] for one in json.loads(place.waypost("ls", "--json").stdout)] == ["failed"]
