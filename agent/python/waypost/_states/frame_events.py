"""Reports what exceptions do to frames, and when chosen frames return, by `sys.monitoring`.

The events cost nothing until an exception is raised, or a function returns that was chosen once.
`old_frame_events` gives the same events on Python 3.10 and 3.11.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, NamedTuple, Protocol

from waypost import _native

# The `id`s of a frame and of its code. Holding the frame itself would keep its locals alive.
FrameKey = tuple[int, int]
# Stands for a function's result where Python does not reveal it.
HIDDEN_RESULT = object()

# Exceptions are reported for these functions, which are listed by their `id`s, and for those of the
# program's own that may catch one.
followed_codes: dict[int, CodeType] = {}


def key_of(frame: FrameType) -> FrameKey:
    return id(frame), id(frame.f_code)


class JumpListener(Protocol):
    def on_jump(self, source: int, target: int) -> bool:
        """The frame has jumped back between these offsets. Returns whether to go on listening."""

    def on_leave(self) -> None:
        """The frame has returned or raised."""


class Listener(NamedTuple):
    """The functions that are told of the events."""

    # Gets the frame, its caller and its result.
    on_return: Callable[[FrameKey, FrameType | None, object], None]
    # The exception leaves the frame.
    on_unwind: Callable[[FrameType, BaseException], None]
    # The exception has reached the handler with this offset.
    on_handler: Callable[[FrameType, BaseException, int], None]
    # The exception goes on from a `finally` or `except` block.
    on_reraise: Callable[[FrameType, BaseException], None]


_monitoring: Any = getattr(sys, "monitoring", None)
_tool: int | None = None
_gaps = 0
_jump_listeners: dict[FrameKey, list[JumpListener]] = {}


def _take_tool() -> bool:
    global _tool
    # The other numbers are reserved for debuggers, profilers and the like.
    for number in (4, 3) if _tool is None else ():
        with contextlib.suppress(ValueError):
            _monitoring.use_tool_id(number, "waypost")
            _tool = number
            break
    return _tool is not None


def _add_event(code: CodeType, event: int) -> None:
    _monitoring.set_local_events(_tool, code, _monitoring.get_local_events(_tool, code) | event)


def will_report_reraise(frame: FrameType) -> bool:
    """Whether it is reported if the exception goes on that this frame is handling."""
    return _tool is not None and id(frame.f_code) in followed_codes


def follow(frame: FrameType, listener: Listener) -> bool:
    """Reports exceptions from now on, and this frame's return. Returns False if it cannot."""
    global _gaps
    if not _take_tool():
        _gaps += 1
        return False
    events = _monitoring.events
    if not _monitoring.get_events(_tool):

        def on_return(_code: CodeType, _offset: int, result: object) -> None:
            returning = sys._getframe(1)
            _tell_of_leaving(returning)
            listener.on_return(key_of(returning), returning.f_back, result)

        def on_unwind(left: FrameType, error: BaseException, _offset: int) -> None:
            _tell_of_leaving(left)
            listener.on_unwind(left, error)

        _monitoring.register_callback(_tool, events.JUMP, _on_jump)
        _monitoring.register_callback(_tool, events.PY_RETURN, on_return)
        for event, callback in (
            (events.PY_UNWIND, on_unwind),
            (events.EXCEPTION_HANDLED, listener.on_handler),
            (events.RERAISE, lambda handling, error, _: listener.on_reraise(handling, error)),
        ):
            filtered = _native.filter_events(followed_codes, callback)
            _monitoring.register_callback(_tool, event, filtered)
        _monitoring.set_events(_tool, events.PY_UNWIND | events.EXCEPTION_HANDLED | events.RERAISE)
    _add_event(frame.f_code, events.PY_RETURN)
    return True


def follow_jumps(frame: FrameType, listener: JumpListener) -> None:
    """Is for the frame whose handler is being reported, or for one of its callers."""
    followed_codes[id(frame.f_code)] = frame.f_code
    _jump_listeners.setdefault(key_of(frame), []).append(listener)
    _add_event(frame.f_code, _monitoring.events.JUMP | _monitoring.events.PY_RETURN)


def _on_jump(code: CodeType, source: int, target: int) -> None:
    key = key_of(sys._getframe(1))
    listeners = _jump_listeners.pop(key, [])
    if listeners := [one for one in listeners if source < target or one.on_jump(source, target)]:
        _jump_listeners[key] = listeners
    if all(other[1] != id(code) for other in list(_jump_listeners)):
        events = _monitoring.get_local_events(_tool, code)
        _monitoring.set_local_events(_tool, code, events & ~_monitoring.events.JUMP)


def _tell_of_leaving(frame: FrameType) -> None:
    for listener in _jump_listeners.pop(key_of(frame), ()):
        listener.on_leave()


def follow_calls(code: CodeType, on_call: Callable[[CodeType, int], None]) -> None:
    """`on_call` is called whenever `code` is entered. All codes share the last one given."""
    if _take_tool():
        _monitoring.register_callback(_tool, _monitoring.events.PY_START, on_call)
        _add_event(code, _monitoring.events.PY_START)


def count_gaps() -> int:
    """Returns a number that grows whenever exceptions may have gone unreported."""
    return _gaps


def stop() -> None:
    """The callbacks must not run while the interpreter takes the package apart."""
    if _tool is not None:
        _monitoring.set_events(_tool, 0)
        for event in ("JUMP", "PY_RETURN", "PY_START", "PY_UNWIND", "EXCEPTION_HANDLED", "RERAISE"):
            _monitoring.register_callback(_tool, getattr(_monitoring.events, event), None)
