"""The state is the truth, whoever else writes to the experiment and whatever the clocks say."""

import pytest

from rigs.place import BUILD, KEY, PYTHON, WITH_PACKAGE, steps
from rigs.second_reader import rewrite_journal

JOB = {"SLURM_JOB_ID": 3}
HOUR = 3600


def shifted(seconds):
    library = BUILD / "tests" / "libshifted_clock.so"
    return {"LD_PRELOAD": library, "CLOCK_SHIFT_SECONDS": seconds}


def move_to_another_host(place, minutes_ago=0):
    journal = next((place.store / KEY).glob("*.journal"))
    rewrite_journal(journal, older_by_ms=60_000 * minutes_ago, machine="elsewhere")


def state(place):
    return place.show()["state"]


@pytest.mark.parametrize(("other", "worst"), [("finished", "unknown"), ("preempted", "preempted")])
def test_a_doubt_on_one_rank_outweighs_only_success(place, other, worst):
    ranks = [place.start({"MASTER_ADDR": "node1", "RANK": rank}) for rank in (0, 1)]
    ranks[0].end(state=other)
    ranks[1].end(state="unknown")
    assert state(place) == worst


@pytest.mark.parametrize(("first", "second"), [(JOB, JOB | {"SLURM_RESTART_COUNT": 1}), ({}, {})])
def test_a_process_that_wakes_after_its_successor_has_no_say(place, first, second):
    old = place.start(first).steps(1, 1).checkpoint(1)
    with old.stopped():
        new = place.start(second)
        new.resume()
        new.steps(2, 2).end()
    old.steps(9, 9).checkpoint(9).end(state="failed", reason="too late")
    assert (state(place), place.read()["steps"]) == ("finished", [1, 2])
    assert place.start().resume() == 1


def test_a_second_job_that_resumes_by_mistake_and_is_stopped_hides_no_later_point(place):
    first = place.start().steps(1, 1).checkpoint(1)
    second = place.start()
    second.resume()
    second.steps(2, 2).kill()
    first.steps(2, 9).end()
    assert place.read()["steps"] == steps(1, 9)


@pytest.mark.parametrize("score", ["test/accuracy", "accuracy"])
def test_scoring_a_run_does_not_finish_it(place, score):
    run = place.start()
    for step in range(5):
        run.log({"loss": 1, "accuracy": 0.5}, step=step)
    run.end(state="preempted")
    for _ in range(2):
        place.start().log({score: 0.9}).end()
        assert state(place) == "preempted"
    place.start().log({"loss": 1, "accuracy": 0.6}, step=5).end()
    assert state(place) == "finished"


def test_a_resume_that_finds_only_the_evaluation_left_finishes_the_run(place):
    place.start().steps(1, 5).checkpoint(5).kill()
    run = place.start()
    run.resume()
    run.log({"accuracy": 0.9}).end()
    assert state(place) == "finished"


@pytest.mark.parametrize("shift", [0, 5])
def test_the_error_is_that_of_the_rank_that_failed_first(place, shift):
    launch = {"MASTER_ADDR": "node1", "SLURM_JOB_ID": 1}
    ranks = [place.start(launch | {"RANK": 0}), place.start(launch | {"RANK": 1} | shifted(shift))]
    ranks[1].end(state="failed", reason="ValueError: bad batch")
    later = "RuntimeError: Connection closed by peer" if shift else "RuntimeError: no gradient"
    ranks[0].end(state="failed", reason=later)
    assert place.show()["error"] == "ValueError: bad batch"


def test_a_live_job_whose_clock_is_behind_is_running(place):
    place.start(shifted(-11 * 60)).steps(1, 3).do("flush")
    move_to_another_host(place)
    assert state(place) == "running"


def test_a_live_job_is_running_for_a_reader_whose_clock_is_ahead(place):
    place.start().steps(1, 3).do("flush")
    move_to_another_host(place)
    assert place.show(variables=shifted(HOUR))["state"] == "running"


@pytest.mark.parametrize(
    ("first", "later", "has_hints"),
    [(HOUR, HOUR, True), (HOUR, HOUR, False), (HOUR, 0, True), (-HOUR, 0, True), (0, HOUR, True)],
)
def test_a_killed_job_is_dead_after_ten_minutes_whatever_its_clock_said(
    place, first, later, has_hints
):
    script = f"""
        import os, waypost
        run = waypost.start(key=KEY)
        run.log(dict(x=1))
        os.environ["CLOCK_SHIFT_SECONDS"] = "{later}"
        for _ in range(2):
            run.log(dict(x=2))
            run.flush()
        os._exit(0)
        """
    place.python(script, variables=shifted(first))
    if not has_hints:
        (place.store / ".waypost-changes").unlink()
    move_to_another_host(place)
    assert state(place) == "running"
    move_to_another_host(place, minutes_ago=11)
    assert state(place) == "dead"


def test_a_job_that_was_killed_where_the_clock_is_ahead_can_be_finished_elsewhere(place):
    place.start(shifted(HOUR)).steps(1, 3).kill()
    move_to_another_host(place)
    place.start().steps(4, 5).end()
    assert state(place) == "finished"


def test_a_resume_finishes_a_failed_job_after_the_clock_was_set_back(place):
    place.start().steps(1, 3).end(state="failed")
    place.start(shifted(-HOUR)).steps(4, 5).end()
    assert state(place) == "finished"


@pytest.mark.parametrize("has_epochs", [True, False])
def test_points_without_a_step_that_a_resume_logs_again_count_once(place, has_epochs):
    def log(run, epoch, value):
        return run.log({"loss": value}, **({"epoch": epoch} if has_epochs else {}))

    run = log(log(place.start(), 0, 0), 1, 1).checkpoint(1)
    log(log(run, 2, 2), 3, 3).log({"other": 7}).kill()
    run = place.start()
    run.resume()
    log(log(run, 2, 12), 3, 13).end()
    assert place.read()["values"] == [0, 1, 12, 13]
    assert place.read(name="other")["values"] == [7]


def test_an_epoch_that_was_logged_after_its_checkpoint_and_is_not_replayed_stays(place):
    place.start().checkpoint(1).log({"loss": 1}, epoch=1).log({"loss": 2}, epoch=2).kill()
    run = place.start()
    run.resume()
    run.log({"loss": 12}, epoch=2).end()
    assert place.read()["values"] == [1, 12]


@pytest.mark.parametrize("last", [1, 9])
def test_a_retry_that_repeats_only_the_last_step_finishes_the_run(place, last):
    place.start().steps(1, last).end(state="failed")
    place.start().steps(last, last).end()
    assert state(place) == "finished"


def test_a_scorer_in_another_requeued_job_does_not_finish_the_run(place):
    place.start(JOB).steps(1, 9).end(state="preempted")
    place.start({"SLURM_JOB_ID": 77, "SLURM_RESTART_COUNT": 1}).log({"score": 1}).end()
    assert state(place) == "preempted"


TRAIN = """
    import waypost
    run = waypost.start(key=KEY)
    for step in range(1, 11): run.log({"loss": 1 / step}, step=step)
    with run.checkpoint(10) as folder: (folder / "w").touch()
    run.end(%r)
    """


@pytest.mark.parametrize(
    ("before", "body", "after"),
    [
        ("preempted", "run.log({'test': 1}, step=run.resume().step)", "preempted"),
        ("preempted", "for n in range(50): run.log({'batch_accuracy': 1}, step=n)", "preempted"),
        ("preempted", "run.add_tags('looked at')", "preempted"),
        ("finished", "run.log({'test': 1}); 1 / 0", "finished"),
        ("finished", "1 / 0", "finished"),
        ("finished", "for n in range(9): run.log({'stage2': 1}, step=n)\n1 / 0", "failed"),
        ("finished", "run.resume(); 1 / 0", "finished"),
        ("preempted", "run.log({'loss': 1}, step=10)", "preempted"),
        ("preempted", "run.resume()\nfor n in 11, 12: run.log({'loss': 0}, step=n)", "finished"),
    ],
)
def test_another_script_changes_the_state_only_if_it_trains(place, before, body, after):
    place.python(TRAIN % before)
    place.script(f"import waypost\nrun = waypost.start(key={KEY!r})\n{body}", "other.py")
    place.run([PYTHON, "other.py"], WITH_PACKAGE, status=int("1 / 0" in body))
    assert state(place) == after


def test_the_trainings_script_only_scores_when_other_arguments_say_so(place):
    scoring = "    if sys.argv[1:]: run.log({'test': 1}, step=run.resume().step); sys.exit()\n"
    place.python(TRAIN.replace("    for", f"    import sys\n{scoring}    for") % "preempted")
    place.run([PYTHON, "train.py", "--evaluate"], WITH_PACKAGE)
    assert state(place) == "preempted"


def test_a_lost_connection_is_put_down_to_the_rank_that_was_killed(place):
    launch = {"MASTER_ADDR": "node1", "SLURM_JOB_ID": 1}
    ranks = [place.start(launch | {"RANK": rank}) for rank in (0, 1)]
    ranks[1].kill()
    ranks[0].end(state="failed", reason="RuntimeError: Connection closed by peer")
    assert place.show()["error"].endswith("rank 1 was killed, and so recorded no error")


def test_a_store_with_a_path_longer_than_sqlites_limit_is_read(place):
    place.variables["WAYPOST_STORE"] = place.folder.joinpath(*["d" * 200] * 10)
    place.start(online=False).steps(1, 3).end()
    place.start(online=False).steps(4, 5).end()
    place.waypost("gc")
    assert (state(place), [one["step"] for one in place.points()]) == ("finished", steps(1, 5))
