"""Finds the `try` blocks, loops and branches around an instruction, from a function's bytecode.

An instruction is named by its offset, as in `frame.f_lasti`. The functions rely on how Python 3.12
and later lay out code, and they are called only after an exception, since disassembling is slow.
"""

from __future__ import annotations

import functools
from types import CodeType
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from dis import Instruction


class _Listing(NamedTuple):
    # The instructions that run while no exception is being handled. Python puts the handlers after
    # them, and a handler's jump back to the main code is no loop.
    main: list[Instruction]
    exception_table: list[Any]
    loops: list[range]


@functools.lru_cache(maxsize=256)
def _listing_of(code: CodeType) -> _Listing:
    import dis  # It would add milliseconds to the import of the package.

    bytecode = dis.Bytecode(code)
    main = []
    loop_ends = {}
    for instruction in bytecode:
        if instruction.opname == "PUSH_EXC_INFO":
            break
        main.append(instruction)
        if instruction.opname == "JUMP_BACKWARD":
            loop_ends[instruction.argval] = instruction.offset
    loops = [range(first, last + 1) for first, last in loop_ends.items()]
    return _Listing(main, bytecode.exception_entries, loops)  # type: ignore[attr-defined]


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


def names_in_block(code: CodeType, handler: int) -> set[object]:
    """Returns the names of the attributes that the block with this handler uses."""
    return {
        one.argval
        for one in _listing_of(code).main
        if one.opname == "LOAD_ATTR" and handler in handlers_around(code, one.offset)
    }
