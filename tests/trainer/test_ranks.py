"""Data parallelism, with real MPI ranks on this machine."""

import os
import secrets
import signal
import subprocess
from pathlib import Path

import pytest

from rigs.place import KEY, OTHER_KEY, WAYPOST, steps, wait_until
from rigs.training import (
    PREEMPTED,
    all_values,
    char_lm,
    checkpoint_steps,
    curve,
    launcher,
    use_library,
)

TWO = [*launcher(2), WAYPOST]


def rank_process(place, rank):
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            variables = (folder / "environ").read_bytes().split(b"\0")
        except OSError:
            continue
        if {f"PMI_RANK={rank}".encode(), f"HOME={place.home}".encode()} <= set(variables):
            return int(folder.name)
    raise AssertionError(f"rank {rank} is not running")


def test_two_ranks_match_one_at_twice_the_batch_in_one_experiment(place, text):
    # Wide enough for several buckets.
    settings = ["steps=30", "model.width=64", "model.layers=2", "eval.every=10"]
    result = place.run([*TWO, *char_lm(*settings, key="")])
    (key,) = place.keys()
    place.waypost(*char_lm(*settings, "batch_size=8"))
    for name in ("train/loss", "train/gradient_norm", "val/loss"):
        assert curve(place, name, key)["steps"] == curve(place, name)["steps"]
        assert curve(place, name, key)["values"] == pytest.approx(
            curve(place, name)["values"], rel=1e-5
        )
    shown = place.show(key=key)
    assert (shown["state"], sorted(one["rank"] for one in shown["attempts"])) == (
        "finished",
        [0, 1],
    )
    assert result.stdout.count("val/loss") == result.stderr.count("peak memory") == 1


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("streams", [False, True])
def test_uneven_shares_and_rarely_used_weights_change_nothing(place, ranks, streams):
    # An epoch's last step has one example, so the other ranks have no batch at all.
    settings = {"size": 25, "steps": 7, "streams": streams, "sgd": ranks == 3, "width": 4096}
    settings["learning_rate"] = 1e-3
    alone = use_library(place, batch_size=12, key=OTHER_KEY, **settings)
    reports = use_library(place, ranks, batch_size=2, accumulation=6 // ranks, **settings)
    assert all(report["weights"] == reports[0]["weights"] for report in reports)
    assert alone["weights"]["unused"] == [1] * 4
    assert alone["weights"]["rare"] != [1] * 3
    for name, weights in alone["weights"].items():
        assert reports[0]["weights"][name] == pytest.approx(weights, abs=1e-4), name
    assert curve(place)["values"] == pytest.approx(curve(place, key=OTHER_KEY)["values"], rel=1e-4)


@pytest.mark.parametrize(
    ("target", "number"), [(0, signal.SIGTERM), (1, signal.SIGUSR1), ("mpirun", signal.SIGUSR1)]
)
def test_a_signal_to_either_stops_both_and_they_resume_exactly(place, text, target, number):
    settings = ["model.dropout=0.1", "accumulation=2", "optimizer.decay=constant", "eval.every=0"]
    job = place.spawn([*TWO, *char_lm("steps=1e9", *settings)], stdin=subprocess.DEVNULL)
    wait_until(lambda: curve(place)["steps"])
    os.kill(job.pid if target == "mpirun" else rank_process(place, target), number)
    assert job.wait() == PREEMPTED
    shown = place.show()
    assert [one["state"] for one in shown["attempts"]] == ["preempted"] * 2
    last = curve(place)["steps"][-1]
    assert checkpoint_steps(place)[-1] == last
    for key in (KEY, OTHER_KEY):
        place.run([*TWO, *char_lm(f"steps={last + 5}", *settings, key=key)])
    assert all_values(place) == all_values(place, OTHER_KEY)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"throw_at": [3]}, "rank 1: the step broke"),
        ({"nan_at": [3]}, "not finite at step 3"),
        ({"unreadable": 20}, "rank 1: the example is unreadable"),
    ],
)
def test_a_failure_on_one_rank_ends_both_as_failed(place, fault, message):
    settings = {"size": 40, "shuffle": False, "checkpoint_every": 2, "acting_rank": 1}
    assert message in use_library(place, 2, status=1, **settings, **fault)
    assert [one["state"] for one in place.show()["attempts"]] == ["failed"] * 2
    assert checkpoint_steps(place) == [2]


def test_a_killed_rank_does_not_leave_the_other_waiting(place, text):
    job = place.spawn([*TWO, *char_lm("steps=1e9", "checkpoint.every=5")], stdin=subprocess.DEVNULL)
    wait_until(lambda: len(curve(place)["steps"]) > 20)
    os.kill(rank_process(place, 1), signal.SIGKILL)
    assert job.wait() not in (0, PREEMPTED)
    last = checkpoint_steps(place)[-1] + 3
    place.waypost(*char_lm(f"steps={last}", "batch_size=8"))
    assert curve(place)["steps"] == steps(1, last)


def test_ranks_with_other_settings_are_refused(place, text):
    commands = [["-n", 1, WAYPOST, *char_lm(f"steps={count}")] for count in (3, 4)]
    said = place.run(["mpirun", *commands[0], ":", *commands[1]], status=1).stderr
    assert "rank 1: the data or the settings are not the same as on rank 0" in said
    assert not place.store.exists()


def test_slurm_tasks_that_mpi_does_not_connect_are_refused(place, text):
    task = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 2, "SLURM_PROCID": 1}
    said = place.waypost(*char_lm("steps=2"), variables=task, status=2).stderr
    assert "srun --mpi=pmi2" in said
    assert "data_parallel=false" in said
    assert not place.store.exists()
    key = secrets.token_hex(16)
    place.waypost(*char_lm("steps=2", "data_parallel=false", key=key), variables=task)
    assert {point["rank"] for point in place.points(key=key)} == {0}


def test_a_pipe_is_refused_before_any_rank_waits_for_it(place):
    os.mkfifo(place.folder / "text.txt")
    assert "is a pipe" in place.run([*TWO, *char_lm()], status=1).stderr
