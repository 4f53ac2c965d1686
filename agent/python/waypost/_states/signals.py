"""Noticing that the program's own handler has received a scheduler's warning signal.

No signal gets a handler that had none. `sys.monitoring` reports when one of the program's handlers
is entered. Python 3.10 and 3.11 lack it, so there each handler is wrapped in one that takes note.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import contextlib
import functools
import signal
import sys
import time
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from waypost import _native
from waypost._states import bytecode, frame_events

_WARNINGS = tuple(
    signal.Signals[f"SIG{name}"] for name in ("TERM", "INT", "USR1", "USR2", "HUP", "XCPU")
)
# A program that goes on for longer has used the signal for something else.
_GRACE_SECONDS = 3600
_INSTALLER = getattr(signal.signal, "__code__", None)
_install, _installed = _signal.signal, _signal.getsignal

_warned_at: float | None = None
# The handlers that have run for a warning. None stands for one that is not written in Python.
_entered: set[CodeType | None] = set()
_on_warning: Callable[[FrameType], None] | None = None


def was_warned_since(moment: float) -> bool:
    """`moment` is a value of `time.monotonic`."""
    return _warned_at is not None and _warned_at > max(moment, time.monotonic() - _GRACE_SECONDS)


def may_have_asked_to_stop() -> bool:
    """Whether a handler that has run may have set a flag, on which any code may stop its work."""
    return any(code is None or bytecode.may_set_a_flag(code) for code in list(_entered))


def _note_warning(handler: CodeType | None, interrupted: FrameType | None) -> None:
    global _warned_at
    _warned_at = time.monotonic()
    _entered.add(handler)
    if _on_warning is not None and interrupted is not None:
        _on_warning(interrupted)


def _code_of(handler: Any) -> CodeType | None:
    while isinstance(handler, functools.partial):
        handler = handler.func
    if callable(handler) and not hasattr(handler, "__code__"):
        handler = handler.__call__
    code = getattr(handler, "__code__", None)
    return code if isinstance(code, CodeType) else None


def _follow(handler: object) -> None:
    if code := _code_of(handler):
        frame_events.follow_calls(code, _on_call)


def _on_call(code: CodeType, _offset: int) -> None:
    frame = sys._getframe(1)
    arguments: list[object] = []
    for value in frame.f_locals.values():
        arguments.extend(value if type(value) is tuple else [value])
    if code is _INSTALLER:
        _follow(arguments[-1])
    # The program may call the same function itself, but only a signal brings a frame along.
    elif any(isinstance(one, FrameType) for one in arguments) and any(
        type(one) is int and one in _WARNINGS for one in arguments
    ):
        _note_warning(code, frame.f_back)


class _NotingHandler:
    """Stands in for a handler of the program's, which `signal.getsignal` still returns."""

    def __init__(self, handler: Callable[..., object]) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        _note_warning(_code_of(self.handler), frame)
        self.handler(number, frame)


def _unwrapped(handler: object) -> Any:
    return handler.handler if isinstance(handler, _NotingHandler) else handler


def _needs_wrapping(handler: object) -> bool:
    is_programs = handler is not signal.default_int_handler
    return callable(handler) and is_programs and not isinstance(handler, _NotingHandler)


def _install_wrapped(number: int, handler: Any) -> Any:
    is_followed = number in _WARNINGS and _needs_wrapping(handler)
    return _unwrapped(_install(number, _NotingHandler(handler) if is_followed else handler))


def _wrap_handlers() -> None:
    # The module `signal` looks these up for each call, however the program has imported it.
    _signal.signal = _install_wrapped
    _signal.getsignal = lambda number: _unwrapped(_installed(number))
    for number in _WARNINGS:
        if _needs_wrapping(handler := _installed(number)):
            with contextlib.suppress(ValueError):  # Only the main thread may install one.
                install = functools.partial(_install_wrapped, number, handler)
                _native.keeping_signal_action(number, install)


def follow_handlers(on_warning: Callable[[FrameType], None]) -> None:
    """Monitors the handlers that are installed now, and any that are installed later.

    `on_warning` gets the frame that a warning has interrupted, before the handler runs."""
    global _on_warning
    _on_warning = on_warning
    if not hasattr(sys, "monitoring"):
        _wrap_handlers()
        return
    _follow(signal.signal)
    for number in _WARNINGS:
        _follow(signal.getsignal(number))
