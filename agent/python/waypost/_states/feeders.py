"""Notices the crash of a thread or a child process that feeds a queue.

Such a feeder often tells its reader in a `finally` block that the data has ended, and the training
then stops as if it were complete. A feeder is known by a loop of the program's that calls `put`.
"""

from __future__ import annotations

import os
import re
import sys
import threading
import time
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from waypost import _native
from waypost._errors import never_raising
from waypost._states import bytecode, child_ends
from waypost._states.call_sites import left_by
from waypost._states.exceptions import (
    ends_loop_on_purpose,
    is_failure,
    name_and_place,
    traceback_of,
)
from waypost._states.scope import Scope, events

_PUTS = {"put", "put_nowait"}
# These functions put measurements into a queue, and no data.
_MONITOR = re.compile("monitor|watch|heartbeat|stats|telemetry", re.IGNORECASE)
# A thread of a pool reaches its first task within this many calls and returns.
_EVENTS_BEFORE_TASK_MAX = 50

_new_thread = threading.local()
# When a thread last crashed, by `time.monotonic`, what was seen, and the traceback.
_crash = (0.0, "", "")
# The children that feed a queue and have not been seen to succeed, and when each was started.
_children: dict[Any, float] = {}
_next_excepthook: Callable[[Any], object] | None = None


def _feeding_loops(code: CodeType) -> list[range]:
    if _PUTS.isdisjoint(code.co_names) or _MONITOR.search(code.co_name):
        return []
    listing = bytecode.listing_of(code)
    puts = [one.offset for one in listing.main.values() if _PUTS & bytecode.names_in([one])]
    return [loop for loop in listing.loops if any(at in loop for at in puts)]


def _note_crash(error: BaseException) -> None:
    global _crash
    if is_failure(error, is_handled=True) and not ends_loop_on_purpose(error):
        seen = f"{name_and_place(error)} stopped a thread that fed a queue, perhaps with the data"
        _crash = time.monotonic(), seen, traceback_of(error)


def on_handler(frame: FrameType, error: BaseException, handler: int) -> None:
    """A feeder may catch its own exception, and a pool of threads catches that of its task."""
    code = frame.f_code
    if not (loops := _feeding_loops(code)) or threading.current_thread() is threading.main_thread():
        return
    if inside := [loop for loop in loops for site in left_by(error)[:1] if site.offset in loop]:
        is_broken = not any(bytecode.goes_on_after(code, loop, handler) for loop in inside)
    else:
        is_broken = any(handler in bytecode.handlers_around(code, loop.start) for loop in loops)
    if is_broken:
        _note_crash(error)


@never_raising
def _on_uncaught(error: BaseException) -> None:
    if any(
        _native.is_programs_own(one.code) and _feeding_loops(one.code) for one in left_by(error)
    ):
        _note_crash(error)


def _excepthook(arguments: Any) -> None:
    _on_uncaught(arguments.exc_value)
    if _next_excepthook:
        _next_excepthook(arguments)


def _trace_if_feeder(frame: FrameType, event: str, _argument: object) -> None:
    """Is a new thread's profile function until it shows whether the thread is a feeder.

    Before Python 3.12, exceptions are reported only in the threads that have asked for that."""
    _new_thread.events = getattr(_new_thread, "events", 0) + 1
    is_own = event == "call" and _native.is_programs_own(frame.f_code)
    if is_own or _new_thread.events > _EVENTS_BEFORE_TASK_MAX:
        sys.setprofile(None)
    if is_own and _feeding_loops(frame.f_code):
        events.follow(frame, Scope.listener)


def _start_child(process: Any, original: Callable[..., None]) -> None:
    code = getattr(getattr(process, "_target", None) or process.run, "__code__", None)
    original(process)
    if code and _native.is_programs_own(code) and _feeding_loops(code):
        child_ends.follow()
        for other in list(_children):
            if other._closed or other._parent_pid != os.getpid() or other.exitcode == 0:
                _children.pop(other, None)
        _children[process] = time.monotonic()


def follow() -> None:
    """Is for the start of a run, and may be repeated."""
    global _next_excepthook
    if _next_excepthook is None:
        _next_excepthook, threading.excepthook = threading.excepthook, _excepthook
    if sys.version_info < (3, 12) and threading.getprofile() is None:
        threading.setprofile(_trace_if_feeder)
    child_ends.wrap([("process", "BaseProcess", "start", _start_child)])


def doubt(since: float) -> tuple[str, str] | None:
    """Returns what was seen and its traceback, if a feeder has crashed since that time."""
    for child, started_at in list(_children.items()):
        if started_at >= since and (how := child_ends.bad_end_of(child)):
            return f"a child process that fed a queue, perhaps with the data, {how}", ""
    return _crash[1:] if _crash[0] >= since else None
