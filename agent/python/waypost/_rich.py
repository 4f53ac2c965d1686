"""Converts histograms, curves, confusion matrices, tables, sound and video to the bytes of a file.

`Run` and the `comet_ml` layer both call these functions, and agent/rich_formats.hpp does the
encoding. They raise `ValueError` or `TypeError` for bad input, with a message that names the cure.
"""

from __future__ import annotations

import array
import importlib
import io
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

from waypost import _native
from waypost._arrays import doubles_of, is_sequence, listed, parts_of, shape_of
from waypost._errors import utf8
from waypost._images import array_of, png_of, range_of
from waypost._numbers import is_numpy_time, scalar_of, whole_number_of

# The formats of sound and video, each with a pattern of bytes and its offset in the file.
_SIGNATURES = {
    "wav": (8, b"WAVE"),
    "flac": (0, b"fLaC"),
    "ogg": (0, b"OggS"),
    "mp3": (0, (b"ID3", b"\xff\xfb", b"\xff\xf3", b"\xff\xf2")),
    "gif": (0, b"GIF8"),
    "webm": (0, b"\x1a\x45\xdf\xa3"),
    "avi": (8, b"AVI "),
    "mov": (4, b"ftypqt"),
    "m4a": (4, b"ftypM4A"),
    "mp4": (4, b"ftyp"),
}


def extension_of(data: bytes) -> str:
    """Returns the extension that the bytes of a sound or video file should have."""
    for extension, (offset, pattern) in _SIGNATURES.items():
        if data.startswith(pattern, offset):  # type: ignore[arg-type]
            return extension
    raise ValueError("the bytes are in no known format; save them as a file, and give its path")


def histogram_of(values: Any, **bins: float) -> _native.Histogram:
    """Counts the values. `bins` may have the SDK's `start`, `stop`, `step` and `offset`."""
    layout = _native.HistogramBins()
    for name, number in bins.items():
        setattr(layout, name, float(number))
    histogram = _native.Histogram(layout)
    for part in parts_of(values):
        histogram.add(part)
    return histogram


def curve_file(x: Any, y: Any, name: str) -> bytes:
    if any(sum(size > 1 for size in shape_of(one)) > 1 for one in (x, y)):
        raise ValueError("a curve's x and y have one dimension; log each curve by itself")
    return _native.curve_file(doubles_of(x), doubles_of(y), utf8(str(name)))


def _answer_of(answer: Any) -> int | str:
    """Returns a class's number or name. It may be given alone, in a list, or as scores."""
    if is_sequence(answer):
        scores = listed(answer)
        if not scores or any(map(is_sequence, scores)):
            raise ValueError("give a class or a row of scores for each example; flatten the rest")
        if len(scores) > 1:
            if any(map(math.isnan, scores)):
                raise ValueError("a score is NaN; leave out that example")
            return scores.index(max(scores))
        answer = scores[0]
    if isinstance(answer, str):
        return str(answer)
    try:
        return whole_number_of(answer)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(
            "a class is a whole number or a name; turn probabilities into classes, as in `p > 0.5`"
        ) from None


def _answers_of(answers: Any) -> list[int | str]:
    shape = shape_of(answers)
    # As lists, the scores of many classes would take far more time and memory.
    has_scores = len(shape) == 2 and shape[1] > 1 and hasattr(answers, "argmax")
    if has_scores and not (answers != answers).any():
        answers = (answers * 1 if "bool" in str(answers.dtype) else answers).argmax(1)
    return [one if type(one) is int else _answer_of(one) for one in listed(answers)]


def require_true_classes(actual: Any) -> None:
    """Refuses a batch of sequences or masks, whose rows of classes would be taken for scores."""
    if len(shape := shape_of(actual)) != 2 or shape[1] == 1:
        return
    for row in map(listed, listed(actual)):
        if any(isinstance(one, str) for one in row) or abs(sum(row) - 1) > 0.02:
            raise ValueError(
                "the actual classes have rows that are not one-hot; flatten both arguments, so "
                "that each example has one class"
            )


def confusion_file(actual: Any, predicted: Any, matrix: Any, labels: Any, **layout: Any) -> bytes:
    """Takes either the answers or `matrix`. `layout` has fields of `_native.ConfusionLayout`."""
    chart = _native.ConfusionLayout()
    for field, value in layout.items():
        setattr(chart, field, utf8(value) if isinstance(value, str) else value)
    names = [] if labels is None else [str(scalar_of(label)) for label in listed(labels)]
    if matrix is not None:
        chart.labels = list(map(utf8, names))
        rows = [array.array("d", doubles_of(row)).tolist() for row in listed(matrix)]
        return chart.file_of_matrix(rows)
    if actual is None or predicted is None:
        raise ValueError("give the actual and the predicted classes, or a matrix")
    sides = [_answers_of(actual), _answers_of(predicted)]
    answers = set(itertools.chain(*sides))
    # As in scikit-learn, the labels may list the classes' own numbers, such as -1 and 1.
    if not answers <= set(range(len(names))) and set(map(str, answers)) <= set(names):
        sides = [list(map(str, side)) for side in sides]
        answers = set(map(str, answers))
    named = {one for one in answers if isinstance(one, str)}
    if named != answers and named and (labels is None or not named <= set(names)):
        raise ValueError("classes are given both by name and by number; list all names in labels")
    names += sorted(named - set(names))
    chart.labels = list(map(utf8, names))
    numbers = {name: number for number, name in enumerate(names)}
    truths, guesses = ([numbers[a] if isinstance(a, str) else a for a in side] for side in sides)
    return chart.file_of_classes(truths, guesses)


def _cell_text(cell: Any) -> str:
    if hasattr(cell, "detach") or (hasattr(cell, "tolist") and getattr(cell, "ndim", 0) > 0):
        cell = cell if is_numpy_time(cell) else cell.tolist()
    return "" if cell is None else utf8(str(cell))


def delimited_file(rows: Sequence[Any], delimiter: str = ",") -> bytes:
    """Returns a CSV file. A row that is a single value is a row of one cell."""
    cells = [[_cell_text(one) for one in (row if is_sequence(row) else [row])] for row in rows]
    return _native.table_file(cells, delimiter)


def _header_and_rows(table: Any) -> tuple[list[Any] | None, list[Any]]:
    if hasattr(table, "itertuples"):
        # An index that only numbers the rows is no part of the data.
        if any(table.index.names) or table.index.dtype.kind not in "iu":
            table = table.reset_index(allow_duplicates=True)
        table = table.astype(object).where(table.notna(), None)
        return list(table.columns), list(table.itertuples(index=False, name=None))
    if isinstance(table, Mapping):
        columns = [listed(one) if is_sequence(one) else [one] for one in table.values()]
        if len(set(map(len, columns))) > 1:
            raise ValueError("the columns differ in length; fill the short ones with None")
        return list(table), list(zip(*columns, strict=True))
    rows = listed(table)
    if not any(isinstance(row, Mapping) for row in rows):
        own = getattr(table, "columns", None)
        return own and list(own), [listed(row) if is_sequence(row) else [row] for row in rows]
    if not all(isinstance(row, Mapping) for row in rows):
        raise TypeError("only some rows are dicts; give all of them in one form")
    header = list(dict.fromkeys(itertools.chain(*rows)))
    return header, [[row.get(name) for name in header] for row in rows]


def table_file(table: Any, columns: Any) -> bytes:
    """Returns a CSV file of a data frame, a dict of columns, or rows that are lists or dicts."""
    header, rows = _header_and_rows(table)
    if columns is not None and header:
        wanted = listed(columns)
        if missing := [name for name in wanted if name not in header]:
            raise ValueError(f"the table has no column {missing[0]!r}; choose from {header}")
        places = [header.index(name) for name in wanted]
        header, rows = wanted, [[row[place] for place in places] for row in rows]
    elif columns is not None:
        header = listed(columns)
    header = header or [f"column{number + 1}" for number in range(len(rows[0]) if rows else 0)]
    if not header:
        raise ValueError("the table is empty; give a row, or name its columns")
    if any(len(row) != len(header) for row in rows):
        raise ValueError(f"a row does not have {len(header)} cells; give one for each column")
    return delimited_file([header, *rows])


def _holds_integers(samples: Any) -> bool:
    if hasattr(samples, "dtype"):
        return "int" in str(samples.dtype).lower()
    return all(map(_holds_integers, samples)) if is_sequence(samples) else type(samples) is int


def wav_file(samples: Any, sample_rate: Any, normalizes: bool = False) -> bytes:
    """Returns a 16-bit WAV file. `samples` has one column, or one row, for each channel."""
    samples = samples if hasattr(samples, "shape") else listed(samples)
    shape = [size for size in shape_of(samples) if size != 1]
    numbers = array.array("d", doubles_of(samples))
    if len(shape) > 2 or len(numbers) != math.prod(shape):
        raise ValueError("sound has channels of equal length; log one clip at a time")
    channels = min(shape) if len(shape) == 2 else 1
    if channels > 1 and shape[0] < shape[1]:
        by_channel, numbers = numbers, array.array("d", numbers)
        for one in range(channels):
            numbers[one::channels] = by_channel[one * shape[1] : (one + 1) * shape[1]]
    bits = str(getattr(samples, "dtype", "")).removeprefix("torch.")
    if bits in ("uint8", "int8") and not normalizes:
        silence = 128 if bits == "uint8" else 0
        numbers = array.array("d", ((one - silence) * 256 for one in numbers))
    full_scale = 0 if normalizes else 32768 if _holds_integers(samples) else 1
    if full_scale > 1 and numbers and (min(numbers) < -32768 or max(numbers) > 32767):
        raise ValueError("the samples have more than 16 bits; give them as floats from -1 to 1")
    rate = 0 if sample_rate is None else whole_number_of(sample_rate)
    return _native.wav_file(numbers.tobytes(), rate, channels, full_scale)


def gif_file(frames: Any, fps: float) -> bytes:
    """Returns an animated GIF of pictures, each of which is an array that `png_of` takes."""
    try:
        pillow, np = map(importlib.import_module, ("PIL.Image", "numpy"))
    except ImportError:
        raise ValueError("frames need `pip install pillow numpy`; or give a video file") from None
    pictures = [array_of(frame) for frame in frames] if is_sequence(frames) else []
    if len({one.shape for one in pictures}) != 1 or pictures[0].ndim not in (2, 3):
        raise ValueError("a video is a file, or frames of one size; log one clip at a time")
    if not 0 < fps <= 100:
        raise ValueError("fps must be over 0, and 100 at most")
    # One range serves all frames, since a range for each would make the video flicker.
    value_range = None
    if pictures[0].dtype != np.uint8:
        finite = [one[np.isfinite(one)] for one in pictures]
        ends = [float(end) for one in finite if one.size for end in (one.min(), one.max())]
        value_range = range_of(np.array(ends))
    first, *rest = (pillow.open(io.BytesIO(png_of(one, value_range))) for one in pictures)
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=1000 / fps, loop=0)
    return file.getvalue()
