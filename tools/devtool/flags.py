"""The test flags of `tests/flags.json`, as `tests/rigs/flags.cpp` reads them too."""

import json
import shlex
from pathlib import Path
from typing import Any, Dict, List, Mapping, Union

Value = Union[bool, int, str]

# The type of a flag is that of its default. A flag stands after those that imply it.
TABLE: Dict[str, Any] = json.loads(
    (Path(__file__).resolve().parents[2] / "tests" / "flags.json").read_text()
)
TRUE_WORDS = ("1", "true", "yes", "on")
FALSE_WORDS = ("0", "false", "no", "off")


class FlagError(Exception):
    """A flag's value is not one that it can have."""


def parse(name: str, text: str) -> Value:
    default, choices = TABLE[name]["default"], TABLE[name].get("choices")
    if isinstance(default, bool):
        if text.lower() in TRUE_WORDS + FALSE_WORDS:
            return text.lower() in TRUE_WORDS
        wanted = "one of " + ", ".join(TRUE_WORDS + FALSE_WORDS)
    elif isinstance(default, int):
        if text.isascii() and text.isdigit() and len(text) < 19:
            return int(text)
        wanted = "a whole number"
    elif choices and text not in choices:
        wanted = "one of " + ", ".join(choices)
    else:
        return text
    raise FlagError(f"{name} is '{text}'; make it {wanted}")


def unless_set(name: str, values: Mapping[str, Value]) -> Value:
    implied = [value for flag, value in TABLE[name].get("implied_by", {}).items() if values[flag]]
    result: Value = implied[0] if implied else TABLE[name]["default"]
    return result


def read(variables: Mapping[str, str]) -> Dict[str, Value]:
    values: Dict[str, Value] = {}
    for name in TABLE:
        text = variables.get(name, "")
        values[name] = parse(name, text) if text else unless_set(name, values)
    return values


def assignments(values: Mapping[str, Value], suite: str) -> List[str]:
    """For a shell, without defaults and without what the others imply."""
    return [
        f"{name}={shlex.quote(str(int(value) if isinstance(value, bool) else value))}"
        for name, value in sorted(values.items())
        if suite in TABLE[name]["in_commands_of"] and value != unless_set(name, values)
    ]
