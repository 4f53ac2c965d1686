"""Reading experiments back, whether they are running or not."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from waypost import _native
from waypost._errors import Error, NotFoundError, utf8, warn_once

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import NDArray

_COLUMNS = ("key", "experiment", "name", "context", "rank", "step", "epoch", "value", "time")


class Checkpoint(NamedTuple):
    """An intact one."""

    step: int
    path: Path
    """The folder that this rank saved or, if it saved none, that of the lowest rank."""
    shards: list[Path]


def _require(module: str) -> None:
    try:
        __import__(module)
    except ImportError as error:
        raise ImportError(f"this needs {module}; install it, or use `waypost export`") from error


class Experiment:
    """An experiment as it was when `waypost.open` read it. What is damaged gets a warning."""

    def __init__(self, key: str, store: str | os.PathLike[str] | None = None) -> None:
        self._opened = _native.Experiment(utf8(key), store or "")
        summary = json.loads(self._opened.summary())
        self.key: str = summary["key"]
        self.name: str | None = summary["name"] or None
        self.project: str | None = summary["project"] or None
        self.workspace: str | None = summary["workspace"] or None
        self.state: str = summary["state"]
        self.error: str | None = summary["error"] or None
        self.created: int = summary["created"]
        """In Unix milliseconds."""
        self.tags: list[str] = summary["tags"]
        self.params: dict[str, Any] = summary["params"]
        """By dotted name."""
        self.others: dict[str, Any] = summary["others"]
        self._series: list[tuple[str, str, int]] = [tuple(one) for one in summary["series"]]
        self.metrics: list[str] = sorted({name for name, _, _ in self._series})
        self._warn_of_problems()

    @property
    def problems(self) -> list[str]:
        """What reading has found damaged or missing, and has left out."""
        return self._opened.problems()

    def _warn_of_problems(self) -> None:
        for problem in self.problems:
            warn_once(f"{self.key}: {problem}")

    def series(
        self, name: str, context: str | None = None, rank: int | None = None
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The steps and values of the default view, as they were logged. With no rank, of the
        lowest that has it. Points without a step are only in `waypost.frame`."""
        _require("numpy")
        for one in self._series:
            if one[:2] == (name, context or "") and rank in (None, one[2]):
                curve = self._opened.curve(*one)
                self._warn_of_problems()
                if len(curve[0]) == 0 and len(self._opened.points(*one)[0]) > 0:
                    warn_once(f"the points of {name!r} have no step; `waypost.frame` has them")
                return curve
        others = [one[1:] for one in self._series if one[0] == name]
        hint = f"it has these as (context, rank): {others}" if others else "`.metrics` lists them"
        raise NotFoundError(f"{self.key} has no such series {name!r}; {hint:.300}")

    def last_checkpoint(self, up_to: int | None = None) -> Checkpoint | None:
        """The newest that is intact, at or before that step. It rewinds nothing."""
        found = self._opened.last_checkpoint(2**63 - 1 if up_to is None else up_to)
        return Checkpoint(*found) if found else None

    def __repr__(self) -> str:
        return f"<waypost.Experiment {self.key} {self.name!r}, {self.state}>"


def open(key: str, store: str | os.PathLike[str] | None = None) -> Experiment:
    """`key` may also be the start of a key, or a name. The store is found as for `start`."""
    return Experiment(key, store)


def experiments(
    project: str | None = None, store: str | os.PathLike[str] | None = None
) -> list[Experiment]:
    """Oldest first. One that cannot be read gets a warning, and holds up no other."""
    found = []
    for key in _native.keys(store or ""):
        try:
            found.append(Experiment(key, store))
        except Error as error:
            warn_once(f"{key} is left out: {error}")
    chosen = [one for one in found if project in (None, one.project)]
    return sorted(chosen, key=lambda one: one.created)


def _frames_of(
    experiment: Experiment, names: set[str] | None, params: list[str]
) -> Iterable[pd.DataFrame]:
    import pandas as pd

    for name, context, rank in experiment._series:
        if name.startswith("sys.") if names is None else name not in names:
            continue
        steps, lacks_step, epochs, values, times = experiment._opened.points(name, context, rank)
        step_column = pd.arrays.IntegerArray(steps, lacks_step.astype(bool))
        time_column = pd.to_datetime(times, unit="ms", utc=True)
        labels = (experiment.key, experiment.name, name, context or None, rank)
        columns = (*labels, step_column, epochs, values, time_column)
        points = pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True)))
        for param in params:
            points[f"params.{param}"] = [experiment.params.get(param)] * len(points)
        yield points
    experiment._warn_of_problems()


def _listed(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def frame(
    keys: str | Iterable[str] | None = None,
    metrics: str | Iterable[str] | None = None,
    *,
    params: str | Iterable[str] = (),
    project: str | None = None,
    store: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """A row for each number in the default view of these experiments, else of all in `project`.

    The columns are key, experiment, name, context, rank, step, epoch, value and time, and
    `params.NAME` for each of `params`. Without `metrics`, it has all but the `sys.*` ones.
    """
    _require("pandas")
    import pandas as pd

    chosen = (
        experiments(project, store) if keys is None else [open(key, store) for key in _listed(keys)]
    )
    names = None if metrics is None else set(_listed(metrics))
    params = _listed(params)
    parts = [part for one in chosen for part in _frames_of(one, names, params)]
    if not parts:
        return pd.DataFrame(columns=[*_COLUMNS, *(f"params.{param}" for param in params)])
    return pd.concat(parts, ignore_index=True)
