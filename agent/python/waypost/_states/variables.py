"""Follows variables through a function's bytecode, by their names.

That shows whether a handler sets a flag on which a loop may stop, and whether a loop's logging
calls count steps. As in `bytecode`, the functions are slow, and are called only after an exception.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator
from types import CodeType
from typing import TYPE_CHECKING, NamedTuple

from waypost._states.bytecode import Listing, branches_of, listing_of, names_in, reachable

if TYPE_CHECKING:
    from dis import Instruction

# For each, how many of its first arguments are the metrics.
LOGGING_METHODS = {"log": 1, "log_metrics": 1, "log_metric": 2}

_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")
_END_OF_STATEMENT = re.compile("STORE_|POP_(TOP|BLOCK)|FOR_|RETURN_|JUMP_(FORWARD|BACKWARD|ABSOL)")
_CONSTANT = ("LOAD_CONST", "LOAD_SMALL_INT")


class Flags(NamedTuple):
    """What a handler's `except` clauses write to."""

    names: set[str]
    # Those of the names that other functions can read.
    shared: set[str]
    # Whether the clauses count or collect, and so have another effect each time.
    accumulate: bool


def flags_set_by(code: CodeType, handler: int) -> Flags:
    listing = listing_of(code)
    offsets = sorted(reachable(listing.successors, handler) - listing.main.keys())
    clauses = [listing.instructions[offset] for offset in offsets]
    writes = [one for one in clauses if re.match("STORE_(?!SUBSCR)", one.opname)]
    accumulate = any(one.opname.startswith(("BINARY_OP", "INPLACE_")) for one in clauses)
    for before, one in itertools.pairwise(clauses):
        method = one.argval if one.opname in _ATTRIBUTE else None
        accumulate |= method in ("append", "add")
        if one.opname == "STORE_SUBSCR" or method in ("append", "add", "set"):
            writes.append(before)
    # Python deletes the variable of `except ... as error` again.
    caught = names_in(one for one in clauses if one.opname.startswith("DELETE_"))
    shared = names_in(one for one in writes if not one.opname.startswith("STORE_FAST"))
    return Flags(names_in(writes) - caught, shared - caught, accumulate)


class Condition(NamedTuple):
    offsets: range
    names: set[str]


def _statement_up_to(listing: Listing, last: Instruction) -> Iterator[Instruction]:
    """Yields the instructions backwards, through those of the `if` statements around it."""
    for one in (one for one in reversed(listing.main.values()) if one.offset <= last.offset):
        # Python 3.12 has no branch backwards, so `if a and b` at a loop's end has a jump inside.
        is_inside = one.opname == "JUMP_BACKWARD" and any(
            branch.opname.startswith("POP_JUMP") and branch.positions == one.positions
            for branch in listing.main.values()
        )
        if _END_OF_STATEMENT.match(one.opname) and not is_inside:
            return
        yield one


def exit_conditions(code: CodeType, loops: list[range]) -> Iterator[Condition]:
    """Yields each test on which a `break`, a `return` or a `while` leaves all of these loops."""
    listing = listing_of(code)
    starts = {loop.start for loop in loops}
    body = range(min(starts), max(loop.stop for loop in loops))
    inside = {at: targets if at in body else [] for at, targets in listing.successors.items()}

    def leaves(target: int) -> bool:
        # A way out by `raise` is judged by its own exception.
        return not starts & reachable(inside, target) and any(
            listing.main[at].opname.startswith("RETURN_")
            for at in reachable(listing.successors, target)
        )

    for branch in branches_of(code):
        if branch.offset in body and any(map(leaves, listing.successors[branch.offset])):
            test = list(_statement_up_to(listing, branch))
            yield Condition(range(test[-1].offset, branch.offset), names_in(test))


def assigned_in(code: CodeType, loop: range) -> set[str]:
    main = listing_of(code).main.values()
    return names_in(one for one in main if one.offset in loop and "STORE_" in one.opname)


def _call_of(listing: Listing, method: Instruction) -> Instruction | None:
    """Returns the instruction that calls the method which this one loads."""
    import dis

    one, depth = method, 1
    while targets := listing.successors[one.offset]:
        # All ways through an expression leave the same number of values on the stack.
        jumps = len(targets) > 1 or one.opname.startswith("JUMP_")
        depth += dis.stack_effect(one.opcode, one.arg, jump=jumps)
        if depth <= 1 and one.opname.startswith("CALL"):
            return one
        if depth < 1 or targets[-1] <= one.offset:
            break
        one = listing.instructions[targets[-1]]
    return None


def _plain_arguments(listing: Listing, call: Instruction, count: int) -> set[str] | None:
    """Returns the variables among a call's last `count` arguments, or None if one is computed."""
    # The names of the keywords come last.
    count += call.opname.endswith("_KW")
    names: set[str] = set()
    for one in (one for one in reversed(listing.main.values()) if one.offset <= call.offset):
        if count <= 0:
            break
        if one.opname in _CONSTANT:
            count -= 1
        elif one.opname.startswith(("LOAD_FAST", "LOAD_NAME")):
            loaded = (one.argval if type(one.argval) is tuple else (one.argval,))[-count:]
            names.update(loaded)
            count -= len(loaded)
        elif one is not call and one.opname not in ("PRECALL", "KW_NAMES", "EXTENDED_ARG"):
            return None
        if one.is_jump_target:
            return None
    return names


def position_variables(code: CodeType, offset: int) -> set[str] | None:
    """Returns the variables that the logging call at `offset` passes beside its metrics.

    The result is empty for a call with no step or a constant one. It is None if the step is
    computed, and if no logging call is there."""
    listing = listing_of(code)
    for owner, method in itertools.pairwise(listing.main.values()):
        if method.opname not in _ATTRIBUTE or method.argval not in LOGGING_METHODS:
            continue
        call = _call_of(listing, method)
        if call and owner.offset <= offset < listing.successors[call.offset][0]:
            if call.opname == "CALL_FUNCTION_EX" or call.arg is None:
                return None
            return _plain_arguments(listing, call, call.arg - LOGGING_METHODS[method.argval])
    return None
