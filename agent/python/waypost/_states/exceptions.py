"""What an exception says about a run, wherever it was raised."""

from __future__ import annotations

import os
import re

# Not later, at exit: before Python 3.12, its first import makes Python forget to die of a Ctrl-C.
import traceback
from collections.abc import Iterator

from waypost._errors import utf8

_TRACEBACK_CHARACTERS_MAX = 16_000
# Matches the names of the exceptions that programs raise in place of a `break`.
_LOOP_ENDERS = (
    "EarlyStop|Empty$|OutOfRangeError|(Stop|Exit|Done|Finish|Complete|Converged)(?!.*Error$)"
)


def traceback_of(error: BaseException) -> str:
    if isinstance(error, SystemExit) and isinstance(error.code, int) and not error.__context__:
        return f"exited with status {error.code}"
    return utf8("".join(traceback.format_exception(error)))[-_TRACEBACK_CHARACTERS_MAX:]


def name_and_place(error: BaseException) -> str:
    """Returns its type and where it was raised, as in `OSError at train.py:12`."""
    places = [
        f" at {os.path.basename(frame.f_code.co_filename)}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if "-packages" not in frame.f_code.co_filename
    ]
    return utf8(type(error).__name__ + "".join(places[-1:]))


def is_deliberate(error: BaseException) -> bool:
    """Whether the exception is how a program that has succeeded leaves its work."""
    if isinstance(error, SystemExit):
        return not error.code
    # Click and Typer exit with an exception of their own, and Optuna stops a trial with one.
    name = type(error).__name__
    if name == "Exit":
        return getattr(error, "exit_code", None) == 0
    return name.startswith(("EarlyStop", "TrialPruned"))


def ends_loop_on_purpose(error: BaseException) -> bool:
    """Whether a program that catches this around a loop has used it in place of a `break`."""
    if isinstance(error, EOFError | IndexError):
        # Data has run out if the loop itself reads past the end, and not a function that it calls.
        is_direct = error.__traceback__ is not None and error.__traceback__.tb_next is None
        return is_direct and (isinstance(error, EOFError) or str(error).startswith("pop from"))
    return re.search(_LOOP_ENDERS, type(error).__name__) is not None


def is_failure(error: BaseException, is_handled: bool = False) -> bool:
    """An exhausted iterator ends a loop that catches it, and crashes a function that does not."""
    if isinstance(error, StopIteration | StopAsyncIteration):
        return not is_handled
    return not (is_deliberate(error) or isinstance(error, GeneratorExit))


def identity_of(error: BaseException | None) -> tuple[int, type]:
    """Holding the exception itself would keep its frames alive, and a crashed model with them."""
    return id(error), type(error)


def with_contexts(error: BaseException | None) -> Iterator[BaseException]:
    """Yields the exception, and then each one during whose handling the last was raised."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__context__
