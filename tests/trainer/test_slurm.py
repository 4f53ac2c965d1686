"""The trainer on a real Slurm: the guide's job script, and each of srun's ways to start ranks."""

import ctypes.util
import json
import sys
from pathlib import Path

import pytest

from rigs.place import OTHER_KEY, WAYPOST, steps
from rigs.slurm import run_on_slurm
from rigs.training import char_lm, curve, write_text

pytestmark = pytest.mark.slow


def test_the_documented_job_is_requeued_cancelled_resumed_and_uploaded(place, tiny):
    folder = place.folder / "cluster"
    tiny.save_model(folder / "model", "gpt2", resid_pdrop=0.1)
    write_text(folder / "book.txt")
    trial = [sys.executable, "-B", Path(__file__).with_name("slurm_trial.py")]
    report = json.loads(run_on_slurm(place, trial, cwd=folder).stdout.splitlines()[-1])
    assert (report["at the limit"], report["at scancel"]) == ("preempted", "preempted")
    ends = ["finished", "preempted", "preempted"]
    assert report["attempts"] == [[rank, end] for rank in (0, 1) for end in ends]
    assert report["uploaded"] == steps(1, report["steps"])
    assert report["equals an unbroken run"]


@pytest.mark.parametrize(
    ("plugin", "tasks", "collectives"),
    [("pmi2", 2, "mpi"), ("none", 2, "tcp"), ("pmix", 2, "tcp"), ("pmix", 1, None)],
)
def test_srun_starts_one_training_with_any_plugin(place, text, plugin, tasks, collectives):
    if plugin == "pmix" and not ctypes.util.find_library("pmix"):
        pytest.skip("it needs Debian's libpmix-dev")
    run_on_slurm(place, ["srun", "-n", tasks, f"--mpi={plugin}", WAYPOST, *char_lm("steps=5")])
    shown = place.only()
    assert (shown["state"], len(shown["attempts"])) == ("finished", tasks)
    assert shown["others"].get("collectives") == collectives
    place.waypost(*char_lm("steps=5", f"batch_size={4 * tasks}", key=OTHER_KEY))
    assert curve(place)["values"] == pytest.approx(curve(place, key=OTHER_KEY)["values"], rel=1e-5)
