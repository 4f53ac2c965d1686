"""Converts configs of every kind to JSON, for parameters and other values.

No library is imported just to recognize its objects: a class is sought in `sys.modules`, where it
must be if the program has an instance. To support another kind of config, add it to `fields_of`."""

from __future__ import annotations

import contextlib
import enum
import functools
import json
import os
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import Any

from waypost import _native
from waypost._errors import reason_of, utf8, warn_once
from waypost._numbers import ELEMENTS_MAX, NESTING_MAX, is_numpy_time

# An object with more values than this, such as a data loader, is no config.
_OBJECT_ELEMENTS_MAX = 10_000
_PARAMETER_TEXT_MAX = 1 << 20
_CONFIG_TEXT_MAX = 64 << 20
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_METHODS = (types.FunctionType, types.MethodType, types.MethodDescriptorType)


class _TooLargeError(ValueError):
    """The config has too many values. Unlike other errors, this is not one field's fault."""


def _omegaconf_item(config: Any, key: Any) -> Any:
    """Returns the item, or its text as written if it is missing or cannot be resolved."""
    try:
        return config[key]
    except Exception:
        return sys.modules["omegaconf"].OmegaConf.to_container(config)[key]


def _is_instance(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """Returns the fields of a mapping, dataclass, namespace or the like, and None for all else."""
    if isinstance(value, type):
        return None
    if _is_instance(value, "omegaconf", "DictConfig"):
        return {key: _omegaconf_item(value, key) for key in value}
    if isinstance(value, Mapping):
        return value
    if hasattr(type(value), "__dataclass_fields__"):
        fields = sys.modules["dataclasses"].fields(value)
        return {one.name: getattr(value, one.name) for one in fields if hasattr(value, one.name)}
    if _is_instance(value, "argparse", "Namespace") or type(value).__name__ == "SimpleNamespace":
        return dict(vars(value))
    for method in ("_asdict", "model_dump", "to_dict"):
        if callable(getattr(type(value), method, None)):
            given = getattr(value, method)()
            return given if isinstance(given, Mapping) else None
    return None


def _attribute_names(config: Any) -> list[str]:
    """Lists the public attributes, except methods and cached properties that were never read."""
    kind = config if isinstance(config, type) else type(config)
    own = () if kind is config else getattr(config, "__dict__", ())
    return [
        name
        for name in dir(config)
        if not name.startswith("_")
        and (
            name in own
            or not isinstance(getattr(kind, name, None), (*_METHODS, functools.cached_property))
        )
    ]


def _attribute_of(config: Any, name: str) -> Any:
    """Reads an attribute. A class that is defined inside the config's class becomes a dict."""
    value: Any = getattr(config, name, None)
    is_class = isinstance(value, type) and not issubclass(value, enum.Enum)
    kinds = (config if isinstance(config, type) else type(config)).__mro__
    if not is_class or all(value.__qualname__ != f"{one.__qualname__}.{name}" for one in kinds):
        return value
    return {inner: _attribute_of(value, inner) for inner in _attribute_names(value)}


def _name_of(value: Any) -> str:
    """Returns the qualified name of a class or function, or else that of the value's class."""
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{getattr(named, '__module__', None) or 'builtins'}.{named.__qualname__}"


def _own_text(value: Any) -> str | None:
    """Returns the object's text, or None if that would not show its values.

    Memory addresses are removed, since they would make the parameter change at every resume."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, functools.partial):
        return None
    text = str(value)
    has_address = _ADDRESS.search(text) is not None
    if isinstance(value, type) or (has_address and hasattr(value, "__qualname__")):
        return _name_of(value)
    return None if " object at 0x" in text else _ADDRESS.sub("", text)


def _named(fields: Mapping[Any, Any]) -> dict[str, Any]:
    """Turns keys into text. A key that would collide, as 1 does with "1", gets its type added."""
    texts = {key for key in fields if isinstance(key, str)}
    named = {}
    for key, item in list(fields.items()):
        name = utf8(str(key))
        while name in named or (not isinstance(key, str) and name in texts):
            name += f" ({type(key).__name__})"
        named[name] = item
    return named


class _Conversion:
    """Converts one value, and guards against cycles, deep nesting and huge sizes as it goes."""

    def __init__(self, name: str) -> None:
        self._path = [name] if name else []
        self._outer: set[int] = set()
        self._elements = 0
        self._elements_max = ELEMENTS_MAX

    def plain(self, value: Any) -> Any:
        self._elements += 1
        if self._elements > self._elements_max:
            raise _TooLargeError(f"the config has over {ELEMENTS_MAX:,} values; log it as a file")
        if isinstance(value, enum.Enum):
            value = value.value if isinstance(value.value, str) else value.name or str(value)
        if isinstance(value, str):
            return utf8(value)
        if isinstance(value, int) and not -(2**63) <= value < 2**64:
            return str(value)
        if value is None or isinstance(value, int | float):
            return value
        with self._inside(value):
            return self._plain_object(value)

    def attributes(self, config: Any) -> dict[str, Any]:
        with self._inside(config):
            return self._plain_attributes(config)

    @contextlib.contextmanager
    def _inside(self, value: Any) -> Iterator[None]:
        if id(value) in self._outer or len(self._outer) >= NESTING_MAX:
            raise ValueError(f"it contains itself, or is nested over {NESTING_MAX} deep")
        self._outer.add(id(value))
        try:
            yield
        finally:
            self._outer.remove(id(value))

    def _plain_object(self, value: Any) -> Any:
        if (fields := fields_of(value)) is not None:
            named = _named(fields)
            return self._plain_fields(named, named.__getitem__)
        if hasattr(value, "tolist") and hasattr(value, "shape") and not isinstance(value, type):
            return self.plain(self._elements_of(value))
        if _is_instance(value, "omegaconf", "ListConfig"):
            return [self.plain(_omegaconf_item(value, index)) for index in range(len(value))]
        if isinstance(value, AbstractSet):
            return sorted((self.plain(item) for item in value), key=str)
        if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
            self._check_count(len(value))
            return [self.plain(item) for item in value]
        if isinstance(value, bytes | bytearray) and len(value) > _native.RECORD_BYTES_MAX:
            raise ValueError("it is larger than the limit of 4 MiB; log it as a file")
        text = _own_text(value)
        return self._object_without_text(value) if text is None else utf8(text)

    def _object_without_text(self, value: Any) -> Any:
        """Returns the public attributes, and the class, which alone may tell two runs apart."""
        start, outer_max = self._elements, self._elements_max
        self._elements_max = min(outer_max, start + _OBJECT_ELEMENTS_MAX)
        try:
            if attributes := self._plain_attributes(value):
                return {"_class_": type(value).__name__, **attributes}
            reason = "it has no public attribute" if getattr(value, "__dict__", None) else None
        except _TooLargeError:
            if self._elements > outer_max:
                raise
            reason = f"it has over {_OBJECT_ELEMENTS_MAX:,} values"
        finally:
            self._elements_max = outer_max
        if reason:
            warn_once(f"of {'.'.join(self._path)!r:.80}, only the class is kept: {reason}")
        return _name_of(value)

    def _plain_attributes(self, config: Any) -> dict[str, Any]:
        return self._plain_fields(
            _attribute_names(config), functools.partial(_attribute_of, config)
        )

    def _elements_of(self, array: Any) -> Any:
        count = 1
        for length in array.shape:
            count *= length
        self._check_count(count)
        # A float32 that was written as 0.1 is meant as 0.1, not as 0.10000000149011612.
        if _is_instance(array, "numpy", "floating"):
            return float(str(array))
        return (array.astype(str) if is_numpy_time(array) else array).tolist()

    @staticmethod
    def _check_count(count: int) -> None:
        if count > ELEMENTS_MAX // 2:
            raise ValueError(f"it has {count:,} elements; log it as a file")

    def _plain_fields(self, names: Iterable[str], read: Callable[[str], Any]) -> dict[str, Any]:
        fields = {}
        for name in names:
            self._path.append(name)
            try:
                fields[name] = self.plain(read(name))
            except _TooLargeError:
                raise
            except Exception as error:
                warn_once(f"{'.'.join(self._path)!r:.80} is left out: {reason_of(error)}")
            finally:
                self._path.pop()
        return fields


def plain(value: Any, name: str = "") -> Any:
    """Converts a value to JSON's types. A field that fails is left out, with a warning.

    `name` is the value's name in those warnings. Raises ValueError if the value is too large."""
    return _Conversion(name).plain(value)


def _text_length_of(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(len, value)) + sum(map(_text_length_of, value.values()))
    if isinstance(value, list):
        return sum(map(_text_length_of, value))
    return len(value) if isinstance(value, str) else 0


def json_of(value: Any, name: str = "") -> str:
    """Returns `plain(value)` as JSON. Raises ValueError if no record could hold its text.

    The size is checked first, because encoding copies a shared string once for each use."""
    converted = plain(value, name)
    if _text_length_of(converted) > _native.RECORD_BYTES_MAX:
        raise ValueError("the value is larger than the limit of 4 MiB; log it as a file")
    return json.dumps(converted, ensure_ascii=False)


def parameters_of(config: Any) -> dict[str, Any]:
    """Converts a config to a plain dict. An ordinary object stands for its public attributes.

    Raises TypeError for a value that has neither fields nor attributes."""
    if (fields := fields_of(config)) is not None:
        parameters: dict[str, Any] = plain(fields)
        return parameters
    has_slots = any(getattr(kind, "__slots__", None) for kind in type(config).__mro__)
    if isinstance(config, os.PathLike) or not (has_slots or hasattr(config, "__dict__")):
        raise TypeError(f"give a dict, dataclass or namespace, not a {type(config).__name__}")
    return _Conversion("").attributes(config)


def leaves_of(
    parameters: Mapping[str, Any], outer: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yields each value that is not a dict with items, along with the keys that lead to it."""
    for key, value in parameters.items():
        if isinstance(value, dict) and value:
            yield from leaves_of(value, (*outer, key))
        else:
            yield (*outer, key), value


def batches_of(parameters: Mapping[str, Any]) -> list[str]:
    """Returns JSON maps that each fit in a record. What is over a limit gets a warning instead.

    Raises ValueError if the rest is too large. As in `json_of`, sizes are checked first."""
    leaves, total = [], 0
    for path, value in leaves_of(parameters):
        name_length, value_length = sum(map(len, path)), _text_length_of(value)
        if max(name_length, value_length) > _PARAMETER_TEXT_MAX:
            name = ".".join(key[:80] for key in path)
            limits = "a name has 1 to 1,024 bytes, and a value 1 MiB at most"
            warn_once(f"parameter {name!r:.80} is left out: {limits}; log more as a file")
            continue
        leaves.append((path, value))
        total += name_length + value_length
    if total > _CONFIG_TEXT_MAX:
        raise ValueError("the config is larger than the limit of 64 MiB; log it as a file")
    return _native.batch_parameters(json.dumps(leaves, ensure_ascii=False))
