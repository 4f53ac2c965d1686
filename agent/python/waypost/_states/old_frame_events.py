"""Gives the events of `frame_events` on Python 3.10 and 3.11, which lack `sys.monitoring`.

A native trace function (agent/python/interpreter_hooks.cpp) reports each exception, and is off
between them. After an exception in a frame that matters, this module steps through that frame's
instructions until its handlers are done. A frame's return shows in its being freed. In a thread
that a debugger or a coverage tool has traced, it comes as an event instead.
"""

from __future__ import annotations

import sys
import threading
from dataclasses import dataclass
from types import FrameType
from typing import Any

from waypost import _native
from waypost._states import bytecode
from waypost._states.frame_events import (
    HIDDEN_RESULT,
    JumpListener,
    Listener,
    followed_codes,
    key_of,
)

# Stepping is slow, and a handler that runs for longer than this has become the program.
_STEPS_MAX = 1000
_BARE_RAISE = ("RAISE_VARARGS", 0)
# The opcode is the same in both versions.
_RETURN_VALUE = 83

_listener: Listener | None = None


@dataclass
class _Passage:
    """An exception on its way through one frame's handlers."""

    error: BaseException
    steps: int = 0


@dataclass
class _Jumps:
    """A frame whose jumps are reported, and the last instruction that it ran."""

    listeners: list[JumpListener]
    offset: int


class _Thread(threading.local):
    def __init__(self) -> None:
        # By the `id` of the frame.
        self.passages: dict[int, _Passage] = {}
        self.jumps: dict[int, _Jumps] = {}


_thread = _Thread()


class _ReturnSentinel:
    """Is kept in a frame's `f_trace`, and so is freed with the frame."""

    def __init__(self, frame: FrameType) -> None:
        self._key = key_of(frame)
        self._caller = frame.f_back and key_of(frame.f_back)

    def __call__(self, *_event: object) -> _ReturnSentinel:
        """A debugger that attaches later calls whatever is in `f_trace`."""
        return self

    def __del__(self) -> None:
        # A traceback may have kept the frame for a while, so its caller may be further up or gone.
        frame = sys._getframe().f_back if _listener else None
        while frame is not None and key_of(frame) != self._caller:
            if key_of(frame) == self._key:
                return  # A debugger has replaced it, and the frame goes on.
            frame = frame.f_back
        if _listener:
            _listener.on_return(self._key, frame, HIDDEN_RESULT)


def _step(listener: Listener, frame: FrameType, passage: _Passage) -> bool:
    """Reports what the frame's next instruction does. Returns whether to go on stepping."""
    listing = bytecode.listing_of(frame.f_code)
    instruction = listing.instructions[frame.f_lasti]
    if any(handler == frame.f_lasti for _, handler in listing.blocks):
        listener.on_handler(frame, passage.error, frame.f_lasti)
    if instruction.opname == "RERAISE" or (instruction.opname, instruction.arg) == _BARE_RAISE:
        # The handler may have caught another exception meanwhile. `POP_EXCEPT` discards its own.
        before = listing.instructions.get(frame.f_lasti - 2)
        if before is None or before.opname != "POP_EXCEPT":
            passage.error = sys.exc_info()[1] or passage.error
        listener.on_reraise(frame, passage.error)
        return True
    passage.steps += 1
    leaves = instruction.opname in ("RETURN_VALUE", "YIELD_VALUE", "YIELD_FROM")
    return not leaves and frame.f_lasti not in listing.main and passage.steps < _STEPS_MAX


def _report_jumps(frame: FrameType, event: str, jumps: _Jumps) -> None:
    source, jumps.offset = jumps.offset, frame.f_lasti
    instructions = bytecode.listing_of(frame.f_code).instructions
    if event == "unwind" or instructions[frame.f_lasti].opname == "RETURN_VALUE":
        while jumps.listeners:
            jumps.listeners.pop().on_leave()
    elif jumps.offset < source:
        jumps.listeners = [one for one in jumps.listeners if one.on_jump(source, jumps.offset)]
    if not jumps.listeners:
        del _thread.jumps[id(frame)]


def _on_event(frame: FrameType, event: str, argument: Any) -> bool:
    """Takes the events `exception`, `opcode`, `unwind` and `return`. Returns whether to step."""
    passages = _thread.passages
    passage = passages.pop(id(frame), None)
    if _listener is None:
        return False
    if event in ("opcode", "unwind") and (jumps := _thread.jumps.get(id(frame))):
        _report_jumps(frame, event, jumps)
    if event == "exception":
        # Python itself attaches the traceback only once a handler is entered.
        passages[id(frame)] = _Passage(argument[1].with_traceback(argument[2]))
    elif passage and event == "unwind":
        # Python 3.10 has no instruction for an exception that a handler raises to go on by.
        _listener.on_reraise(frame, passage.error)
        if frame.f_code.co_flags & bytecode.COROUTINE:
            _listener.on_handler(frame, passage.error, bytecode.TASK_HANDLER)
        _listener.on_unwind(frame, passage.error)
    elif event == "unwind":
        _listener.on_return(key_of(frame), frame.f_back, HIDDEN_RESULT)
    elif event == "return":
        # A generator that yields has this event too.
        if frame.f_code.co_code[frame.f_lasti] == _RETURN_VALUE:
            _listener.on_return(key_of(frame), frame.f_back, argument)
    elif passage and _step(_listener, frame, passage):
        passages[id(frame)] = passage
    frame.f_trace_opcodes = id(frame) in passages or id(frame) in _thread.jumps
    return bool(passages or _thread.jumps)


def follow_jumps(frame: FrameType, listener: JumpListener) -> None:
    """Is for the frame whose handler is being reported, or for one of its callers."""
    followed_codes[id(frame.f_code)] = frame.f_code
    _thread.jumps.setdefault(id(frame), _Jumps([], frame.f_lasti)).listeners.append(listener)
    frame.f_trace_opcodes = True


def will_report_reraise(frame: FrameType) -> bool:
    """Whether it is reported if the exception goes on that this frame is handling."""
    return id(frame) in _thread.passages


def follow(frame: FrameType, listener: Listener) -> bool:
    """Reports this thread's exceptions, and this frame's return. It always can."""
    global _listener
    _listener = listener
    if _native.trace_exceptions(followed_codes, _on_event):
        return True
    # Python 3.11.0 crashes if code looks at the stack while a frame is being freed.
    if not isinstance(frame.f_trace, _ReturnSentinel) and sys.version_info[:3] != (3, 11, 0):
        frame.f_trace = _ReturnSentinel(frame)
    return True


def count_gaps() -> int:
    """Returns a number that grows whenever exceptions may have gone unreported."""
    return _native.count_trace_gaps()


def stop() -> None:
    """The callbacks must not run while the interpreter takes the package apart."""
    global _listener
    _listener = None
    _native.trace_exceptions(followed_codes, None)
