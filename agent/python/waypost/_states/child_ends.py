"""Records which of its children this process has ended on purpose, and whether it lost another.

A killed child records nothing, and a worker that the program no longer needs looks just like a
trainer that ran out of memory. Only the parent can tell them apart, so this module wraps the
methods by which `multiprocessing` signals a child and waits for it. store/read/child_training.hpp
reads the record.
"""

from __future__ import annotations

import functools
import json
import os
import sys
import time
import weakref
from collections.abc import Callable
from typing import Any

from waypost._errors import never_raising

# The next two hold the `Popen` objects of `multiprocessing`, of which each child has one.
_signals_sent: weakref.WeakKeyDictionary[Any, set[int]] = weakref.WeakKeyDictionary()
# The program has waited for these in vain, so ending them cuts their work short.
_overdue: weakref.WeakSet[Any] = weakref.WeakSet()
# When each child was stopped on purpose, by its pid.
_stopped: dict[int, float] = {}
# When the last other child came to a bad end, and how.
_lost = (0.0, "")


def _send_signal(child: Any, original: Callable[..., None], number: int) -> None:
    if child not in _overdue and child.poll() is None:
        _signals_sent.setdefault(child, set()).add(number)
        _stopped[child.pid] = time.monotonic()
    original(child, number)


def _poll(child: Any, original: Callable[..., int | None], flag: int = os.WNOHANG) -> int | None:
    global _lost
    was_alive = child.returncode is None
    status = original(child, flag)
    sent = _signals_sent.get(child, ())
    # A child may answer the signal with any status, or die of another before that arrives.
    if was_alive and status and not (sent and (status > 0 or -status in sent)):
        _stopped.pop(child.pid, None)
        how = f"exited with status {status}" if status > 0 else f"was killed by signal {-status}"
        _lost = time.monotonic(), f"the child process {child.pid} {how}"
    return status


def _wait(child: Any, original: Callable[..., int | None], timeout: Any = None) -> int | None:
    try:
        return original(child, timeout)
    finally:
        if child.returncode is None and child not in _signals_sent:
            _overdue.add(child)


def _wait_for_result(result: Any, original: Callable[..., None], timeout: Any = None) -> None:
    try:
        original(result, timeout)
    finally:
        if not result.ready():
            _overdue.update(one._popen for one in getattr(result._pool, "_pool", ()))


_WRAPPERS: list[tuple[str, str, str, Callable[..., object]]] = [
    ("popen_fork", "Popen", "_send_signal", _send_signal),
    ("popen_fork", "Popen", "poll", _poll),
    ("popen_fork", "Popen", "wait", _wait),
    ("popen_forkserver", "Popen", "poll", _poll),
    ("pool", "ApplyResult", "wait", _wait_for_result),
]


def follow() -> None:
    """Is for the moment at which a child may get a run. It imports nothing, and may be repeated."""
    for module, owner, name, wrapper in _WRAPPERS:
        found: Any = getattr(sys.modules.get(f"multiprocessing.{module}"), owner, None)
        method = vars(found).get(name) if found else None
        if method is not None and not isinstance(method, functools.partialmethod):
            setattr(found, name, functools.partialmethod(wrapper, method))


os.register_at_fork(before=follow)


@never_raising
def record(run: Any, since: float) -> None:
    """Is for the end of a run or a task that began at `since`, by `time.monotonic`."""
    multiprocessing = sys.modules.get("multiprocessing")
    # `multiprocessing` stops its daemons at exit. After a plain fork, it still lists the parent's.
    stopped = [
        one.pid
        for one in (multiprocessing.active_children() if multiprocessing else ())
        if one.daemon and one._parent_pid == os.getpid() and one._popen not in _overdue
    ]
    stopped += [pid for pid, when in list(_stopped.items()) if when >= since]
    lost = _lost[1] if _lost[0] >= since else None
    if stopped or lost:
        run._set_detail("child_ends", json.dumps({"stopped": stopped, "lost": lost}))
