"""Compares groups of experiments: `waypost.table` and `waypost.plot`."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from typing import Any, Literal

from waypost._command import answer_of
from waypost._errors import NotFoundError
from waypost._reading import listed


def _arguments(keys: str | Iterable[str], **options: str | Iterable[str] | None) -> list[str]:
    given = {name.replace("_", "-"): listed(value or ()) for name, value in options.items()}
    flags = [f"--{name}={value}" for name, values in given.items() for value in values]
    return [*flags, *listed(keys)]


def table(
    keys: str | Iterable[str] = (),
    columns: str | Iterable[str] = (),
    *,
    where: str | None = None,
    group_by: str | Iterable[str] = (),
    sort: str | None = None,
    store: str | os.PathLike[str] | None = None,
    partial: bool = False,
) -> list[dict[str, Any]]:
    """Returns what `waypost table --format json` prints: a dict for each group, the best first.

    `pandas.json_normalize` turns the list into a data frame.

    Args:
        keys: The experiments, each as for `open`. The default is all that are not archived.
        columns: Columns of `waypost ls`, such as `best:val/loss`.
        where: A filter, as for `experiments`. With `keys`, it chooses among those.
        group_by: Parameters, or `all-but-seed`. The default is a group for each experiment.
        sort: One of `columns` or of `group_by`.
    """
    options = _arguments(keys, columns=columns, where=where, group_by=group_by, sort=sort)
    groups: list[dict[str, Any]] = answer_of("table", options, store, partial)
    for cell in (one for group in groups for one in group["columns"].values()):
        cell.update({name: math.nan for name, value in cell.items() if value == "NaN"})
    return groups


def plot(
    keys: str | Iterable[str] = (),
    metrics: str | Iterable[str] = (),
    *,
    where: str | None = None,
    group_by: str | Iterable[str] = (),
    x: str = "step",
    center: Literal["mean", "median"] = "mean",
    band: Literal["std", "sem", "range", "none"] = "std",
    log: bool = False,
    y_min: float | None = None,
    y_max: float | None = None,
    store: str | os.PathLike[str] | None = None,
    partial: bool = False,
) -> Any:
    """Returns the Matplotlib `Figure` that `waypost plot -o` writes, with a panel for each metric.

    Args:
        keys: The experiments, each as for `open`. The default is all that are not archived.
        metrics: The metrics, whose names may have wildcards. The default is the first four.
        where: A filter, as for `experiments`. With `keys`, it chooses among those.
        group_by: Parameters, or `all-but-seed`. The default is a line for each experiment.
        x: `step`, `epoch`, `time` for the seconds that a run has run, or a metric.
        center: What a group's line is.
        band: What its band is: the standard deviation, the standard error, or the range.
        log: Whether the values have a logarithmic scale.
        y_min: The lowest value to show.
        y_max: The highest value to show.
    """
    from waypost._figures import figure_of

    keys, metrics, group_by = listed(keys), listed(metrics), listed(group_by)
    if where is None and not keys:
        where = "archived=false"
    looks = {"center": center, "band": band} if group_by else {}
    options = _arguments(keys, metric=metrics, where=where, group_by=group_by, x=x, **looks)
    lines = answer_of("plot", ["--log", *options] if log else options, store, partial)
    if not lines:
        raise NotFoundError("there is no metric to draw")
    shown = list(dict.fromkeys(line["metric"] for line in lines))[: None if metrics else 4]
    return figure_of([line for line in lines if line["metric"] in shown], log, y_min, y_max)
