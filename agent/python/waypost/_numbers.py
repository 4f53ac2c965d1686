"""From what training code has to the numbers that a store keeps."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from waypost._errors import reason_of, utf8, warn_once

NESTING_MAX = 60
NAME_BYTES_MAX = 1024


def scalar_of(value: Any) -> Any:
    """The element of a NumPy number, or of an array or tensor with only one. Else the value."""
    if hasattr(value, "item"):
        return value.item()
    return value.numpy().item() if hasattr(value, "numpy") else value


def number_of(value: Any) -> float:
    value = scalar_of(value)
    if not hasattr(value, "__float__") and not hasattr(value, "__index__"):
        raise TypeError(f"{'None' if value is None else type(value).__name__} is not a number")
    return float(value)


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


def flat_metrics(
    metrics: Mapping[Any, Any], prefix: str = "", outer: tuple[int, ...] = ()
) -> Iterator[tuple[str, Any]]:
    """Nested names are joined with `/`."""
    outer = (*outer, id(metrics))
    for key, value in list(metrics.items()):
        name = prefix + utf8(str(key))
        if not isinstance(value, Mapping):
            yield name, value
        elif id(value) in outer or len(outer) > NESTING_MAX:
            warn_once(f"metric {name!r:.80} is left out: it is nested over {NESTING_MAX} deep")
        else:
            yield from flat_metrics(value, name + "/", outer)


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
            numbers.append((name, number_of(value)))
        except Exception as error:
            warn_once(f"metric {name!r:.80} is left out: {reason_of(error)}", f"metric {name}")
    return numbers, texts
