"""Edits experiments: `waypost.edit`."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable

from waypost import _native
from waypost._command import keys_where
from waypost._errors import InvalidError, utf8


def _texts(given: str | Iterable[str]) -> list[str]:
    return [utf8(str(one)) for one in ([given] if isinstance(given, str) else given)]


def edit(
    keys: str | Iterable[str] | None = None,
    *,
    where: str | None = None,
    name: str | None = None,
    tag: str | Iterable[str] = (),
    untag: str | Iterable[str] = (),
    note: str | None = None,
    project: str | None = None,
    archive: bool | None = None,
    store: str | os.PathLike[str] | None = None,
) -> list[str]:
    """Edits experiments as `waypost edit` does, and returns the keys of those that have changed.

    Args:
        keys: The experiments, each as for `open`.
        where: A filter, as for `experiments`. With `keys`, it chooses among those.
        name: The new name, for one experiment.
        tag: The tags to add.
        untag: The tags to remove.
        note: The new note. An empty one removes it.
        project: The new project.
        archive: Whether to hide the experiments from lists.

    Raises:
        InvalidError: A value is not valid, or no experiment is named. Nothing has been changed.
    """
    if keys is None and where is None:
        raise InvalidError("say which experiments to edit, by keys or by where=")
    chosen = None if keys is None else _native.resolve(_texts(keys), store or "")
    if where is not None:
        matches = keys_where(where, store, partial=False)
        chosen = [key for key in matches if chosen is None or key in chosen]
    chosen = list(dict.fromkeys(chosen or ()))
    if name is not None and len(chosen) > 1:
        raise InvalidError(f"a name is for one experiment, and {len(chosen)} are chosen")
    texts = {"name": name, "note": note, "project": project}
    change: dict[str, object] = {
        field: utf8(str(text)) for field, text in texts.items() if text is not None
    }
    change.update(tags=_texts(tag), removed_tags=_texts(untag))
    if archive is not None:
        change["archived"] = bool(archive)
    return [key for key in chosen if _native.edit(key, store or "", json.dumps(change))]
