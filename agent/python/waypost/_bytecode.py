"""Finds the `try` blocks, loops and branches around an instruction, from a function's bytecode.

An instruction is named by its offset, as in `frame.f_lasti`. The functions rely on how Python 3.12
and later lay out code, and they are called only after an exception, since disassembling is slow.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from dis import Instruction


class _Listing(NamedTuple):
    # The instructions that run while no exception is being handled. Python puts the handlers after
    # them, and a handler's jump back to the main code is no loop.
    main: list[Instruction]
    handlers: list[Instruction]
    exception_table: list[Any]
    loops: list[range]


def _end_of_loop(from_jump: list[Instruction]) -> int:
    """A body that ends in `if ...: raise` has that statement after its jump back to the start."""
    for one in from_jump[1:]:
        if one.opname == "RAISE_VARARGS":
            return one.offset
        if re.search("JUMP|RETURN|FOR", one.opname):
            break
    return from_jump[0].offset


@functools.lru_cache(maxsize=256)
def _listing_of(code: CodeType) -> _Listing:
    import dis  # It would add milliseconds to the import of the package.

    bytecode = dis.Bytecode(code)
    listed = list(bytecode)
    main = list(itertools.takewhile(lambda one: one.opname != "PUSH_EXC_INFO", listed))
    loop_ends = {
        one.argval: _end_of_loop(main[index:])
        for index, one in enumerate(main)
        if one.opname == "JUMP_BACKWARD"
    }
    loops = [range(first, last + 1) for first, last in loop_ends.items()]
    table = bytecode.exception_entries  # type: ignore[attr-defined]
    return _Listing(main, listed[len(main) :], table, loops)


def handlers_around(code: CodeType, offset: int) -> set[int]:
    """Returns the offsets of the handlers of all `try` and `with` blocks around an instruction."""
    table = _listing_of(code).exception_table
    handlers: set[int] = set()
    while found := [one.target for one in table if one.start <= offset < one.end]:
        if found[0] in handlers:
            break
        handlers.add(offset := found[0])
    return handlers


def loops_around(code: CodeType, offset: int) -> list[range]:
    """Returns the range of offsets of each loop around an instruction."""
    return [loop for loop in _listing_of(code).loops if offset in loop]


def is_conditional(code: CodeType, offset: int, since: int | None) -> bool:
    """Whether a pass through the loop that begins at `since` may go round this instruction.

    With None, it asks the same of a call of the whole function, which may also return early.
    """
    return any(
        one.opname.startswith("POP_JUMP")
        and (since is None or (one.offset >= since and one.argval > offset))
        for one in _listing_of(code).main
        if one.offset < offset
    )


def resumes_after(code: CodeType, handler: int) -> list[int] | None:
    """Returns the offsets at which the program may go on after the handler's first `except` clause.

    The list is empty if the clause returns. The result is None if the exception always goes on, as
    it does from `finally`, and for the handler of a `with` block.
    """
    clause = itertools.takewhile(
        # `COPY 3` begins the code that restores the earlier exception and raises this one again.
        lambda one: (
            one.opname not in ("RERAISE", "WITH_EXCEPT_START")
            and (one.opname, one.arg) != ("COPY", 3)
        ),
        (one for one in _listing_of(code).handlers if one.offset >= handler),
    )
    rest = list(itertools.dropwhile(lambda one: one.opname != "POP_EXCEPT", clause))
    return [one.argval for one in rest if one.opname.startswith("JUMP")] if rest else None


def name_assigned_after(code: CodeType, offset: int) -> str | None:
    """Returns the variable or attribute that receives the result of the call at `offset`."""
    for one in _listing_of(code).main:
        if one.offset > offset and one.opname.startswith(("STORE_", "POP_TOP", "RETURN_")):
            name = one.argval[0] if isinstance(one.argval, tuple) else one.argval
            return name if one.opname.startswith("STORE_") else None
    return None


class Use(NamedTuple):
    """An instruction that reads a variable or an attribute."""

    offset: int
    is_variable: bool
    # The attribute that is then read from the value, or None if the value is passed on.
    attribute: str | None


def uses_of(code: CodeType, names: set[str | None]) -> Iterator[Use]:
    """Yields each place at which the function reads a variable or attribute of one of the names."""
    for one, following in itertools.pairwise(_listing_of(code).main):
        if "LOAD_" not in one.opname or one.opname == "LOAD_CONST":
            continue
        read = one.argval if isinstance(one.argval, tuple) else (one.argval,)
        if any(isinstance(name, str) and name in names for name in read):
            attribute = following.argval if following.opname == "LOAD_ATTR" else None
            yield Use(one.offset, one.opname != "LOAD_ATTR", attribute)
