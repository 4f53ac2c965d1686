"""Threads, children, signals and the many ways in which Python exits."""

import signal
import subprocess
import textwrap

import pytest

from rigs.place import KEY, WITH_PACKAGE, steps

START = "import os, sys, waypost\nrun = waypost.start(key=KEY)\nrun.log({'loss': 1}, 1)\n"


def steps_of(place, name):
    return sorted(point["step"] for point in place.points() if point["name"] == name)


@pytest.mark.parametrize(
    ("ending", "status", "state", "error"),
    [
        ("pass", 0, "finished", None),
        ("sys.exit(0)", 0, "finished", None),
        ("del run; sys.exit(3)", 3, "failed", "exited with status 3"),
        ("1 / 0", 1, "failed", "1 / 0\n"),
        ("sys.excepthook = lambda *_: None; [][1]", 1, "failed", "IndexError: list index"),
        ("os.kill(os.getpid(), 2); input()", -2, "failed", "KeyboardInterrupt"),
        ("with run: raise ValueError('no data')", 1, "failed", "ValueError: no data"),
        ("with run: sys.exit()", 0, "finished", None),
        ("run.end(); run.end('failed'); 1 / 0", 1, "finished", None),
        ("try: 1 / 0\nfinally: run.end()", 1, "failed", "ZeroDivisionError"),
        ("try: 1 / 0\nexcept ArithmeticError: run.end()\n[][1]", 1, "finished", None),
        ("run.end('preempted')", 0, "preempted", None),
        ("os.kill(os.getpid(), 9)", -9, "dead", None),
        ("os._exit(0)", 0, "dead", None),
    ],
)
def test_how_a_program_ends_is_its_runs_state(place, ending, status, state, error):
    place.python(START + ending, status=status, stdin=subprocess.DEVNULL)
    shown = place.show()
    assert (shown["state"], steps_of(place, "loss")) == (state, [1])
    assert error in shown["error"] if error else shown["error"] is None


def test_threads_lose_nothing_and_daemons_do_not_spoil_the_exit(place):
    body = """
        import threading
        def work(name):
            for step in range(1, 2001):
                run.log({name: step, "shared": {name: step}} if step % 2 else {name: step}, step)
        def forever():
            while True:
                run.flush()
                run.log_text("x")
                print("busy", file=open(os.devnull, "w"))
        for _ in range(3):
            threading.Thread(target=forever, daemon=True).start()
        threads = [threading.Thread(target=work, args=(f"t{n}",)) for n in range(4)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
        """
    place.python(START + textwrap.dedent(body))
    assert [steps_of(place, f"t{number}") for number in range(4)] == [steps(1, 2000)] * 4
    assert place.show()["state"] == "finished"


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children_log_for_their_parent_and_do_not_end_it(place, method):
    place.python(
        f"""
        import multiprocessing, waypost
        def work(run, step):
            run.log({{"child": 1}}, step)
        def crash(run):
            work(run, 0)
            run.end("failed")
            raise SystemExit(1)
        if __name__ == "__main__":
            run = waypost.start(key=KEY, mode="create")
            context = multiprocessing.get_context({method!r})
            child = context.Process(target=crash, args=(run,))
            child.start()
            child.join()
            with context.Pool(2) as pool:
                pool.starmap(work, [(run, step) for step in range(1, 21)], chunksize=1)
            assert waypost.open(KEY).state == "running"
            run.log({{"parent": 1}}, 1)
            run.end("finished")
        """
    )
    shown = place.show()
    assert (shown["state"], steps_of(place, "child"), steps_of(place, "parent")) == (
        "finished",
        steps(0, 20),
        [1],
    )
    assert len(shown["attempts"]) <= 4
    assert {one["launch"] for one in shown["attempts"]} == {1}


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_run_that_a_child_starts_ends_with_that_child(place, method):
    place.python(
        f"""
        import multiprocessing, waypost
        def trial(name):
            waypost.start(name=name).log({{"loss": 1}}, 1)
            assert name == "good"
        if __name__ == "__main__":
            for name in ("good", "bad"):
                child = multiprocessing.get_context({method!r}).Process(target=trial, args=(name,))
                child.start()
                child.join()
        """
    )
    assert [place.show(key=name)["state"] for name in ("good", "bad")] == ["finished", "failed"]
    assert 'assert name == "good"' in place.show(key="bad")["error"]


def test_a_signal_handler_may_log_and_end_in_mid_loop(place):
    body = """
        import itertools, signal
        def leave(*_):
            run.log({"last words": 1}, 0)
            run.end("preempted")
            sys.exit(0)
        signal.signal(signal.SIGTERM, leave)
        print(flush=True)
        for step in itertools.count(2):
            run.log({"loss": 1}, step)
        """
    command = place.script(f"KEY = {KEY!r}\n{START}{textwrap.dedent(body)}")
    process = place.spawn(command, WITH_PACKAGE, stdout=subprocess.PIPE)
    process.stdout.readline()
    process.send_signal(signal.SIGTERM)
    assert process.wait() == 0
    logged = steps_of(place, "loss")
    assert (logged, steps_of(place, "last words")) == (steps(1, len(logged)), [0])
    assert place.show()["state"] == "preempted"


def test_what_is_logged_after_the_end_joins_and_is_uploaded(place, comet):
    place.python(START + "run.end()\nrun.log({'loss': 2}, 2)")
    assert (place.show()["state"], comet[KEY].steps()) == ("finished", [1, 2])


def test_ranks_without_a_key_share_one_experiment(place):
    for rank in (1, 0):
        launch = {"RANK": rank, "WORLD_SIZE": 2, "MASTER_ADDR": "node1"}
        place.python("import waypost; waypost.start().log({'loss': 1}, 1)", variables=launch)
    assert [one["rank"] for one in place.only()["metrics"]] == [0, 1]


def test_a_start_adds_no_variable_while_another_thread_may_read_them(place):
    place.python("""
        import os, waypost
        before = set(os.environ)
        waypost.start()
        assert set(os.environ) == before
        """)
