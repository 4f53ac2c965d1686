"""A real terminal for a command to write to."""

import contextlib
import os
import pty
import termios

from rigs.place import WAYPOST


def on_screen(place, *words, columns=80, variables=None):
    """What `waypost` writes to a terminal of that width."""
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (40, columns))
    process = place.spawn([WAYPOST, *words], {"TERM": "xterm", **(variables or {})}, stdout=slave)
    os.close(slave)
    written = b""
    # Linux reports the end of a terminal's output as an error.
    with contextlib.suppress(OSError):
        while block := os.read(master, 65536):
            written += block
    os.close(master)
    assert process.wait() == 0
    return written.decode().replace("\r\n", "\n")
