"""`waypost run`: standing in for a program, and agreeing with it on one experiment."""

import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rigs.place import KEY, OTHER_KEY, WAYPOST, wait_until

COUNT_SIGNALS = """
    import os, signal, sys
    for number in (signal.SIGUSR1, signal.SIGINT):
        signal.signal(number, lambda number, _: os.write(1, b"%d\\n" % number))
    os.write(1, b"%d\\n" % os.getpid())
    sys.stdin.read()
    """


def wrap(place, source, **options):
    command = [WAYPOST, "run", "--", *place.script(source)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return place.spawn(command, start_new_session=True, **pipes, **options)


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
    wrapper = wrap(place, COUNT_SIGNALS)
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
    wrapper = wrap(place, COUNT_SIGNALS)
    os.kill(int(wrapper.stdout.readline()), signal.SIGKILL)
    assert wrapper.wait() == -signal.SIGKILL
    assert place.only()["error"] == "ended by signal 9 (Killed)"
    wrapper = wrap(place, COUNT_SIGNALS)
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


@pytest.mark.parametrize(
    ("wrapper", "start", "key"),
    [
        ([], "waypost.start('lm')", None),
        ([], "waypost.start('lm', key=KEY, mode='create')", KEY),
        (["--key", KEY], "waypost.start('lm', mode='create')", KEY),
        (["--key", KEY], "waypost.start('lm', mode='get')", KEY),
        (["--key", KEY], "waypost.start('lm', key=KEY, mode='create')", KEY),
        (["--key", OTHER_KEY, "--project", "other"], "waypost.start('lm', key=KEY)", KEY),
        (["--project", "lm"], "waypost.start()", None),
    ],
)
def test_the_first_run_adopts_the_experiment_and_no_empty_one_is_left(
    place, comet, wrapper, start, key
):
    script = f"""
        import waypost
        print("before", flush=True)
        run = {start}
        assert not run.is_resumed
        run.log({{"loss": 1}}, 1)
        run.end()
        print("after")
        """
    result = place.wrapped(script, "--tag", "wrapped", *wrapper)
    shown = place.only()
    assert (shown["project"], shown["state"], shown["tags"]) == ("lm", "finished", ["wrapped"])
    assert key in (None, shown["key"])
    assert "stays in the project" not in result.stderr
    (held,) = comet.experiments.values()
    assert (held.project, held.steps()) == ("lm", [1])
    assert [line for line in held.output.splitlines() if "waypost:" not in line] == [
        "before",
        "after",
    ]


def test_a_run_in_another_store_takes_the_wrapper_along(place):
    place.wrapped("import waypost\nprint('hello')\nwaypost.start(key=KEY, store='other')")
    assert place.keys() == []
    assert place.show("--store", "other")["output_pieces"] > 0


def test_a_refused_run_leaves_the_other_experiment_alone(place):
    place.start().steps(1, 1).end()
    place.wrapped("import waypost\nwaypost.start(key=KEY, mode='create')", status=1)
    assert (place.show()["state"], len(place.show()["attempts"])) == ("finished", 1)
    place.wrapped("import waypost\nwaypost.start(key=KEY, mode='create')", "--key", KEY, status=1)
    assert place.show()["state"] == "finished"


def test_a_sweeps_later_runs_make_their_own_and_its_crash_is_not_the_firsts(place):
    script = """
        import waypost
        for number in range(3):
            run = waypost.start(name=f"trial {number}")
            print("in trial", number)
            assert number < 2
            run.end()
        """
    place.wrapped(script, "--key", KEY, status=1)
    listed = json.loads(place.waypost("ls", "--json").stdout)
    assert [one["state"] for one in listed] == ["finished", "finished", "failed"]
    assert (listed[0]["key"], place.output("trial 1")) == (KEY, "in trial 1\n")


def test_the_wrapper_says_how_a_killed_run_ended_until_it_is_resumed(place):
    script = "import os, waypost\nwaypost.start().log({'loss': 1}, 1)\n"
    place.wrapped(script + "os.kill(os.getpid(), 15)", "--key", KEY, status=-15)
    assert place.show()["state"] == "preempted"
    place.wrapped(script, "--key", KEY)
    assert (place.only()["state"], len(place.points())) == ("finished", 1)


def test_a_requeued_job_resumes_without_a_key(place):
    script = "import os, waypost\nwaypost.start()\n"
    script += "if os.environ['SLURM_RESTART_COUNT'] == '0': os.abort()"
    for restart, status in ((0, -6), (1, 0)):
        place.wrapped(
            script, variables={"SLURM_JOB_ID": 7, "SLURM_RESTART_COUNT": restart}, status=status
        )
    assert place.only()["state"] == "finished"


@pytest.mark.parametrize("key", [None, KEY])
@pytest.mark.parametrize("has_a_wrapper_each", [False, True])
def test_the_ranks_of_one_launch_share_it(place, key, has_a_wrapper_each):
    place.script(f"import waypost\nwaypost.start(key={key!r}).log({{'loss': 1}}, 1)")
    program = f"{WAYPOST} run -- {sys.executable}" if has_a_wrapper_each else sys.executable
    launcher = ["sh", "-c", f"for rank in 0 1 2; do RANK=$rank {program} train.py & done; wait"]
    outer = [] if has_a_wrapper_each else [WAYPOST, "run", "--"]
    place.run([*outer, *launcher], {"MASTER_ADDR": "node1", "WORLD_SIZE": 3})
    shown = place.only()
    assert ([one["rank"] for one in shown["metrics"]], shown["state"]) == ([0, 1, 2], "finished")


def test_a_shell_script_logs_without_a_key(place):
    script = (
        f"{WAYPOST} log --step 1 loss=2 && {WAYPOST} ls --json && {WAYPOST} log --step 2 loss=1"
    )
    result = place.waypost("run", "--", "sh", "-c", script)
    assert json.loads(result.stdout)[0]["state"] == "running"
    assert (place.only()["state"], place.only()["metrics"][0]["count"]) == ("finished", 2)


def test_nothing_is_uploaded_before_the_program_has_had_its_say(place, comet):
    wrapper = wrap(
        place,
        """
        import sys, waypost
        print(flush=True)
        sys.stdin.read()
        waypost.start(online=False, capture=False)
        print("private")
        """,
    )
    wrapper.stdout.readline()
    assert "waits until its program logs" in place.waypost("upload", status=1).stderr
    wrapper.communicate()
    shown = place.only()
    assert (comet.experiments, shown["details"]) == ({}, {})
    assert "private" not in place.output(shown["key"])
