"""The opt-in handler for a scheduler's warning. `_states.signals` sees it run, as it sees any
handler of the program's, and so the run ends as `preempted`."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable, Iterable
from types import FrameType

from waypost._errors import InvalidError


class PreemptionFlag:
    """Is false until the process gets a scheduler's warning, and true from then on."""

    def __init__(self, signals: Iterable[int]) -> None:
        self.signal: signal.Signals | None = None
        """The first warning that came."""
        self._pid = os.getpid()
        self._earlier: dict[int, Callable[[int, FrameType | None], object] | int | None] = {}
        for number in set(signals):
            self._earlier[number] = signal.getsignal(number)
            signal.signal(number, self._on_warning)

    def _on_warning(self, number: int, frame: FrameType | None) -> None:
        self.signal = self.signal or signal.Signals(number)
        if callable(earlier := self._earlier[number]):
            earlier(number, frame)
        # A forked worker inherits the handler, and its parent must still be able to terminate it.
        elif number == signal.SIGTERM and os.getpid() != self._pid:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    def __bool__(self) -> bool:
        return self.signal is not None


def preemption_flag(
    signals: Iterable[int] = (signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2),
) -> PreemptionFlag:
    """Returns a flag that turns true at the scheduler's warning, so that a loop can save and stop.

    The signals no longer end the process. A handler that the program had installed still runs. A
    run that ends after a warning is `preempted`.

    Raises:
        InvalidError: This is not the main thread, which alone may handle signals.
    """
    if threading.current_thread() is not threading.main_thread():
        raise InvalidError("call preemption_flag() in the main thread, and pass the flag on")
    return PreemptionFlag(signals)
