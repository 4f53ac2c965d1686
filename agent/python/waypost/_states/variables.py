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

from waypost._states.bytecode import (
    LOADS_ATTRIBUTE,
    Listing,
    branches_of,
    handlers_around,
    listing_of,
    names_in,
    reachable,
    resumes_after,
)

if TYPE_CHECKING:
    from dis import Instruction

# For each, how many of its first arguments are the metrics.
LOGGING_METHODS = {"log": 1, "log_metrics": 1, "log_metric": 2}

_END_OF_STATEMENT = re.compile("STORE_|POP_(TOP|BLOCK)|FOR_|RETURN_|JUMP_(FORWARD|BACKWARD|ABSOL)")
_CONSTANT = ("LOAD_CONST", "LOAD_SMALL_INT")
# The usual names of an object that holds a program's settings.
_SETTINGS = re.compile("(.*_)?(args|cfg|conf|config|flags|hparams|opts|options|settings)", re.I)


class Flags(NamedTuple):
    """What a handler's `except` clauses write to, and the flags that only success would set."""

    names: set[str]
    # Those of the names that other functions can read.
    shared: set[str]
    # Whether the clauses count or collect, and so have another effect each time.
    accumulate: bool


def _success_flags(code: CodeType, handler: int) -> list[Instruction]:
    """Returns each assignment of True or False in a handler's block, or in its `else` clause."""
    main = listing_of(code).main
    block = [at for at in main if handler in handlers_around(code, at)]
    if not block:
        return []
    end = min((at for at in resumes_after(code, handler) or () if at > block[-1]), default=0)
    return [
        one
        for value, one in itertools.pairwise(main.values())
        if block[0] <= one.offset < max(end, block[-1] + 1)
        and value.opname == "LOAD_CONST"
        and isinstance(value.argval, bool)
        and one.opname.startswith("STORE_")
    ]


def flags_set_by(code: CodeType, handler: int) -> Flags:
    listing = listing_of(code)
    offsets = sorted(reachable(listing.successors, handler) - listing.main.keys())
    clauses = [listing.instructions[offset] for offset in offsets]
    writes = [one for one in clauses if re.match("STORE_(?!SUBSCR)", one.opname)]
    accumulate = any(one.opname.startswith(("BINARY_OP", "INPLACE_")) for one in clauses)
    for before, one in itertools.pairwise(clauses):
        method = one.argval if one.opname in LOADS_ATTRIBUTE else None
        accumulate |= method in ("append", "add")
        if one.opname == "STORE_SUBSCR" or method in ("append", "add", "set"):
            writes.append(before)
    writes += _success_flags(code, handler)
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


def _with_sources(code: CodeType, body: range, names: set[str]) -> set[str]:
    """Adds the names that `body` reads, on the same line, in order to assign to one of these."""
    main = listing_of(code).main
    found: set[str] = set()
    for _, parts in itertools.groupby(code.co_lines(), key=lambda part: part[2]):
        read: list[Instruction] = []
        for at in (at for start, end, _ in parts for at in range(start, end, 2)):
            if at not in body or at not in main:
                continue
            read.append(main[at])
            if main[at].opname.startswith("STORE_"):
                found |= names_in(read) if names & names_in(read[-1:]) else set()
                read = []
    return names | found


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
            names = _with_sources(code, body, names_in(test))
            yield Condition(range(test[-1].offset, branch.offset), names)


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


def _arguments_of(code: CodeType, call: Instruction) -> Iterator[tuple[str, list[Instruction]]]:
    """Yields the keyword and the instructions of each argument, from the last one.

    It stops at an argument that has a branch."""
    import dis

    before: list[Instruction] = []
    for one in listing_of(code).main.values():
        if one.offset < call.offset and one.opname.count("LOAD_FAST") == 2:
            plain = one._replace(opname="LOAD_FAST", opcode=dis.opmap["LOAD_FAST"])
            before += [plain._replace(argval=name) for name in one.argval]
        elif one.offset < call.offset and one.opname != "EXTENDED_ARG":
            before.append(one)
    if call.is_jump_target or (before[-1].opname == "PRECALL" and before.pop().is_jump_target):
        return
    keywords: list[str] = []
    if call.opname.endswith("_KW") or before[-1].opname == "KW_NAMES":
        if (names := before.pop()).is_jump_target:
            return
        keywords = list(code.co_consts[names.arg or 0])
    argument: list[Instruction] = []
    for one in itertools.takewhile(lambda one: not one.is_jump_target, reversed(before)):
        argument.insert(0, one)
        if sum(dis.stack_effect(part.opcode, part.arg) for part in argument) == 1:
            yield keywords.pop() if keywords else "", argument
            argument = []


def _is_setting(argument: list[Instruction]) -> bool:
    """Whether this is a constant, or reads a setting, as `EPOCHS` and `args.epochs` do."""
    if len(argument) == 1:
        return argument[0].opname in _CONSTANT or str(argument[0].argval).isupper()
    return all(
        one.opname.startswith(("LOAD_", "BINARY_SUBSCR")) or one.argrepr == "[]" for one in argument
    ) and any(map(_SETTINGS.fullmatch, names_in(argument[:-1])))


def _plain_arguments(code: CodeType, call: Instruction, count: int) -> set[str] | None:
    """Returns the variables among a call's last `count` arguments, or None if one is computed."""
    arguments = list(itertools.islice(_arguments_of(code, call), max(count, 0)))
    positions = [one for keyword, one in arguments if keyword != "context" and not _is_setting(one)]
    if len(arguments) < count or not all(
        len(one) == 1 and one[0].opname.startswith(("LOAD_FAST", "LOAD_NAME")) for one in positions
    ):
        return None
    return names_in(one[0] for one in positions)


def logging_calls(code: CodeType) -> set[int]:
    """Returns the offset at which each call of a logging method loads the method's owner."""
    return {
        owner.offset
        for owner, method in itertools.pairwise(listing_of(code).main.values())
        if method.opname in LOADS_ATTRIBUTE and method.argval in LOGGING_METHODS
    }


def position_variables(code: CodeType, offset: int) -> set[str] | None:
    """Returns the variables that the logging call at `offset` passes as its step or epoch.

    The result is empty for a call with no step or a constant one. It is None if the step is
    computed, and if no logging call is there."""
    listing = listing_of(code)
    for owner, method in itertools.pairwise(listing.main.values()):
        if method.opname not in LOADS_ATTRIBUTE or method.argval not in LOGGING_METHODS:
            continue
        call = _call_of(listing, method)
        if call and owner.offset <= offset < listing.successors[call.offset][0]:
            if call.opname == "CALL_FUNCTION_EX" or call.arg is None:
                return None
            return _plain_arguments(code, call, call.arg - LOGGING_METHODS[method.argval])
    return None
