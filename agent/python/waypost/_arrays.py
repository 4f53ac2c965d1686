"""Reads numbers from lists, arrays, tensors and pandas' objects, for the encoders in `_rich`.

Nothing here imports NumPy unless the input comes from a package that has it."""

from __future__ import annotations

import array
import math
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from waypost._numbers import NESTING_MAX, is_masked, number_of

# A large array is converted in parts of this many elements, which bounds the memory that it takes.
_PART_SIZE = 2**20


def is_sequence(value: Any) -> bool:
    """Whether the value has elements. Text has none, nor has an array without dimensions."""
    is_single = isinstance(value, str | bytes | Mapping) or getattr(value, "ndim", None) == 0
    return isinstance(value, Iterable) and not is_single


def listed(values: Any) -> list[Any]:
    """Returns the elements, or the rows, with Python's own numbers in place of an array's."""
    if not is_sequence(values):
        raise TypeError(f"give a list, an array or a tensor, not a {type(values).__name__}")
    values = values.to_numpy() if hasattr(values, "to_numpy") else values
    return list(values.tolist() if hasattr(values, "tolist") else values)


def _tensor_parts(tensor: Any) -> Iterator[bytes]:
    if tensor.is_complex():
        raise TypeError("the values are complex; log their abs()")
    tensor = tensor.detach()
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    for part in tensor.reshape(-1).split(_PART_SIZE):
        part = part.cpu().double()
        # PyTorch imports NumPy if it is installed, and works without it.
        has_numpy = sys.modules.get("numpy") is not None
        yield (part.numpy(force=True) if has_numpy else array.array("d", part.tolist())).tobytes()


def _array_parts(values: Any, depth: int) -> Iterator[bytes]:
    import numpy as np

    flat = (values if is_masked(values) else np.asarray(values)).reshape(-1)
    if flat.dtype.kind == "O":
        yield from parts_of(flat.tolist(), depth + 1)
        return
    # The bfloat16 of JAX and TensorFlow has the kind V.
    if flat.dtype.kind not in "biufV":
        cure = "log their abs()" if flat.dtype.kind == "c" else "convert them to floats"
        raise TypeError(f"values of the type {flat.dtype} are not real numbers; {cure}")
    for start in range(0, flat.size, _PART_SIZE):
        part: Any = flat[start : start + _PART_SIZE].astype(float)
        yield (part.filled(np.nan) if is_masked(part) else part).tobytes()


def _float_of(value: Any) -> float:
    if value is None or value is getattr(sys.modules.get("pandas"), "NA", None):
        return math.nan
    try:
        return number_of(value)
    except TypeError as error:
        raise TypeError(f"{error}; give a list, an array or a tensor of numbers") from None


def parts_of(values: Any, depth: int = 0) -> Iterator[bytes]:
    """Yields all the numbers, row by row, as arrays of doubles. A missing one becomes NaN."""
    if depth > NESTING_MAX:
        raise ValueError(f"the values are nested over {NESTING_MAX} deep; give a flat list")
    if hasattr(values, "detach"):
        yield from _tensor_parts(values)
    elif hasattr(values, "__array__"):
        yield from _array_parts(values, depth)
    else:
        numbers = array.array("d")
        for item in values if is_sequence(values) else [values]:
            if type(item) is float:
                numbers.append(item)
            elif type(item) is not int and is_sequence(item):
                numbers.frombytes(doubles_of(item, depth + 1))
            else:
                numbers.append(_float_of(item))
        yield numbers.tobytes()


def doubles_of(values: Any, depth: int = 0) -> bytes:
    """Returns all the numbers as one array of doubles."""
    return b"".join(parts_of(values, depth))


def shape_of(values: Any) -> tuple[int, ...]:
    """Returns the shape of an array, or that of nested lists, going by their first elements."""
    shape: list[int] = []
    while isinstance(values, list | tuple | range | array.array) and len(shape) <= NESTING_MAX:
        shape.append(len(values))
        values = values[0] if values else None
    return (*shape, *getattr(values, "shape", ()))
