"""The exceptions that Waypost raises, and the warnings that it gives where it must not raise.

There is one exception for each `ErrorKind` of the engine, and module.cpp finds them by name."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec

from waypost import _native

_Arguments = ParamSpec("_Arguments")


class Error(Exception):
    """The base class of Waypost's errors. The message names the cause and any cure."""


class InvalidError(Error, ValueError):
    """An argument or a setting is wrong, and the caller must correct it."""


class NotFoundError(Error, LookupError):
    """The store, experiment or series is not there."""


class ExistsError(Error):
    """Mode `create` was given a key that another experiment has."""


class DiskError(Error, OSError):
    """The filesystem failed; trying again may help."""


class DamagedError(Error):
    """Stored data does not match its checksum."""


class NewerFormatError(Error):
    """A later version of Waypost wrote this data, so reading it needs an upgrade."""


def utf8(text: str) -> str:
    """Makes text safe to pass to the engine, by escaping any lone surrogates.

    Python uses those for the bytes of a file name that is not UTF-8."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def warn_once(line: str, subject: str | None = None) -> None:
    """Prints the line on stderr, once for each subject. The default subject is the line itself.

    This avoids the module `warnings`, because a program may have made its warnings fatal."""
    _native.warn_once(utf8(subject or line), utf8(line))


def reason_of(error: Exception) -> str:
    """Returns a short, one-line form of the error, for a warning."""
    return str(error).split("\n")[0][:300] or type(error).__name__


def never_raising(call: Callable[_Arguments, object]) -> Callable[_Arguments, None]:
    """Decorates a logging call, so that an exception becomes a warning and cannot end the job."""

    @functools.wraps(call)
    def guarded(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> None:
        try:
            call(*arguments, **options)
        except Exception as error:
            name = call.__name__.strip("_").removesuffix("_converted")
            warn_once(f"{name}: not logged: {reason_of(error)}")

    return guarded
