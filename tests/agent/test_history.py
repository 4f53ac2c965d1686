"""Resumes, rewinds, evaluators and checkpoints."""

import json
import shutil
from pathlib import Path

import pytest

from rigs.place import KEY, RefusedError, flip_bit, steps


def checkpoint_steps(place):
    return [checkpoint["step"] for checkpoint in place.show()["checkpoints"]]


def start_ranks(place, restart):
    launch = {"MASTER_ADDR": "node1", "SLURM_JOB_ID": 1, "SLURM_RESTART_COUNT": restart}
    return [place.start({**launch, "RANK": rank}) for rank in range(3)]


def test_a_resume_shows_the_new_points_and_keeps_the_abandoned_ones(place):
    place.start().params({"lr": 0.1, "seed": 1}).steps(1, 1000).checkpoint(1000).steps(
        1001, 1500
    ).kill()
    run = place.start().params({"lr": 0.2, "seed": 1})
    assert run.resume() == 1000
    assert place.read()["steps"] == steps(1, 1500)
    run.steps(1001, 1200, base=0.5).end()
    assert place.read()["values"] == steps(1, 1000) + [step + 0.5 for step in steps(1001, 1200)]
    assert [one["value"] for one in place.points("--all") if one["hidden"]] == steps(1001, 1500)
    assert "parameter lr changed from 0.1 to 0.2" in run.stderr
    assert "seed" not in run.stderr
    shown = place.show()
    assert shown["params"]["lr"] == 0.2
    assert [attempt["params"]["lr"] for attempt in shown["attempts"]] == [0.1, 0.2]
    assert "was 0.1 in attempt 1" in place.waypost("show", KEY).stdout


def test_many_warnings_of_one_kind_do_not_silence_another(place):
    place.start().params({f"p{index}": 1 for index in range(50)}).end()
    run = place.start().params({f"p{index}": 2 for index in range(50)})
    for number in range(50):
        with pytest.raises(RefusedError):
            run.do("file", path=f"absent{number}")
    counts = [run.stderr.count(words) for words in ("changed from 1 to 2", "log_file:")]
    assert counts == [50, 20]
    with pytest.raises(RefusedError):
        run.log({"": 1})
    assert "log: " in run.stderr


def test_a_job_that_only_scores_a_checkpoint_hides_nothing(place):
    place.start().steps(1, 10).checkpoint(10).steps(11, 15).kill()
    run = place.start()
    run.resume()
    run.log({"accuracy": 0.9}, step=12).end()
    assert place.read()["steps"] == steps(1, 15)


def test_a_second_trainer_of_a_running_experiment_is_warned(place):
    first = place.start()
    assert f"process {first.process.pid} on" in place.start().end().stderr
    first.kill()
    assert "may still be training" not in place.start().stderr


def test_with_no_checkpoint_a_resume_starts_over(place):
    place.start().steps(1, 15).kill()
    run = place.start()
    assert run.resume() is None
    run.steps(1, 3, base=100).end()
    assert place.read()["values"] == [101, 102, 103]


def test_an_evaluator_logs_old_steps_and_does_not_finish_the_run(place):
    run = place.start().steps(1, 10)
    place.waypost("log", "--key", KEY, "--step", 5, "loss=0.5", "accuracy=0.9")
    assert place.read()["state"] == "running"
    run.kill()
    run = place.start()
    run.resume()
    run.steps(1, 10).end(state="preempted")
    place.waypost("log", "--key", KEY, "--step", 6, "accuracy=0.8")
    assert sorted(place.read()["values"]) == [0.5, *steps(1, 10)]
    assert place.read(name="accuracy") == {**place.read(), "steps": [5, 6], "values": [0.9, 0.8]}
    assert place.read()["state"] == "preempted"


def test_the_last_two_and_the_best_are_kept(place):
    run = place.start()
    for step, score in enumerate([5, 1, 4, 3, 2], start=1):
        run.checkpoint(step, score=score, higher_is_better=False)
    assert checkpoint_steps(place) == [2, 4, 5]
    assert len(list((place.store / KEY / "checkpoints").iterdir())) == 3


def test_a_merge_does_not_bring_back_a_pruned_checkpoint(place):
    run = place.start().checkpoint(1)
    old = shutil.copytree(place.store / KEY / "checkpoints", place.folder / "old")
    run.checkpoint(2).checkpoint(3).end()
    shutil.copytree(old, place.store / KEY / "checkpoints", dirs_exist_ok=True)
    assert checkpoint_steps(place) == [2, 3]
    assert "pruned checkpoint" in place.waypost("gc").stdout


def test_every_rank_resumes_from_what_rank_0_saved(place):
    ranks = start_ranks(place, 0)
    ranks[0].checkpoint(10)
    for run in ranks:
        run.steps(1, 15).kill()
    ranks = start_ranks(place, 1)
    assert [run.resume() for run in ranks] == [10, 10, 10]
    for run in ranks:
        run.steps(11, 12).end()
    assert [one["count"] for one in place.show()["metrics"]] == [12, 12, 12]


def test_a_sharded_checkpoint_counts_once_every_rank_has_committed(place):
    ranks = start_ranks(place, 0)
    for rank, run in enumerate(ranks):
        run.checkpoint(10, shards=3, content=f"shard {rank}")
    for step in (20, 30, 40):
        for run in ranks[:2]:
            run.checkpoint(step, shards=3)
    for run in ranks:
        run.kill()
    found = [run.do("resume") for run in start_ranks(place, 1)]
    assert found == [{"step": 10, "shards": 3, "content": f"shard {rank}"} for rank in range(3)]


def test_a_checkpoint_that_a_rewind_set_aside_is_never_resumed_from(place):
    place.start().steps(1, 10).checkpoint(10).steps(11, 20).checkpoint(20).end()
    run = place.start()
    run.do("rewind", step=10)
    run.steps(11, 12).kill()
    assert place.start().resume() == 10


@pytest.mark.parametrize("damage", ["state", ".waypost-manifest.json", "missing"])
def test_resume_falls_back_to_the_newest_intact_checkpoint(place, damage):
    place.start().checkpoint(10).checkpoint(20).end()
    newest = Path(place.show()["checkpoints"][-1]["path"])
    (newest / "state").unlink() if damage == "missing" else flip_bit(newest / damage, 1)
    assert str(newest) in place.waypost("doctor", status=1).stdout
    run = place.start()
    assert run.do("resume")["content"] == "10"
    assert "skipping the checkpoint at step 20" in run.stderr


def test_a_config_is_kept_as_parameters_and_as_the_file(place):
    original = (
        json.dumps({"model": {"layers": 4}}, indent=1).replace("\n", "\r\n").encode("utf-8-sig")
    )
    (place.folder / "config.json").write_bytes(original)
    run = place.start()
    run.do("config", path="config.json")
    with pytest.raises(RefusedError, match="No such file"):
        run.do("config", path="absent.json")
    run.end()
    assert place.show()["params"] == {"model.layers": 4}
    assert place.waypost("export", KEY, "--file", "config.json", text=False).stdout == original


@pytest.mark.parametrize(("status", "state"), [(0, "finished"), (3, "failed")])
def test_exit_ends_the_run(place, status, state):
    run = place.start({"WAYPOST_FILESYSTEM": "network"}).steps(1, 10)
    run.send("exit", status=status)
    assert run.process.wait() == status
    assert place.read() == {**place.read(), "steps": steps(1, 10), "state": state}
