"""Following the part of the call stack that a run was started in.

A scope is at first the frame that made it. When that frame is left, the scope moves to its caller,
as a run does that a helper function returns. It hears of each exception that leaves its frame, or a
`try` or `with` block around the place of the start. `_call_sites` judges the exceptions that are
caught further in.

This needs `sys.monitoring`, which came with Python 3.12. Before that, a scope hears nothing. The
events cost nothing until an exception is raised, or a function returns that has been a scope.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from waypost import _bytecode

# These modules call a function of the user's as one task, and catch what it raises.
_TASK_RUNNERS = {
    "concurrent.futures.process",
    "concurrent.futures.thread",
    "hydra.core.utils",
    "joblib.parallel",
    "multiprocessing.pool",
    "threading",
}
# These run what the user types, and a run outlives the input that started it.
_PROMPTS = {"IPython.core.interactiveshell", "code"}

_monitoring: Any = getattr(sys, "monitoring", None)
IS_MONITORED = _monitoring is not None
_tool: int | None = None
# The lists are replaced and never changed, since another thread may be going through one.
_scopes: dict[FrameType, list[Scope]] = {}
_handler_listener: Callable[[BaseException, FrameType, int], None] | None = None
_reraise_listener: Callable[[BaseException, FrameType], None] | None = None


class Scope:
    """Subclasses say what to do about the events."""

    _frame: FrameType | None = None
    # Of the frame that it was in before.
    _left_code: CodeType | None = None
    _offset = 0
    _handlers: set[int] | None = None

    def on_leave(self, error: BaseException, is_handled: bool) -> None:
        """The exception has left the frame. This is called again for each further frame."""

    def on_handler(self, error: BaseException, is_in_loop: bool) -> None:
        """The exception has reached the handler of a block around the place of the start."""

    def on_task_end(self, result: object) -> None:
        """A pool's task, a thread or a Hydra job has returned `result`, or has raised it."""

    def move_to(self, frame: FrameType | None) -> None:
        """With None, it stops listening. A frame is never held after it is left."""
        left, self._frame = self._frame, None
        if left and (others := [scope for scope in _scopes.pop(left, ()) if scope is not self]):
            _scopes[left] = others
        if frame is not None and _start_monitoring():
            self._frame, self._offset, self._handlers = frame, frame.f_lasti, None
            _scopes[frame] = [*_scopes.get(frame, ()), self]
            _add_event(frame.f_code, _monitoring.events.PY_RETURN)

    def _leave(self, frame: FrameType, result: object) -> None:
        module = frame.f_back.f_globals.get("__name__") if frame.f_back else None
        self._left_code = frame.f_code
        self.move_to(None if module in _TASK_RUNNERS or module in _PROMPTS else frame.f_back)
        if module in _TASK_RUNNERS:
            self.on_task_end(result)


def calls_users_code(frame: FrameType) -> bool:
    """Whether the frame is that of a pool or a prompt, beyond which the program's stack ends."""
    module = frame.f_globals.get("__name__")
    return module in _TASK_RUNNERS or module in _PROMPTS


def _on_return(_code: CodeType, _offset: int, result: object) -> None:
    frame = sys._getframe(1)
    for scope in _scopes.get(frame, ()):
        scope._leave(frame, result)


def _on_unwind(code: CodeType, _offset: int, error: BaseException) -> None:
    frame = sys._getframe(1)
    for scope in _scopes.get(frame, ()):
        scope.on_leave(error, is_handled=code.co_name in ("__next__", "__anext__"))
        scope._leave(frame, error)


def _on_handler(code: CodeType, handler: int, error: BaseException) -> None:
    frame = sys._getframe(1)
    for scope in _scopes.get(frame, ()):
        if scope._handlers is None:
            scope._handlers = _bytecode.handlers_around(code, scope._offset)
        if handler in scope._handlers:
            # A block that is inside a loop may be around one batch, and not around the whole run.
            is_in_loop = any(
                handler not in _bytecode.handlers_around(code, loop.start)
                for loop in _bytecode.loops_around(code, scope._offset)
            )
            scope.on_handler(error, is_in_loop)
    if _handler_listener is not None:
        _handler_listener(error, frame, handler)


def _on_reraise(_code: CodeType, _offset: int, error: BaseException) -> None:
    if _reraise_listener is not None:
        _reraise_listener(error, sys._getframe(1))


def _start_monitoring() -> bool:
    global _tool
    if _tool is None and _monitoring is not None:
        # The other numbers are reserved for debuggers, profilers and the like.
        for number in (4, 3):
            with contextlib.suppress(ValueError):
                _monitoring.use_tool_id(number, "waypost")
                _tool = number
                break
        else:
            return False
        events = _monitoring.events
        _monitoring.register_callback(_tool, events.PY_RETURN, _on_return)
        _monitoring.register_callback(_tool, events.PY_UNWIND, _on_unwind)
        _monitoring.register_callback(_tool, events.EXCEPTION_HANDLED, _on_handler)
        _monitoring.register_callback(_tool, events.RERAISE, _on_reraise)
        _monitoring.set_events(_tool, events.PY_UNWIND | events.EXCEPTION_HANDLED)
    return _tool is not None


def _add_event(code: CodeType, event: int) -> None:
    _monitoring.set_local_events(_tool, code, _monitoring.get_local_events(_tool, code) | event)


def listen_for_calls(code: CodeType, listener: Callable[[CodeType, int], None]) -> None:
    """The listener is called whenever `code` is entered. All codes share the last listener."""
    if _start_monitoring():
        _monitoring.register_callback(_tool, _monitoring.events.PY_START, listener)
        _add_event(code, _monitoring.events.PY_START)


def listen_for_handlers(listener: Callable[[BaseException, FrameType, int], None]) -> None:
    """The listener is called whenever an exception reaches a handler, with the handler's offset."""
    global _handler_listener
    _handler_listener = listener


def listen_for_reraise(listener: Callable[[BaseException, FrameType], None]) -> None:
    """The listener is called whenever an exception goes on from a `finally` or `except` block."""
    global _reraise_listener
    _reraise_listener = listener
    if _tool is not None:
        _monitoring.set_events(_tool, _monitoring.get_events(_tool) | _monitoring.events.RERAISE)


def stop_monitoring() -> None:
    """The callbacks must not run while the interpreter takes this module apart."""
    if _tool is not None:
        _monitoring.set_events(_tool, 0)
        _monitoring.register_callback(_tool, _monitoring.events.PY_RETURN, None)
        _monitoring.register_callback(_tool, _monitoring.events.PY_START, None)
