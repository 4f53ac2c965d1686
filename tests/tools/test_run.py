"""`waypost run`: standing in for a program's streams, signals and status."""

import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest

from rigs.place import KEY, WAYPOST, wait_until

COUNT_SIGNALS = """
    import os, signal, sys
    for number in (signal.SIGUSR1, signal.SIGINT):
        signal.signal(number, lambda number, _: os.write(1, b"%d\\n" % number))
    os.write(1, b"%d\\n" % os.getpid())
    sys.stdin.read()
    """


def is_gone(pid):
    try:
        with open(f"/proc/{pid}/stat") as status:
            return status.read().split()[2] == "Z"
    except OSError:
        return True


def test_any_program_is_tracked_and_its_streams_and_words_are_untouched(place):
    words = ["[a,b]", "--store", "", "--", "ls", "a b"]
    script = 'cat; printf "%s|" "$@"; printf "\\377\\r\\n" >&2; exit 7'
    result = place.waypost(
        *("run", "--project", "lm", "--name", "shell", "--tag", "a", "--"),
        *("sh", "-c", script, "sh", *words),
        input=b"in\n",
        text=False,
        status=7,
    )
    assert result.stdout == b"in\n" + "|".join([*words, ""]).encode()
    assert result.stderr.startswith(b"\xff\r\nwaypost: saved")
    shown = place.only()
    assert (shown["name"], shown["project"], shown["tags"]) == ("shell", "lm", ["a"])
    assert (shown["state"], shown["error"]) == ("failed", "exited with status 7")
    assert shown["details"]["host"]["command"] == ["sh", "-c", script, "sh", *words]
    assert "[a,b]|--store" in place.output("shell")


def test_a_command_that_cannot_run_leaves_nothing(place):
    (place.folder / "plain").write_text("")
    assert "No such file" in place.waypost("run", "--", "absent", status=127).stderr
    assert "Permission denied" in place.waypost("run", "--", "./plain", status=126).stderr
    for words in ([], ["--"], ["python", "train.py"]):
        assert "after two dashes" in place.waypost("run", *words, status=2).stderr
    assert (
        "use output, " in place.waypost("run", "--no-capture", "x", "--", "true", status=1).stderr
    )
    assert not place.store.exists()


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_program_once_whoever_it_is_sent_to(place, send):
    wrapper = place.spawn_wrapped(COUNT_SIGNALS)
    wrapper.stdout.readline()
    for number in (signal.SIGUSR1, signal.SIGINT, signal.SIGUSR1):
        send(wrapper.pid, number)
        assert int(wrapper.stdout.readline()) == number
        # The wrapper takes its signals in order, so it has dealt with that one after this one.
        wait_until(
            lambda: "ShdPnd:\t0000000000000000" in Path(f"/proc/{wrapper.pid}/status").read_text()
        )
    wrapper.terminate()
    assert (wrapper.stdout.read(), wrapper.wait()) == (b"", -signal.SIGTERM)
    assert place.only()["state"] == "preempted"


def test_sigkill_is_passed_on_in_both_directions(place):
    wrapper = place.spawn_wrapped(COUNT_SIGNALS)
    os.kill(int(wrapper.stdout.readline()), signal.SIGKILL)
    assert wrapper.wait() == -signal.SIGKILL
    assert place.only()["error"] == "ended by signal 9 (Killed)"
    wrapper = place.spawn_wrapped(COUNT_SIGNALS)
    program = int(wrapper.stdout.readline())
    wrapper.kill()
    wait_until(lambda: is_gone(program))


def test_a_terminal_stays_a_terminal(place):
    master, terminal = pty.openpty()
    command = place.script("import os; print(os.isatty(1), os.isatty(2))")
    place.run(
        [WAYPOST, "run", "--", *command], capture_output=False, stdout=terminal, stderr=terminal
    )
    assert os.read(master, 11) == b"True True\r\n"
    os.close(master)
    os.close(terminal)


def test_a_reader_that_leaves_stops_the_program_and_a_daemon_holds_up_nothing(place):
    assert place.run(["sh", "-c", f"{WAYPOST} run -- yes | head -1"]).stdout == "y\n"
    daemon = "(while [ ! -e go ]; do sleep 0.1; done; echo late) &"
    wrapper = place.spawn([WAYPOST, "run", "--", "sh", "-c", daemon], stdout=subprocess.PIPE)
    assert wrapper.wait() == 0
    (place.folder / "go").touch()
    assert wrapper.stdout.read() == b"late\n"


@pytest.mark.parametrize("answer", ["sys.exit(0)", "sys.exit(143)", "1 / 0"])
def test_however_a_program_answers_sigterm_it_was_preempted(place, answer):
    script = f"""
        import signal, sys, waypost
        waypost.start()
        signal.signal(signal.SIGTERM, lambda *_: {answer})
        print(flush=True)
        while True:
            signal.pause()
        """
    wrapper = place.spawn_wrapped(script)
    wrapper.stdout.readline()
    os.killpg(wrapper.pid, signal.SIGTERM)
    wrapper.wait()
    assert place.only()["state"] == "preempted"


def test_a_line_that_python_printed_survives_a_kill(place):
    place.wrapped("import os\nprint('last')\nos.kill(os.getpid(), 9)", "--key", KEY, status=-9)
    assert place.output() == "last\n"


def test_a_store_that_does_not_answer_stalls_neither_output_nor_signals(place):
    # Reading the meeting's document blocks, as on a dead server.
    script = """
        import os, sys, time
        home = os.environ["WAYPOST_RUN"] + "/home"
        os.mkdir(home + ".new")
        os.mkfifo(home + ".new/run.json")
        os.rename(home + ".new", home)
        for _ in range(3):
            print("x" * 1_000_000, flush=True)
            time.sleep(0.2)
        print(os.getpid(), flush=True)
        sys.stdin.read()
        """
    wrapper = place.spawn_wrapped(script)
    program = int([wrapper.stdout.readline() for _ in range(4)][-1])
    wrapper.terminate()
    wait_until(lambda: is_gone(program))


def test_a_job_that_exits_with_0_on_the_warning_signal_resumes_after_its_requeue(place):
    script = """
        import os, signal, sys, waypost
        waypost.start()
        signal.signal(signal.SIGUSR1, lambda *_: sys.exit(0))
        print(flush=True)
        while "SLURM_RESTART_COUNT" not in os.environ:
            signal.pause()
        """
    place.variables["SLURM_JOB_ID"] = 3
    wrapper = place.spawn_wrapped(script)
    wrapper.stdout.readline()
    wrapper.send_signal(signal.SIGUSR1)
    assert (wrapper.wait(), place.only()["state"]) == (0, "preempted")
    place.waypost("run", "--", *place.script(script), variables={"SLURM_RESTART_COUNT": 1})
    assert place.only()["state"] == "finished"


@pytest.mark.parametrize(
    ("last", "ending", "state"),
    [
        ("pass", "", "finished"),
        ("if step == 5: break", "", "preempted"),
        ("if step == 99: break", "run.end('finished')", "finished"),
    ],
)
def test_a_training_that_is_known_to_be_complete_overrules_a_warning(place, last, ending, state):
    script = f"""
        import os, signal, time, waypost
        signal.signal(signal.SIGUSR1, lambda number, frame: os.mkdir("warned"))
        run = waypost.start()
        for step in range(9):
            run.log(dict(x=step))
            if step == 2: os.kill(os.getppid(), signal.SIGUSR1)
            while step == 2 and not os.path.exists("warned"): time.sleep(0.01)
            {last}
        {ending}
        """
    place.wrapped(script)
    assert place.only()["state"] == state
