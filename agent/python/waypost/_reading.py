"""Reads experiments back, running or not: `waypost.open`, `experiments` and `frame`.

Names, order and the default view are decided in C++ (agent/python/reader_binding.cpp), so that the
answers are those of the commands. This module adds Python's types, pandas, and the choice between
an error and a warning for a damaged experiment.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from waypost import _native
from waypost._command import keys_where
from waypost._errors import Error, NotFoundError, utf8, warn_once
from waypost._numbers import whole_number_of

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import NDArray

_COLUMNS = ("key", "experiment", "name", "context", "rank", "step", "epoch", "value", "time")


class Checkpoint(NamedTuple):
    """A checkpoint whose files match their recorded hashes."""

    step: int
    """The step after which the state was saved. Training goes on with the next one."""
    path: Path
    """The folder that this rank saved or, if it saved none, that of the lowest rank."""
    shards: list[Path]
    """The folder of each rank that saved one."""


class File(NamedTuple):
    """A file that a run has logged. `Experiment.read_file` returns its bytes."""

    name: str
    """The name that it was logged under, which other files may have too."""
    step: int | None
    """The step, if it was given one."""
    type: str | None
    """Its kind, such as `image` or `text-sample`, or None for a plain file."""
    size: int
    """The number of its bytes."""
    uri: str | None
    """The address, if it is only a link to a file elsewhere."""
    metadata: dict[str, Any] | None
    """The metadata that it was logged with."""


def _require(module: str) -> None:
    try:
        __import__(module)
    except ImportError as error:
        raise ImportError(f"this needs {module}; install it, or use `waypost export`") from error


class Experiment:
    """An experiment as it was when `waypost.open` read it. It holds no file open."""

    def __init__(
        self, key: str, store: str | os.PathLike[str] | None = None, *, partial: bool = False
    ) -> None:
        self._partial = partial
        self._opened = _native.Experiment(utf8(key), store or "")
        summary = json.loads(self._opened.summary())
        self.key: str = summary["key"]
        """The whole key."""
        self.name: str | None = summary["name"]
        """The name, if it has one."""
        self.project: str | None = summary["project"]
        """The project that it was created in, if one was named."""
        self.workspace: str | None = summary["workspace"]
        """The workspace on Comet, if one was named."""
        self.state: str = summary["state"]
        """`running`, `finished`, `failed`, `preempted`, `dead` or `unknown`."""
        self.error: str | None = summary["error"]
        """The error that ended it, such as a traceback."""
        self.health: str = summary["health"]
        """`ok`, `stalled`, `diverged` or `disk_full`."""
        self.note: str | None = summary["note"]
        """The note that an edit has given it."""
        self.is_archived: bool = summary["archived"]
        """Whether an edit has hidden it from lists."""
        self.created: int = summary["created"]
        """The time of creation, in Unix milliseconds."""
        self.tags: list[str] = summary["tags"]
        """The tags."""
        self.params: dict[str, Any] = summary["params"]
        """The current value of each parameter, by its dotted name."""
        self.others: dict[str, Any] = summary["others"]
        """The last value of each name that `log_other` was given."""
        self._series: list[dict[str, Any]] = summary["metrics"]
        self.metrics: list[str] = sorted({one["metric"] for one in self._series})
        """The metrics' names as `waypost show` gives them, such as `val/loss`."""

    @property
    def problems(self) -> list[str]:
        """What reading has found damaged or missing, and has left out."""
        return self._opened.problems()

    def _warn_of_problems(self) -> None:
        for problem in self.problems:
            warn_once(f"{_native.experiment_label(self.name or '', self.key)}: {problem}")

    def _check_whole(self) -> None:
        """Raises for the damage that is known so far, or with `partial` warns of it."""
        if not self._partial:
            self._opened.require_whole()
        self._warn_of_problems()

    def series(
        self, name: str, context: str | None = None, rank: int | None = None
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Returns a metric's steps and values as NumPy arrays, in the order of the steps.

        Points that a later launch has replaced or rewound are left out. A series that has no steps
        is numbered from 0.

        Args:
            name: The name that `waypost show` gives, such as `val/loss`.
            context: The context, if `name` does not include it.
            rank: The default is the lowest rank that logged the metric.

        Raises:
            NotFoundError: The name fits no metric.
            InvalidError: The name fits several metrics.
            DamagedError: Points may be missing, and the experiment was not opened with `partial`.
        """
        _require("numpy")
        self._check_whole()
        curve = self._opened.curve(utf8(name), context, rank)
        self._check_whole()  # Damage inside a chunk shows only when the chunk is decoded.
        return curve

    def last_checkpoint(self, up_to: int | None = None) -> Checkpoint | None:
        """Returns the newest intact checkpoint at or before step `up_to`, without rewinding."""
        found = self._opened.last_checkpoint(2**63 - 1 if up_to is None else up_to)
        return Checkpoint(*found) if found else None

    def best_checkpoint(self) -> Checkpoint | None:
        """Returns the checkpoint with the best score, or None if none has a score.

        Raises:
            InvalidError: The run did not say whether a higher score is better.
            NotFoundError: `waypost gc` has freed it.
            DamagedError: Its files do not match their hashes.
        """
        found = self._opened.best_checkpoint()
        return Checkpoint(*found) if found else None

    def files(self, name: str | None = None) -> list[File]:
        """Returns the logged files in the order of their logging, or only those of one name."""
        found = [File(*fields) for fields in json.loads(self._opened.files())]
        self._check_whole()
        return [one for one in found if name in (None, one.name)]

    def read_file(self, name: str, step: int | None = None) -> bytes:
        """Returns the bytes of the last file of this name, or of the last one at this step.

        Raises:
            NotFoundError: There is no such file, or `waypost gc` has freed it.
            DamagedError: It does not match its hash, or a later one may be missing.
        """
        data = self._opened.read_file(utf8(name), None if step is None else whole_number_of(step))
        self._check_whole()
        return data

    def __repr__(self) -> str:
        return f"<waypost.Experiment {self.key} {self.name!r}, {self.state}>"


def open(
    key: str, store: str | os.PathLike[str] | None = None, *, partial: bool = False
) -> Experiment:
    """Opens an experiment by its key, its name, the text given to `key`, or its key's start.

    The store is found as for `start`. Damage gets a warning here. Reading the points of a damaged
    experiment is an error, unless `partial` accepts those that are left.
    """
    experiment = Experiment(key, store, partial=partial)
    experiment._warn_of_problems()
    return experiment


def _candidates(
    project: str | None, where: str | None, store: str | os.PathLike[str] | None, partial: bool
) -> Iterable[Experiment]:
    """Opens each experiment of the store, unless the index shows that it is in another project."""
    projects = {} if project is None else _native.projects(store or "")
    for key in _native.keys(store or "") if where is None else keys_where(where, store, partial):
        if projects.get(key, "") not in (project, ""):
            continue
        try:
            experiment = Experiment(key, store, partial=partial)
        except Error as error:
            if key not in _native.keys(store or ""):
                continue  # It was deleted meanwhile.
            label = _native.experiment_label("", key)
            if not partial:
                message = f"{label} cannot be read: {error}; pass partial=True to leave it out"
                raise type(error)(message) from None
            warn_once(f"{label} is left out: {error}")
        else:
            yield experiment


def experiments(
    project: str | None = None,
    store: str | os.PathLike[str] | None = None,
    *,
    where: str | None = None,
    tags: str | Iterable[str] = (),
    partial: bool = False,
) -> list[Experiment]:
    """Returns the experiments of `project`, or of the whole store, oldest first.

    An experiment that cannot be read whole is an error, or with `partial` a warning.

    Args:
        where: A filter such as `"state=finished lr<0.01"`, as for the commands' `--where`. Archived
            experiments are left out unless it has a condition such as `archived=true`.
        tags: Tags that each experiment must have.
    """
    chosen, wanted = [], set(listed(tags))
    for one in _candidates(project, where, store, partial):
        if one.is_archived and where is None:
            continue
        # Damage may be the reason why an experiment has no project.
        one._check_whole()
        if project in (None, one.project) and wanted <= set(one.tags):
            chosen.append(one)
    return sorted(chosen, key=lambda one: one.created)


def _series_to_read(
    chosen: list[Experiment], metrics: list[str] | None, per_rank: bool
) -> list[set[int]]:
    """Returns, for each experiment, the indexes of the series that `metrics` means."""
    if metrics is None:
        return [
            {index for index, series in enumerate(one._series) if not series["is_system"]}
            for one in chosen
        ]
    wanted: list[set[int]] = [set() for _ in chosen]
    for name in metrics:
        found = _native.find_series([one._opened for one in chosen], utf8(name))
        for indexes, ranks in zip(wanted, found, strict=True):
            indexes.update(ranks if per_rank else ranks[:1])
    return wanted


def _values_of_parameter(chosen: list[Experiment], name: str) -> list[Any]:
    found = [_native.find_nested(json.dumps(one.params), utf8(name)) for one in chosen]
    if chosen and not any(found):
        known = [param for one in chosen for param in one.params]
        hint = _native.suggestion_for(utf8(name), known)
        raise NotFoundError(f"there is no parameter {name!r}{hint}")
    return [json.loads(text or "null") for text in found]


def _frame_of(experiment: Experiment, indexes: list[int], params: dict[str, Any]) -> pd.DataFrame:
    import pandas as pd

    counts, steps, lacks_step, epochs, values, times = experiment._opened.points(indexes)
    experiment._check_whole()
    step_column = pd.arrays.IntegerArray(steps, lacks_step.astype(bool))
    time_column = pd.to_datetime(times, unit="ms", utc=True)
    labels = []
    for field in ("metric", "context", "rank"):
        of_each = pd.Series(experiment._series[index][field] for index in indexes)
        labels.append(of_each.repeat(counts).reset_index(drop=True))
    if labels[1].hasnans:  # pandas has turned a missing context into NaN.
        labels[1] = labels[1].astype(object).where(labels[1].notna(), None)
    columns = (experiment.key, experiment.name, *labels, step_column, epochs, values, time_column)
    points = pd.DataFrame(dict(zip(_COLUMNS, columns, strict=True)))
    for column, value in params.items():
        points[column] = [value] * len(points)
    return points


def listed(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def frame(
    keys: str | Iterable[str] | None = None,
    metrics: str | Iterable[str] | None = None,
    *,
    params: str | Iterable[str] = (),
    project: str | None = None,
    where: str | None = None,
    store: str | os.PathLike[str] | None = None,
    per_rank: bool = False,
    partial: bool = False,
) -> pd.DataFrame:
    """Returns a pandas `DataFrame` with a row for each point of the chosen experiments.

    The columns are `key`, `experiment`, `name`, `context`, `rank`, `step`, `epoch`, `value` and
    `time`. Points that are text, or that a later launch has replaced or rewound, are left out.

    Args:
        keys: The experiments, each as for `open`. The default is all in `project`, or in the store.
        metrics: The metrics to read. The default is every series but the `sys.*` ones.
        params: Parameters to add, each as a column `params.NAME`.
        where: A filter, as for `experiments`. With `keys`, it chooses among those.
        per_rank: Whether to read each of `metrics` from every rank, and not only from the lowest.

    A project, metric or parameter that none of the experiments has is an error. So is an
    experiment that cannot be read whole, unless `partial` accepts what is left.
    """
    _require("pandas")
    import pandas as pd

    if keys is None:
        chosen = experiments(project, store, where=where, partial=partial)
    else:
        whole_keys = _native.resolve([utf8(key) for key in listed(keys)], store or "")
        if where is not None:
            matches = set(keys_where(where, store, partial))
            whole_keys = [key for key in whole_keys if key in matches]
        chosen = [Experiment(key, store, partial=partial) for key in dict.fromkeys(whole_keys)]
    if keys is None and where is None and project is not None and not chosen:
        known = [name for name in _native.projects(store or "").values() if name]
        hint = _native.suggestion_for(utf8(project), known)
        raise NotFoundError(f"there is no project {project!r}{hint}")
    for one in chosen:
        one._check_whole()
    names = listed(metrics) if metrics is not None and chosen else None
    wanted = _series_to_read(chosen, names, per_rank)
    columns = {f"params.{name}": _values_of_parameter(chosen, name) for name in listed(params)}
    parts = [
        _frame_of(one, sorted(wanted[row]), {name: values[row] for name, values in columns.items()})
        for row, one in enumerate(chosen)
        if wanted[row]
    ]
    if not parts:
        return pd.DataFrame(columns=[*_COLUMNS, *columns])
    return pd.concat(parts, ignore_index=True)
