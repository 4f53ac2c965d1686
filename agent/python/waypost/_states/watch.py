"""What is known about how each open run of this process is going.

An exception that leaves a run's scope becomes its error, unless the program goes on to log to the
run. Evidence that fits a sound run as well as a broken one makes the state `unknown`. A run that is
left open ends with its task, or when a later run replaces it.
"""

from __future__ import annotations

import contextlib
import io
import os
import sys
import threading
import time
import traceback
import weakref
from collections import Counter
from types import FrameType
from typing import Any

from waypost import _native
from waypost._errors import never_raising
from waypost._states import child_ends, child_tasks, feeders, signals
from waypost._states.call_sites import LOGS_MAX, CallSites, Stack
from waypost._states.exceptions import identity_of, is_failure, name_and_place, traceback_of
from waypost._states.frame_events import HIDDEN_RESULT
from waypost._states.lost_training import LostTraining
from waypost._states.scope import Scope, events
from waypost._states.setbacks import Setbacks
from waypost._states.verdicts import counts_steps

# This many logging calls after a warning show that the training has gone on.
_LOGS_AFTER_WARNING = 2

# All that exist, ended or not, by key and attempt.
runs: weakref.WeakValueDictionary[tuple[str, str], _native.Run] = weakref.WeakValueDictionary()
# Of the open runs that this process started, by the `id` of the run.
watches: dict[int, Watch] = {}


def _in_doubt(seen: str, trace: str = "") -> tuple[str, str]:
    """What was seen comes last, because that is the line of an error that tables show."""
    cure = 'to leave no doubt, call run.end("finished") or run.end("failed")'
    return "unknown", "\n".join([*trace.splitlines(), f"{seen}; {cure}"])


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _is_idle(thread: threading.Thread) -> bool:
    """Whether the thread has ended, or waits for the program's next item on a `queue.Queue`."""
    # A thread that has just reported its last item as done needs a moment to get there.
    for _ in range(5):
        frame = sys._current_frames().get(thread.ident or 0)
        if frame is None or not thread.is_alive():
            return True
        while frame.f_back and _package_of(frame) == "threading":
            frame = frame.f_back
        if _package_of(frame) == "queue" and frame.f_code.co_name == "get" and frame.f_back:
            return "-packages" not in frame.f_back.f_code.co_filename
        time.sleep(0.002)
    return False


class Watch(Scope):
    """Tracks how an open run ends. It refers to the run weakly, so that it learns when the program
    drops the run and can log no more."""

    def __init__(self, run: Any, caller: FrameType) -> None:
        self._reference = weakref.ref(run)
        # The run, once the program holds it no more.
        self.dropped: Any = None
        self._id = id(run)
        self._started_at = time.monotonic()
        self._code = caller.f_code
        self._package = _package_of(caller)
        # The lines that led to the start, from the innermost. The trials of a loop agree in all.
        self._calls = [(one.f_code.co_filename, line) for one, line in traceback.walk_stack(caller)]
        self._sites = CallSites(caller)
        self._is_first_rank = getattr(run, "rank", None) == 0
        self._setbacks = Setbacks(self._sites, self._is_first_rank, self._clear_error)
        self._lost_training = LostTraining(self._sites)
        # Until when a feeder's crash does not concern it, by `time.monotonic`.
        self._fed_since = self._started_at
        feeders.follow()
        self._gaps_at_start = events.count_gaps()
        self.handled_at_start = identity_of(sys.exc_info()[1])
        self._blamed = identity_of(None)
        self._blamed_name = ""
        self._blamed_thread = threading.current_thread()
        # Whether it ends as soon as the program drops it.
        self._is_replaceable = False
        self._has_logged = False
        # Whether the program has shown that it keeps this run open beside later ones.
        self._is_concurrent = False
        # Whether only an exception can end its training loop early, as seen after a warning.
        self._runs_to_the_end = False
        # Whether a `break` can end that loop, as seen after a warning.
        self._can_break = False
        self._logs_since_warning = 0 if signals.was_warned_since(0) else _LOGS_AFTER_WARNING
        self.thread = threading.current_thread()
        # The other threads whose current task has logged to it, each with its first call.
        self._workers: dict[threading.Thread, Stack] = {}
        # How many logging calls each thread has made, up to `LOGS_MAX`.
        self._logs_by_thread: Counter[threading.Thread] = Counter()
        # The traceback of an exception that ended its training, unless that has gone on since.
        self.error = ""
        # The traceback of one of several threads that trained. Others' logging does not clear it.
        self._worker_error = ""
        # Whether the program caught that exception after the start, and so may know better.
        self.is_error_inferred = False
        # Why a framework does not consider its work complete. Logging does not clear this.
        self.objection = ""
        # Whether a framework has said that its training succeeded.
        self.has_succeeded = False
        # Whether a framework has said that it did not stop that training early either.
        self.has_run_all_steps = False
        # Whether the same calls have started another run, and this one has logged nothing since.
        self.is_superseded = False
        # The earlier runs that this one has superseded.
        self.superseded: list[Watch] = []
        # The runs of its thread that the program has dropped since it last logged to this one.
        self._dropped_beside: list[Watch] = []
        # Whether the notebook's current cell has started it or logged to it.
        self.is_in_cell = True
        watches[self._id] = self
        run._report_next_log()

    @property
    def run(self) -> Any:
        """None only while the garbage collector is about to report that it was dropped."""
        return self.dropped or self._reference()

    @property
    def _log_count(self) -> int:
        return getattr(self.run, "_log_count", 0)

    @property
    def is_complete(self) -> bool:
        """Whether its training is known to have run to its end, in spite of any warning."""
        # A loop that skips its remaining passes logs no more.
        has_gone_on = self._logs_since_warning >= _LOGS_AFTER_WARNING or not self._has_logged
        return self.has_run_all_steps or (
            self._runs_to_the_end
            and has_gone_on
            and not signals.may_have_asked_to_stop()
            and threading.current_thread() is self.thread
            and not self._sites.is_in_training(sys._getframe())
        )

    @property
    def may_have_stopped(self) -> bool:
        """Whether the program has handled a scheduler's warning, and may have stopped for it."""
        # The trials of a sweep that start after the warning stop before they have trained.
        has_trained = self._sites.has_trained or (self._has_logged and not self._can_break)
        since = self._started_at - (0 if has_trained else 60)
        return signals.was_warned_since(since) and not self.is_complete

    @property
    def has_failed(self) -> bool:
        """Whether it has an error that has ended its training beyond doubt."""
        return bool(self.error) and not (self.is_error_inferred and self._setbacks.doubt)

    def outcome(self) -> tuple[str, str]:
        """Returns the state and the error with which it ends if the program states none."""
        if self.may_have_stopped and not self.has_failed:
            return "preempted", ""
        if self.has_failed or self.objection:
            return "failed", self.error or self.objection
        if self.error:
            return _in_doubt(self._setbacks.doubt.format(self._blamed_name), self.error)
        if self.has_succeeded:
            return "finished", ""
        if self._worker_error:
            return _in_doubt(
                "a thread failed while it trained, and others went on", self._worker_error
            )
        if doubt := self._lost_training.doubt or feeders.doubt(self._fed_since):
            return _in_doubt(*doubt)
        if events.count_gaps() > self._gaps_at_start:
            return _in_doubt("a debugger or a similar tool hid the program's exceptions")
        if self._has_busy_daemon():
            return _in_doubt("a daemon thread still seemed to be training at the end")
        return "finished", ""

    def _has_busy_daemon(self) -> bool:
        """Whether a daemon that may be the training is at work.

        It may if no other thread has logged, or if it logs steps and no other has logged twice."""
        counts = list(self._logs_by_thread.items())
        most = max((count for thread, count in counts if not thread.daemon), default=0)
        busy = [
            thread
            for thread, stack in list(self._workers.items())
            if thread.daemon and thread is not threading.current_thread()
            if most == 0 or (most == 1 and stack and counts_steps(stack))
        ]
        return not all(map(_is_idle, busy))

    def on_warning(self, interrupted: FrameType) -> None:
        is_own = self.thread is threading.main_thread()
        self._runs_to_the_end = is_own and self._sites.runs_to_the_end(interrupted)
        self._logs_since_warning = 0
        self.expect_log()

    def _note_log_after_warning(self, caller: FrameType) -> None:
        self._logs_since_warning += 1
        if self._sites.is_in_training(caller):
            self._runs_to_the_end = self._sites.runs_to_the_end(caller)
            self._can_break = not self._runs_to_the_end

    def _note_passing(self, error: BaseException) -> None:
        if self._runs_to_the_end and self._sites.is_in_training(error):
            self._runs_to_the_end = False

    def expect_log(self) -> None:
        if run := self.run:
            run._report_next_log()

    def on_log(self, caller: FrameType) -> bool:
        """Notes a logging call. Returns False if the next call must be reported too."""
        thread = threading.current_thread()
        stack = self._sites.add_log(caller)
        if thread is not self.thread and thread not in self._workers:
            self._workers[thread] = stack
            _Worker(self).move_to(caller)
        self._logs_by_thread[thread] = min(self._logs_by_thread[thread] + 1, LOGS_MAX)
        is_later_cell = not self.is_in_cell
        if is_later_cell:
            self._lost_training.forget()
            self._fed_since = time.monotonic()
        self._lost_training.add_log(stack)
        self._has_logged = self.is_in_cell = True
        self.note_concurrent()
        handled = sys.exc_info()[1]
        has_gone_on = self._setbacks.add_log(stack, handled, self._log_count)
        if self._logs_since_warning < _LOGS_AFTER_WARNING:
            self._note_log_after_warning(caller)
        # The program has gone on with this run, so a side run that it has dropped was complete.
        for other in self._dropped_beside[:]:
            self._dropped_beside.remove(other)
            if other in watches.values():
                other.end()
        # A handler that logs the failure, a last summary and a monitor are no signs of recovery.
        is_in_handler = identity_of(handled) == self._blamed
        is_first_step = not (
            is_in_handler or self._sites.has_trained or self._setbacks.concerns_loop
        )
        is_monitor = thread.daemon and thread not in (self.thread, self._blamed_thread)
        if (has_gone_on or is_later_cell or is_first_step) and not is_monitor:
            self._clear_error()
        is_after_warning = self._logs_since_warning < _LOGS_AFTER_WARNING
        is_unsettled = self.error or self._setbacks.skips or self._lost_training.logs_wanted
        return not (is_unsettled or is_after_warning or self._logs_by_thread[thread] < LOGS_MAX)

    def _clear_error(self) -> None:
        self.error = ""
        self._setbacks.forget_error()

    def note_concurrent(self) -> None:
        if self.is_superseded:
            self.is_superseded, self._is_concurrent = False, True

    def on_exception(self, error: BaseException, is_handled: bool = False) -> None:
        self._note_passing(error)
        identity = identity_of(error)
        if self.is_superseded or identity == self.handled_at_start:
            return
        if not is_failure(error, is_handled):
            return
        if self.has_failed and identity != self._blamed:
            return
        if isinstance(error, SystemExit) and self.may_have_stopped:
            return
        self.is_superseded = self._is_from_later_call(error)
        if not self.is_superseded:
            self._blame(error)
            self.is_error_inferred = False

    def _blame(self, error: BaseException) -> None:
        self.error, self._blamed = traceback_of(error), identity_of(error)
        self._blamed_name = name_and_place(error)
        self._blamed_thread = threading.current_thread()
        self._setbacks.note_error()
        self.expect_log()

    def on_handler(self, error: BaseException, is_in_loop: bool) -> None:
        if not (is_in_loop and self._sites.is_started_lazily()):
            self.on_leave(error, is_handled=True)

    def on_leave(self, error: BaseException, is_handled: bool) -> None:
        # A library that called the starter may raise and catch exceptions of its own afterwards.
        if any(
            "-packages" not in frame.f_code.co_filename or _package_of(frame) == self._package
            for frame, _ in traceback.walk_tb(error.__traceback__)
        ):
            self.on_exception(error, is_handled)

    def on_any_handler(self, error: BaseException, frame: FrameType, handler: int) -> None:
        """Fails the run if a block that began after its start has broken off its training."""
        if self._sites.has_frame(frame):
            self._note_passing(error)
        is_open = not self.error or (self.is_error_inferred and self._setbacks.is_undecided)
        if not is_open or self.is_superseded or self.has_succeeded or not is_failure(error, True):
            return
        # Until it has trained, any function may be its training, unless another run may be meant.
        is_sole = self.thread is threading.current_thread() and not self._is_replaceable
        # The other ranks often log nothing, so no later call would show that they recovered.
        if (
            is_sole or self._sites.has_frame(frame) or threading.current_thread() in self._workers
        ) and (self._is_first_rank or self._sites.has_trained):
            self._lost_training.add_exception(error, frame, handler)
            if self._lost_training.logs_wanted:
                self.expect_log()
        may_log = self._sites.has_frame(frame) or (is_sole and self._sites.may_train_in(frame))
        if not (may_log or (frame.f_back and self._sites.has_frame(frame.f_back))):
            return
        had_failed = self.has_failed
        is_setback = self._setbacks.add_exception(
            error, frame, handler, self._log_count, is_helper=not may_log
        )
        if self._setbacks.skips:
            self.expect_log()
        # A handler of the scheduler's warning may raise in order to leave the training loop.
        if not is_setback or self.may_have_stopped:
            return
        if not self.error:
            self.on_exception(error, is_handled=True)
            self.is_error_inferred = True
        elif self.has_failed and not had_failed:
            self._blame(error)

    def _is_from_later_call(self, error: BaseException) -> bool:
        """Whether the error is that of the next trial, which has not started its own run yet."""
        if not self.error and self._frame and self._sites.is_before_next_start(error):
            return True
        is_done = self.has_succeeded or (self.dropped and self._has_logged)
        if self.error or not is_done or self._frame is None:
            return False
        returned = {id(self._code), self._left_code} - {self._frame[1]}
        return any(id(one.f_code) in returned for one, _ in traceback.walk_tb(error.__traceback__))

    def on_task_end(self, result: object) -> None:
        # A task may also start a run for others to use, as a pool's initializer does.
        self._is_replaceable = True
        may_be_result = result is self.run or result is HIDDEN_RESULT
        if self.error or self.dropped or (self._has_logged and not may_be_result):
            self.end()

    def on_worker_end(self, result: object) -> None:
        """The current thread's task has logged to the run, and has returned or raised `result`."""
        thread = threading.current_thread()
        stack = self._workers.pop(thread, None)
        # The thread's next task needs following too.
        self.expect_log()
        if not isinstance(result, BaseException) or self not in watches.values():
            return
        if stack and is_failure(result) and self._sites.has_logged_most(stack[-1].code):
            self._worker_error = traceback_of(result)
        if self._logs_by_thread[thread] == max(self._logs_by_thread.values()):
            self.is_superseded = False
            self.on_exception(result)

    def on_drop(self, run: Any) -> None:
        self.dropped = runs[run.key, run._attempt] = run
        if self._is_replaceable or self.error:
            self.end()
        elif self._has_logged:
            for other in list(watches.values()):
                if other is not self and other.thread is self.thread:
                    other._dropped_beside.append(self)
                    other.expect_log()

    def on_later_start(self, later: Watch) -> None:
        self._is_replaceable = True
        is_same_line = self._calls[0] == later._calls[0]
        is_repeat = self._calls == later._calls or (is_same_line and self.has_succeeded)
        is_retry = is_same_line or getattr(self.run, "key", None) == later.run.key
        if self.dropped or (is_retry and (self.error or self.objection)):
            self.end()
        elif is_repeat and self._has_logged and not (self._is_concurrent or self.is_superseded):
            self.is_superseded = True
            later.superseded.append(self)
            self.expect_log()

    def record_child_ends(self) -> None:
        run: Any = self.run
        if getattr(run, "_pid", None) == os.getpid() and isinstance(run, _native.Run):
            child_ends.record(run, self._started_at)

    def close(self) -> None:
        self.record_child_ends()
        self.move_to(None)
        watches.pop(self._id, None)
        self.dropped = None

    @never_raising
    def end(self) -> None:
        """Ends the run on the program's behalf, so the program may still say that it failed."""
        if run := self.run:
            self.close()
            run._is_ended_by_watch = True
            close(run, *self.outcome(), self.is_complete)


class _Worker(Scope):
    """Follows another thread that logs to a run. The thread that logs the most is its training."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch

    def on_task_end(self, result: object) -> None:
        self._watch.on_worker_end(result)


def note_log(run: Any) -> bool:
    """Takes a logging call that was to be reported. Returns False if the next one is too."""
    if watch := watches.get(id(run)):
        return watch.on_log(sys._getframe(2))
    return run._pid == os.getpid() or child_tasks.note_log(run, sys._getframe(2))


def close(run: Any, state: str, error: str, is_complete: bool = False) -> bool:
    """Ends the run. `is_complete` overrules a `waypost run` that has seen a warning."""
    if is_complete and state == "finished":
        run._mark_complete()
    # A text stream that the program made itself may still hold its last lines.
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            if isinstance(stream, io.TextIOWrapper) and not stream.write_through:
                stream.flush()
    return bool(run._end(state, error))
