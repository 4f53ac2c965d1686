"""The training may be lost while the logging goes on as usual, or comes only afterwards."""

import textwrap

import pytest

from rigs.trials import run_script

pytestmark = pytest.mark.usefixtures("each_python")

PARTS = """
def compute(epoch, batch): return 1 / (not ({raises}))
def optional(): raise ArithmeticError
"""
EPOCHS = {
    "inline": """
        def train(run):
            for epoch in range(4):
                total = 0
                for batch in range(8):
                    try: loss = compute(epoch, batch)
                    except ArithmeticError as error:
                        print("skipping", error)
                        continue
                    total += loss
                run.log({"loss": total / 8}, epoch=epoch)
        """,
    "a busy handler": """
        def train(run):
            bad = set()
            for epoch in range(4):
                for batch in range(8):
                    try: loss = compute(epoch, batch)
                    except ArithmeticError as error:
                        bad.add(str(error).lower())
                        sorted(bad)
                run.log({"bad": len(bad)}, epoch=epoch)
            for batch in (test_loader := range(4)):
                loss = compute(9, 0) if not bad else 0
                run.log({"test": loss})
        """,
    "a test afterwards": """
        def train(run):
            for epoch in range(4):
                for batch in range(8):
                    try: loss = compute(epoch, batch)
                    except ArithmeticError: continue
                run.log({"epoch": epoch}, epoch=epoch)
            for batch in range(4):
                loss = abs(batch)
                run.log({"test/loss": loss}, step=batch)
        """,
    "suppress": """
        from contextlib import suppress
        def train(run):
            for epoch in range(4):
                total = 0
                for batch in range(8):
                    with suppress(ArithmeticError):
                        loss = compute(epoch, batch)
                        total += loss
                run.log({"loss": total}, epoch=epoch)
        """,
    "function": """
        def one_epoch(epoch):
            losses, batch = [], 0
            while batch < 8:
                batch += 1
                try: losses.append(compute(epoch, batch - 1))
                except ArithmeticError: pass
            return {"loss": sum(losses), "batches": len(losses)}
        def train(run):
            for epoch in range(4):
                for name, value in one_epoch(epoch).items(): run.log({name: value}, epoch=epoch)
        """,
    "helper": """
        def safely(epoch, batch):
            try: return compute(epoch, batch)
            except ArithmeticError: return float("nan")
        def one_epoch(epoch):
            for batch in range(8):
                loss = safely(epoch, batch)
            return loss
        def train(run):
            for epoch in range(4): run.log({"loss": one_epoch(epoch)}, epoch=epoch)
        """,
    "named step": """
        def step(epoch, batch): return compute(epoch, batch)
        def train(run):
            for epoch in range(4):
                total = 0
                for batch in range(8):
                    try: total += step(epoch, batch)
                    except ArithmeticError: continue
                run.log({"mean": total / 8}, epoch=epoch)
        """,
}


@pytest.mark.parametrize("shape", EPOCHS)
@pytest.mark.parametrize(
    ("raises", "state"),
    [
        ("True", "unknown"),
        ("8 * epoch + batch > 18", "unknown"),
        ("batch == 7", "finished"),
        ("batch % 2", "finished"),
        ("epoch == 1", "finished"),
        ("epoch == 2 or batch == 7", "finished"),
    ],
)
def test_epochs_may_log_their_means_although_each_batch_fails(place, shape, raises, state):
    engine = PARTS.format(raises=raises) + textwrap.dedent(EPOCHS[shape])
    (place.folder / "engine.py").write_text(engine)
    run_script(
        place, "sys.path.insert(0, '.')\nimport engine\nengine.train(waypost.start(key=KEY))"
    )
    shown = place.show()
    assert (shown["state"], "ZeroDivision" in str(shown["error"])) == (state, state == "unknown")


@pytest.mark.parametrize(
    ("raises", "state"),
    [
        ("phase == 'train' and batch % 4 == 3", "unknown"),
        ("phase == 'train'", "unknown"),
        ("epoch == 1 and batch == 3", "finished"),
    ],
)
def test_only_some_passes_may_reach_the_work_that_always_fails(place, raises, state):
    accumulates = "% 4" in raises
    body = f"""
        class loss:
            def backward(): return 1 / (not ({raises}))
        run = waypost.start(key=KEY)
        for epoch in range(4):
            for phase in {("train",) if accumulates else ("train", "val")}:
                for batch in range(16):
                    try:
                        if batch % 4 == 3 or {not accumulates}:
                            loss.backward()
                    except ArithmeticError: continue
            run.log(dict(x=1), epoch=epoch)
        """
    run_script(place, body)
    assert place.show()["state"] == state


@pytest.mark.parametrize(
    "batch",
    [
        "loss = compute(0, 0)\ntry: memory = optional()\nexcept ArithmeticError: memory = 0",
        "loss = compute(0, 0)\ntry: perplexity = optional() ** loss\nexcept ArithmeticError: pass",
        "try: val_loss = optional()\nexcept ArithmeticError: pass\nloss = compute(0, 0)",
        "try: loss = optional()\nexcept ArithmeticError: loss = compute(0, 0)",
        "try: x = {}[batch]\nexcept KeyError: x = 0\nloss = compute(0, x)",
        "loss = compute(0, 0)\nfor old in 'abcd':\n try: os.remove(old)\n except OSError: continue",
        "for n in 0, 0, 0, 1:\n try: loss = 1 / n; break\n except ArithmeticError: continue",
    ],
)
def test_optional_work_and_fallbacks_may_fail_in_each_batch(place, batch):
    body = f"""
run = waypost.start(key=KEY)
for epoch in range(3):
    total_loss = 0
    for batch in range(5):
{textwrap.indent(batch, " " * 8)}
        total_loss += loss
    run.log(dict(loss=total_loss), epoch=epoch)
"""
    run_script(place, "import os" + PARTS.format(raises="False") + body)
    assert place.show()["state"] == "finished"


COLLECTING = """
run, losses = waypost.start(key=KEY), []
def collect(n):
    for step in range(20):
        loss = 1 / (n - step)
        losses.append(loss)
def evaluate():
    for batch in range(20):
        loss = 1 / (5 - batch)
class Model:
    def fit(self): raise ArithmeticError
"""


@pytest.mark.parametrize(
    ("body", "state"),
    [
        ("try: collect(9)\nexcept ArithmeticError: pass\nREPLAY", "unknown"),
        ("try: collect(9)\nexcept ArithmeticError: pass\nrun.log({'n': len(losses)})", "unknown"),
        (
            "try:\n for n in range(20): losses.append(1 / (9 - n))\nexcept ArithmeticError: pass\n"
            "for n in range(len(losses)): run.log({'loss': losses[n]}, step=n)",
            "unknown",
        ),
        ("try: Model().fit()\nexcept ArithmeticError: pass\nrun.log({'seconds': 1})", "unknown"),
        ("for n in 99, 9:\n try: collect(n)\n except ArithmeticError: pass\nREPLAY", "unknown"),
        ("for n in 9, 99:\n try: collect(n)\n except ArithmeticError: pass\nREPLAY", "finished"),
        ("try: collect(99)\nexcept ArithmeticError: pass\nREPLAY", "finished"),
        ("try: collect(9)\nexcept ArithmeticError: collect(99)\nREPLAY", "finished"),
        ("try: collect(9)\nexcept ArithmeticError: pass\nTRAINING", "finished"),
        ("collect(99)\ntry: evaluate()\nexcept ArithmeticError: pass\nREPLAY", "finished"),
        ("TRAINING\ntry: evaluate()\nexcept ArithmeticError: pass", "finished"),
        ("TRAINING\ntry: Model().fit()\nexcept ArithmeticError: pass", "finished"),
        ("try: collect(9)\nexcept ArithmeticError: pass\nrun.end('finished')", "finished"),
    ],
)
def test_a_loop_may_crash_before_its_losses_are_logged(place, body, state):
    body = body.replace("REPLAY", "for n, loss in enumerate(losses): run.log({'x': loss}, step=n)")
    body = body.replace("TRAINING", "for n in range(9): run.log({'x': 1}, step=n)")
    run_script(place, COLLECTING + body)
    assert place.show()["state"] == state


FEEDING = """
import concurrent.futures, multiprocessing, threading
batches = multiprocessing.Queue()
def {name}():
    try:
        for n in range(20): batches.put(1 / ({bad} - n))
    {handler}
    finally: batches.put(None)
run = waypost.start(key=KEY)
{start}
for step, batch in enumerate(iter(batches.get, None)): run.log(dict(x=batch), step=step)
{wait}
"""
FEEDERS = {
    "thread": ("feeder = threading.Thread(target={name}); feeder.start()", "feeder.join()"),
    "pool": ("(pool := concurrent.futures.ThreadPoolExecutor()).submit({name})", "pool.shutdown()"),
    "process": (
        "feeder = multiprocessing.get_context('fork').Process(target={name}); feeder.start()",
        "feeder.join()",
    ),
}


@pytest.mark.parametrize(
    ("feeder", "name", "bad", "handler", "state"),
    [
        ("thread", "read", 9, "", "unknown"),
        ("thread", "read", 9, "except ArithmeticError: pass", "unknown"),
        ("thread", "read", 99, "", "finished"),
        ("thread", "monitor", 9, "", "finished"),
        ("pool", "read", 9, "", "unknown"),
        ("process", "read", 9, "", "unknown"),
        ("process", "read", 9, "except ArithmeticError: pass", "unknown"),
        ("process", "read", 99, "", "finished"),
    ],
)
def test_the_source_of_the_data_may_crash(place, feeder, name, bad, handler, state):
    start, wait = FEEDERS[feeder]
    start = start.format(name=name)
    run_script(place, FEEDING.format(name=name, bad=bad, handler=handler, start=start, wait=wait))
    assert place.show()["state"] == state


def test_feeders_that_are_stopped_leave_no_descriptors_open(place):
    body = """
        import multiprocessing, os
        def read(batches):
            while True: batches.put(1)
        run, forking, counts = waypost.start(key=KEY), multiprocessing.get_context("fork"), []
        for epoch in range(8):
            (feeder := forking.Process(target=read, args=[forking.Queue(2)])).start()
            feeder.terminate(); feeder.join()
            run.log(dict(x=1), epoch=epoch)
            counts.append(len(os.listdir("/proc/self/fd")))
        assert counts[-1] - counts[1] < 6, counts
        """
    run_script(place, body)
    assert place.show()["state"] == "finished"


def test_a_thread_that_feeds_nothing_may_crash(place):
    body = """
        import threading
        run = waypost.start(key=KEY)
        (thread := threading.Thread(target=lambda: 1 / 0)).start()
        thread.join()
        for step in range(9): run.log(dict(x=1), step=step)
        """
    assert "ZeroDivisionError" in run_script(place, body).stderr
    assert place.show()["state"] == "finished"
