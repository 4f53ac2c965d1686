"""What only Python knows about a launch: its process group, and children that rerun the script.

A spawned worker imports the main script, and Lightning's launcher runs it again for each rank. Such
a child repeats its parent's calls of `start` in order, so the parent lists its runs in a variable,
and the child joins them instead of creating experiments. agent/launch/ reads all that launchers put
in the environment."""

from __future__ import annotations

import json
import os
import sys
from typing import Any, NamedTuple

from waypost._run import Run

_VARIABLE = "WAYPOST_PARENT_RUNS"
_RUNS_MAX = 16


class ParentRun(NamedTuple):
    """One entry of that variable."""

    store: str
    key: str
    attempt: str
    rank: int
    is_resumed: bool


# The variable is read at import, since this process replaces it when it starts a run.
_parent_pid, _parent_has_rank, _parent_runs = json.loads(os.environ.get(_VARIABLE) or "[0, 0, []]")
_own_runs: list[ParentRun] = []
# Adding a variable frees the C library's list of them, which another thread's `start` may be
# reading without the GIL. Changing one does not, so it is added before any run starts.
os.environ.setdefault(_VARIABLE, "")


def torch_distributed() -> Any:
    """Returns the module `torch.distributed` if the program has formed its group, else None."""
    module = sys.modules.get("torch.distributed")
    return module if module and module.is_available() and module.is_initialized() else None


def process_group() -> dict[str, str]:
    """Returns the variables that torchrun would set for the program's group, if it has one."""
    distributed = torch_distributed()
    if distributed is None or distributed.get_world_size() == 1:
        return {}
    store = distributed.distributed_c10d._get_default_store()
    while hasattr(store, "underlying_store"):
        store = store.underlying_store
    # A group that meets through a file has its path in place of a port.
    address = getattr(store, "host", "file")
    port = getattr(store, "port", None) or getattr(store, "path", "")
    return {
        "RANK": str(distributed.get_rank()),
        "WORLD_SIZE": str(distributed.get_world_size()),
        "MASTER_ADDR": os.environ.get("MASTER_ADDR") or str(address),
        "MASTER_PORT": os.environ.get("MASTER_PORT") or str(port),
    }


def is_importing_main() -> bool:
    """Whether multiprocessing is importing the main script into a new worker."""
    multiprocessing = sys.modules.get("multiprocessing")
    return multiprocessing is not None and hasattr(multiprocessing.current_process(), "_inheriting")


def _is_rank_started_by_parent() -> bool:
    """Whether Lightning's launcher started this process as a further rank of its parent's script.

    The parent becomes rank 0, and may have started its runs before it had any rank."""
    multiprocessing = sys.modules.get("multiprocessing")
    return (
        _parent_pid == os.getppid()
        and not _parent_has_rank
        and os.environ.get("LOCAL_RANK", "0") not in ("0", "-1")
        and "RANK" not in os.environ
        and (multiprocessing is None or multiprocessing.parent_process() is None)
    )


def next_run_of_parent(key: str | None) -> ParentRun | None:
    """Returns the parent's run whose `start` this process is repeating, if any. Each comes once."""
    is_worker = is_importing_main()
    if not is_worker and not _is_rank_started_by_parent():
        return None
    for index, fields in enumerate(_parent_runs):
        # A worker follows its parent even where the script draws a new key each time it runs.
        if is_worker or key in (None, "", ParentRun(*fields).key):
            return ParentRun(*_parent_runs.pop(index))
    return None


def tell_children(run: Run) -> None:
    """Adds the run to the variable that child processes inherit. Only the first 16 are listed."""
    if len(_own_runs) < _RUNS_MAX:
        _own_runs.append(ParentRun(str(run.store), run.key, run._attempt, run.rank, run.is_resumed))
        os.environ[_VARIABLE] = json.dumps([os.getpid(), "LOCAL_RANK" in os.environ, _own_runs])
