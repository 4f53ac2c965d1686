"""Makes `import waypost` work inside `waypost run`, even for a Python that lacks the package.

This file is installed as `dropin/waypost.py`, in the folder that `waypost run` puts on Python's
path. It replaces itself with the package that came with the command."""

import importlib.machinery
import importlib.util
import os
import sys


def _load(spec: importlib.machinery.ModuleSpec | None) -> None:
    if spec is None or spec.loader is None:
        raise ImportError("the package waypost is incomplete; install it again")
    sys.modules["waypost"] = package = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(package)


_here = os.path.dirname(os.path.abspath(__file__))
try:
    _load(
        importlib.util.spec_from_file_location(
            "waypost", os.path.join(os.path.dirname(_here), "__init__.py")
        )
    )
except ImportError:
    # That package was built for another version of Python, but this one may have its own.
    _elsewhere = [folder for folder in sys.path if os.path.abspath(folder) != _here]
    _own = importlib.machinery.PathFinder.find_spec("waypost", _elsewhere)
    if _own is None or _own.origin is None:
        raise
    _load(_own)
