"""Counts how often any process opens the entries of a folder, by asking the kernel's inotify."""

import collections
import contextlib
import ctypes
import os
import struct

IN_CLOSE_NOWRITE, IN_OPEN, IN_Q_OVERFLOW = 0x10, 0x20, 0x4000
EVENT = struct.Struct("iIII")


@contextlib.contextmanager
def counting_opens(folder):
    """Gives a counter by the entries' names, which is filled when the block ends."""
    libc = ctypes.CDLL(None, use_errno=True)
    with open(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "rb", buffering=0) as queue:
        # The kernel merges equal events that follow each other, so the closes are asked for too.
        assert libc.inotify_add_watch(queue.fileno(), bytes(folder), IN_OPEN | IN_CLOSE_NOWRITE) > 0
        opens = collections.Counter()
        yield opens
        events = b"".join(iter(lambda: queue.read(1 << 16), None))
    at = 0
    while at < len(events):
        _, mask, _, length = EVENT.unpack_from(events, at)
        at += EVENT.size + length
        assert not mask & IN_Q_OVERFLOW, "there were too many opens to count"
        if mask & IN_OPEN and length:
            opens[events[at - length : at].rstrip(b"\0").decode()] += 1
