"""Records how the tasks of a child process go, while they log for the parent's run.

A task that raises ends the child's attempt as failed. A child that is killed can record nothing, so
it records when each task first logs and when it ends. store/read/child_training.hpp reads both, and
decides whether the child did the run's training.
"""

from __future__ import annotations

import itertools
import json
import os
import sys
import threading
import time
from types import FrameType
from typing import Any, NoReturn

from waypost._errors import never_raising
from waypost._states import child_ends
from waypost._states.exceptions import is_failure, traceback_of
from waypost._states.scope import Scope, calls_users_code

# Every reader of the experiment parses the marks, so a pool with countless tasks stops making them.
_MARKED_TASKS_MAX = 1000

# The open ones, by the `id` of the run and the thread.
_tasks: dict[tuple[int, threading.Thread], _ChildTask] = {}
_task_numbers = itertools.count()
_exit_process = os._exit

os.register_at_fork(after_in_child=_tasks.clear)


class _ChildTask(Scope):
    """Follows the outermost call of a task."""

    def __init__(self, run: Any) -> None:
        self._run = run
        self._key = id(run), threading.current_thread()
        self._is_marked = False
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
    if (id(run), thread) in _tasks:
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
