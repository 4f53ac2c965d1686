"""A rank that fails, dies or hangs ends the job with its name, and the next start resumes."""

import os
import shutil
import signal
import subprocess

import pytest

from rigs.place import OTHER_KEY, WAYPOST, steps, wait_until
from rigs.ranks import launcher, rank_process
from rigs.training import PREEMPTED, all_values, char_lm, checkpoint_steps, curve, use_library


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"throw_at": [3]}, "rank 1: the step broke"),
        ({"throw_at": [3], "shard": True, "program": "shell"}, "rank 1: the step broke"),
        ({"scheduler_throws": [3], "shard": True}, "rank 1: there is no rate"),
        ({"nan_at": [3]}, "not finite at step 3"),
        ({"nan_at": [3], "shard": True}, "not finite at step 3"),
        ({"unreadable": 20}, "rank 1: the example is unreadable"),
    ],
)
def test_a_failure_on_one_rank_ends_both_as_failed(place, fault, message):
    settings = {"size": 40, "shuffle": False, "checkpoint_every": 2, "acting_rank": 1}
    assert message in use_library(place, 2, status=1, **settings, **fault)
    assert [one["state"] for one in place.show()["attempts"]] == ["failed"] * 2
    assert checkpoint_steps(place) == [2]


@pytest.mark.parametrize(
    ("fault", "culprit", "program", "verdict"),
    [
        ("die_at", 0, "shell", "has died"),
        ("die_at", 1, "shell", "has died"),
        ("freeze_at", 2, "shell", "has been frozen or unreachable for 8 s"),
        ("hang_at", 1, "shell", "has kept the others waiting for 8 s"),
        ("hang_at", 0, "mpirun", "has kept the others waiting for 8 s"),
        ("leave_at", 1, "shell", "has left the training"),
        ("misshapes_gradient_at", 1, "shell", "has failed: The size of tensor a (2) must match"),
    ],
)
def test_a_lost_rank_is_named_and_the_next_start_resumes(place, fault, culprit, program, verdict):
    settings = {"size": 60, "steps": 9, "shard": True, "checkpoint_every": 2, "program": program}
    lost = {fault: [7], "acting_rank": culprit, "rank_timeout": 8}
    said = use_library(place, 3, status=1, **settings, **lost)
    shown = place.show()
    assert shown["state"] == "failed"
    for text in (said, shown["error"]):
        assert f"rank {culprit} on {os.uname().nodename} {verdict}" in text
    resumed = use_library(place, 3, **settings)[0]
    assert resumed["steps_taken"] < 9
    assert resumed["weights"] == use_library(place, 3, key=OTHER_KEY, **settings)[0]["weights"]
    assert all_values(place) == all_values(place, OTHER_KEY)
    assert place.show()["state"] == "finished"


@pytest.mark.parametrize("program", ["mpirun", "torchrun"])
def test_a_killed_rank_is_named_under_a_launcher_that_ends_the_others(place, text, program):
    command = [*launcher(2, program), WAYPOST, *char_lm("steps=1e9", "checkpoint.every=5")]
    job = place.spawn(command, stdin=subprocess.DEVNULL)
    wait_until(lambda: len(curve(place)["steps"]) > 20)
    os.kill(rank_process(place, 1), signal.SIGKILL)
    assert job.wait() not in (0, PREEMPTED)
    shown = place.show()
    assert shown["state"] in ("failed", "dead")
    assert shown["state"] == "dead" or "rank 1" in shown["error"]
    last = checkpoint_steps(place)[-1] + 3
    place.waypost(*char_lm(f"steps={last}", "batch_size=8"))
    assert curve(place)["steps"] == steps(1, last)


def test_torchrun_restarts_the_ranks_of_two_nodes_and_they_resume_without_a_key(place, text):
    settings = ["steps=300", "checkpoint.every=5", "optimizer.shard=true", "eval.every=0"]
    job = place.spawn([*launcher(2, "agents"), WAYPOST, *char_lm(*settings, key="")])
    (key,) = wait_until(lambda: place.store.exists() and place.keys())
    victim = wait_until(lambda: checkpoint_steps(place, key) and rank_process(place, 1))
    os.kill(victim, signal.SIGKILL)
    assert job.wait() == 0
    shown = place.only()
    assert (shown["state"], len(shown["attempts"])) == ("finished", 4)
    assert curve(place, key=key)["steps"] == steps(1, 300)


def test_sigterm_to_torchrun_saves_and_preempts(place, text):
    job = place.spawn([*launcher(2, "torchrun"), WAYPOST, *char_lm("steps=1e9")])
    wait_until(lambda: curve(place)["steps"])
    job.terminate()
    job.wait()
    assert [one["state"] for one in place.show()["attempts"]] == ["preempted"] * 2
    assert checkpoint_steps(place)[-1] == curve(place)["steps"][-1]


@pytest.mark.skipif(not shutil.which("ip"), reason="it needs Debian's iproute2")
def test_two_hosts_that_lose_their_network_both_end(place, text):
    command = [*launcher(2, "hosts"), WAYPOST, *char_lm("steps=1e9", "rank_timeout=5")]
    job = place.spawn(command)
    wait_until(lambda: curve(place)["steps"])
    enter = ["nsenter", "--user", "--net", "--preserve-credentials", "-t", rank_process(place, 1)]
    place.run([*enter, "ip", "link", "set", "far", "down"])
    assert job.wait() == 1
    shown = place.show()
    assert [one["state"] for one in shown["attempts"]] == ["failed"] * 2
    assert "frozen or unreachable for 5 s" in shown["error"]
