"""Data parallelism, with real ranks on this machine, over MPI and over TCP."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from rigs.place import KEY, OTHER_KEY, WAYPOST, steps, wait_until
from rigs.ranks import launcher, rank_process
from rigs.training import PREEMPTED, all_values, char_lm, checkpoint_steps, curve, use_library

TWO = [*launcher(2), WAYPOST]


@pytest.mark.parametrize(
    ("program", "collectives"), [("mpirun", "mpi"), ("torchrun", "tcp"), ("hosts", "tcp")]
)
def test_two_ranks_match_one_at_twice_the_batch_in_one_experiment(
    place, text, program, collectives
):
    if program == "hosts" and not shutil.which("ip"):
        pytest.skip("it needs Debian's iproute2")
    # Wide enough for several buckets.
    settings = ["steps=30", "model.width=64", "model.layers=2", "eval.every=10"]
    result = place.run([*launcher(2, program), WAYPOST, *char_lm(*settings, key="")])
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
    assert shown["others"]["collectives"] == collectives
    if program == "hosts":
        assert sorted(one["host"] for one in shown["attempts"]) == ["node0", "node1"]


@pytest.mark.parametrize(
    ("ranks", "program", "streams"),
    [(2, "mpirun", False), (3, "mpirun", True), (2, "shell", True), (3, "shell", False)],
)
def test_uneven_shares_and_rarely_used_weights_change_nothing(place, ranks, program, streams):
    # An epoch's last step has one example, so the other ranks have no batch at all.
    settings = {"size": 25, "steps": 7, "streams": streams, "sgd": ranks == 3, "width": 4096}
    settings["learning_rate"] = 1e-3
    alone = use_library(place, batch_size=12, key=OTHER_KEY, **settings)
    settings |= {"batch_size": 2, "accumulation": 6 // ranks}
    reports = use_library(place, ranks, program=program, **settings)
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


@pytest.mark.parametrize("setting", ["steps", "seed", "optimizer.learning_rate"])
def test_ranks_with_other_settings_are_refused(place, text, setting):
    commands = [["-n", 1, WAYPOST, *char_lm(f"{setting}={value}")] for value in (3, 4)]
    said = place.run(["mpirun", *commands[0], ":", *commands[1]], status=1).stderr
    assert f"rank 1: {setting} is not the same as on rank 0" in said
    assert not place.store.exists()


def test_tasks_that_cannot_find_each_other_are_refused(place, text):
    task = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_STEP_NUM_TASKS": 2, "SLURM_PROCID": 1}
    said = place.waypost(*char_lm("steps=2"), variables=task, status=2).stderr
    assert "MASTER_ADDR" in said
    assert "data_parallel=false" in said
    assert not place.store.exists()
    key = secrets.token_hex(16)
    place.waypost(*char_lm("steps=2", "data_parallel=false", key=key), variables=task)
    assert {point["rank"] for point in place.points(key=key)} == {0}


def test_one_task_of_a_pmix_launcher_trains_alone(place, text):
    task = {"PMIX_RANK": 0, "PMIX_NAMESPACE": "slurm.pmix.7.0", "SLURM_STEP_NUM_TASKS": 1}
    place.waypost(*char_lm("steps=2"), variables=task)
    assert curve(place)["steps"] == steps(1, 2)


def test_rank_0_decides_which_steps_are_logged(place, text):
    commands = [["-n", 1, WAYPOST, *char_lm("steps=6", f"log_every={every}")] for every in (3, 2)]
    place.run(["mpirun", *commands[0], ":", *commands[1]])
    assert curve(place)["steps"] == [3, 6]


@pytest.mark.parametrize("ranks", [1, 2])
def test_rare_logging_changes_no_value(place, text, ranks):
    """Between logged steps, the losses are not read."""
    command = [*launcher(ranks), WAYPOST]
    settings = ["steps=23", "eval.every=9", "checkpoint.every=4", "accumulation=2"]
    place.run([*command, *char_lm(*settings, "log_every=10")])
    place.run([*command, *char_lm(*settings, key=OTHER_KEY)])
    assert curve(place)["steps"] == [10, 20, 23]
    assert set(all_values(place)) < set(all_values(place, OTHER_KEY))


def by_rank(*words):
    """Returns a command for two ranks, in which `RANK` stands for each one's number."""
    replace = 'for word; do shift; set -- "$@" "${word//RANK/$RANK}"; done; exec "$@"'
    return [*launcher(2, "shell"), "bash", "-c", replace, "bash", WAYPOST, *words]


def test_ranks_with_other_data_are_refused(place, text):
    for rank, order in enumerate([1, -1]):
        (place.folder / f"text{rank}.txt").write_text(text.read_text()[::order])
    said = place.run(by_rank(*char_lm("steps=1", "data.path=textRANK.txt")), status=1).stderr
    assert "rank 1: data.hash is not the same as on rank 0" in said


def test_shards_need_one_store(place, text):
    command = by_rank(*char_lm("steps=1", "optimizer.shard=true"), "--store", "storeRANK")
    assert "store1 is not that of rank 0" in place.run(command, status=1).stderr.replace("'", "")


def test_a_rank_that_waits_for_the_others_stops_on_a_signal(place, text):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    variables = {"RANK": 0, "WORLD_SIZE": 2, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}
    job = place.spawn([WAYPOST, *char_lm()], variables)
    wait_until(lambda: f":{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text())
    job.terminate()
    assert job.wait() == PREEMPTED


def test_a_pipe_is_refused_before_any_rank_waits_for_it(place):
    os.mkfifo(place.folder / "text.txt")
    assert "is a pipe" in place.run([*TWO, *char_lm()], status=1).stderr
