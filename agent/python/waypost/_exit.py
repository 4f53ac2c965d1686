"""Deciding how and when each run ends.

Each run that this process started has a `Watch`. An exception that leaves the run's scope becomes
its error, unless the program goes on to log to the run. A run that is left open ends with its task,
when a later run replaces it, or with the program. The library ends what remains at `exit`, where
the status is known.
"""

from __future__ import annotations

import atexit
import contextlib
import io
import json
import os
import sys
import threading
import time

# Not later, at exit: before Python 3.12, its first import makes Python forget to die of a Ctrl-C.
import traceback
import weakref
from collections import Counter
from collections.abc import Iterator
from types import FrameType
from typing import Any, NoReturn

from waypost import _native, _scope, _signals
from waypost._call_sites import CallSites
from waypost._errors import never_raising, utf8

_TRACEBACK_CHARACTERS_MAX = 16_000
# The attribute of an exception that lists the runs which were ended while it was being handled.
_ENDED = "_waypost_ended"

# All that exist, ended or not, by key and attempt.
runs: weakref.WeakValueDictionary[tuple[str, str], _native.Run] = weakref.WeakValueDictionary()
# Of the open runs that this process started, by the `id` of the run.
watches: dict[int, Watch] = {}
# Runs with no watch, which stay until the process ends.
_kept: list[_native.Run] = []
_earlier_exception: BaseException | None = None
_leave_at_once = os._exit


def traceback_of(error: BaseException) -> str:
    if isinstance(error, SystemExit) and isinstance(error.code, int) and not error.__context__:
        return f"exited with status {error.code}"
    return utf8("".join(traceback.format_exception(error)))[-_TRACEBACK_CHARACTERS_MAX:]


def is_deliberate(error: BaseException) -> bool:
    """Whether the exception is how a program that has succeeded leaves its work."""
    if isinstance(error, SystemExit):
        return not error.code
    # Click and Typer exit with an exception of their own, and Optuna stops a trial with one.
    name = type(error).__name__
    if name == "Exit":
        return getattr(error, "exit_code", None) == 0
    return name.startswith(("EarlyStop", "TrialPruned"))


def is_failure(error: BaseException, is_handled: bool = False) -> bool:
    """An exhausted iterator ends a loop that catches it, and crashes a function that does not."""
    if isinstance(error, StopIteration | StopAsyncIteration):
        return not is_handled
    return not (is_deliberate(error) or isinstance(error, GeneratorExit))


def _identity_of(error: BaseException | None) -> tuple[int, type]:
    """Holding the exception itself would keep its frames alive, and a crashed model with them."""
    return id(error), type(error)


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _chain_of(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__context__


class Watch(_scope.Scope):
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
        self._sites = CallSites(caller, getattr(run, "rank", None) == 0)
        self._handled_at_start = _identity_of(sys.exc_info()[1])
        self._blamed = _identity_of(None)
        # Whether it ends as soon as the program drops it.
        self._is_replaceable = False
        self._has_logged = False
        # Whether the program has shown that it keeps this run open beside later ones.
        self._is_concurrent = False
        self.thread = threading.current_thread()
        # How many of its first logging calls each thread has made.
        self.logs_by_thread: Counter[threading.Thread] = Counter()
        # The traceback of an exception that ended its training, unless that has gone on since.
        self.error = ""
        # Whether the program caught that exception after the start, and so may know better.
        self.is_error_inferred = False
        # Why a framework does not consider its work complete. Logging does not clear this.
        self.objection = ""
        # Whether a framework has said that its training succeeded.
        self.has_succeeded = False
        # Whether the same calls have started another run, and this one has logged nothing since.
        self.is_superseded = False
        # The runs of which this one made that true.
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
    def was_warned(self) -> bool:
        """Whether the program has handled a scheduler's warning, and so may have stopped early."""
        # The trials of a sweep that start after the warning stop before they have trained.
        return _signals.was_warned_since(self._started_at - (0 if self._has_logged else 60))

    def expect_log(self) -> None:
        if run := self.run:
            run._report_next_log()

    def on_log(self) -> bool:
        """Notes a logging call. Returns False if the next call must be reported too."""
        thread = threading.current_thread()
        if self._sites.wants_logs:
            if thread is not self.thread and thread not in self.logs_by_thread:
                _Worker(self).move_to(sys._getframe(2))
            self.logs_by_thread[thread] += 1
        is_later_cell = not self.is_in_cell
        self._has_logged = self.is_in_cell = True
        self.note_concurrent()
        is_repeat = self._sites.add_log(sys._getframe(2))
        # The program has gone on with this run, so a side run that it has dropped was complete.
        for other in self._dropped_beside[:]:
            self._dropped_beside.remove(other)
            if other in watches.values():
                other.end()
        # Neither a handler that logs the failure nor one last summary is a sign of recovery.
        is_in_handler = _identity_of(sys.exc_info()[1]) == self._blamed
        if is_repeat or is_later_cell or not (is_in_handler or self._sites.has_trained):
            self.error = ""
        return not (self.error or self._sites.wants_logs)

    def note_concurrent(self) -> None:
        if self.is_superseded:
            self.is_superseded, self._is_concurrent = False, True

    def on_exception(self, error: BaseException, is_handled: bool = False) -> None:
        identity = _identity_of(error)
        if self.is_superseded or identity == self._handled_at_start:
            return
        if not is_failure(error, is_handled):
            return
        if self.error and identity != self._blamed:
            return
        if isinstance(error, SystemExit) and self.was_warned:
            return
        # Running out of stack or memory here must not replace the program's own exception.
        with contextlib.suppress(RecursionError, MemoryError):
            self.is_superseded = self._is_from_later_call(error)
            if not self.is_superseded:
                self.error, self._blamed = traceback_of(error), identity
                self.is_error_inferred = False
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
        if self.error or self.is_superseded or self.has_succeeded:
            return
        # A handler of the scheduler's warning may raise in order to leave the training loop.
        if self._sites.is_broken_off(error, frame, handler) and not self.was_warned:
            self.on_exception(error, is_handled=True)
            self.is_error_inferred = True

    def _is_from_later_call(self, error: BaseException) -> bool:
        """Whether the error is that of the next trial, which has not started its own run yet."""
        if not self.error and self._frame and self._sites.is_before_next_start(error):
            return True
        is_done = self.has_succeeded or (self.dropped and self._has_logged)
        if self.error or not is_done or self._frame is None:
            return False
        returned = {self._code, self._left_code} - {self._frame.f_code}
        return any(one.f_code in returned for one, _ in traceback.walk_tb(error.__traceback__))

    def on_task_end(self, result: object) -> None:
        # A task may also start a run for others to use, as a pool's initializer does.
        self._is_replaceable = True
        if self.error or self.dropped or (self._has_logged and result is not self.run):
            self.end()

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

    def close(self) -> None:
        self.move_to(None)
        watches.pop(self._id, None)
        self.dropped = None

    @never_raising
    def end(self) -> None:
        """Ends the run on the program's behalf, so the program may still say that it failed."""
        if run := self.run:
            self.close()
            reason = self.error or self.objection
            run._is_ended_by_watch = True
            if self.was_warned and not self.error:
                close(run, "preempted", "")
            else:
                close(run, "failed" if reason else "finished", reason)


class _Worker(_scope.Scope):
    """Follows another thread that logs to a run. The thread that logs the most is its training."""

    def __init__(self, watch: Watch) -> None:
        self._watch = watch

    def on_task_end(self, result: object) -> None:
        counts = self._watch.logs_by_thread
        is_training = counts[threading.current_thread()] == max(counts.values())
        if isinstance(result, BaseException) and is_training and self._watch in watches.values():
            self._watch.is_superseded = False
            self._watch.on_exception(result)


def _on_any_handler(error: BaseException, frame: FrameType, handler: int) -> None:
    # Running out of stack or memory here must not replace the program's own exception.
    try:
        for watch in list(watches.values()):
            watch.on_any_handler(error, frame, handler)
    except (RecursionError, MemoryError):
        return


_scope.listen_for_handlers(_on_any_handler)


def close(run: Any, state: str, error: str) -> bool:
    # A text stream that the program made itself may still hold its last lines.
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            if isinstance(stream, io.TextIOWrapper) and not stream.write_through:
                stream.flush()
    return bool(run._end(state, error))


def end(run: Any, stated: str | None, error: str, is_complete: bool = False) -> bool:
    """For the program's own call. `is_complete` says that no exception can be on its way."""
    state = "finished" if stated is None else stated
    if state not in ("finished", "failed", "preempted"):
        return bool(run._end(state, error))  # It raises, and the run stays open.
    watch = watches.get(id(run))
    if watch is None:
        is_stored = close(run, state, error)
        if (
            state != "finished"
            and run._is_ended_by_watch
            and getattr(run, "_pid", 0) == os.getpid()
        ):
            _amend(_address_of(run), state, error)
        return is_stored
    watch.close()
    # In a notebook, the user has seen an earlier cell's error, and has the last word.
    is_overruled = not watch.is_in_cell or (stated == "finished" and watch.is_error_inferred)
    reason = ("" if is_overruled else watch.error) or watch.objection
    passing = sys.exc_info()[1]
    if watch.was_warned and (
        isinstance(passing, SystemExit) or (stated is None and not watch.error)
    ):
        state, error = "preempted", ""
    elif state == "finished" and reason:
        state, error = "failed", reason
    elif state == "finished":
        # A program that ends its runs itself has left the earlier ones open on purpose.
        for earlier in watch.superseded:
            earlier.note_concurrent()
        is_new = _identity_of(passing) != watch._handled_at_start
        if passing is not None and passing.__traceback__ and is_new and not is_complete:
            if not _scope.IS_MONITORED and is_failure(passing, is_handled=True):
                # There is no way to learn whether it goes on, so the run cannot count as finished.
                return close(run, "failed", traceback_of(passing))
            # This is `finally: run.end()` if the exception goes on from the frame that handles it.
            handler = id(passing.__traceback__.tb_frame)
            vars(passing).setdefault(_ENDED, []).append((handler, _address_of(run)))
            _scope.listen_for_reraise(_fail_ended_runs)
    return close(run, state, error)


def set_objection(run: object, objection: str) -> None:
    """Records a framework's reason why the run failed. An empty one means that it has succeeded."""
    if watch := watches.get(id(run)):
        watch.objection, watch.has_succeeded = objection, not objection
        if not objection:
            watch.error = ""


def _address_of(run: Any) -> tuple[str, str]:
    """Plain text, since it travels on an exception, which a pool may pickle."""
    options = {"key": run.key, "on_behalf_of": run._attempt, "online": run._online}
    return json.dumps({**options, "amends_end": True}), str(run.store)


@never_raising
def _amend(address: tuple[str, str], state: str, error: str) -> None:
    amendment = _native.Run(*address)
    amendment._place()  # This opens it.
    amendment._end(state, error)


def _fail_ended_runs(error: BaseException, frame: FrameType | None) -> None:
    for link in _chain_of(error) if is_failure(error, is_handled=frame is not None) else ():
        for entry in list(vars(link).get(_ENDED, ())):
            if frame is None or entry[0] == id(frame):
                vars(link)[_ENDED].remove(entry)
                _amend(entry[1], "failed", traceback_of(error))


def _end_known(uncaught: BaseException | None) -> None:
    """Ends the runs whose state does not depend on the exit status."""
    if uncaught is not None:
        _fail_ended_runs(uncaught, None)
    for watch in list(watches.values()):
        if uncaught is not None:
            watch.on_exception(uncaught)
        if watch.error or watch.objection or watch.is_superseded or watch.was_warned:
            watch.end()


@atexit.register
def _end_at_exit() -> None:
    """Python notes the exception here whoever has replaced `sys.excepthook`."""
    error = getattr(sys, "last_value", None)
    is_interactive = hasattr(sys, "ps1")
    _end_known(None if error is _earlier_exception or is_interactive else error)
    _scope.stop_monitoring()


def _forget_watches() -> None:
    """A forked child has no say in how its parent's runs end."""
    for watch in list(watches.values()):
        _kept.append(watch.run)
        watch.close()


os.register_at_fork(after_in_child=_forget_watches)


def _end_and_leave(status: int) -> NoReturn:
    try:
        _end_known(None)
        for run in list(runs.values()):
            close(
                run, *(("failed", f"exited with status {status}") if status else ("finished", ""))
            )
    finally:
        _leave_at_once(status)


def _hook_multiprocessing() -> None:
    """It catches a child's exception, prints it, and lets a forked child leave by `os._exit`."""
    print_exception = traceback.print_exc

    def print_and_end(*arguments: Any, **options: Any) -> None:
        print_exception(*arguments, **options)
        if sys._getframe(1).f_globals.get("__name__") == "multiprocessing.process":
            _end_known(sys.exc_info()[1])

    traceback.print_exc = print_and_end
    os._exit = _end_and_leave


def watch(run: Any) -> None:
    """For a run that was just started, or that came by pickle and has no say in its state."""
    global _earlier_exception
    _earlier_exception = getattr(sys, "last_value", None)
    runs[run.key, run._attempt] = run
    multiprocessing = sys.modules.get("multiprocessing")
    is_child = multiprocessing is not None and multiprocessing.parent_process() is not None
    if is_child and os._exit is not _end_and_leave:
        _hook_multiprocessing()
    if run._pid != os.getpid():
        _kept.append(run)
        return
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__") == "waypost._starting":
        frame = frame.f_back
    earlier = list(watches.values())
    new = Watch(run, frame)
    # The scope begins in `start` itself, whose caller may be a pool.
    new.move_to(sys._getframe(1))
    _signals.follow_handlers()
    for other in earlier:
        if other.thread is new.thread and isinstance(other.run, _native.Run):
            other.on_later_start(new)
