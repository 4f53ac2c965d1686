"""Records which of its children this process has ended on purpose, and whether it lost another.

A killed child records nothing, and a worker that the program no longer needs looks just like a
trainer that ran out of memory. Only the parent can tell them apart, so this module wraps the
methods by which `multiprocessing` signals a child and polls it. store/read/child_training.hpp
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

# By the `Popen` objects of `multiprocessing`, of which each child has one.
_signals_sent: weakref.WeakKeyDictionary[Any, set[int]] = weakref.WeakKeyDictionary()
# When each child was stopped on purpose, by its pid.
_stopped: dict[int, float] = {}
# When a child was last stopped that may have had work to do. An idle pool's workers have none.
_busy_stopped_at = 0.0
# When the last other child came to a bad end, and how.
_lost = (0.0, "")
# Each is told how its child came to a bad end. Holding the child would keep its pipes open.
loss_listeners: weakref.WeakKeyDictionary[Any, Callable[[str], None]] = weakref.WeakKeyDictionary()


def _is_pools(process: Any) -> bool:
    return "PoolWorker" in process.name


def _send_signal(child: Any, original: Callable[..., None], number: int) -> None:
    global _busy_stopped_at
    if child.poll() is None:
        _signals_sent.setdefault(child, set()).add(number)
        _stopped[child.pid] = time.monotonic()
        processes = sys.modules["multiprocessing"].active_children()
        if any(one.pid == child.pid and not _is_pools(one) for one in processes):
            _busy_stopped_at = time.monotonic()
    original(child, number)


def _stop_pool(pool: Any, original: Callable[..., None]) -> None:
    global _busy_stopped_at
    if getattr(pool, "_cache", None):  # It holds the results that have not come yet.
        _busy_stopped_at = time.monotonic()
    original(pool)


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
        if on_loss := loss_listeners.get(child):
            on_loss(_lost[1])
    return status


Wrappers = list[tuple[str, str, str, Callable[..., object]]]
_WRAPPERS: Wrappers = [
    ("popen_fork", "Popen", "_send_signal", _send_signal),
    ("popen_fork", "Popen", "poll", _poll),
    ("popen_forkserver", "Popen", "poll", _poll),
    ("pool", "Pool", "terminate", _stop_pool),
]


def _wrapped(method: Callable[..., object], wrapper: Callable[..., object]) -> object:
    @functools.wraps(method)
    def call(self: object, *arguments: object, **options: object) -> object:
        return wrapper(self, method, *arguments, **options)

    vars(call)["_waypost_wrapper"] = wrapper
    return call


def wrap(wrappers: Wrappers) -> None:
    """Wraps methods of `multiprocessing`. It imports nothing, and may be repeated."""
    for module, owner, name, wrapper in wrappers:
        found: Any = getattr(sys.modules.get(f"multiprocessing.{module}"), owner, None)
        method = vars(found).get(name) if found else None
        if method is not None and not hasattr(method, "_waypost_wrapper"):
            setattr(found, name, _wrapped(method, wrapper))


def follow() -> None:
    """Is for the moment at which a child may get a run."""
    wrap(_WRAPPERS)


os.register_at_fork(before=follow)


@never_raising
def record(run: Any, since: float) -> None:
    """Is for the end of a run or a task that began at `since`, by `time.monotonic`."""
    multiprocessing = sys.modules.get("multiprocessing")
    # `multiprocessing` stops its daemons at exit. After a plain fork, it still lists the parent's.
    daemons = [
        one
        for one in (multiprocessing.active_children() if multiprocessing else ())
        if one.daemon and one._parent_pid == os.getpid()
    ]
    stopped = [one.pid for one in daemons]
    stopped += [pid for pid, when in list(_stopped.items()) if when >= since]
    is_busy = _busy_stopped_at >= since or not all(map(_is_pools, daemons))
    lost = _lost[1] if _lost[0] >= since else None
    if stopped or lost or is_busy:
        ends = {"stopped": stopped, "busy": is_busy, "lost": lost}
        run._set_detail("child_ends", json.dumps(ends))
