"""Runs docs/examples/fine-tune/job.sh on a Slurm of its own, and prints what came of it.

It must be started as root, in new namespaces for the network, the host's name and processes.
"""

import json
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from rigs.place import BUILD, OTHER_KEY, ROOT, WAYPOST, Place, wait_until
from rigs.sdk import raise_loopback
from rigs.stand_in import StandIn
from rigs.training import all_values, curve

CONFIGURATION = """
ClusterName=trial
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
StateSaveLocation={folder}/state
SlurmdSpoolDir={spool}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd.log
MailProg=/bin/true
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=localhost Default=YES State=UP
"""
SETTINGS = ["log_every=1", "model.context=16", "optimizer.decay=constant", "checkpoint.every=0"]
SETTINGS += ["eval.every=0", "model.path=model", "data.path=book.txt"]


def start_slurm(place, spool):
    raise_loopback()
    socket.sethostname("localhost")
    # With only 127.0.0.1, the resolver takes the machine for one without IPv4.
    place.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"])
    (place.folder / "slurm.conf").write_text(CONFIGURATION.format(folder=place.folder, spool=spool))
    place.variables["SLURM_CONF"] = place.folder / "slurm.conf"
    for daemon in ("slurmctld", "slurmd"):
        place.spawn([daemon, "-D"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_until(lambda: "idle" in place.run(["sinfo"], status=None).stdout)


def main(spool):
    place = Place(Path.cwd())
    place.store = place.folder / "runs"
    place.variables.update(WAYPOST_STORE=place.store, UCX_TLS="sm,self")
    start_slurm(place, spool)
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

    command = ["srun", "-n", 2, "--mpi=none", WAYPOST, "train", "chat.yaml", *unbroken]
    report["without MPI"] = place.run(command, status=2).stderr
    print(json.dumps(report))
    place.close()


if __name__ == "__main__":
    # Slurm puts sockets there, and pytest's folders are too deep for their paths.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        main(folder)
