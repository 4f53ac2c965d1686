"""The job script of docs/how-to/fine-tune.md, on a real Slurm."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from rigs.place import WITH_RIGS, steps
from rigs.training import write_text

PRIVATE = ["unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]


@pytest.mark.slow
def test_the_documented_job_is_requeued_cancelled_resumed_and_uploaded(place, tiny):
    if not (shutil.which("slurmd") and shutil.which("ip")):
        pytest.skip("it needs Debian's slurm-wlm and iproute2")
    if os.geteuid() != 0 or place.run([*PRIVATE, "true"], status=None).returncode != 0:
        pytest.skip("Slurm's daemons need root, and namespaces of their own")
    folder = place.folder / "cluster"
    tiny.save_model(folder / "model", "gpt2", resid_pdrop=0.1)
    write_text(folder / "book.txt")
    trial = [*PRIVATE, sys.executable, "-B", Path(__file__).with_name("slurm_trial.py")]
    result = place.run(trial, WITH_RIGS, cwd=folder, timeout=600)
    report = json.loads(result.stdout.splitlines()[-1])
    assert (report["at the limit"], report["at scancel"]) == ("preempted", "preempted")
    ends = ["finished", "preempted", "preempted"]
    assert report["attempts"] == [[rank, end] for rank in (0, 1) for end in ends]
    assert report["uploaded"] == steps(1, report["steps"])
    assert report["equals an unbroken run"]
    assert "srun --mpi=pmi2" in report["without MPI"]
