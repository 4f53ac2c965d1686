"""Starts a command as several ranks, with no network but loopback.

`launcher` returns the words to put before the command. For all but `mpirun`, they run this module
in a network namespace, where no other test can have taken the ranks' port.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path

from rigs.place import WITH_RIGS
from rigs.sdk import ISOLATE, can_isolate, raise_loopback

PORT = "29500"
WITH_PARENT = ["setpriv", "--pdeathsig=KILL"]


def launcher(ranks, program="mpirun"):
    """`program` is `mpirun`, `torchrun`, `agents`, `shell` or `hosts`.

    `agents` starts a torchrun for each rank, which restarts it after a failure. The last two only
    set each rank's variables, and never end a rank, so the ranks must do that themselves. `hosts`
    gives each of two ranks a name and a network of its own.
    """
    if ranks == 1:
        return []
    if program == "mpirun":
        return ["mpirun", "-n", ranks]
    if not can_isolate():
        import pytest

        pytest.skip("`unshare -rn` is not allowed here")
    variables = [f"{name}={value}" for name, value in WITH_RIGS.items()]
    return [*ISOLATE, "env", *variables, sys.executable, "-B", "-m", "rigs.ranks", program, ranks]


def rank_process(place, rank):
    names = {f"{name}={rank}".encode() for name in ("RANK", "PMI_RANK")}
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            variables = set((folder / "environ").read_bytes().split(b"\0"))
        except OSError:
            continue
        if names & variables and f"HOME={place.home}".encode() in variables:
            return int(folder.name)
    raise AssertionError(f"rank {rank} is not running")


def on_host(rank):
    """Returns the words that give a rank its host. Rank 0 has this process's network."""
    ours, theirs = ("near", "far") if rank == 0 else ("far", "near")
    lines = [f"hostname node{rank}", "ip link set lo up"]
    if rank == 1:
        lines += [f"ip link add {ours} type veth peer name {theirs} netns {os.getpid()}"]
    lines += [f"until ip link set {ours} up 2>/dev/null; do sleep 0.02; done"]
    lines += [f"ip address add 192.0.2.{rank + 1}/24 dev {ours}", 'exec "$@"']
    return ["unshare", "--uts", *(["--net"] if rank else []), "sh", "-ec", "\n".join(lines), "sh"]


def main(program, ranks, command):
    """Returns the highest status of a rank. Ranks that are left when one has ended are woken."""
    raise_loopback()
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--no-python"]
    if program == "torchrun":
        os.execv(sys.executable, [*torchrun, f"--nproc-per-node={ranks}", *command])
    if program == "agents":
        torchrun += [f"--nnodes={ranks}", "--max-restarts=3", "--local-addr=127.0.0.1"]
        torchrun += ["--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{PORT}"]
        agents = [subprocess.Popen([*WITH_PARENT, *torchrun, *command]) for _ in range(ranks)]
        return max(agent.wait() for agent in agents)
    master = "192.0.2.1" if program == "hosts" else "127.0.0.1"
    shared = {**os.environ, "WORLD_SIZE": str(ranks), "MASTER_ADDR": master, "MASTER_PORT": PORT}
    processes = []
    for rank in range(ranks):
        words = [*WITH_PARENT, *command]
        words = [*on_host(rank), *words] if program == "hosts" else words
        processes.append(subprocess.Popen(words, env={**shared, "RANK": str(rank)}))
    os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT)
    for process in processes:
        process.send_signal(signal.SIGCONT)
    return max(process.wait() for process in processes)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], int(sys.argv[2]), sys.argv[3:]))
