"""Finds the `try` blocks, loops and branches around an instruction, from a function's bytecode.

An instruction is named by its offset, as in `frame.f_lasti`. Versions of Python lay code out
differently, so the functions follow its control flow. They are called only after an exception or a
signal, since disassembling is slow.
"""

from __future__ import annotations

import itertools
import re
import sys
from collections.abc import Iterable, Iterator
from types import CodeType
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from dis import Instruction

# The instructions after which the next one does not run.
_NO_FALL_THROUGH = re.compile("RETURN_(VALUE|CONST)|RAISE_|RERAISE|JUMP_(FORWARD|BACKWARD|ABSOL)")
# A name with `noop` is asyncio's handler, whose event loop then calls the program's own.
_FLAG_SETTERS = "set|append|put|add|update|touch|open|stop|exit|kill|cancel|request|noop"
_BRANCH = re.compile("POP_JUMP|JUMP_IF")
LOADS_ATTRIBUTE = ("LOAD_ATTR", "LOAD_METHOD")

# The flag of `async def` in `co_flags`.
COROUTINE = 0x80
# Stands for the handler around a whole coroutine, which Python itself has from 3.12 on.
TASK_HANDLER = 1 << 30


class Listing(NamedTuple):
    """A function's instructions, and how control passes between them."""

    instructions: dict[int, Instruction]
    # Where each instruction may go on to, unless it raises.
    successors: dict[int, list[int]]
    # The instructions that run as long as nothing is raised.
    main: dict[int, Instruction]
    # The range and the handler of each `try` or `with` block, with inner blocks first.
    blocks: list[tuple[range, int]]
    loops: list[range]


# By `id`, since hashing a code object takes longer than all the rest of a query.
_listings: dict[int, tuple[CodeType, Listing]] = {}
_LISTINGS_MAX = 256


def reachable(successors: dict[int, list[int]], first: int, barrier: int = -1) -> set[int]:
    """Returns the offsets that can run from `first` on, without passing `barrier`."""
    found, pending = {barrier}, [first]
    while pending:
        if (offset := pending.pop()) not in found:
            found.add(offset)
            pending += successors[offset]
    return found - {barrier}


def _end_of_loop(from_jump: list[Instruction]) -> int:
    """A body that ends in `if ...: raise` has that statement after its jump back to the start."""
    for one in from_jump[1:]:
        if one.opname == "RAISE_VARARGS":
            return one.offset
        if re.search("JUMP|RETURN|FOR", one.opname):
            break
    return from_jump[0].offset


def listing_of(code: CodeType) -> Listing:
    if (known := _listings.get(id(code))) is None:
        if len(_listings) >= _LISTINGS_MAX:
            _listings.clear()
        known = _listings[id(code)] = code, _disassemble(code)
    return known[1]


def _disassemble(code: CodeType) -> Listing:
    import dis  # It would add milliseconds to the import of the package.

    bytecode = dis.Bytecode(code)
    listed = list(bytecode)
    entries = getattr(bytecode, "exception_entries", ())
    blocks = [(range(one.start, one.end), one.target) for one in entries]
    successors: dict[int, list[int]] = {}
    for one, following in itertools.zip_longest(listed, listed[1:]):
        goes_on = following is not None and not _NO_FALL_THROUGH.match(one.opname)
        successors[one.offset] = [following.offset] if goes_on else []
        if one.opcode not in dis.hasjrel and one.opcode not in dis.hasjabs:
            continue
        # Python 3.10 has no table of blocks, and begins each with an instruction.
        if one.opname.startswith("SETUP_"):
            blocks.insert(0, (range(one.offset + 1, one.argval), one.argval))
        else:
            successors[one.offset].append(one.argval)
    if code.co_flags & COROUTINE and sys.version_info < (3, 12):
        blocks.append((range(TASK_HANDLER), TASK_HANDLER))
    in_main = reachable(successors, 0)
    main = [one for one in listed if one.offset in in_main]
    loop_ends = {
        target: _end_of_loop(main[index:])
        for index, one in enumerate(main)
        for target in successors[one.offset]
        if target < one.offset and not one.opname.endswith("NO_INTERRUPT")
    }
    return Listing(
        {one.offset: one for one in listed},
        successors,
        {one.offset: one for one in main},
        blocks,
        [range(first, last + 1) for first, last in loop_ends.items()],
    )


def handlers_around(code: CodeType, offset: int) -> set[int]:
    """Returns the offsets of the handlers of all `try` and `with` blocks around an instruction."""
    blocks = listing_of(code).blocks
    handlers: set[int] = set()
    while found := [handler for block, handler in blocks if offset in block]:
        if found[0] in handlers:
            break
        handlers.add(offset := found[0])
    return handlers


def loops_around(code: CodeType, offset: int) -> list[range]:
    """Returns the range of offsets of each loop around an instruction."""
    return [loop for loop in listing_of(code).loops if offset in loop]


def runs_until_exhausted(code: CodeType, loop: range) -> bool:
    """Whether this is a `for` loop that no `break` or `return` can leave."""
    listing = listing_of(code)
    head = listing.main[loop.start]
    while head.opname == "EXTENDED_ARG":
        head = listing.main[head.offset + 2]
    if head.opname != "FOR_ITER":
        return False
    first, after = listing.successors[head.offset]
    return all(
        offset in range(first, after) and not listing.main[offset].opname.startswith("RETURN_")
        for offset in reachable(listing.successors, first, barrier=loop.start)
    )


def is_over_range(code: CodeType, loop: range) -> bool:
    """Whether a `for` loop goes over a `range`, perhaps with a progress bar, and nothing else."""
    before = [one for one in listing_of(code).main.values() if one.offset < loop.start]
    statement = itertools.takewhile(
        lambda one: not one.opname.startswith(("STORE_", "POP_", "FOR_")), reversed(before)
    )
    names = [one.argval for one in statement if one.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    outermost = next((name for name in reversed(names) if name != "tqdm"), None)
    return outermost in ("range", "trange")


def may_set_a_flag(code: CodeType) -> bool:
    """Whether the function assigns to more than its locals, or has a name for doing so."""
    return any(
        re.match("STORE_(?!FAST)", one.opname) for one in listing_of(code).instructions.values()
    ) or any(
        re.search(_FLAG_SETTERS, name, re.IGNORECASE) for name in (code.co_name, *code.co_names)
    )


def branches_of(code: CodeType) -> list[Instruction]:
    """Returns the conditional jumps."""
    return [one for one in listing_of(code).main.values() if _BRANCH.match(one.opname)]


def is_conditional(code: CodeType, offset: int, since: int | None) -> bool:
    """Whether a pass through the loop that begins at `since` may go round this instruction.

    With None, it asks the same of a call of the whole function, which may also return early.
    """
    return any(
        since is None or (one.offset >= since and one.argval > offset)
        for one in branches_of(code)
        if one.offset < offset
    )


def _suppresses(code: CodeType, handler: int) -> bool:
    """Whether this is the handler of a `with` statement that names `suppress`."""
    if "suppress" not in code.co_names:
        return False
    listing = listing_of(code)
    first = [one for one in listing.instructions.values() if one.offset >= handler][:2]
    lines = {at: line for start, end, line in code.co_lines() for at in range(start, end, 2)}
    return any(
        lines[use.offset] == lines[one.offset]
        for one in first
        if one.opname == "WITH_EXCEPT_START"
        for use in listing.main.values()
        if use.argval == "suppress"
    )


def resumes_after(code: CodeType, handler: int) -> list[int] | None:
    """Returns the offsets at which the program may go on after the handler's first `except` clause.

    The list is empty if the clause returns. The result is None if the exception always goes on, as
    it does from `finally`, and for the handler of a `with` block other than `suppress`.
    """
    listing = listing_of(code)
    if _suppresses(code, handler):
        clause_offsets = reachable(listing.successors, handler) - listing.main.keys()
        exits = (target for at in clause_offsets for target in listing.successors[at])
        return [target for target in exits if target in listing.main]
    clause = itertools.takewhile(
        # `COPY 3` begins the code that restores the earlier exception and raises this one again.
        lambda one: (
            one.offset not in listing.main
            and one.opname not in ("RERAISE", "WITH_EXCEPT_START")
            and (one.opname, one.arg) != ("COPY", 3)
        ),
        (one for one in listing.instructions.values() if one.offset >= handler),
    )
    rest = list(itertools.dropwhile(lambda one: one.opname != "POP_EXCEPT", clause))
    targets = [target for one in rest for target in listing.successors[one.offset]]
    return [target for target in targets if target in listing.main] if rest else None


def goes_on_after(code: CodeType, loop: range, handler: int) -> bool:
    """Whether the handler's block is inside the loop, and its `except` clause does not leave it."""
    # Python tests a `while` once before the loop and then at its end, so the body may come first.
    parts = [loop.start, *(one.offset for one in branches_of(code) if one.offset in loop)]
    if all(handler in handlers_around(code, at) for at in parts):
        return False
    lines = {at: line for start, end, line in code.co_lines() for at in range(start, end, 2)}
    tests = {lines[at] for at in parts[1:]}
    main = listing_of(code).main

    def leads_into_loop(offset: int) -> bool:
        """A `continue` goes to the first of those two tests, which is a `NOP` for `while True`."""
        way = [at for at in main if offset <= at < loop.start]
        return bool(way) and all(main[at].opname == "NOP" or lines[at] in tests for at in way)

    resumes = resumes_after(code, handler)
    return resumes is None or any(at in loop or leads_into_loop(at) for at in resumes)


def names_in(instructions: Iterable[Instruction]) -> set[str]:
    """Returns the variables, attributes and constant strings that the instructions name."""
    values = (one.argval if type(one.argval) is tuple else (one.argval,) for one in instructions)
    return {name for name in itertools.chain.from_iterable(values) if isinstance(name, str)}


def names_assigned_after(code: CodeType, offset: int) -> set[str]:
    """Returns the variables or attributes that may receive the result of the call at `offset`."""
    rest = itertools.dropwhile(
        lambda one: (
            one.offset <= offset or not one.opname.startswith(("STORE_", "POP_TOP", "RETURN_"))
        ),
        listing_of(code).main.values(),
    )
    names: set[str] = set()
    for one in itertools.takewhile(lambda one: one.opname.startswith("STORE_"), rest):
        if "_LOAD_" in one.opname:  # The load belongs to the next statement.
            return {*names, one.argval[0]}
        names |= names_in([one])
    return names


class Use(NamedTuple):
    """An instruction that reads a variable or an attribute."""

    offset: int
    is_variable: bool
    # The attribute that is then read from the value, or None if the value is passed on.
    attribute: str | None


def uses_of(code: CodeType, names: set[str]) -> Iterator[Use]:
    """Yields each place at which the function reads a variable or attribute of one of the names."""
    for one, following in itertools.pairwise(listing_of(code).main.values()):
        if "LOAD_" not in one.opname or one.opname == "LOAD_CONST":
            continue
        if names & names_in([one]):
            attribute = following.argval if following.opname in LOADS_ATTRIBUTE else None
            yield Use(one.offset, one.opname not in LOADS_ATTRIBUTE, attribute)
