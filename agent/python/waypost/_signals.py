"""Noticing that the program's own handler has received a scheduler's warning signal.

No handler is installed or replaced. `sys.monitoring` reports when one of the program's is entered,
so before Python 3.12 nothing is noticed.
"""

from __future__ import annotations

import functools
import signal
import sys
import time
from types import CodeType, FrameType

from waypost import _scope

_WARNINGS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP, signal.SIGXCPU)
# A program that goes on for longer has used the signal for something else.
_GRACE_SECONDS = 3600
_INSTALLER = getattr(signal.signal, "__code__", None)

_warned_at: float | None = None


def was_warned_since(moment: float) -> bool:
    """`moment` is a value of `time.monotonic`."""
    return _warned_at is not None and _warned_at > max(moment, time.monotonic() - _GRACE_SECONDS)


def _follow(handler: object) -> None:
    while isinstance(handler, functools.partial):
        handler = handler.func
    if callable(handler):
        code = getattr(handler, "__code__", None) or getattr(handler.__call__, "__code__", None)
        if isinstance(code, CodeType):
            _scope.listen_for_calls(code, _hear_call)


def _hear_call(code: CodeType, _offset: int) -> None:
    global _warned_at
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
        _warned_at = time.monotonic()


def follow_handlers() -> None:
    """Follows those that are installed now, and those that `signal.signal` installs later."""
    _follow(signal.signal)
    for number in _WARNINGS:
        _follow(signal.getsignal(number))
