"""Ending the runs that a program leaves open.

The library does that at `exit`, where the status is known. Python has to step in only with the
traceback of an uncaught exception, and where the process leaves without calling `exit`.
"""

from __future__ import annotations

import atexit
import json
import os
import sys

# Not later, at exit: before Python 3.12, its first import makes Python forget to die of a Ctrl-C.
import traceback
from typing import Any, NoReturn

from waypost import _native
from waypost._errors import utf8

_TRACEBACK_CHARACTERS_MAX = 16_000

# By key and attempt.
runs: dict[tuple[str, str], _native.Run] = {}
_earlier_exception: BaseException | None = None
_leave_at_once = os._exit


def traceback_of(error: BaseException) -> str:
    return utf8("".join(traceback.format_exception(error)))[-_TRACEBACK_CHARACTERS_MAX:]


def _end_all(state: str, error: str) -> None:
    for run in list(runs.values()):
        run._end(state, error)


def note_finish(run: _native.Run, online: bool | None) -> None:
    """For `finally: run.end()`. It marks the exception that is passing, which may yet be caught."""
    if (passing := sys.exc_info()[1]) is not None:
        options = {"key": run.key, "on_behalf_of": run._attempt, "online": online}
        vars(passing).setdefault("_waypost_ended", []).append((options, str(run.store)))


def _fail_with(error: BaseException) -> None:
    if not runs:
        return
    text = traceback_of(error)
    _end_all("failed", text)
    for options, store in vars(error).pop("_waypost_ended", ()):
        amendment = _native.Run(json.dumps({**options, "amends_end": True}), store)
        amendment._place()  # This opens it.
        amendment._end("failed", text)


@atexit.register
def _end_after_exception() -> None:
    """Python notes the exception here whoever has replaced `sys.excepthook`."""
    error = getattr(sys, "last_value", None)
    is_interactive = hasattr(sys, "ps1")
    if error is not None and error is not _earlier_exception and not is_interactive:
        _fail_with(error)


def _end_and_leave(status: int) -> NoReturn:
    try:
        _end_all(*(("failed", f"exited with status {status}") if status else ("finished", "")))
    finally:
        _leave_at_once(status)


def _hear_multiprocessing() -> None:
    """It catches a child's exception, prints it, and lets a forked child leave by `os._exit`."""
    print_exception = traceback.print_exc

    def print_and_end(*arguments: Any, **options: Any) -> None:
        print_exception(*arguments, **options)
        error = sys.exc_info()[1]
        if (
            error is not None
            and sys._getframe(1).f_globals.get("__name__") == "multiprocessing.process"
        ):
            _fail_with(error)

    traceback.print_exc = print_and_end
    os._exit = _end_and_leave


def watch(run: _native.Run) -> None:
    global _earlier_exception
    _earlier_exception = getattr(sys, "last_value", None)
    runs[run.key, run._attempt] = run
    multiprocessing = sys.modules.get("multiprocessing")
    is_child = multiprocessing is not None and multiprocessing.parent_process() is not None
    if is_child and os._exit is not _end_and_leave:
        _hear_multiprocessing()
