"""The command `waypost` of a wheel, and `python -m waypost`: both become the real program."""

import os
import signal
import sys


def main() -> None:
    package = os.path.dirname(os.path.abspath(__file__))
    program = os.path.join(package, "bin", "waypost")
    if not os.path.exists(program):
        program = os.path.join(package, "..", "..", "..", "bin", "waypost")
    # Python ignores it, and what `waypost run` starts would inherit that.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execv(program, ["waypost", *sys.argv[1:]])


if __name__ == "__main__":
    main()
