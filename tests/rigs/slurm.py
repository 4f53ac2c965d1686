"""A real Slurm with one node, in namespaces of its own for the network and for processes.

`run_on_slurm` runs this module there, which starts the daemons and then runs the command. It needs
root and is slow to start, so CI submits jobs to imitated_slurm.sh instead.
"""

import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from rigs.place import WITH_RIGS, wait_until
from rigs.sdk import ISOLATE, can_isolate, raise_loopback

PRIVATE = ["unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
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


def run_on_slurm(place, command, variables=None, **options):
    if not (shutil.which("slurmd") and shutil.which("ip")):
        pytest.skip("it needs Debian's slurm-wlm and iproute2")
    if os.geteuid() != 0 or place.run([*PRIVATE, "true"], status=None).returncode != 0:
        pytest.skip("Slurm's daemons need root, and namespaces of their own")
    # Slurm puts sockets there, and pytest's folders are too deep for their paths.
    with tempfile.TemporaryDirectory() as spool:
        starter = [*PRIVATE, sys.executable, "-B", "-m", "rigs.slurm", spool]
        variables = {**WITH_RIGS, **(variables or {})}
        return place.run([*starter, *command], variables, timeout=600, **options)


def submit_to_slurm(place, *jobs):
    """Gives sbatch the arguments of each job, and waits until that has left the queue."""
    script = f"""
        export PYTHONPATH={shlex.quote(str(place.variables["PYTHONPATH"]))}
        for arguments in {shlex.join(jobs)}; do
          job=$(sbatch --parsable $arguments)
          while [ -n "$(squeue -h)" ]; do
            # Slurm would hold a requeued job for two minutes.
            if [ "$(squeue -h -o %r)" = BeginTime ] && [ "$hurried" != $job ]; then
              scontrol update job=$job StartTime=now+3
              hurried=$job
            fi
            sleep 0.1
          done
        done
        """
    run_on_slurm(place, ["sh", "-ec", script])


def submit_to_imitation(place, *jobs):
    """Does the same without Slurm, with no network but loopback. Its only option is --array."""
    if not can_isolate():
        pytest.skip("`unshare -rn` is not allowed here")
    folder = place.folder / "imitated-slurm"
    folder.mkdir()
    for name in ("sbatch", "scancel", "scontrol", "srun"):
        (folder / name).symlink_to(Path(__file__).with_name("imitated_slurm.sh"))
    loopback = ["env", f"PYTHONPATH={WITH_RIGS['PYTHONPATH']}", sys.executable, "-B", "-c"]
    lines = [shlex.join([*loopback, "from rigs import sdk; sdk.raise_loopback()"])]
    lines += [f"sbatch {arguments}" for arguments in jobs]
    path = {"PATH": f"{folder}:{place.variables['PATH']}"}
    place.run([*ISOLATE, "sh", "-ec", "\n".join(lines)], path, timeout=600)


def main(spool, command):
    raise_loopback()
    socket.sethostname("localhost")
    # With only 127.0.0.1, the resolver takes the machine for one without IPv4.
    subprocess.check_call(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"])
    settings = Path("slurm.conf").absolute()
    settings.write_text(CONFIGURATION.format(folder=settings.parent, spool=spool))
    os.environ["SLURM_CONF"] = str(settings)
    for daemon in ("slurmctld", "slurmd"):
        subprocess.Popen([daemon, "-D"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    wait_until(lambda: "idle" in subprocess.getoutput("sinfo"))
    sys.exit(subprocess.call(command))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
