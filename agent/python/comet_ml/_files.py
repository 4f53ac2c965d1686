"""The experiment's methods for plain files, folders, models and code.

`_media` stores its pictures and tables through the `_keep_` helpers here.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from comet_ml._core import Core
from waypost import _native
from waypost._errors import never_raising, utf8, warn_once
from waypost._images import content_of
from waypost._run import asset_options_json

Metadata = Mapping[str, Any] | None
_JSON_VALUES_MAX = 200_000_000
_CODE_ENDINGS = (".py", ".yaml", ".yml", ".txt", ".ipynb", ".sh")


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def _jsonable(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _count_values(value: Any, counts: dict[int, int]) -> int:
    """Counts what JSON would repeat for each use of a shared list, but visits each list once."""
    if not isinstance(value, list | tuple | dict):
        return 1
    if id(value) not in counts:
        counts[id(value)] = 0
        items = value.values() if isinstance(value, dict) else value
        counts[id(value)] = 1 + sum(_count_values(item, counts) for item in items)
    return counts[id(value)]


def bytes_of(data: Any) -> bytes:
    """Returns the content of bytes, text or an open file. Anything else is written as JSON."""
    if hasattr(data, "read"):
        if getattr(data, "seekable", bool)():
            data.seek(0)
        data = content_of(data)
    if isinstance(data, bytes | bytearray | memoryview):
        return bytes(data)
    if not isinstance(data, str):
        if _count_values(data, {}) > _JSON_VALUES_MAX:
            raise ValueError(f"it has over {_JSON_VALUES_MAX:,} values; save it in a binary file")
        data = json.dumps(data, separators=(",", ":"), default=_jsonable)
    return utf8(data).encode()


def _is_a_frameworks_config(name: str) -> bool:
    """Whether a framework's logger is storing its config. The user did not ask for that file, so
    its secrets are masked."""
    caller = sys._getframe()
    while caller.f_back and caller.f_globals.get("__name__", "").startswith("comet_ml"):
        caller = caller.f_back
    package = caller.f_globals.get("__name__", "").partition(".")[0]
    is_framework = package in ("lightning", "pytorch_lightning", "torchtune", "transformers")
    return name == "torchtune_config.yaml" or (is_framework and name.endswith((".yaml", ".yml")))


class FileMethods(Core):
    """A file is always in the store when its call returns, so `copy_to_tmp` has no effect."""

    def _label(self, step: Any, **fields: Any) -> str:
        """Makes `step` the current step, and returns the file's attributes as the run takes
        them."""
        self.set_step(step)
        return asset_options_json(step=self.curr_step, context=self.context, **fields)

    def _keep_data(
        self, data: Any, name: Any, step: Any = None, epoch: Any = None, **fields: Any
    ) -> None:
        self.set_epoch(epoch)
        whole_epoch = None if self.curr_epoch is None else int(self.curr_epoch)
        label = self._label(step, name=str(name), epoch=whole_epoch, **fields)
        if self._run is not None:
            self._run._log_data(bytes_of(data), label)

    def _keep_file(self, source: Any, name: Any = None, step: Any = None, **fields: Any) -> None:
        """Stores `source`, which is a path or an open file."""
        own_name = source if is_path(source) else getattr(source, "name", "data")
        name = str(name or os.path.basename(str(own_name)))
        label = self._label(step, name=name, hides_secrets=_is_a_frameworks_config(name), **fields)
        if self._run is not None and is_path(source):
            self._run._log_file(os.path.expanduser(source), label)
        elif self._run is not None:
            self._run._log_data(bytes_of(source), label)

    def _keep_folder(
        self,
        folder: Any,
        naming: str,
        pattern: str = "**/*",
        endings: tuple[str, ...] = ("",),
        **fields: Any,
    ) -> None:
        """Stores the folder's files that match, except credentials and the store's own files.

        `naming` says what each is called: `bare` is its name alone, `relative` its path in the
        folder, and `inside` that path after the folder's name.
        """
        top = Path(os.path.abspath(os.path.expanduser(folder)))
        if not top.is_dir():
            raise NotADirectoryError(f"there is no folder {top}")
        passed_over = []
        for file in sorted(top.glob(pattern)):
            # An output folder may hold the store itself.
            is_own = self._run is not None and self._run.store in file.parents
            if not file.is_file() or not file.name.endswith(endings) or is_own:
                continue
            if _native.is_credential_file(file) or _native.is_credential_file(file.resolve()):
                passed_over.append(str(file.relative_to(top)))
            else:
                base = {"bare": file.parent, "relative": top, "inside": top.parent}[naming]
                self._keep_file(file, file.relative_to(base), **fields)
        if passed_over and self._run is not None:
            warn_once(
                f"left out of {top}, because they may hold credentials: {', '.join(passed_over)}"
            )

    @never_raising
    def log_asset(
        self,
        file_data: Any,
        file_name: str | None = None,
        overwrite: bool = False,
        copy_to_tmp: bool = True,
        step: Any = None,
        metadata: Metadata = None,
    ) -> None:
        self._keep_file(file_data, file_name, step, overwrite=bool(overwrite), metadata=metadata)

    @never_raising
    def log_asset_data(
        self,
        data: Any,
        name: str | None = None,
        overwrite: bool = False,
        step: Any = None,
        metadata: Metadata = None,
        file_name: str | None = None,
        epoch: Any = None,
    ) -> None:
        self._keep_data(
            data,
            file_name or name or "data",
            step,
            epoch,
            overwrite=bool(overwrite),
            metadata=metadata,
        )

    @never_raising
    def log_asset_folder(
        self,
        folder: Any,
        step: Any = None,
        log_file_name: bool | None = None,
        recursive: bool = False,
        metadata: Metadata = None,
        copy_to_tmp: bool = True,
    ) -> None:
        naming = "inside" if log_file_name else "bare"
        self._keep_folder(
            folder, naming, "**/*" if recursive else "*", step=step, metadata=metadata
        )

    @never_raising
    def log_model(
        self,
        name: str,
        file_or_folder: Any,
        file_name: str | None = None,
        overwrite: bool = False,
        metadata: Metadata = None,
        copy_to_tmp: bool = True,
        prepend_folder_name: bool = True,
    ) -> None:
        fields: dict[str, Any] = {
            "model": str(name),
            "overwrite": bool(overwrite),
            "metadata": metadata,
        }
        if is_path(file_or_folder) and os.path.isdir(os.path.expanduser(file_or_folder)):
            self._keep_folder(
                file_or_folder, "inside" if prepend_folder_name else "relative", **fields
            )
        else:
            self._keep_file(file_or_folder, file_name, **fields)

    def log_code(
        self,
        file_name: Any = None,
        folder: Any = None,
        code: Any = None,
        code_name: str | None = None,
        overwrite: bool = False,
        metadata: Metadata = None,
    ) -> None:
        about = {**(metadata or {}), "source_code_type": "manual"}
        file = file_name or sys._getframe(1).f_code.co_filename
        self._log_code(
            file,
            folder,
            code,
            code_name,
            type="source_code",
            overwrite=bool(overwrite),
            metadata=about,
        )

    @never_raising
    def _log_code(self, file: Any, folder: Any, code: Any, name: str | None, **fields: Any) -> None:
        if code is not None:
            self._keep_data(code, name or "code", **fields)
        elif folder is not None:
            self._keep_folder(folder, "inside", endings=_CODE_ENDINGS, **fields)
        else:
            self._keep_file(file, name or file, **fields)

    def set_code(self, code: Any = None, overwrite: bool = False, filename: Any = None) -> None:
        self.log_code(filename, None, code, None if filename else "Default", overwrite)

    @never_raising
    def log_notebook(self, filename: Any, overwrite: bool = False) -> None:
        self._keep_file(filename, type="notebook", overwrite=bool(overwrite))

    @never_raising
    def log_tensorflow_folder(self, folder: Any, metadata: Metadata = None) -> None:
        self._keep_folder(folder, "inside", type="tensorflow-file", metadata=metadata)

    log_tensorboard_folder = log_tensorflow_folder

    @never_raising
    def log_remote_asset(
        self,
        uri: Any,
        remote_file_name: str | None = None,
        overwrite: bool = False,
        asset_type: str = "asset",
        step: Any = None,
        metadata: Metadata = None,
    ) -> None:
        kind = None if asset_type == "asset" else asset_type
        label = self._label(
            step, name=remote_file_name, type=kind, overwrite=bool(overwrite), metadata=metadata
        )
        if self._run is not None:
            self._run._log_link(utf8(str(uri)), label)

    @never_raising
    def log_remote_model(
        self,
        model_name: str,
        uri: Any,
        metadata: Metadata = None,
        sync_mode: bool = True,
        max_synced_objects: int = 10_000,
    ) -> None:
        """Stores only the address, since listing the files under it would need the network."""
        if self._run is not None:
            self._run._log_link(
                utf8(str(uri)), asset_options_json(model=str(model_name), metadata=metadata)
            )
