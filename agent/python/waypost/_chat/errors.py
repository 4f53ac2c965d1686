"""The error that the user is shown, and the import of optional libraries, which may raise it."""

import importlib
import shlex
import sys
from typing import Any


class InputError(Exception):
    """A failure whose message names the cause and the cure."""


def library(name: str) -> Any:
    """Imports one of the libraries that the extra `waypost[chat]` installs."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(
            f"{name} cannot be imported ({error}); install it with `{shlex.quote(sys.executable)} "
            "-m pip install transformers jinja2 datasets`, or name another Python in WAYPOST_PYTHON"
        ) from error
