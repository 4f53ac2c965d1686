"""Following the part of the call stack that a run was started in.

A scope is at first the frame that made it. When that frame is left, the scope moves to its caller,
as a run does that a helper function returns. It hears of each exception that leaves its frame, or a
`try` or `with` block around the place of the start. `verdicts` judges the exceptions that are
caught further in.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from types import FrameType

from waypost._states import bytecode
from waypost._states.frame_events import HIDDEN_RESULT, FrameKey, Listener, followed_codes, key_of

if sys.version_info >= (3, 12):
    from waypost._states import frame_events as events
else:
    from waypost._states import old_frame_events as events

__all__ = ["Scope", "calls_users_code", "events", "listener_for"]

_THREAD_POOL = "concurrent.futures.thread"
# These modules call a function of the user's as one task, and catch what it raises.
_TASK_RUNNERS = {
    "concurrent.futures.process",
    _THREAD_POOL,
    "hydra.core.utils",
    "joblib.parallel",
    "multiprocessing.pool",
    "multiprocessing.process",
    "threading",
}
# These run what the user types, and a run outlives the input that started it.
_PROMPTS = {"IPython.core.interactiveshell", "code"}

# The lists are replaced and never changed, since another thread may be going through one.
_scopes: dict[FrameKey, list[Scope]] = {}


class Scope:
    """Subclasses say what to do about the events."""

    # All scopes share it. See `listener_for`.
    listener: Listener
    _frame: FrameKey | None = None
    # The `id` of the code of the frame that it was in before.
    _left_code: int | None = None
    _offset = 0
    _handlers: set[int] | None = None

    def on_leave(self, error: BaseException, is_handled: bool) -> None:
        """The exception has left the frame. This is called again for each further frame."""

    def on_handler(self, error: BaseException, is_in_loop: bool) -> None:
        """The exception has reached the handler of a block around the place of the start."""

    def on_task_end(self, result: object) -> None:
        """A pool's task, a thread or a Hydra job has returned `result`, or has raised it.

        The result of a task in a pool of threads may be `frame_events.HIDDEN_RESULT`."""

    def move_to(self, frame: FrameType | None) -> None:
        """With None, it stops listening."""
        left, self._frame = self._frame, None
        if left and (others := [scope for scope in _scopes.pop(left, ()) if scope is not self]):
            _scopes[left] = others
        if frame is not None and events.follow(frame, self.listener):
            followed_codes[id(frame.f_code)] = frame.f_code
            self._frame, self._offset, self._handlers = key_of(frame), frame.f_lasti, None
            _scopes[self._frame] = [*_scopes.get(self._frame, ()), self]


def calls_users_code(frame: FrameType) -> bool:
    """Whether the frame is that of a pool or a prompt, beyond which the program's stack ends."""
    module = frame.f_globals.get("__name__")
    return module in _TASK_RUNNERS or module in _PROMPTS


def _on_return(frame: FrameKey, caller: FrameType | None, result: object) -> None:
    for scope in _scopes.get(frame, ()):
        module = caller.f_globals.get("__name__") if caller else None
        scope._left_code = frame[1]
        scope.move_to(None if caller is None or calls_users_code(caller) else caller)
        if module in _TASK_RUNNERS:
            # Only a pool of threads hands a task's result on within the process.
            scope.on_task_end(
                None if result is HIDDEN_RESULT and module != _THREAD_POOL else result
            )


def _on_unwind(frame: FrameType, error: BaseException) -> None:
    if scopes := _scopes.get(key_of(frame)):
        for scope in scopes:
            scope.on_leave(error, is_handled=frame.f_code.co_name in ("__next__", "__anext__"))
        _on_return(key_of(frame), frame.f_back, error)


def listener_for(
    on_handler: Callable[[FrameType, BaseException, int], None],
    on_reraise: Callable[[FrameType, BaseException], None],
) -> Listener:
    """Returns a listener that serves the scopes, and these functions for all followed code."""

    def tell_of_handler(frame: FrameType, error: BaseException, handler: int) -> None:
        code = frame.f_code
        for scope in _scopes.get(key_of(frame), ()):
            if scope._handlers is None:
                scope._handlers = bytecode.handlers_around(code, scope._offset)
            if handler in scope._handlers:
                # A block inside a loop may be around one batch, and not around the whole run.
                is_in_loop = any(
                    handler not in bytecode.handlers_around(code, loop.start)
                    for loop in bytecode.loops_around(code, scope._offset)
                )
                scope.on_handler(error, is_in_loop)
        on_handler(frame, error, handler)

    return Listener(_on_return, _on_unwind, tell_of_handler, on_reraise)
