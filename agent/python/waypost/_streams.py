"""Copies what the program writes to `sys.stdout` and `sys.stderr` into its runs.

This replaces each stream's `write` method and not the stream, so that logging handlers that were
made earlier are captured too. It hooks the binary buffer where there is one, since a new text
stream around that buffer also writes to it."""

from __future__ import annotations

import codecs
import contextlib
import io
import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

from waypost import _native
from waypost._errors import never_raising, utf8
from waypost._states.watch import Watch, watches

_listeners: weakref.WeakSet[Watch] = weakref.WeakSet()


class _Writing(threading.local):
    # The `id` of the stream that is writing. It may pass its text on to one that must not copy it.
    stream: object = None


_writing = _Writing()


def copy(text: str, is_error: bool) -> None:
    """Logs the text to each run that captures output and that the current thread may speak for."""
    targets = list(watches.values())
    thread = threading.current_thread()
    # A thread with a run of its own does not speak for the runs of other workers.
    if any(watch.thread is thread for watch in targets):
        targets = [one for one in targets if one.thread in (thread, threading.main_thread())]
    for watch in targets:
        if watch in _listeners and not watch.is_superseded and (run := watch.run):
            run._log_console(utf8(text), is_error)


def _copy_writes(
    target: Any, is_error: bool, decode: Callable[[Any], object], flushes: bool
) -> None:
    """Wraps `target.write`, once. `decode` turns what is written into text."""
    # Python takes this module apart at exit, and the stream must work after that.
    original, is_finalizing = target.write, sys.is_finalizing
    if getattr(original, "copies_to_waypost", False):
        return
    raw = getattr(target, "raw", target) if type(target) is io.BufferedWriter else target
    is_lowest = type(raw) is io.FileIO and "write" not in vars(raw)

    def write(data: Any) -> Any:
        # A call from inside the same stream comes from a signal handler, and has other text.
        if is_finalizing() or (outer := _writing.stream) not in (None, id(target)):
            return original(data)
        try:
            _writing.stream = None if is_lowest else id(target)
            written = original(data)
            if flushes and outer is None:
                target.flush()
        finally:
            _writing.stream = outer
        if isinstance(text := decode(data), str):
            copy(text, is_error)
        return written

    write.copies_to_waypost = True  # type: ignore[attr-defined]
    target.write = write


def _listen_to(stream: Any, is_error: bool, flushes: bool = False) -> None:
    # The stream may be absent, closed, detached, or of a class that takes no attributes.
    with contextlib.suppress(AttributeError, OSError, ValueError):
        if type(stream) is io.TextIOWrapper:
            # Text then reaches the buffer at once. The buffer is flushed no more often than before.
            stream.reconfigure(write_through=True)
            encoding, stream = stream.encoding, stream.buffer
        elif isinstance(stream, io.BufferedIOBase | io.RawIOBase):
            encoding = "utf-8"
        else:
            _copy_writes(stream, is_error, lambda text: text, flushes)
            return
        decoder = codecs.getincrementaldecoder(encoding)("replace")
        _copy_writes(stream, is_error, lambda data: decoder.decode(bytes(data)), flushes)


def _standard_descriptor_of(stream: io.FileIO, file: object) -> int | None:
    """Returns 1 or 2 if the stream, which was opened on `file`, writes where that one does."""
    # When the output is thrown away, every other stream on the null device is the same file.
    is_named = file in (1, 2, "/dev/stdout", "/dev/stderr")
    is_null = not is_named and os.path.samestat(os.fstat(stream.fileno()), os.stat(os.devnull))
    if is_null or not stream.writable():
        return None
    candidates = (2, 1) if file in (2, "/dev/stderr") else (1, 2)
    return next((one for one in candidates if os.path.sameopenfile(stream.fileno(), one)), None)


@never_raising
def _on_new_stream(stream: Any, source: Any) -> None:
    """Hooks a new stream on a standard descriptor, as in `sys.stdout = open(1, "w")`.

    Such a stream is built in layers, from a `FileIO` up. The hook moves up with each layer, so that
    text is copied once, and before any buffer can hold it back."""
    with contextlib.suppress(OSError):
        if isinstance(stream, io.FileIO):
            descriptor = _standard_descriptor_of(stream, source) if _listeners else None
        elif descriptor := vars(source).pop("_waypost_descriptor", None):
            del source.write
        if descriptor is not None:
            # The hook is a reference cycle, so the layer that has it is not flushed when the
            # program drops it. A plain text stream has no hook itself, and closes its buffer.
            _listen_to(stream, descriptor == 2, flushes=type(stream) is not io.TextIOWrapper)
            if not isinstance(stream, io.TextIOWrapper):
                vars(stream)["_waypost_descriptor"] = descriptor


def listen() -> None:
    """Hooks the current streams, if any run captures output. Calling it again is harmless."""
    if not _listeners:
        return
    _listen_to(sys.stdout, False)
    _listen_to(sys.stderr, True)
    # A Jupyter kernel itself forwards what goes to the descriptors.
    if not type(sys.stdout).__module__.startswith("ipykernel"):
        _listen_to(sys.__stdout__, False)
        _listen_to(sys.__stderr__, True)
        _native.report_new_streams(_on_new_stream)


@never_raising
def capture(run: object) -> None:
    """Starts copying output to a run, or to a stand-in for one, that `_states` is watching."""
    if watch := watches.get(id(run)):
        _listeners.add(watch)
        listen()
