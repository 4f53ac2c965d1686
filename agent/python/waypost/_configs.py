"""From configs of every kind to JSON. No library is imported just to recognize its objects."""

from __future__ import annotations

import enum
import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from typing import Any

from waypost._errors import reason_of, utf8, warn_once
from waypost._numbers import NAME_BYTES_MAX, NESTING_MAX

VALUE_BYTES_MAX = 1024**2
ELEMENTS_MAX = 200_000
_LEFT_OUT = object()


def _omegaconf_item(config: Any, key: Any) -> Any:
    """What is missing or cannot be resolved stays as it was written."""
    try:
        return config[key]
    except Exception:
        return sys.modules["omegaconf"].OmegaConf.to_container(config)[key]


def _is_instance(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def fields_of(value: Any) -> Mapping[Any, Any] | None:
    """The named parts of something that is a config, else None."""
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


def _text_of(value: Any) -> str:
    """Never with an address, which would make it a changed parameter at every resume."""
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    text = str(value)
    if " at 0x" not in text and not isinstance(value, type):
        return text
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{named.__module__}.{named.__qualname__}"


class _Conversion:
    def __init__(self, name: str) -> None:
        self._path = [name] if name else []
        self._outer: set[int] = set()
        self._elements = 0

    def plain(self, value: Any) -> Any:
        self._elements += 1
        if self._elements > ELEMENTS_MAX:
            raise ValueError(f"the config has over {ELEMENTS_MAX:,} values; log it as a file")
        if isinstance(value, enum.Enum):
            value = value.value if isinstance(value.value, str) else value.name
        if isinstance(value, str):
            return utf8(value)
        if isinstance(value, int) and not -(2**63) <= value < 2**64:
            return str(value)
        if value is None or isinstance(value, int | float):
            return value
        if id(value) in self._outer or len(self._outer) >= NESTING_MAX:
            raise ValueError(f"it holds itself, or is nested over {NESTING_MAX} deep")
        self._outer.add(id(value))
        try:
            return self._plain_object(value)
        finally:
            self._outer.remove(id(value))

    def _plain_object(self, value: Any) -> Any:
        if (fields := fields_of(value)) is not None:
            named = [(utf8(str(key)), item) for key, item in list(fields.items())]
            entries = [(key, self._plain_field(key, item)) for key, item in named]
            return {key: item for key, item in entries if item is not _LEFT_OUT}
        if hasattr(value, "tolist") and hasattr(value, "shape") and not isinstance(value, type):
            return self.plain(self._elements_of(value))
        if _is_instance(value, "omegaconf", "ListConfig"):
            return [self.plain(_omegaconf_item(value, index)) for index in range(len(value))]
        if isinstance(value, AbstractSet):
            return sorted((self.plain(item) for item in value), key=str)
        if isinstance(value, Sequence) and not isinstance(value, bytes | bytearray):
            self._check_count(len(value))
            return [self.plain(item) for item in value]
        return utf8(_text_of(value))

    def _elements_of(self, array: Any) -> Any:
        count = 1
        for length in array.shape:
            count *= length
        self._check_count(count)
        # A float32 that was written as 0.1 is meant as 0.1, not as 0.10000000149011612.
        if _is_instance(array, "numpy", "floating"):
            return float(str(array))
        return array.tolist()

    @staticmethod
    def _check_count(count: int) -> None:
        if count > ELEMENTS_MAX // 2:
            raise ValueError(f"it has {count:,} elements; log it as a file")

    def _plain_field(self, key: str, item: Any) -> Any:
        self._path.append(key)
        try:
            return self.plain(item)
        except Exception as error:
            if self._elements > ELEMENTS_MAX:
                raise
            warn_once(f"{'.'.join(self._path)!r:.80} is left out: {reason_of(error)}")
            return _LEFT_OUT
        finally:
            self._path.pop()


def plain(value: Any, name: str = "") -> Any:
    """Only JSON's types. A field that cannot be had is left out, with a warning."""
    return _Conversion(name).plain(value)


def json_of(value: Any, name: str = "") -> str:
    return json.dumps(plain(value, name), ensure_ascii=False)


def parameters_of(config: Any) -> dict[str, Any]:
    """Any other object stands for its public attributes."""
    fields = fields_of(config)
    if fields is None and hasattr(config, "__dict__"):
        names = [name for name in dir(config) if not name.startswith("_")]
        attributes = {name: getattr(config, name, None) for name in names}
        fields = {name: value for name, value in attributes.items() if not callable(value)}
    if fields is None:
        raise TypeError(f"give a dict, dataclass or namespace, not a {type(config).__name__}")
    parameters: dict[str, Any] = plain(fields)
    return parameters


def leaves_of(
    parameters: Mapping[str, Any], outer: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in parameters.items():
        if isinstance(value, dict) and value:
            yield from leaves_of(value, (*outer, key))
        else:
            yield (*outer, key), value


def batches_of(parameters: Mapping[str, Any]) -> Iterator[str]:
    """JSON maps that each fit in a record, without what the store would refuse."""
    batch: dict[str, Any] = {}
    batch_bytes = 0
    for path, value in leaves_of(parameters):
        name = ".".join(path)
        name_bytes = len(name.encode())
        value_bytes = len(json.dumps(value, ensure_ascii=False).encode())
        if not path[0] or name_bytes > NAME_BYTES_MAX or value_bytes > VALUE_BYTES_MAX:
            warn_once(
                f"parameter {name!r:.80} is left out: a name has 1 to {NAME_BYTES_MAX:,} bytes, "
                "and a value 1 MiB at most; log more as a file"
            )
            continue
        branch = batch
        for key in path[:-1]:
            branch = branch.setdefault(key, {})
        branch[path[-1]] = value
        batch_bytes += 128 + 4 * name_bytes + value_bytes
        if batch_bytes > VALUE_BYTES_MAX:
            yield json.dumps(batch, ensure_ascii=False)
            batch, batch_bytes = {}, 0
    if batch:
        yield json.dumps(batch, ensure_ascii=False)
