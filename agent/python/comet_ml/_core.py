"""The base class of an experiment: its run, and the current step, epoch and context.

As in the SDK, these three stay in force from one call to the next. The logging methods in
`_values`, `_files` and `_media` build on them.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import waypost
from waypost._errors import reason_of, utf8, warn_once
from waypost._numbers import epoch_of, scalar_of, whole_number_of


class Core:
    def __init__(self, run: waypost.Run | None) -> None:
        # None for a disabled experiment, which keeps only what its getters return.
        self._run = run
        self.curr_step: int | None = None
        self.curr_epoch: float | None = None
        self.context: str | None = None

    def set_step(self, step: Any) -> None:
        """Sets the step for later calls. A fraction is cut off, since the store's steps are
        integers. A bad value gets a warning, and changes nothing."""
        if step is None:
            return
        try:
            step = scalar_of(step)
            if isinstance(step, float) and not step.is_integer():
                warn_once("steps are whole numbers, so fractions of them are cut off")
            self.curr_step = whole_number_of(int(step))
        except Exception as error:
            warn_once(f"the step stays as it was: {reason_of(error)}", "step")

    def set_epoch(self, epoch: Any) -> None:
        if (number := epoch_of(epoch)) is not None:
            self.curr_epoch = int(number) if number.is_integer() else number

    def log_epoch_end(self, epoch_cnt: Any, step: Any = None) -> None:
        self.set_step(step)
        self.set_epoch(epoch_cnt)

    @contextlib.contextmanager
    def context_manager(self, context: str | None) -> Iterator[Any]:
        """Logs everything inside the `with` block under `context`."""
        outer, self.context = self.context, context
        try:
            yield self
        finally:
            self.context = outer

    def train(self) -> contextlib.AbstractContextManager[Any]:
        return self.context_manager("train")

    def validate(self) -> contextlib.AbstractContextManager[Any]:
        return self.context_manager("validate")

    def test(self) -> contextlib.AbstractContextManager[Any]:
        return self.context_manager("test")

    def _context_text(self) -> str:
        return utf8(str(self.context or ""))
