"""The entry point of a wheel's `waypost` command and of `python -m waypost`.

It replaces this process with the C++ program."""

import os
import signal
import sys

from waypost._command import command_path


def main() -> None:
    # Python ignores SIGXFSZ, and the command of `waypost run` would inherit that.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    # The Python that has the wheel applies chat templates and draws figures, even if not on PATH.
    if {"prepare", "generate", "plot"} & set(sys.argv[1:4]):
        os.environ.setdefault("WAYPOST_PYTHON", sys.executable)
    # The program looks for `waypost-train` beside the command that it is named after.
    is_script = os.path.basename(sys.argv[0]) == "waypost"
    command = sys.argv[0] if is_script else os.path.join(os.path.dirname(sys.executable), "waypost")
    os.execv(command_path(), [command, *sys.argv[1:]])


if __name__ == "__main__":
    main()
