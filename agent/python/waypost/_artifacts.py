"""The type that `Run.log_artifact` and `Run.use_artifact` return."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from waypost import _native
from waypost._errors import utf8


class Artifact(NamedTuple):
    """One version of a dataset, a model or another named set of files."""

    name: str
    """The name that all of its versions have."""
    type: str
    """What it is, such as `dataset` or `model`."""
    digest: str
    """A hash of its files' names and contents, which identifies it in every store."""
    path: Path
    """Its folder, or its file if a file was logged. Read it there, and never change it."""
    aliases: list[str]
    """The aliases that mean it."""
    metadata: dict[str, Any]
    """The metadata that it was last logged with."""


def artifact_of(fields: tuple[str, str, str, Path, list[str], str]) -> Artifact:
    return Artifact(*fields[:5], json.loads(fields[5]))


def artifact(reference: str, store: str | os.PathLike[str] | None = None) -> Artifact:
    """Returns the version that `NAME`, `NAME:ALIAS` or a digest means, and records no use.

    Raises:
        NotFoundError: The store has no such version.
        DamagedError: Its files are absent or have changed.
    """
    return artifact_of(_native.find_artifact(utf8(str(reference)), store or ""))
