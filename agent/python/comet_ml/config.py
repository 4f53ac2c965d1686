"""Comet's settings by their dotted names, such as `comet.start.mode`.

Frameworks read this module directly. The values come from `login`, and then from the variables and
files that the rest of Waypost reads.
"""

from __future__ import annotations

import os
from typing import Any

from waypost import _native

_DEFAULTS: dict[str, Any] = {
    # Transformers turns its integration off without a key. This one counts as none everywhere else.
    "comet.api_key": _native.PLACEHOLDER_API_KEY,
    "comet.offline_directory": ".cometml-runs",
}
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
from_login: dict[str, str] = {}


def setting(name: str) -> Any:
    """Returns the setting's text, a bool for a word such as `yes` or `off`, or else its default or
    None."""
    if name in from_login:
        return from_login[name]
    section, _, key = name.rpartition(".")
    text = os.fsdecode(_native.setting(section.replace(".", "_"), key))
    return _FLAGS.get(text.lower(), text) if text else _DEFAULTS.get(name)


def flag(name: str) -> bool | None:
    """Returns the setting as a bool, or None if it is not set."""
    value = setting(name)
    return None if value is None else value not in (False, "0")


class Config:
    def __getitem__(self, name: str) -> Any:
        return setting(name)

    def get(self, name: str, default: Any = None) -> Any:
        return default if (value := setting(name)) is None else value


def get_config(name: str | None = None) -> Any:
    return Config() if name is None else setting(name)


def get_api_key(api_key: str | None, _config: Config | None = None) -> str:
    return api_key or str(setting("comet.api_key"))


def get_global_experiment() -> Any:
    import comet_ml

    return comet_ml.get_running_experiment()


get_running_experiment = get_global_experiment
