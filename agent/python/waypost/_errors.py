"""What Waypost raises, and how it warns where it must not raise."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec

from waypost import _native

_Arguments = ParamSpec("_Arguments")
_WARNINGS_MAX = 200
_warned: set[str] = set()


class Error(Exception):
    """Its message names the cause and, where there is one, the cure."""


class InvalidError(Error, ValueError):
    """Correct the input."""


class NotFoundError(Error, LookupError):
    """The store, experiment or series is not there."""


class ExistsError(Error):
    """The key is taken."""


class DiskError(Error, OSError):
    """The filesystem failed; trying again may help."""


class DamagedError(Error):
    """A checksum does not match."""


class NewerFormatError(Error):
    """Upgrade Waypost."""


def utf8(text: str) -> str:
    """Half a surrogate pair, as in a file name that is not UTF-8, becomes its escape."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def warn_once(line: str, subject: str | None = None) -> None:
    """Once for each subject. Not through `warnings`, which a program may have made fatal."""
    subject = subject or line
    if subject in _warned or len(_warned) > _WARNINGS_MAX:
        return
    _warned.add(subject)
    is_last = len(_warned) > _WARNINGS_MAX
    _native.warn("there are more such warnings, which are not shown" if is_last else utf8(line))


def reason_of(error: Exception) -> str:
    return str(error).split("\n")[0][:300] or type(error).__name__


def never_raising(call: Callable[_Arguments, object]) -> Callable[_Arguments, None]:
    """For a logging call, which must not end a job."""

    @functools.wraps(call)
    def guarded(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> None:
        try:
            call(*arguments, **options)
        except Exception as error:
            name = call.__name__.strip("_").removesuffix("_converted")
            warn_once(f"{name}: not logged: {reason_of(error)}")

    return guarded
