"""Converts the metrics, steps and epochs that training code has to the numbers that a store keeps.

This is the slow path of `Run.log`, for tensors, NumPy values and nested dicts. A dict of Python's
own numbers never comes here. A value that cannot be converted gets a warning, and the rest of its
call is kept."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from waypost._errors import reason_of, utf8, warn_once

# These bound the work of a conversion. The nesting stays below the engine's limit of 64 levels.
NESTING_MAX = 60
ELEMENTS_MAX = 200_000
_NAME_BYTES_MAX = 1024


def is_numpy_time(value: Any) -> bool:
    """Whether this is a NumPy date or duration, which `item()` may turn into a bare count."""
    return getattr(getattr(value, "dtype", None), "kind", None) in ("m", "M")


def is_masked(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ()))


def scalar_of(value: Any) -> Any:
    """Unwraps a NumPy number, or an array or tensor of one element. A masked element is NaN.

    Any other value is returned as it is."""
    if is_numpy_time(value):
        raise TypeError(f"{value.dtype} is not a number; divide a duration by its unit")
    if hasattr(value, "item"):
        element = value.item()
        return math.nan if is_masked(value) and value.mask.any() else element
    return value.numpy().item() if hasattr(value, "numpy") else value


def number_of(value: Any) -> float:
    """Converts to a float, or raises. Text is refused, even if it spells a number."""
    value = scalar_of(value)
    if not hasattr(value, "__float__") and not hasattr(value, "__index__"):
        raise TypeError(f"{'None' if value is None else type(value).__name__} is not a number")
    number = float(value)
    if math.isinf(number) and number != value:
        raise OverflowError("it is too large for a float of 64 bits")
    return number


def whole_number_of(value: Any) -> int:
    """Converts to an integer of 64 bits, or raises if that would change the value."""
    value = scalar_of(value)
    whole = int(value)
    if whole != value or not -(2**63) <= whole < 2**63:
        raise ValueError(f"{value!r:.40} is not a whole number of 64 bits")
    return whole


def step_of(step: Any) -> int | None:
    """Converts a step. An unusable one becomes None with a warning, so that its points are kept."""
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
    """Walks nested dicts, and counts their values as it goes.

    A small dict that holds another one twice, at each of many levels, has more leaves than any
    memory could hold."""

    def __init__(self) -> None:
        self._elements = 0

    def leaves(self, name: str, value: Any, outer: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
        if not isinstance(value, Mapping):
            yield name, value
            return
        if id(value) in outer or len(outer) > NESTING_MAX:
            warn_once(f"metric {name!r:.80} is left out: it is nested over {NESTING_MAX} deep")
            return
        if len(name) > _NAME_BYTES_MAX:
            raise OverflowError(f"its keys make a name of over {_NAME_BYTES_MAX:,} bytes")
        self._elements += len(value)
        if self._elements > ELEMENTS_MAX:
            raise OverflowError(f"one call takes {ELEMENTS_MAX:,} nested values at most")
        for key, item in list(value.items()):
            yield from self.leaves(f"{name}/{utf8(str(key))}", item, (*outer, id(value)))


def flat_metrics(metrics: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yields each leaf under its keys joined with `/`. Of two equal names, the first is kept."""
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


def split_metrics(metrics: Any) -> tuple[list[tuple[str, float]], list[tuple[str, str]]]:
    """Separates the metrics into numbers and texts. Any other value is left out with a warning."""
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
