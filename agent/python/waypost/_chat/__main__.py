"""Runs this folder as a package of its own, so that the interpreter needs no Waypost."""

import importlib
import sys
import types

if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036 (this is whatever Python the host has)
        sys.exit(f"waypost: {sys.executable} is older than 3.10; name another in WAYPOST_PYTHON")
    package = sys.modules["waypost_chat"] = types.ModuleType("waypost_chat")
    package.__path__ = [sys.path.pop(0)]
    sys.exit(importlib.import_module("waypost_chat.commands").main(sys.argv[1:]))
