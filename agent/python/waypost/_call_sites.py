"""Tells whether a caught exception has broken off a run's training, or only a part of it.

`except Exception` around a whole trial hides a crash, while the same clause around one batch or an
optional import does not. The difference is where the block stands to the calls that start the run
and log to it. So each run remembers the call stacks of its start and of its first logging calls.
A loop that is around a logging call, and not around the start, counts as a training loop.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from types import CodeType, FrameType, TracebackType
from typing import NamedTuple

from waypost import _bytecode, _scope

# Later logging calls are not looked at, so that they cost nothing.
_LOGS_MAX = 32
_LOGGING_METHODS = {"log", "log_metric", "log_metrics"}
# Programs end a loop on purpose with such exceptions, as in `EarlyStop` or `queue.Empty`.
_CONTROL_FLOW = "Stop|Exit|Done|Finish|Complete|Converged|Cancel|Empty$|EOF|OutOfRangeError"


class _Site(NamedTuple):
    """A call in progress. It holds the frame's `id`, as the frame would keep its locals alive."""

    frame: int
    code: CodeType
    offset: int

    def is_in(self, frame: FrameType) -> bool:
        return self.frame == id(frame) and self.code is frame.f_code


def _stack_from(frame: FrameType | None) -> tuple[_Site, ...]:
    """Returns the calls from `frame` outwards, as far as the program's own code goes."""
    sites = []
    while frame is not None and not _scope.calls_users_code(frame):
        sites.append(_Site(id(frame), frame.f_code, frame.f_lasti))
        frame = frame.f_back
    return tuple(sites)


def _entries_of(entry: TracebackType | None) -> Iterator[TracebackType]:
    while entry is not None:
        yield entry
        entry = entry.tb_next


class CallSites:
    """Where one run was started and logged to.

    The methods that take an `error` are for the moment at which it reaches a handler or leaves a
    frame, when the first entry of its traceback is that frame.
    """

    def __init__(self, starter: FrameType) -> None:
        self._start = _stack_from(starter)
        self._logs: list[tuple[_Site, ...]] = []
        self._logging_frames: set[int] = set()

    def add_log(self, caller: FrameType) -> bool:
        """Notes a logging call. Returns whether it wants to be called for the next one too."""
        if len(self._logs) < _LOGS_MAX:
            # Waypost's own layers catch their errors, and that says nothing about the training.
            while caller.f_back and caller.f_globals.get("__package__") in ("waypost", "comet_ml"):
                caller = caller.f_back
            self._logs.append(_stack_from(caller))
            self._logging_frames.update(site.frame for site in self._logs[-1])
        return len(self._logs) < _LOGS_MAX

    def _training_loops(self, site: _Site) -> list[range]:
        starts = [one.offset for one in self._start if one[:2] == site[:2]]
        loops = _bytecode.loops_around(site.code, site.offset)
        return [loop for loop in loops if not any(offset in loop for offset in starts)]

    def is_started_lazily(self) -> bool:
        """Whether the run was started in the first pass of its own training loop.

        A logging call then repeats although the only loops around it are around the start too.
        """
        calls = [[site[1:] for site in stack] for stack in self._logs]
        return any(
            calls.count(call) > 1 and not any(map(self._training_loops, stack))
            for call, stack in zip(calls, self._logs, strict=True)
        )

    def is_before_next_start(self, error: BaseException) -> bool:
        """Whether the error came in the next pass of a loop of trials, before that pass's start."""
        entry = error.__traceback__
        if entry is None or not self._logs:
            return False
        for site in self._start:
            if not site.is_in(entry.tb_frame):
                if _bytecode.is_conditional(site.code, site.offset, None):
                    return False
                continue
            return any(
                loop.start <= entry.tb_lasti < site.offset
                and not _bytecode.is_conditional(site.code, site.offset, loop.start)
                and not self.is_started_lazily()
                for loop in _bytecode.loops_around(site.code, site.offset)
            )
        return False

    def is_broken_off(self, error: BaseException, frame: FrameType, handler: int) -> bool:
        """Whether the block of `frame` that has this handler was doing the run's training.

        This is called for every exception that the program handles, and is quick for most.
        """
        if self._logs:
            is_concerned = id(frame) in self._logging_frames
        else:
            is_concerned = any(site.is_in(frame) for site in self._start)
        if not is_concerned or re.search(_CONTROL_FLOW, type(error).__name__):
            return False
        if not self._logs:
            return self._was_about_to_log(error, frame, handler)
        return self._holds_all_logging(frame, handler) or self._has_left_loop(error, handler)

    def _was_about_to_log(self, error: BaseException, frame: FrameType, handler: int) -> bool:
        names = _bytecode.names_in_block(frame.f_code, handler)
        for entry in _entries_of(error.__traceback__):
            if entry.tb_frame is not frame:
                names.update(entry.tb_frame.f_code.co_names)
        return not isinstance(error, ImportError) and not names.isdisjoint(_LOGGING_METHODS)

    def _holds_all_logging(self, frame: FrameType, handler: int) -> bool:
        """Whether every logging call was inside the block, with no training loop around that."""
        for stack in set(self._logs):
            depth = next((at for at, site in enumerate(stack) if site.is_in(frame)), None)
            if depth is None:
                return False
            site = stack[depth]
            if handler not in _bytecode.handlers_around(site.code, site.offset):
                return False
            if any(map(self._training_loops, stack[depth + 1 :])) or not all(
                handler in _bytecode.handlers_around(site.code, loop.start)
                for loop in self._training_loops(site)
            ):
                return False
        return not self.is_started_lazily()

    def _has_left_loop(self, error: BaseException, handler: int) -> bool:
        """Whether the error was raised inside a training loop, and is handled outside it."""
        sites = {site for stack in self._logs for site in stack}
        return any(
            entry.tb_lasti in loop
            and (depth > 0 or handler in _bytecode.handlers_around(site.code, loop.start))
            for depth, entry in enumerate(_entries_of(error.__traceback__))
            for site in sites
            if site.is_in(entry.tb_frame)
            for loop in self._training_loops(site)
        )
