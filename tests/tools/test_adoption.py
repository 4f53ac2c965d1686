"""`waypost run`: agreeing with the runs inside it on one experiment."""

import json
import subprocess

import pytest

from rigs.place import KEY, OTHER_KEY, PYTHON, WAYPOST, files_in, wait_until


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
    program = f"{WAYPOST} run -- {PYTHON}" if has_a_wrapper_each else PYTHON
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
    wrapper = place.spawn_wrapped(
        """
        import sys, waypost
        print(flush=True)
        sys.stdin.read()
        waypost.start(online=False, capture=False)
        print("private")
        """,
    )
    wrapper.stdout.readline()
    assert "waits until the program logs" in place.waypost("upload", status=1).stderr
    wrapper.communicate()
    shown = place.only()
    assert (comet.experiments, shown["details"]) == ({}, {})
    assert "private" not in place.output(shown["key"])


def test_an_evaluator_of_another_experiment_does_not_draw_the_training_there(place):
    place.script("import waypost\nwaypost.start().log({'loss': 1}, 1)")
    evaluate = f"{WAYPOST} log --key {OTHER_KEY} score=1"
    place.waypost("run", "--", "sh", "-c", f"echo alone; {evaluate}")
    assert (place.only()["key"], "alone" in place.output(OTHER_KEY)) == (OTHER_KEY, True)
    place.waypost("run", "--key", KEY, "--", "sh", "-c", f"{evaluate}; {PYTHON} train.py")
    assert [point["name"] for point in place.points()] == ["loss"]


def test_the_wrappers_key_holds_for_all_ranks_and_through_an_elastic_restart(place):
    place.script("import comet_ml, sys\ncomet_ml.start().log_metric('loss', 1, int(sys.argv[1]))")
    starts = [(0, 1), (0, 0), (1, 0), (1, 1), (1, 0)]
    script = "; ".join(
        f"TORCHELASTIC_RESTART_COUNT={restart} RANK={rank} {PYTHON} train.py {step}"
        for step, (restart, rank) in enumerate(starts)
    )
    place.waypost("run", "--key", KEY, "--", "sh", "-c", script, variables={"MASTER_ADDR": "node1"})
    logged = sorted((point["step"], point["rank"]) for point in place.points())
    assert (logged, len(place.keys())) == ([(0, 1), (1, 0), (2, 0), (3, 1)], 2)


def test_a_first_try_that_never_logged_does_not_decide_the_project(place):
    place.wrapped("import absent", "--key", KEY, status=1)
    place.wrapped("import waypost\nwaypost.start('lm', key=KEY, mode='create')", "--key", KEY)
    assert (place.only()["project"], place.only()["state"]) == ("lm", "finished")


def test_another_nodes_wrapper_respects_the_programs_choices(place, comet):
    other = place.spawn(
        [WAYPOST, "run", "--key", KEY, "--", "cat"], {"SLURM_PROCID": 1}, stdin=subprocess.PIPE
    )
    wait_until(lambda: list(place.store.glob("joins/*/run.json")))
    place.wrapped("import waypost\nwaypost.start('lm', online=False, capture=False)", "--key", KEY)
    other.communicate()
    assert (place.only()["project"], place.only()["details"], comet.requests) == ("lm", {}, [])


@pytest.mark.parametrize(
    "start",
    [
        "os.environ['COMET_API_KEY'] = secret; waypost.start(online=False)",
        "waypost.start().end(); waypost.start(api_key=secret, online=False)",
    ],
)
def test_an_api_key_that_the_wrapper_does_not_know_is_masked_from_the_first_line(place, start):
    script = f"""
        import os, time, waypost
        secret = "top" + "secret"
        print("before", secret)
        time.sleep(0.3)
        {start}
        os.system(f"echo after {{secret}}")
        """
    place.wrapped(script, "--key", KEY)
    lines = [line for line in place.output().splitlines() if "waypost:" not in line]
    assert lines == ["before *********", "after *********"]
    assert not any(b"topsecret" in data for data in files_in(place.store).values())
    assert (place.show()["state"], place.show()["problems"]) == ("finished", [])


def test_a_logger_finds_the_checkpoint_of_the_wrappers_key_but_a_later_trial_does_not(place):
    script = """
        import waypost
        from waypost._frameworks import last_checkpoint
        print(bool(last_checkpoint({}, None)))
        with waypost.start().checkpoint(1) as folder:
            (folder / "weights").touch()
        print(bool(last_checkpoint({}, None)))
        """
    printed = [place.wrapped(script, "--key", KEY).stdout.split() for _ in range(2)]
    assert printed == [["False", "False"], ["True", "False"]]


@pytest.mark.parametrize("has_same_command", [True, False])
def test_the_same_command_after_a_crash_resumes_the_wrappers_key(place, has_same_command):
    place.script("""
        import os, comet_ml
        comet_ml.start()
        if not os.path.exists("tried"):
            os.mkdir("tried")
            raise ValueError
        """)
    line = f"{PYTHON} train.py || {PYTHON} train.py {'' if has_same_command else '--lr=2'}"
    place.waypost("run", "--key", KEY, "--", "sh", "-c", line)
    expected = ("finished", 1) if has_same_command else ("failed", 2)
    assert (place.show()["state"], len(place.keys())) == expected


@pytest.mark.parametrize("starting_ranks", ["0", "0123"])
def test_the_wrappers_of_several_nodes_share_one_experiment(place, starting_ranks):
    place.script(f"""
        import os, pathlib, time, waypost
        rank = os.environ["RANK"]
        if rank in {starting_ranks!r} and waypost.start().is_resumed:
            print("resumed")
        os.write(1, f"rank {{rank}}\\n".encode())
        pathlib.Path(f"ready{{rank}}").touch()
        while len(list(pathlib.Path().glob("ready*"))) < 4:
            time.sleep(0.02)
        """)
    workers = f"""
        export MASTER_ADDR=n1 WORLD_SIZE=4
        for i in 0 1; do LOCAL_RANK=$i RANK=$((2 * SLURM_PROCID + i)) {PYTHON} train.py & done; wait
        """
    step = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0}
    nodes = [
        place.spawn([WAYPOST, "run", "--", "sh", "-c", workers], {**step, "SLURM_PROCID": node})
        for node in (0, 1)
    ]
    assert [node.wait() for node in nodes] == [0, 0]
    shown = place.only()
    ranks = [one["rank"] for one in shown["attempts"] if one["role"] == "training"]
    assert (shown["state"], ranks) == ("finished", list(map(int, starting_ranks)))
    printed = place.waypost("logs", shown["key"]).stdout
    assert "rank 3" in printed
    assert "resumed" not in printed
    assert ("[ranks 2-3] rank 3" in printed) == ("2" in starting_ranks)


@pytest.mark.parametrize("is_opening", [False, True])
def test_a_wrapper_spares_the_shared_experiment_that_another_is_about_to_open(place, is_opening):
    """The program raises the flag of another rank's wrapper, and makes its own wrapper move on."""
    script = f"""
        import os, pathlib, waypost
        (shared,) = pathlib.Path(os.environ["WAYPOST_STORE"]).glob("*/experiment.json")
        print(shared)
        if {is_opening}:
            pathlib.Path(os.environ["WAYPOST_RUN"], "opening", "other").mkdir(parents=True)
        waypost.start(key=KEY)
        """
    rank = {"MASTER_ADDR": "node1", "RANK": 0, "WORLD_SIZE": 2}
    shared = place.wrapped(script, variables=rank).stdout.strip()
    assert (place.folder / shared).exists() == is_opening
    assert place.show()["state"] == "finished"
