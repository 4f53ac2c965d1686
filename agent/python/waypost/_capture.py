"""Captures what only Python knows: its version, main script, packages and output.

The engine captures the rest of the environment, and says which switches are on for this rank."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from waypost import _native, _notebook, _streams
from waypost._errors import never_raising, utf8
from waypost._states.watch import runs

_put_variable = os.putenv


@never_raising
def capture_code(run: _native.Run) -> None:
    """Stores the main script and its path. An interactive session has none."""
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    if script and os.path.isfile(script):
        name = utf8(os.path.basename(script))
        run._set_detail("script", json.dumps(utf8(os.path.abspath(script))))
        run._log_file(script, json.dumps({"name": name, "type": "source_code"}))


@never_raising
def capture_packages(run: _native.Run) -> None:
    """Stores the installed packages, and the folders in which `waypost repro` finds them."""
    layer = os.path.join(os.path.dirname(os.path.abspath(__file__)), "dropin")
    folders = [os.path.abspath(folder) for folder in sys.path if folder and folder != layer]
    run._set_detail("packages", _native.describe_packages(folders))
    run._set_detail("launch", json.dumps({"package_folders": list(map(utf8, folders))}))


def _put_and_hide(name: Any, value: Any, /) -> None:
    """Replaces `os.putenv`, which `os.environ` calls, to mask secrets that are set after `start`.

    `load_dotenv` is the usual source of those."""
    _put_variable(name, value)
    for secret in _native.secrets_of_variable(utf8(os.fsdecode(name)), utf8(os.fsdecode(value))):
        for run in list(runs.values()):
            run._hide_secret(secret)


def capture_python(run: _native.Run) -> None:
    """Captures what is switched on for a run that has just started."""
    if os.putenv is _put_variable:
        os.putenv = _put_and_hide
    captured = run._captured()
    if captured["host"]:
        python = {"python_version": sys.version.split()[0], "python_version_verbose": sys.version}
        run._set_detail("host", json.dumps({**python, "executable": utf8(sys.executable or "")}))
    if captured["code"]:
        capture_code(run)
    if captured["packages"]:
        capture_packages(run)
    if captured["output"]:
        _streams.capture(run)
    _notebook.follow_cells()
