"""From what training code has to the numbers that a store keeps."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from waypost._errors import reason_of, utf8, warn_once

NESTING_MAX = 60
NAME_BYTES_MAX = 1024
ELEMENTS_MAX = 200_000


def is_numpy_time(value: Any) -> bool:
    """NumPy gives such an element as a bare count of its unit, if that is a small one."""
    return getattr(getattr(value, "dtype", None), "kind", None) in ("m", "M")


def is_masked(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def scalar_of(value: Any) -> Any:
    """The element of a NumPy number, or of an array or tensor with only one. Else the value.
    An element that is masked is NaN."""
    if is_numpy_time(value):
        raise TypeError(f"{value.dtype} is not a number; divide a duration by its unit")
    if hasattr(value, "item"):
        element = value.item()
        return math.nan if is_masked(value) and value.mask.any() else element
    return value.numpy().item() if hasattr(value, "numpy") else value


def number_of(value: Any) -> float:
    value = scalar_of(value)
    if not hasattr(value, "__float__") and not hasattr(value, "__index__"):
        raise TypeError(f"{'None' if value is None else type(value).__name__} is not a number")
    number = float(value)
    if math.isinf(number) and number != value:
        raise OverflowError("it is too large for a float of 64 bits")
    return number


def whole_number_of(value: Any) -> int:
    value = scalar_of(value)
    whole = int(value)
    if whole != value or not -(2**63) <= whole < 2**63:
        raise ValueError(f"{value!r:.40} is not a whole number of 64 bits")
    return whole


def step_of(step: Any) -> int | None:
    """One that is unusable is left out, so that its points are kept."""
    try:
        return None if step is None else whole_number_of(step)
    except Exception as error:
        warn_once(f"the step is left out of what is logged: {reason_of(error)}", "step")
        return None


def epoch_of(epoch: Any) -> float | None:
    try:
        return None if epoch is None else number_of(epoch)
    except Exception as error:
        warn_once(f"the epoch is left out of what is logged: {reason_of(error)}", "epoch")
        return None


class _Flattening:
    """Counts the nested values as it goes, since a small dict that holds another one twice, at
    each of many levels, has more of them than any memory."""

    def __init__(self) -> None:
        self._elements = 0

    def leaves(self, name: str, value: Any, outer: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
        if not isinstance(value, Mapping):
            yield name, value
            return
        if id(value) in outer or len(outer) > NESTING_MAX:
            warn_once(f"metric {name!r:.80} is left out: it is nested over {NESTING_MAX} deep")
            return
        self._elements += len(value)
        if self._elements > ELEMENTS_MAX:
            raise OverflowError(f"one call takes {ELEMENTS_MAX:,} nested values at most")
        for key, item in list(value.items()):
            yield from self.leaves(f"{name}/{utf8(str(key))}", item, (*outer, id(value)))


def flat_metrics(metrics: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested names are joined with `/`. Of two that come out the same, the first is kept."""
    flattening = _Flattening()
    seen = set()
    for key, value in list(metrics.items()):
        top = prefix + utf8(str(key))
        try:
            leaves = list(flattening.leaves(top, value, (id(metrics),)))
        except OverflowError as error:
            warn_once(f"metric {top!r:.80} is left out: {error}")
            continue
        for name, leaf in leaves:
            if name in seen:
                warn_once(f"metric {name!r:.80} is given twice in one call; the first is kept")
                continue
            seen.add(name)
            yield name, leaf


def sort_metrics(metrics: Any) -> tuple[list[tuple[str, float]], list[tuple[str, str]]]:
    """The numbers, and the values that are text. Each other one gets a warning."""
    if not isinstance(metrics, Mapping):
        raise TypeError(f'give a dict like {{"loss": 0.5}}, not a {type(metrics).__name__}')
    numbers, texts = [], []
    for name, value in flat_metrics(metrics):
        if isinstance(value, str):
            texts.append((name, utf8(value)))
            warn_once(f"metric {name!r:.80} is text, which is kept but cannot be plotted")
            continue
        try:
            element = scalar_of(value)
            number = number_of(element)
        except Exception as error:
            warn_once(f"metric {name!r:.80} is left out: {reason_of(error)}", f"metric {name}")
            continue
        numbers.append((name, number))
        if isinstance(element, int) and number != element:
            warn_once(
                f"metric {name!r:.80} is rounded: a metric holds whole numbers exactly up to "
                "2**53; log_other keeps larger ones"
            )
    return numbers, texts
