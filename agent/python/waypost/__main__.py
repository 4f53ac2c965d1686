"""The entry point of a wheel's `waypost` command and of `python -m waypost`.

It replaces this process with the C++ program, which lies inside the package in a wheel, and in the
prefix's `bin` otherwise."""

import os
import signal
import sys


def main() -> None:
    package = os.path.dirname(os.path.abspath(__file__))
    program = os.path.join(package, "bin", "waypost")
    if not os.path.exists(program):
        program = os.path.join(package, "..", "..", "..", "bin", "waypost")
    # Python ignores SIGXFSZ, and the command of `waypost run` would inherit that.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    # Chat templates are applied by the Python that has the wheel, whether or not it is on PATH.
    if {"prepare", "generate"} & set(sys.argv[1:4]):
        os.environ.setdefault("WAYPOST_PYTHON", sys.executable)
    os.execv(program, ["waypost", *sys.argv[1:]])


if __name__ == "__main__":
    main()
