"""Ending the runs that a program leaves open.

The library does that at `exit`, where the status is known. Python has to step in only with the
traceback of an uncaught exception, and where the process leaves without calling `exit`.
"""

from __future__ import annotations

import atexit
import os
import sys
from typing import NoReturn

from waypost import _native
from waypost._errors import utf8

_TRACEBACK_CHARACTERS_MAX = 16_000

# By key and attempt.
runs: dict[tuple[str, str], _native.Run] = {}
_earlier_exception: BaseException | None = None
_leave_at_once = os._exit


def traceback_of(error: BaseException) -> str:
    import traceback

    return utf8("".join(traceback.format_exception(error)))[-_TRACEBACK_CHARACTERS_MAX:]


def _end_all(state: str, error: str) -> None:
    for run in list(runs.values()):
        run._end(state, error)


@atexit.register
def _end_after_exception() -> None:
    """Python notes the exception here whoever has replaced `sys.excepthook`."""
    error = getattr(sys, "last_value", None)
    is_interactive = hasattr(sys, "ps1")
    if error is not None and error is not _earlier_exception and not is_interactive:
        _end_all("failed", traceback_of(error))


def _end_and_leave(status: int) -> NoReturn:
    try:
        _end_all(*(("failed", f"exited with status {status}") if status else ("finished", "")))
    finally:
        _leave_at_once(status)


def watch(run: _native.Run) -> None:
    global _earlier_exception
    _earlier_exception = getattr(sys, "last_value", None)
    runs[run.key, run._attempt] = run
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is not None and multiprocessing.parent_process() is not None:
        os._exit = _end_and_leave  # This is how its forked children leave.
