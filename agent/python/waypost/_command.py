"""Runs the `waypost` command for the functions that need its filters and groups.

Some columns need the uploader, which the package does not link. Asking the command also gives
Python exactly the answers that the terminal gets.
"""

from __future__ import annotations

import json
import os
from typing import Any

from waypost import _native
from waypost._errors import Error, InvalidError

_EXIT_USAGE = 2


def command_path() -> str:
    """Returns the C++ program, which is inside the package in a wheel, and else in `bin`."""
    package = os.path.dirname(os.path.abspath(__file__))
    program = os.path.join(package, "bin", "waypost")
    return program if os.path.exists(program) else os.path.join(package, "../../../bin/waypost")


def answer_of(
    name: str, arguments: list[str], store: str | os.PathLike[str] | None, partial: bool
) -> Any:
    """Returns the JSON that a subcommand prints. With `partial`, damage is no error."""
    import subprocess  # It would add milliseconds to the import of the package.

    root = _native.store_root(store or "")
    command = [command_path(), name, f"--store={root}", "--json", *arguments]
    result = subprocess.run(command, capture_output=True, check=False)
    message = result.stderr.decode(errors="replace").replace("waypost: ", "").strip()
    if result.returncode == _EXIT_USAGE:
        raise InvalidError(message)
    if result.returncode != 0 and not (partial and result.stdout):
        raise Error(message)
    return json.loads(result.stdout)


def keys_where(where: str, store: str | os.PathLike[str] | None, partial: bool) -> list[str]:
    """Returns the keys of the experiments that meet the filter, oldest first."""
    listed = answer_of("ls", ["--where", where, "--columns=key"], store, partial)
    return [one["key"] for one in listed]
