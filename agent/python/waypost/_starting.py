"""`waypost.start` and `waypost.key`.

`start` checks its arguments, adds what `_launch` knows, and passes them to the engine, which
decides on the experiment (agent/start/). It then hands the run to `_states` and `_capture`."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from typing import Literal

from waypost import _launch, _native
from waypost._capture import capture_python
from waypost._errors import InvalidError, utf8
from waypost._run import Run, _copy_of_run, tags_of
from waypost._states import ending

Mode = Literal["get_or_create", "create", "get"]


def key(text: object) -> str:
    """Makes an experiment key from any text, as the command `waypost key` does.

    The key is the text's SHA-1, so a job that restarts finds its experiment again."""
    import hashlib

    return hashlib.sha1(os.fsencode(str(text)), usedforsecurity=False).hexdigest()


def _switches_of(
    capture: bool | Mapping[str, bool | None] | None, log_code: bool | None
) -> dict[str, bool]:
    """Returns the capture switches that the caller has set. The engine decides the others."""
    if isinstance(capture, Mapping):
        given = dict(capture)
    else:
        given = dict.fromkeys(_native.CAPTURE_SWITCHES, capture)
    for name in given.keys() - _native.CAPTURE_SWITCHES:
        raise InvalidError(f"capture has no {name!r}; use {', '.join(_native.CAPTURE_SWITCHES)}")
    if log_code is not None:
        given["code"] = log_code
    return {name: bool(choice) for name, choice in given.items() if choice is not None}


def _flag_of(name: str, value: object) -> bool | None:
    """Converts a flag. Text is refused, because "false" would count as true."""
    if isinstance(value, str):
        raise InvalidError(f"{name} is the text {value!r:.40}; give True or False")
    return None if value is None else bool(value)


def start(
    project: str | None = None,
    *,
    key: str | None = None,
    mode: Mode | None = None,
    online: bool | None = None,
    store: str | os.PathLike[str] | None = None,
    workspace: str | None = None,
    name: str | None = None,
    tags: Iterable[str] | None = None,
    role: Literal["training", "evaluator"] = "training",
    remote: bool | None = None,
    api_key: str | None = None,
    log_code: bool | None = None,
    capture: bool | Mapping[str, bool | None] | None = None,
    distributed: bool = False,
    rank: int | None = None,
    joins: bool = True,
    checkpoints_kept: int = 2,
    quiet: bool = False,
) -> Run:
    """Creates an experiment, or resumes the one that has this key.

    An argument that is None takes its value from the environment or from Comet's settings files.

    Args:
        project: The project of a new experiment. An existing one stays in its own.
        key: 32 to 50 letters and digits, which `waypost.key(text)` makes. The default is random.
        mode: With `create` the key must be new, and with `get` it must exist. The default,
            `get_or_create`, allows both.
        online: Whether to upload while the run goes on, which needs an API key. The default is
            True. The run is stored in the same way in either case.
        store: The store's folder. The default is `WAYPOST_STORE`, then `COMET_OFFLINE_DIRECTORY`,
            then `.waypost` in the folder from which the program was started.
        workspace: The workspace on Comet.
        name: The name that lists and messages show. It need not be unique.
        tags: Tags to add to the experiment.
        role: Use `evaluator` for a process that adds results without training. It neither rewinds
            nor is rewound, and its end does not end the training.
        remote: Lets the mode `get` accept a key that only Comet has, without asking Comet.
        api_key: Comet's API key. It is never stored.
        log_code: Whether to record the main script, and with it the git patch.
        capture: What the run records by itself. False turns everything off, and a dict such as
            `{"output": False}` sets single switches.
        distributed: Declares that the launch's ranks train one model, so that they share an
            experiment even without a key or `MASTER_ADDR`.
        rank: This process's rank, in place of the one that torch.distributed or the launcher gives.
        joins: If this is False, a start without a key always makes a new experiment. It then joins
            no other rank, and resumes nothing after a requeue.
        checkpoints_kept: How many of the newest checkpoints to keep, besides the best. 0 keeps all.
        quiet: Leaves out the lines that say where the run is and how to upload it.

    Raises:
        InvalidError: An argument or a setting is wrong.
        ExistsError: The mode is `create`, and another experiment has the key.
        NotFoundError: The mode is `get`, and no experiment has the key.
        DiskError: The store cannot be written.
        NewerFormatError: A later version of Waypost created the experiment.
    """
    if not isinstance(checkpoints_kept, int) or checkpoints_kept < 0:
        raise InvalidError(f"checkpoints_kept is {checkpoints_kept!r}; give a count, or 0 for all")
    if rank is not None and not (isinstance(rank, int) and 0 <= rank < 2**31):
        raise InvalidError(f"rank is {rank!r:.40}; give a whole number from 0")
    texts = {
        "project": project,
        "key": key,
        "mode": mode,
        "workspace": workspace,
        "name": name,
        "role": role,
        "api_key": api_key,
    }
    online = _flag_of("online", online)
    options = {
        **{field: utf8(str(text)) for field, text in texts.items() if text not in (None, "")},
        "tags": tags_of(tags or ()),
        "online": online,
        "remote": _flag_of("remote", remote),
        "capture": _switches_of(capture, _flag_of("log_code", log_code)),
        "distributed": bool(distributed) or (rank is not None and not key),
        "rank": None if rank is None else int(rank),
        "launcher_variables": _launch.process_group(),
        "joins": bool(joins),
        "checkpoints_kept": checkpoints_kept,
        "quiet": bool(quiet),
    }
    parent = _launch.next_run_of_parent(key)
    if parent and _launch.is_importing_main():
        state = {"rank": parent.rank, "is_resumed": parent.is_resumed, "_online": online}
        return _copy_of_run(parent.key, parent.attempt, parent.store, state)
    if parent:
        options |= {"key": parent.key, "mode": "get_or_create", "launched_by": parent.attempt}
        store = parent.store
    run = Run(json.dumps(options), store or "")
    run.rank, run.is_resumed = run._place()
    run._online, run._pid = online, os.getpid()
    ending.watch(run)
    _launch.tell_children(run)
    capture_python(run)
    return run
