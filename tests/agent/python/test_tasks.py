"""Threads, pools and child processes: when their runs end, and what their failures do to a run."""

import pytest

from rigs.trials import assert_one_crash, run_script, states

pytestmark = pytest.mark.usefixtures("each_python")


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
        ("one = child(hang, 'x', True); ready.wait(); one.join(0); one.terminate()", "was killed"),
        ("one = child(hang, 'x', True, daemon=True); ready.wait(); one.join(0)", "was killed"),
        ("with multiprocessing.Pool(1) as p: in_pool(p).wait(0)", "was killed"),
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
        ("one = child(hang, 'x', True); ready.wait(); log(run, 3, 'y'); one.terminate()", None),
        (
            "one = child(hang, 'cpu', False); ready.wait(); log(run, 1); one.kill(); one.join()",
            None,
        ),
        ("child(hang, 'x', True, daemon=True); ready.wait()", None),
        ("child(hang, 'x', True, daemon=True); ready.wait(); run.end()", None),
        ("with multiprocessing.Pool(1) as p: in_pool(p)", None),
        (
            "with ProcessPoolExecutor(1) as p: p.submit(log, run, 9); p.submit(die, run)",
            "was killed",
        ),
        ("os.wait() if os.fork() else die(run)", "was killed"),
        ("os.wait() if os.fork() else (log(run, 9), os._exit(3))", "exited with status 3"),
        ("os.wait() if os.fork() else (log(run, 9), os._exit(0))", None),
        ("child(die).join(); child(log, 5).join()", None),
        ("child(die).join(); run.end('finished')", None),
        ("log(run, 20, 'y'); child(die).join()", None),
        ("log(run, 3); child(hang, 'cpu', True, daemon=True); ready.wait()", None),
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
