"""Threads and pools: when their runs end, and what their failures do to a run."""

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


def test_a_crash_of_one_of_several_threads_that_train_leaves_a_doubt(place):
    body = """
        import threading
        run = waypost.start(key=KEY)
        def fold(number):
            for step in range(50): run.log({f"loss{number}": 1 / (number or step - 9)}, step=step)
        for number in 1, 0, 2:
            thread = threading.Thread(target=fold, args=(number,))
            thread.start()
            thread.join()
        """
    run_script(place, body)
    shown = place.show()
    assert (shown["state"], "ZeroDivisionError" in shown["error"]) == ("unknown", True)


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
    ("work", "waits", "score", "state"),
    [
        ("run.log({'x': 1}, step=step)", "pass", True, "unknown"),
        ("run.log({'cpu': 1})", "pass", True, "finished"),
        ("run.log({'x': 1})", "pass", False, "unknown"),
        ("run.log({'x': 1}, step=step)", "items.get()", True, "finished"),
    ],
)
def test_a_daemon_thread_that_trains_may_have_been_cut_off(place, work, waits, score, state):
    body = f"""
        import queue, threading, time
        run, items, ready = waypost.start(key=KEY), queue.Queue(), threading.Event()
        def work():
            for step in range(9):
                if step == 4: ready.set(); {waits}
                {work}
            time.sleep(600)
        threading.Thread(target=work, daemon=True).start()
        ready.wait()
        if {score}: run.log(dict(score=1))
        """
    run_script(place, body)
    assert place.show()["state"] == state
