"""Notices the crash of a thread or a child process that feeds a queue.

Such a feeder often tells its reader in a `finally` block that the data has ended, and the training
then stops as if it were complete. A feeder is known by a loop of the program's that calls `put`.
"""

from __future__ import annotations

import json
import mmap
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
from waypost._states.call_sites import Site, chain_of, left_by
from waypost._states.exceptions import (
    ends_loop_on_purpose,
    is_failure,
    name_and_place,
    traceback_of,
)
from waypost._states.scope import Scope, events

_PUTS = {"put", "put_nowait"}
# These functions put measurements into a queue, and no data.
_MONITOR = re.compile("monitor|watch|heartbeat|stats|telemetry|usage|metric|poll", re.IGNORECASE)
# A thread of a pool reaches its first task within this many calls and returns.
_EVENTS_BEFORE_TASK_MAX = 50
_CRASH_BYTES_MAX = 32_768

_new_thread = threading.local()
_next_excepthook: Callable[[Any], object] | None = None
# The last crash as JSON: its `time.monotonic`, what was seen, and the traceback. Children that are
# forked share this memory, and so can tell of a crash that they catch.
_crash = mmap.mmap(-1, _CRASH_BYTES_MAX)
_main_pid = os.getpid()
# Whether a handler breaks off a feeding loop, by the handler and the places that were left.
_verdicts: dict[object, tuple[CodeType, bool]] = {}


def _feeding_loops(code: CodeType) -> list[range]:
    if _PUTS.isdisjoint(code.co_names) or _MONITOR.search(code.co_name):
        return []
    listing = bytecode.listing_of(code)
    puts = [one.offset for one in listing.main.values() if _PUTS & bytecode.names_in([one])]
    return [loop for loop in listing.loops if any(at in loop for at in puts)]


def _note_crash(what: str, trace: str = "") -> None:
    seen = f"{what}, and may have fed the training its data"
    for kept in (trace, ""):
        if len(record := json.dumps([time.monotonic(), seen, kept]).encode()) <= _CRASH_BYTES_MAX:
            _crash[:] = record.ljust(_CRASH_BYTES_MAX)
            return


def _note_exception(error: BaseException) -> None:
    if is_failure(error, is_handled=True) and not ends_loop_on_purpose(error):
        _note_crash(
            f"a loop that fills a queue ended in {name_and_place(error)}", traceback_of(error)
        )


def _breaks_off_feeding(left: list[Site], handler: int) -> bool:
    here, *inner = left
    for site in inner:
        if _native.is_programs_own(site.code) and _feeding_loops(site.code):
            return not bytecode.loops_around(here.code, here.offset)
    loops = _feeding_loops(here.code)
    if inside := [loop for loop in loops if here.offset in loop]:
        return not any(bytecode.goes_on_after(here.code, loop, handler) for loop in inside)
    return any(handler in bytecode.handlers_around(here.code, loop.start) for loop in loops)


def on_handler(frame: FrameType, error: BaseException, handler: int) -> None:
    """A feeder may catch its own exception, and a pool of threads catches that of its task."""
    is_main = threading.get_ident() == threading.main_thread().ident and os.getpid() == _main_pid
    if is_main or not (left := left_by(error)):
        return
    case = handler, chain_of(tuple(left))
    if (known := _verdicts.get(case)) is None:
        known = _verdicts[case] = frame.f_code, _breaks_off_feeding(left, handler)
    if known[1]:
        _note_exception(error)


@never_raising
def _on_uncaught(error: BaseException) -> None:
    if any(
        _native.is_programs_own(one.code) and _feeding_loops(one.code) for one in left_by(error)
    ):
        _note_exception(error)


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
        child_ends.loss_listeners[process._popen] = _note_crash


def follow() -> None:
    """Is for the start of a run, and may be repeated."""
    global _next_excepthook, _crash, _main_pid
    # The crashes in a child with runs of its own concern neither its parent nor its siblings.
    if _main_pid != os.getpid():
        _crash, _main_pid = mmap.mmap(-1, _CRASH_BYTES_MAX), os.getpid()
    if _next_excepthook is None:
        _next_excepthook, threading.excepthook = threading.excepthook, _excepthook
    if sys.version_info < (3, 12) and threading.getprofile() is None:
        threading.setprofile(_trace_if_feeder)
    child_ends.wrap([("process", "BaseProcess", "start", _start_child)])


def doubt(since: float) -> tuple[str, str] | None:
    """Returns what was seen and its traceback, if a feeder has crashed since that time."""
    if multiprocessing := sys.modules.get("multiprocessing"):
        multiprocessing.active_children()  # This polls each child.
    if not (record := _crash[:].strip(b"\0 ")):
        return None
    try:
        crashed_at, seen, trace = json.loads(record)
    except ValueError:  # A child is writing it right now.
        return "a loop that fills a queue has crashed", ""
    return (seen, trace) if crashed_at >= since else None
