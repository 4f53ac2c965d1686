"""Recognises training code that does not log, by the names that the field gives to its parts.

A loop that logs is known to be the training from its logging calls. One that only adds up its
losses shows in its text alone: it computes a `loss`, or calls `backward`, `fit` or `train_step`.
That is weak evidence, so it can only put a run in doubt. As in `bytecode`, the functions are slow.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Container, Iterable
from enum import IntEnum
from types import CodeType
from typing import TYPE_CHECKING

from waypost._states import bytecode
from waypost._states.bytecode import names_in

if TYPE_CHECKING:
    from dis import Instruction

_TRAINS = re.compile(
    r"_?(train|(partial_)?fit|fine_?tune|train_on_batch"
    r"|(train|training|fit|run|do)_(\w+_)?(step|epoch|batch|loop|model|fold))"
)
# These mean training only as the names of functions, since `step` is also a counter.
_STEP_FUNCTION = re.compile(r"_?(step|forward|(compute_)?loss(_fn)?)")
_LOSS = re.compile(r"(train_|batch_|step_)?loss")
_SIDE_WORK = re.compile(
    r"(?!train_)(\w+_)?"
    r"(e?val|(evaluat|validat|visuali)[a-z]*|valid|test|predict|plot|score|probe|find)(_\w+)?"
)
# A handler that calls one of these makes a placeholder for the result, and does not compute it.
_PLACEHOLDERS = {"float", "tensor", "zeros", "zeros_like", "str", "repr"}


class Evidence(IntEnum):
    """How surely some code trains."""

    NONE = 0
    COLLECTS_LOSS = 1
    COMPUTES_LOSS = 2
    BACKPROPAGATES = 3


def _lines(code: CodeType, offsets: Container[int]) -> list[list[Instruction]]:
    """Returns the instructions at these offsets, grouped by their lines."""
    numbers = {at: line for start, end, line in code.co_lines() for at in range(start, end, 2)}
    chosen = (one for at, one in bytecode.listing_of(code).instructions.items() if at in offsets)
    return [list(line) for _, line in itertools.groupby(chosen, lambda one: numbers[one.offset])]


def _has_call(line: list[Instruction]) -> bool:
    return any(one.opname.startswith("CALL") for one in line)


def _names(line: Iterable[Instruction]) -> set[str]:
    return names_in(one for one in line if one.opname not in ("LOAD_CONST", "KW_NAMES"))


def _stored(line: list[Instruction]) -> set[str]:
    """Python 3.13 joins a store and the next load into one instruction, which has both names."""
    return {
        one.argval[0] if "_LOAD_" in one.opname else name
        for one in line
        if one.opname.startswith("STORE_")
        for name in names_in([one])
    }


def _evidence_in_line(line: list[Instruction]) -> Evidence:
    # What comes before the first statement of a loop's body assigns the loop's own variables.
    if line[0].opname == "FOR_ITER":
        line = list(itertools.dropwhile(lambda one: "LOAD_" not in one.opname, line))
    names, stored = _names(line), _stored(line)
    if "backward" in names:
        return Evidence.BACKPROPAGATES
    if any(map(_SIDE_WORK.fullmatch, names)):
        return Evidence.NONE
    # `model.train()` only sets a mode.
    sets_mode = "train" in names and names <= {"train", "self", "model", "net"} and len(names) > 1
    if _has_call(line) and not sets_mode and any(map(_TRAINS.fullmatch, names - stored)):
        return Evidence.COMPUTES_LOSS
    is_arithmetic = any(re.match("BINARY_(?!SUBSCR)|INPLACE_", one.opname) for one in line)
    adds_up = any(one.opname.startswith("INPLACE_") or one.argrepr == "+=" for one in line)
    if (_has_call(line) or is_arithmetic) and not adds_up and any(map(_LOSS.fullmatch, stored)):
        return Evidence.COMPUTES_LOSS
    collects = adds_up or "append" in names or "update" in names
    has_loss = any("loss" in name.lower() for name in names_in(line))
    return Evidence.COLLECTS_LOSS if collects and has_loss else Evidence.NONE


def evidence_in(code: CodeType, offsets: Container[int]) -> Evidence:
    return max(map(_evidence_in_line, _lines(code, offsets)), default=Evidence.NONE)


def evidence_of_calls(functions: Iterable[CodeType]) -> Evidence:
    """Returns what it shows that an exception came through these functions of the program."""
    found = Evidence.NONE
    for code in functions:
        if "backward" in code.co_names:
            return Evidence.BACKPROPAGATES
        if _TRAINS.fullmatch(code.co_name) or _STEP_FUNCTION.fullmatch(code.co_name):
            found = Evidence.COMPUTES_LOSS
    return found


def line_around(code: CodeType, offset: int) -> range:
    """Returns the offsets of the line that has this instruction."""
    lines = _lines(code, bytecode.listing_of(code).instructions)
    line = next(one for one in reversed(lines) if one[0].offset <= offset)
    return range(line[0].offset, line[-1].offset + 1)


def _header_names(code: CodeType, loop: range) -> set[str]:
    """Returns the names in the expression that a `for` loop goes over."""
    return _names(_lines(code, range(loop.start))[-1]) if loop.start else set()


def is_side_work(code: CodeType, loops: Iterable[range] = ()) -> bool:
    """Whether the function's name, or what one of its loops goes over, says evaluation or plots."""
    names = {code.co_name}.union(*(_header_names(code, loop) for loop in loops))
    return any(map(_SIDE_WORK.fullmatch, names))


def trains_and_logs(code: CodeType, loop: range) -> bool:
    """Whether a loop that logs does more than evaluate, or go through results that it was given."""
    if is_side_work(code, [loop]):
        return False
    body = [one for line in _lines(code, loop) for one in line]
    names = {name.replace("/", "_") for name in names_in(body)}
    if "backward" in names or any(map(_TRAINS.fullmatch, names)):
        return True
    # A loop that computes a loss and logs it as `test_loss` only evaluates.
    if any(map(_SIDE_WORK.fullmatch, names)) and not any("train" in name for name in names):
        return False
    if evidence_in(code, loop) >= Evidence.COMPUTES_LOSS:
        return True
    looks_up = any(one.opname == "BINARY_SUBSCR" or one.argrepr == "[]" for one in body)
    return bytecode.is_over_range(code, loop) and not looks_up


def has_fallback(code: CodeType, handler: int, failed: int, callee: str) -> bool:
    """Whether the handler does the work that failed at an offset in another way.

    It does if it trains, calls the function `callee` again, or computes the variable that the
    failed line was to assign."""
    listing = bytecode.listing_of(code)
    clauses = bytecode.reachable(listing.successors, handler) - listing.main.keys()
    lost = {name for line in _lines(code, line_around(code, failed)) for name in _stored(line)}
    return any(
        _evidence_in_line(line) >= Evidence.COMPUTES_LOSS or callee in names or lost & _stored(line)
        for line in _lines(code, clauses)
        if _has_call(line) and _PLACEHOLDERS.isdisjoint(names := _names(line))
    )
