"""The only interpreter of tests/flags.json, which defines the variables that steer the tests.

`tools/dev` and pytest import this module. The Catch2 program runs it as a script, and reads the
JSON that it prints; see tests/rigs/flags.hpp. To add a flag, add an entry to tests/flags.json.
"""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import Any, Dict, Mapping, Union

Value = Union[bool, int, str]

# The type of a flag is that of its default. A flag must be listed after those that imply it.
TABLE: Dict[str, Any] = json.loads(
    (Path(__file__).resolve().parents[2] / "tests" / "flags.json").read_text()
)
TRUE_WORDS = ("1", "true", "yes", "on")
FALSE_WORDS = ("0", "false", "no", "off")


class FlagError(Exception):
    """A flag's value is not one that it can have."""


def parse(name: str, text: str) -> Value:
    """Returns the value that `text` spells for a flag, or raises `FlagError`."""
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


def default_of(name: str, values: Mapping[str, Value]) -> Value:
    """Returns the value of a flag whose variable is not set, given the other flags' `values`."""
    implied = [value for flag, value in TABLE[name].get("implied_by", {}).items() if values[flag]]
    result: Value = implied[0] if implied else TABLE[name]["default"]
    return result


def read(variables: Mapping[str, str]) -> Dict[str, Value]:
    """Returns the value of every flag. An empty variable counts as not set."""
    values: Dict[str, Value] = {}
    for name in TABLE:
        text = variables.get(name, "")
        values[name] = parse(name, text) if text else default_of(name, values)
    return values


def assignments(values: Mapping[str, Value], suite: str) -> Dict[str, str]:
    """Returns `NAME=value` for each flag that a shell must set to repeat a test of `suite`."""
    return {
        name: f"{name}={shlex.quote(str(int(value) if isinstance(value, bool) else value))}"
        for name, value in sorted(values.items())
        if suite in TABLE[name]["in_commands_of"] and value != default_of(name, values)
    }


if __name__ == "__main__":
    try:
        resolved = read(os.environ)
    except FlagError as error:
        sys.exit(str(error))
    print(json.dumps({"values": resolved, "assignments": assignments(resolved, "catch2")}))
