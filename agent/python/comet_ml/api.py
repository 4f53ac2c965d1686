"""Comet's queries need its server. They can be imported, and say so when they are used."""

from typing import Any

import comet_ml


def __getattr__(name: str) -> Any:
    return getattr(comet_ml, name)
