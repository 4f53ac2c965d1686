"""What only Python can capture: its output, its main script, its packages and late variables."""

from __future__ import annotations

import json
import os
import sys
from typing import Any

from waypost import _exit, _native, _notebook, _streams
from waypost._errors import never_raising, utf8

_put_variable = os.putenv


@never_raising
def capture_code(run: _native.Run) -> None:
    script = getattr(sys.modules.get("__main__"), "__file__", None)
    if script and os.path.isfile(script):
        name = utf8(os.path.basename(script))
        run._set_detail("script", json.dumps(utf8(os.path.abspath(script))))
        label = {"name": name, "type": "source_code"}
        run._log_file(script, json.dumps(label))


@never_raising
def capture_packages(run: _native.Run) -> None:
    """By the names of their metadata folders, since opening each is slow on a shared filesystem."""
    versions: dict[str, str] = {}
    layer = os.path.join(os.path.dirname(os.path.abspath(__file__)), "dropin")
    folders = [os.path.abspath(folder) for folder in sys.path if folder and folder != layer]
    for folder in folders:
        try:
            entries = os.listdir(folder)
        except OSError:
            continue
        for entry in entries:
            stem, ending = os.path.splitext(entry)
            if ending in (".dist-info", ".egg-info") and "-" in stem:
                name, version = stem.split("-")[:2]
                versions.setdefault(utf8(name).lower().replace("_", "-"), utf8(version))
    packages = [f"{name}=={version}" for name, version in sorted(versions.items())]
    run._set_detail("packages", json.dumps(packages))
    run._set_detail("launch", json.dumps({"package_folders": list(map(utf8, folders))}))


def _put_and_hide(name: Any, value: Any, /) -> None:
    """As `load_dotenv` after `start` needs it. `os.environ` calls whatever `os.putenv` is."""
    _put_variable(name, value)
    for secret in _native.secrets_of_variable(utf8(os.fsdecode(name)), utf8(os.fsdecode(value))):
        for run in list(_exit.runs.values()):
            run._hide_secret(secret)


def capture_python(run: _native.Run) -> None:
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
