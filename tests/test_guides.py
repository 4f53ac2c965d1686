"""The guides of docs/how-to that need a cluster or a framework, with their own files and commands.

The notebook's guide is in agent/python/test_notebooks.py, and torchtune's in test_torchtune.py.
"""

import json
import re
import shutil

import pytest

from rigs.examples import copy_example, interrupt, run_commands
from rigs.place import steps, wait_until
from rigs.slurm import submit_to_imitation, submit_to_slurm

pytestmark = pytest.mark.unsanitized("the guides start Python by its own name")

on_both_slurms = pytest.mark.parametrize(
    "submit", [submit_to_imitation, pytest.param(submit_to_slurm, marks=pytest.mark.slow)]
)


def launches_of(place, name, metric):
    """Returns the step and the attempt of each point of rank 0, in the default view."""
    points = [one for one in place.points(key=name) if (one["name"], one["rank"]) == (metric, 0)]
    return [(one["step"], one["attempt"]) for one in points]


def resumed(first, at, last):
    return [(step, 1 if step < at else 2) for step in steps(first, last)]


@on_both_slurms
def test_a_slurm_job_saves_on_the_warning_and_continues_after_its_requeue(place, comet, submit):
    copy_example(place, "slurm")
    interrupt(place, 13, "warn_through_slurm")
    submit(place, "job.sh --steps 20")
    assert [one["state"] for one in place.only()["attempts"]] == ["preempted", "finished"]
    assert launches_of(place, "linear", "train/loss") == resumed(1, 14, 20)
    run_commands(place, "how-to/slurm.md")
    assert not comet.experiments


@on_both_slurms
def test_a_sweep_has_an_experiment_for_each_task_even_if_one_runs_again(place, submit):
    copy_example(place, "sweep")
    submit(place, "job.sh", "--array=3 job.sh")
    listed = place.waypost("ls", "--sort", "best:val/loss", "--columns", "name,job").stdout
    names, jobs = listed.split()[2::2], listed.split()[3::2]
    assert names == ["rates-0.03", "rates-0.01", "rates-0.001", "rates-0.3"]
    assert jobs[:3] == ["1_2", "1_1", "1_0"]
    assert re.fullmatch("[2-9]_3", jobs[3])
    assert launches_of(place, "rates-0.3", "val/loss") == resumed(1, 1, 50)
    run_commands(place, "how-to/sweep.md")


@on_both_slurms
def test_torchruns_two_nodes_make_one_experiment(place, submit):
    copy_example(place, "torchrun")
    place.variables.update(GLOO_SOCKET_IFNAME="lo", PET_LOCAL_ADDR="127.0.0.1")
    # The real Slurm has one node. Only it also resumes, since each job imports PyTorch four times.
    lengths = [5, 9] if submit is submit_to_slurm else [5]
    submit(place, *(f"--nodes=1 --ntasks-per-node=2 job.sh --steps {one}" for one in lengths))
    shown = place.only()
    assert shown["state"] == "finished"
    assert sorted((one["launch"], one["rank"]) for one in shown["attempts"]) == [
        (launch, rank) for launch in steps(1, len(lengths)) for rank in (0, 1)
    ]
    assert [one["step"] for one in shown["checkpoints"]] == lengths
    assert [one["count"] for one in shown["metrics"]] == [lengths[-1]] * 2
    run_commands(place, "how-to/torchrun.md")


@pytest.mark.parametrize(
    ("script", "name", "killed_at", "points", "checkpoints"),
    [
        ("with_transformers.py", "gpt2", 9, resumed(1, 6, 12), [10, 12]),
        ("with_lightning.py", "regression", 7, resumed(0, 4, 11), [8, 12]),
    ],
    ids=["transformers", "lightning"],
)
def test_a_framework_resumes_from_the_store_alone(
    place, comet, script, name, killed_at, points, checkpoints
):
    copy_example(place, "frameworks")
    interrupt(place, killed_at, "kill")
    offline = {"COMET_API_KEY": None}
    place.run(["python", script], offline, status=-9)
    wait_until(lambda: place.only()["state"] == "dead")
    # This is where each framework keeps its own checkpoints.
    shutil.rmtree(place.folder / ("out" if name == "gpt2" else "demo"))
    place.run(["python", script], offline)
    shown = place.only()
    assert (shown["state"], [one["step"] for one in shown["checkpoints"]]) == (
        "finished",
        checkpoints,
    )
    assert launches_of(place, name, "train/loss") == points
    plotted = place.waypost("plot", name, "-m", "train/loss", "--json").stdout
    assert json.loads(plotted)[0]["count"] == 12
    place.waypost("upload", "--verify")
    assert comet[shown["key"]].steps("train/loss") == [step for step, _ in points]
    assert comet[shown["key"]].steps("eval/loss") == ([12] if name == "gpt2" else [])
