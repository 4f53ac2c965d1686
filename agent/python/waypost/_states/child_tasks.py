"""Records how the tasks of a child process go, while they log for the parent's run.

A task that raises ends the child's attempt as failed. A child that is killed can record nothing, so
it records when each task first logs, when it waits for more work on a queue or a pipe, and when it
ends. store/read/child_training.hpp reads that, and decides whether the child did the training.
"""

from __future__ import annotations

import itertools
import json
import os
import sys
import threading
import time
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, NoReturn

from waypost._errors import never_raising
from waypost._states import bytecode, child_ends
from waypost._states.exceptions import is_failure, traceback_of
from waypost._states.scope import Scope, calls_users_code

# Every reader of the experiment parses the marks, so a pool with countless tasks stops making them.
_MARKED_TASKS_MAX = 1000

# The open ones, by the `id` of the run and the thread.
_tasks: dict[tuple[int, threading.Thread], _ChildTask] = {}
_task_numbers = itertools.count()
_exit_process = os._exit
# The call by which the program's own code in this process last received something.
_last_receive: tuple[CodeType | None, int] = (None, 0)
# Whether it has ever answered. A worker does, while a trainer that waits for batches does not.
_has_answered = False

os.register_at_fork(after_in_child=_tasks.clear)


class _ChildTask(Scope):
    """Follows the outermost call of a task."""

    def __init__(self, run: Any) -> None:
        self._run = run
        self._key = id(run), threading.current_thread()
        self._is_marked = self._is_idle = False
        self._started_at = time.monotonic()
        _tasks[self._key] = self

    @never_raising
    def mark_start(self) -> None:
        global _exit_process
        # Without the end of the task, which Python 3.11.0 does not report, a mark would mislead.
        can_end = self._frame is not None and sys.version_info[:3] != (3, 11, 0)
        if not can_end or next(_task_numbers) >= _MARKED_TASKS_MAX:
            return
        if os._exit is not _end_tasks_and_exit:
            _exit_process, os._exit = os._exit, _end_tasks_and_exit
        self._run._set_detail("task", json.dumps({"running": True}))
        self._is_marked = True
        follow_queues()

    @never_raising
    def mark_idle(self, is_idle: bool) -> None:
        if not self._is_marked or is_idle == self._is_idle or not self._run._is_open:
            return
        if not is_idle or next(_task_numbers) < _MARKED_TASKS_MAX:
            self._is_idle = is_idle
            self._run._set_detail("task", json.dumps({"running": True, "idle": is_idle}))
            self._run._report_next_log()

    def on_task_end(self, result: object) -> None:
        _tasks.pop(self._key, None)
        self._run._report_next_log()
        if self._is_marked and self._run._is_open:
            child_ends.record(self._run, self._started_at)
        if isinstance(result, BaseException) and is_failure(result):
            self._run._end("failed", traceback_of(result))
        is_busy = any(one._is_marked and one._run is self._run for one in list(_tasks.values()))
        if self._is_marked and self._run._is_open and not is_busy:
            self._run._set_detail("task", json.dumps({"running": False}))


def _own_caller() -> FrameType | None:
    """Returns the frame that called a wrapped method, unless it is a library's.

    A library's queues, such as a data loader's, serve the training and bring no new work."""
    caller = sys._getframe(3)
    is_library = caller.f_globals.get("__package__") in ("multiprocessing", "concurrent.futures")
    return None if is_library or "-packages" in caller.f_code.co_filename else caller


def _mark_idle(is_idle: bool) -> None:
    for (_, thread), task in list(_tasks.items()):
        if thread is threading.current_thread():
            task.mark_idle(is_idle)


def _receive(channel: Any, original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    global _last_receive
    if (caller := _own_caller()) is None:
        return original(channel, *arguments, **options)
    _last_receive = caller.f_code, caller.f_lasti
    _mark_idle(_has_answered)
    try:
        return original(channel, *arguments, **options)
    finally:
        _mark_idle(False)


def _reply(channel: Any, original: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """The parent may stop a worker as soon as it has the reply, before the worker waits again.

    A reply comes from the very loop that received the work, and a report of progress does not."""
    global _has_answered
    code, offset = _last_receive
    if code and (caller := _own_caller()):
        _has_answered = True
        loops = bytecode.loops_around(code, offset) if caller.f_code is code else []
        if loops and loops == bytecode.loops_around(code, caller.f_lasti):
            _mark_idle(True)
    return original(channel, *arguments, **options)


def _task_done(queue: Any, original: Callable[..., None]) -> None:
    global _has_answered
    if _own_caller():
        _has_answered = True
        _mark_idle(True)
    original(queue)


_WRAPPERS: child_ends.Wrappers = [
    ("queues", "Queue", "get", _receive),
    ("queues", "SimpleQueue", "get", _receive),
    ("connection", "_ConnectionBase", "recv", _receive),
    ("queues", "JoinableQueue", "task_done", _task_done),
    ("queues", "Queue", "put", _reply),
    ("queues", "SimpleQueue", "put", _reply),
    ("connection", "_ConnectionBase", "send", _reply),
]


def follow_queues() -> None:
    """Is for a process that has got its parent's run."""
    child_ends.wrap(_WRAPPERS)


def _end_tasks_and_exit(status: int) -> NoReturn:
    """Replaces `os._exit`, which is how a forked child leaves when its work is done."""
    try:
        for task in list(_tasks.values()):
            task.on_task_end(SystemExit(status))
    finally:
        _exit_process(status)


def note_log(run: Any, caller: FrameType) -> bool:
    """Takes a logging call that was to be reported. Returns False if the next one is too."""
    thread = threading.current_thread()
    is_background = thread.daemon and thread is not threading.main_thread()
    if known := _tasks.get((id(run), thread)):
        known.mark_idle(False)
        return not is_background
    is_own_code = True
    while caller.f_back and not calls_users_code(caller.f_back):
        caller = caller.f_back
        file = caller.f_code.co_filename
        is_own_code &= "-packages" not in file or caller.f_globals.get("__package__") == "waypost"
    task = _ChildTask(run)
    task.move_to(caller)
    # An unknown library's worker may run many tasks, and be killed while it waits for the next.
    is_plain_fork = is_own_code and run._pid == os.getppid()
    if (caller.f_back or is_plain_fork) and not is_background:
        task.mark_start()
    return not is_background
