"""A training loop that catches an exception may skip a batch, stop for it, or stall."""

import pytest

from rigs.trials import run_script

pytestmark = pytest.mark.usefixtures("each_python")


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
def quiet(epoch):
    try: return loss_of(epoch)
    except ZeroDivisionError: return None
def log_all(step):
    try:
        for n in 2, 1, 0: run.log({f"norm{n}": 1 / n}, step=step)
    except ZeroDivisionError: pass
def careful_step(epoch):
    try: run.log({"x": loss_of(epoch)}, step=epoch); return True
    except ZeroDivisionError: return False
"""


@pytest.mark.parametrize(
    ("loop", "block", "handler", "rest", "state"),
    [
        ("range(5)", "epoch_loop(e)", "ok = False", "if not ok: break", "failed"),
        ("range(5)", "ok = False; epoch_loop(e); ok = True", "pass", "if not ok: break", "failed"),
        ("range(5)", "ok and epoch_loop(e)", "ok = False", "pass", "unknown"),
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
        ("0, 2, 1, 0, 2", "LOG", "errors += 1", "if errors > 1: break", "unknown"),
        ("range(5)", "pass", "pass", "if not careful(e): break", "failed"),
        ("range(5)", "pass", "pass", "ok = careful_step(e)\n if not ok: break", "failed"),
        ("range(5)", "LOG if e < 2 else 0", "pass", "if quiet(e) is None: break", "failed"),
        ("range(5)", "pass", "pass", "x = quiet(e)\n if not x: break\n LOG", "failed"),
        ("0, 1, 2, 2, 2", "e < 2 and LOG", "pass", "quiet(e)", "finished"),
        ("0, 1, 3", "LOG", "pass", "if quiet(2) == 1: break", "finished"),
        ("0, 1, 3", "LOG", "pass", "log_all(e)", "finished"),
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
        ("0, 2, 2, 0", "LOG", "errors += 1; run.log({'n': 1})", "if errors > 1: break", "unknown"),
        (
            "0, 1, 2, 3",
            "loss_of(e)",
            "errors += 1",
            "e < 2 and LOG\n if errors > 8: break",
            "finished",
        ),
        ("range(3)", "epoch_loop(e)", "errors += 1", "if errors > 1: break", "unknown"),
        ("range(3)", "LOG", "ok = False", "if not ok and e > 8: break", "unknown"),
        ("0, 1, 3", "LOG; score = 1 / 0", "score = 0", "if score > 1: break", "finished"),
    ],
)
def test_a_handler_may_stop_the_training_by_a_flag(place, loop, block, handler, rest, state):
    body = f"for e in {loop}:\n try: {block}\n except ZeroDivisionError: {handler}\n {rest}"
    body = body.replace("SUMMARY", "for name in 'abc': run.log({name: 1})")
    run_script(place, STOPPING + body.replace("LOG", "run.log({'x': loss_of(e)}, step=e)"))
    shown = place.show()
    assert (shown["state"], "ZeroDivision" in str(shown["error"])) == (state, state != "finished")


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


@pytest.mark.parametrize("test", ["batch < 99", "batch < 99 and run", "True"])
@pytest.mark.parametrize(
    ("handler", "state"), [("pass", "finished"), ("continue", "finished"), ("break", "failed")]
)
def test_a_while_loop_skips_batches_as_a_for_loop_does(place, test, handler, state):
    body = f"""
        run, batch, batches = waypost.start(key=KEY), 0, iter(range(100))
        while {test}:
            try: loss = 1 / (95 - (batch := next(batches)))
            except ZeroDivisionError: {handler}
            if batch % 10 == 0: run.log(dict(loss=loss), step=batch)
            if batch == 99: break
        """
    run_script(place, body)
    assert place.show()["state"] == state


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


@pytest.mark.parametrize(("raises", "state"), [("n > 50", "unknown"), ("50 < n < 60", "finished")])
def test_a_logging_call_whose_argument_raises_is_no_progress(place, raises, state):
    body = f"""
        run = waypost.start(key=KEY)
        for n in range(99):
            try: run.log(dict(loss=1 / (not {raises})), step=n)
            except ZeroDivisionError: pass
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
        ("step > 200", "continue", 1, "unknown"),
        ("step > 200 or step % 70 == 0", "continue", 10, "unknown"),
        ("True", "continue", 1, "unknown"),
        ("step > 200", "run.log({'skipped': 1}); continue", 1, "unknown"),
        ("step % 50 == 0", "run.log({'skipped': 1}); continue", 1, "finished"),
        ("200 < step < 300", "continue", 1, "finished"),
        ("step > 388", "continue", 1, "finished"),
        ("step % 7 == 3", "continue", 100, "finished"),
        ("step > 1", "pass", 100, "unknown"),
        ("step > 210", "pass", 1, "unknown"),
    ],
)
def test_a_loop_that_ends_with_nothing_but_exceptions_is_in_doubt(
    place, raises, handler, every, state
):
    run_script(place, SKIPPING.format(raises=raises, handler=handler, every=every))
    assert place.only()["state"] == state
