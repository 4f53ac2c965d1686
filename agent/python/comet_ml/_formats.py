"""Encodes the files that Comet's panels read: histograms, confusion matrices, tables and sound.

These are pure functions, which `_media` calls. They raise `ValueError` or `TypeError` for bad
input.
"""

from __future__ import annotations

import bisect
import collections
import csv
import io
import math
import wave
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from waypost._images import array_of


def listed(values: Any) -> list[Any]:
    return list(values.tolist() if hasattr(values, "tolist") else values)


def _flat_numbers(values: Any) -> Iterable[float]:
    if hasattr(values, "shape"):
        yield from array_of(values).ravel().tolist()
    elif isinstance(values, Iterable):
        for inner in values:
            yield from _flat_numbers(inner)
    else:
        yield float(values)


def histogram_of(
    values: Any, start: float = 1e-12, stop: float = 1e20, step: float = 1.1, offset: float = 0
) -> dict[str, Any]:
    """Returns a histogram in the SDK's form. The bins grow by the factor `step` on both sides of
    `offset`, and only those with a count are listed."""
    if step <= 1 or not 0 < start < stop:
        raise ValueError("a histogram needs a step over 1, and 0 < start < stop")
    distances = [start]
    while offset + distances[-1] * step <= stop:
        distances.append(distances[-1] * step)
    edges = [-math.inf, *(offset - one for one in reversed(distances)), offset]
    edges += [offset + one for one in distances]
    counts = collections.Counter(
        bisect.bisect_right(edges, value) - 1
        for value in _flat_numbers(values)
        if not math.isnan(value)
    )
    bins = {"offset": offset, "start": start, "stop": stop, "step": step}
    return {"version": 2, "index_values": sorted(counts.items()), "values": None, **bins}


def _class_of(answer: Any) -> int:
    """Returns the class that an answer names. An answer is a class's number, alone or in a list, or
    a score for each class."""
    answer = answer.tolist() if hasattr(answer, "tolist") else answer
    if isinstance(answer, list | tuple):
        return answer.index(max(answer)) if len(answer) > 1 else _class_of(answer[0])
    if isinstance(answer, float) and not answer.is_integer():
        raise ValueError("a class is a whole number; give a winner_function for probabilities")
    return int(answer)


def _classes_of(answers: Any, winner: Callable[[Any], Any] | None) -> list[int]:
    chosen = answers if winner is None else winner(array_of(answers))
    return [_class_of(one) for one in listed(chosen)]


def confusion_cells(
    y_true: Any, y_predicted: Any, size_min: int, winner: Callable[[Any], Any] | None
) -> list[list[list[int]]]:
    """Returns the indexes of the examples in each cell, by actual and then by predicted class."""
    pairs = list(zip(_classes_of(y_true, winner), _classes_of(y_predicted, winner), strict=True))
    size = max(size_min, 1 + max(max(pair) for pair in pairs))
    if size > 2048 or min(min(pair) for pair in pairs) < 0:
        raise ValueError("classes are numbered from 0 to 2,047")
    cells: list[list[list[int]]] = [[[] for _ in range(size)] for _ in range(size)]
    for example, (actual, predicted) in enumerate(pairs):
        cells[actual][predicted].append(example)
    return cells


def most_confused(matrix: list[list[Any]], count: int) -> list[int]:
    """Returns the `count` classes with the most errors, in the order of their numbers."""
    errors = [
        sum(row) + sum(r[one] for r in matrix) - 2 * row[one] for one, row in enumerate(matrix)
    ]
    return sorted(sorted(range(len(matrix)), key=lambda one: -errors[one])[:count])


def table_of(extension: str, rows: Any, headers: Any, options: dict[str, Any]) -> str:
    """Writes a data frame, or a list of rows, in the format that `extension` names."""
    if hasattr(rows, "to_csv"):
        writers = {"json": "to_json", "csv": "to_csv", "md": "to_markdown", "html": "to_html"}
        if extension not in writers:
            raise ValueError("a data frame's file name ends in .json, .csv, .md or .html")
        return str(getattr(rows, writers[extension])(**options))
    if extension not in ("csv", "tsv"):
        raise ValueError("a table's file name ends in .csv or .tsv")
    rows = rows if isinstance(rows, Mapping) else listed(rows)
    if isinstance(rows, Mapping) or any(isinstance(row, Mapping) for row in rows):
        raise TypeError("a table is a list of lists; for dicts, give pandas.DataFrame(rows)")
    lines = [
        listed(row) if isinstance(row, Iterable) and not isinstance(row, str) else [row]
        for row in rows
    ]
    if headers is True:
        headers = [f"column{number + 1}" for number in range(len(lines[0]))]
    text = io.StringIO()
    writer = csv.writer(text, delimiter="," if extension == "csv" else "\t")
    writer.writerows([headers, *lines] if headers else lines)
    return text.getvalue()


def wav_of(samples: Any, sample_rate: int | None, normalizes: bool) -> bytes:
    """Returns a 16-bit WAV file. `samples` has one column, or one row, for each channel."""
    if sample_rate is None:
        raise ValueError("samples need a sample_rate")
    numbers = array_of(samples)
    if numbers.ndim == 2 and numbers.shape[0] < numbers.shape[1]:
        numbers = numbers.T
    if not math.isfinite(abs(numbers).max()):
        raise ValueError("a sample is not finite")
    if normalizes or numbers.dtype.kind == "f":
        numbers = numbers.astype(float)
        numbers = (numbers / ((abs(numbers).max() or 1) if normalizes else 1)).clip(-1, 1) * 32767
    if numbers.min() < -32768 or numbers.max() > 32767:
        raise ValueError("the samples have more than 16 bits; leave normalize_data as it is")
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((numbers.size // len(numbers), 2, sample_rate, 0, "NONE", ""))
        sound.writeframes(numbers.astype("<i2").tobytes())
    return file.getvalue()
