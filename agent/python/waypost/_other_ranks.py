"""Records the crash of a rank on which a framework's logger has no run.

Loggers log only on rank 0, but the first error of a failed job is often on another rank. Rank 0
announces its experiment, and each other rank keeps an `OtherRank` that joins it on a failure."""

from __future__ import annotations

import collections
import contextlib
import json
import sys
from typing import Any

from waypost import _launch, _streams
from waypost._run import Run
from waypost._starting import start
from waypost._states.watch import Watch, watches

_WRITES_KEPT = 1000
_ANNOUNCEMENT = "waypost/experiment"


def _shared_store() -> Any:
    """Returns PyTorch's key-value store, or None. Unlike a broadcast, it makes no rank wait."""
    distributed = _launch.torch_distributed()
    return distributed and distributed.distributed_c10d._get_default_store()


def announce(run: Run) -> None:
    """Tells the other ranks which experiment rank 0 logs to."""
    with contextlib.suppress(RuntimeError):
        if (store := _shared_store()) is not None:
            store.set(_ANNOUNCEMENT, json.dumps({"key": run.key, "store": str(run.store)}))


class OtherRank:
    """Stands in for a run, with the methods that `_states` and `_streams` call on one.

    It holds the rank's last output, and joins the experiment only to record a failure, so a sound
    job of a thousand ranks makes no files for them."""

    _is_ended_by_watch = False

    def __init__(self, options: dict[str, Any]) -> None:
        self._options = dict(options)
        self._writes: collections.deque[tuple[str, bool]] = collections.deque(maxlen=_WRITES_KEPT)
        self._is_found = False
        self.key = options.get("key")
        for earlier in list(watches.values()):
            if isinstance(earlier.run, OtherRank):
                earlier.end()
        self.watch = Watch(self, sys._getframe())
        self.watch.move_to(sys._getframe())
        # A crash may come to light only at exit, when the logger is long gone.
        self.watch.dropped = self
        _streams.capture(self)

    def find_experiment(self) -> None:
        """Reads rank 0's announcement. Call it early: the key-value store dies with rank 0."""
        with contextlib.suppress(RuntimeError):
            store = None if self._is_found else _shared_store()
            if store is not None and store.check([_ANNOUNCEMENT]):
                self._options.update(json.loads(store.get(_ANNOUNCEMENT)))
                self._is_found = True

    def _report_next_log(self) -> None:
        """Does nothing, because nothing is ever logged to a stand-in."""

    def _mark_complete(self) -> None:
        """Does nothing, because a stand-in records only a failure."""

    def _log_console(self, text: str, is_error: bool) -> None:
        self._writes.append((text, is_error))

    def _end(self, state: str, error: str) -> bool:
        if state != "failed":
            return True
        self.find_experiment()
        if not self._options.get("key"):
            return False
        joining = {"mode": "get_or_create", "name": None, "tags": None, "quiet": True}
        options: dict[str, Any] = {**self._options, **joining}
        run = start(**options)
        if run._captured()["output"]:
            for text, is_error in (*self._writes, (f"\n{error}", True)):
                run._log_console(text, is_error)
        return run.end(state="failed", error=error)
