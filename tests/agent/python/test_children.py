"""What the end of a child process that logs for its parent does to the run."""

import pytest

from rigs.trials import run_script

pytestmark = pytest.mark.usefixtures("each_python")


@pytest.mark.parametrize(
    ("method", "children", "state"),
    [
        ("fork", [(9, 0)], "failed"),
        ("spawn", [(9, 0)], "failed"),
        ("fork", [(9, 1)], "finished"),
        ("fork", [(1, 0)], "finished"),
        ("fork", [(9, 0), (5, 1)], "unknown"),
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
    assert (shown["state"], "ZeroDivision" in str(shown["error"])) == (state, state != "finished")


def test_so_does_the_crash_of_a_task_in_a_pool_of_processes(place):
    body = """
        from concurrent.futures import ProcessPoolExecutor
        def train(run): run.log({"x": 1}); sys.exit(3)
        if __name__ == "__main__":
            with ProcessPoolExecutor(1) as pool: pool.submit(train, waypost.start(key=KEY))
        """
    run_script(place, body)
    assert place.show()["error"] == "exited with status 3"


CHILDREN = """
import multiprocessing, time
from concurrent.futures import ProcessPoolExecutor
def log(run, count, name="x", has_steps=True):
    for step in range(count): run.log({name: 1}, step=step if has_steps else None)
def die(run, count=9, name="x"): log(run, count, name); os.kill(os.getpid(), 9)
def crash(run): log(run, 5); 1 / 0
def hang(run, name, has_steps): log(run, 50, name, has_steps); ready.set(); time.sleep(600)
def batches(run):
    while True: log(run, 50); yield
def serve(run, items):
    while True: item = items.get(); log(run, 9); item and hang(run, "x", True); items.task_done()
def answer(run, pipe):
    while True: pipe.recv(); log(run, 9); pipe.send(1)
def report(run, pipe):
    while pipe.recv():
        for epoch in range(9): log(run, 9); pipe.send(epoch); time.sleep(600)
def sleep(run): time.sleep(600)
def in_pool(pool):
    result = pool.apply_async(hang, (run, "x", True))
    ready.wait()
    return result
def child(work, *arguments, method="fork", **options):
    context = multiprocessing.get_context(method)
    made = context.Process(target=work, args=(run, *arguments), **options)
    made.start()
    return made
if __name__ == "__main__":
    multiprocessing.set_start_method("fork")
    run, ready = waypost.start(key=KEY), multiprocessing.Event()
    items, (here, there) = multiprocessing.JoinableQueue(), multiprocessing.Pipe()
"""


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("child(die).join()", "was killed"),
        ("log(run, 3, 'y'); child(die, method='spawn').join()", "was killed"),
        ("child(die, daemon=True).join(); log(run, 1, 'score')", "was killed"),
        ("child(log, 99).join(); child(die).join()", "was killed"),
        ("child(die).join(); child(log, 2, 'score').join()", "was killed"),
        ("child(log, 99).join(); child(crash).join()", "ZeroDivisionError"),
        ("child(hang, 'cpu', False, daemon=True); ready.wait(); child(die).join()", "was killed"),
        (
            "one = child(die); multiprocessing.connection.wait([one.sentinel]); one.terminate()",
            "was killed",
        ),
        ("child(log, 99, 'fold0').join(); child(die, 9, 'fold1').join()", "was killed"),
        ("child(die, daemon=True).join(); log(run, 2, 'memory', False)", "was killed"),
        ("child(die, 0).join()", "killed by signal 9 before anything was trained"),
        ("child(die, 0, method='forkserver').join()", "killed by signal 9"),
        ("child(lambda run: 1 / 0).join(); log(run, 1)", "exited with status 1"),
        ("child(die, 0).join(); log(run, 3)", None),
        ("child(die, 0).join(); child(log, 1).join()", None),
        (
            "one = child(hang, 'cpu', False); ready.wait(); log(run, 1); one.kill(); one.join()",
            None,
        ),
        (
            "with ProcessPoolExecutor(1) as p: p.submit(log, run, 9); p.submit(die, run)",
            "was killed",
        ),
        ("child(serve, items, daemon=True); items.put(0); items.put(0); items.join()", None),
        ("one = child(answer, there); here.send(1); here.recv(); one.kill()", None),
        ("child(answer, there, method='spawn', daemon=True); here.send(1); here.recv()", None),
        ("with multiprocessing.Pool(1) as p: p.map(abs, [1])", None),
        ("child(sleep, daemon=True); log(run, 1)", None),
        ("os.wait() if os.fork() else die(run)", "was killed"),
        ("os.wait() if os.fork() else (log(run, 9), os._exit(3))", "exited with status 3"),
        ("os.wait() if os.fork() else (log(run, 9), os._exit(0))", None),
        ("child(die).join(); run.end('finished')", None),
        ("log(run, 20, 'y'); child(die).join()", None),
        ("log(run, 1); child(hang, 'cpu', False, daemon=True); ready.wait()", None),
        ("log(run, 3); one = child(hang, 'cpu', False); ready.wait(); one.kill()", None),
        ("with multiprocessing.Pool(2) as p: p.starmap(log, [(run, 9)] * 3)", None),
        ("with multiprocessing.get_context('spawn').Pool(1) as p: p.apply(log, (run, 9))", None),
        ("child(lambda run: next(globals().setdefault('kept', batches(run)))).join()", None),
    ],
)
def test_a_child_that_is_cut_short_fails_the_run_if_it_did_the_training(place, body, error):
    run_script(place, f"{CHILDREN}    {body}")
    shown = place.show()
    assert shown["state"] == ("failed" if error else "finished")
    assert error in shown["error"] if error else shown["error"] is None
    assert not {"task", "child_ends"} & set(shown["details"])


@pytest.mark.parametrize(
    "body",
    [
        "one = child(hang, 'x', True); ready.wait(); one.join(0); one.terminate()",
        "one = child(hang, 'x', True, daemon=True); ready.wait(); one.join(0)",
        "with multiprocessing.Pool(1) as p: in_pool(p).wait(0)",
        "one = child(hang, 'x', True); ready.wait(); log(run, 3, 'y'); one.terminate()",
        "child(hang, 'x', True, daemon=True); ready.wait()",
        "child(hang, 'x', True, daemon=True); ready.wait(); run.end()",
        "with multiprocessing.Pool(1) as p: in_pool(p)",
        "child(die).join(); child(log, 5).join()",
        "log(run, 3); child(hang, 'cpu', True, daemon=True); ready.wait()",
        "child(hang, 'x', False, daemon=True); ready.wait()",
        "child(serve, items, daemon=True); items.put(0); items.put(1); ready.wait()",
        "one = child(report, there); here.send(1); here.recv(); one.terminate()",
        "child(lambda run: (log(run, 9), ready.set(), items.get()), daemon=True); ready.wait()",
        "child(sleep, daemon=True)",
        "with multiprocessing.Pool(1) as p: p.apply_async(sleep, (run,))",
    ],
)
def test_a_child_that_may_have_been_cut_short_leaves_a_doubt(place, body):
    said = run_script(place, f"{CHILDREN}    {body}").stderr
    shown = place.show()
    assert shown["state"] == "unknown"
    assert said.count(f"the run's state is unknown: {shown['error']}") == 1


def test_a_run_goes_on_while_its_child_trains(place):
    body = """
    one = child(hang, "x", True)
    ready.wait()
    run.end()
    state = waypost.open(KEY).state
    one.kill()
    print(state)
    """
    assert run_script(place, CHILDREN + body).stdout == "running\n"
    assert place.show()["state"] == "failed"
