"""Watching new runs, and ending them when the program asks for that or exits.

The library ends what remains at `exit`, where the status is known.
"""

from __future__ import annotations

import atexit
import json
import os
import sys
from types import FrameType
from typing import Any, NoReturn

from waypost import _native
from waypost._errors import never_raising
from waypost._states import child_tasks, feeders, frame_events, signals
from waypost._states.exceptions import identity_of, is_failure, traceback_of, with_contexts
from waypost._states.scope import Scope, events, listener_for
from waypost._states.watch import Watch, close, runs, watches

# The attribute of an exception that lists the runs which were ended while it was being handled.
_ENDED = "_waypost_ended"

# Runs with no watch, which stay until the process ends.
_kept: list[_native.Run] = []
_earlier_exception: BaseException | None = None
_leave_at_once = os._exit


def end(run: Any, stated: str | None, error: str, is_certain: bool = False) -> bool:
    """For the program's own call. `is_certain` says that no exception can be on its way."""
    state = "finished" if stated is None else stated
    if state not in ("finished", "failed", "preempted", "unknown"):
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
    if not watch.is_in_cell or (stated == "finished" and watch.is_error_inferred):
        watch.error = ""
    passing = sys.exc_info()[1]
    if watch.may_have_stopped and isinstance(passing, SystemExit):
        state, error = "preempted", ""
    elif stated is None:
        state, seen = watch.outcome()
        error = seen or error
    elif state == "finished" and (reason := watch.error or watch.objection):
        state, error = "failed", reason
    if state == "finished" or (state == "unknown" and stated is None):
        # A program that ends its runs itself has left the earlier ones open on purpose.
        for earlier in watch.superseded:
            earlier.note_concurrent()
        is_new = identity_of(passing) != watch.handled_at_start
        if passing is not None and passing.__traceback__ and is_new and not is_certain:
            handler = passing.__traceback__.tb_frame
            if not events.will_report_reraise(handler) and is_failure(passing, is_handled=True):
                # There is no way to learn whether it goes on, so the run cannot count as finished.
                return close(run, "failed", traceback_of(passing))
            # This is `finally: run.end()` if the exception goes on from the frame that handles it.
            vars(passing).setdefault(_ENDED, []).append((id(handler), _address_of(run)))
    return close(run, state, error, stated == "finished" or watch.is_complete)


def set_objection(run: object, objection: str, has_run_all_steps: bool = False) -> None:
    """Records a framework's reason why the run failed. An empty one means that it has succeeded."""
    if watch := watches.get(id(run)):
        watch.objection, watch.has_succeeded = objection, not objection
        watch.has_run_all_steps = has_run_all_steps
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


def _fail_ended_runs(frame: FrameType | None, error: BaseException) -> None:
    for link in with_contexts(error) if is_failure(error, is_handled=frame is not None) else ():
        for entry in list(vars(link).get(_ENDED, ())):
            if frame is None or entry[0] == id(frame):
                vars(link)[_ENDED].remove(entry)
                _amend(entry[1], "failed", traceback_of(error))


def _on_any_handler(frame: FrameType, error: BaseException, handler: int) -> None:
    feeders.on_handler(frame, error, handler)
    for watch in list(watches.values()):
        watch.on_any_handler(error, frame, handler)


Scope.listener = listener_for(_on_any_handler, _fail_ended_runs)


@never_raising
def _on_warning(interrupted: FrameType) -> None:
    for watch in list(watches.values()):
        watch.on_warning(interrupted)


def _end_known(uncaught: BaseException | None) -> None:
    """Ends the runs whose state does not depend on the exit status."""
    if uncaught is not None:
        _fail_ended_runs(None, uncaught)
    for watch in list(watches.values()):
        if uncaught is not None:
            watch.on_exception(uncaught)
        if watch.is_superseded or watch.outcome()[0] != "finished":
            watch.end()
            continue
        watch.record_child_ends()
        if watch.is_complete and (run := watch.run):
            run._mark_complete()


@atexit.register
def _end_at_exit() -> None:
    """Python notes the exception here whoever has replaced `sys.excepthook`."""
    error = getattr(sys, "last_value", None)
    is_interactive = hasattr(sys, "ps1")
    _end_known(None if error is _earlier_exception or is_interactive else error)
    events.stop()
    frame_events.stop()


def _keep_for_parent(run: Any) -> None:
    """A child only logs for its parent's run, and records its own crash beside it."""
    _kept.append(run)
    child_tasks.follow_queues()
    if run is not None:
        run._report_next_log()


def _forget_watches() -> None:
    for watch in list(watches.values()):
        _keep_for_parent(watch.run)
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


def watch(run: Any) -> None:
    """For a run that was just started, or that came by pickle and has no say in its state."""
    global _earlier_exception
    _earlier_exception = getattr(sys, "last_value", None)
    runs[run.key, run._attempt] = run
    multiprocessing = sys.modules.get("multiprocessing")
    is_child = multiprocessing is not None and multiprocessing.parent_process() is not None
    if is_child:
        # It lets a forked child leave by `os._exit`.
        os._exit = _end_and_leave
    if run._pid != os.getpid():
        _keep_for_parent(run)
        return
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__") == "waypost._starting":
        frame = frame.f_back
    earlier = list(watches.values())
    new = Watch(run, frame)
    # The scope begins in `start` itself, whose caller may be a pool.
    new.move_to(sys._getframe(1))
    signals.follow_handlers(_on_warning)
    for other in earlier:
        if other.thread is new.thread and isinstance(other.run, _native.Run):
            other.on_later_start(new)
