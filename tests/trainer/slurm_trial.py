"""Runs docs/examples/fine-tune/job.sh under `run_on_slurm`, and prints what came of it."""

import json
import os
import re
import shutil
from pathlib import Path

from rigs.place import BUILD, OTHER_KEY, ROOT, WAYPOST, Place, wait_until
from rigs.stand_in import StandIn
from rigs.training import all_values, curve

SETTINGS = ["log_every=1", "model.context=16", "optimizer.decay=constant", "checkpoint.every=0"]
SETTINGS += ["eval.every=0", "model.path=model", "data.path=book.txt"]


def main():
    place = Place(Path.cwd())
    place.store = place.folder / "runs"
    place.variables.update(WAYPOST_STORE=place.store, UCX_TLS="sm,self")
    place.variables["SLURM_CONF"] = os.environ["SLURM_CONF"]
    (place.home / "waypost-0.1.0").symlink_to(BUILD / "install")
    shutil.copytree(ROOT / "docs" / "examples" / "fine-tune", place.folder, dirs_exist_ok=True)
    key = place.waypost("key", "chat").stdout.strip()

    def submit(*options, steps):
        command = ["sbatch", "--parsable", "--cpus-per-task=1", *options, "job.sh", *SETTINGS]
        return place.run([*command, f"steps={steps}"]).stdout.strip()

    def state_of(job):
        return re.search(r"JobState=(\w+)", place.run(["scontrol", "show", "job", job]).stdout)[1]

    def last_step():
        return max(curve(place, key=key)["steps"], default=0)

    report = {}
    with StandIn() as comet:
        place.store.mkdir()
        variables = {**comet.variables, "WAYPOST_LIVE_RATE": 10**7}
        place.spawn([WAYPOST, "upload", "--watch", "--store", "runs"], variables)

        # Slurm looks at the clock every 30 s, and the limit's signal is due at its first look.
        job = submit("--time=6", steps=10**9)
        wait_until(lambda: last_step() and state_of(job) == "PENDING")
        report["at the limit"] = place.show(key=key)["state"]
        stopped_at = last_step()

        # Slurm refuses a job in the second in which its last credential was revoked.
        place.run(["scontrol", "update", f"job={job}", "StartTime=now+3", "TimeLimit=60"])
        wait_until(lambda: last_step() > stopped_at)
        place.run(["scancel", job])
        wait_until(lambda: state_of(job) == "CANCELLED")
        report["at scancel"] = place.show(key=key)["state"]

        report["steps"] = last_step() + 10
        job = submit(steps=report["steps"])
        wait_until(lambda: state_of(job) == "COMPLETED")
        wait_until(lambda: key in comet.experiments and comet[key].steps("val/loss"))
        wait_until(lambda: len(comet[key].steps("train/loss")) >= report["steps"])
        report["uploaded"] = comet[key].steps("train/loss")

    shown = place.show(key=key)
    report["attempts"] = sorted([one["rank"], one["state"]] for one in shown["attempts"])
    unbroken = [f"steps={report['steps']}", *SETTINGS]
    command = [
        "mpirun",
        "-n",
        2,
        WAYPOST,
        "train",
        "chat.yaml",
        *unbroken,
        f"tracking.key={OTHER_KEY}",
    ]
    place.run(command, {"OMP_NUM_THREADS": 1})
    report["equals an unbroken run"] = all_values(place, key) == all_values(place, OTHER_KEY)

    print(json.dumps(report))
    place.close()


if __name__ == "__main__":
    main()
