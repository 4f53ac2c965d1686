"""`CometExperiment`, the object that a Comet program logs to.

This module starts and ends the `waypost.Run` behind it, and has the methods for tags, HTML and
details. The methods that need a server are listed at the end, and raise `NotSupportedByWaypost`.
The logging methods are inherited from `_values` and `_media`.
"""

from __future__ import annotations

import atexit
import html
import os
import sys
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NoReturn

import waypost
from comet_ml import config
from comet_ml._experiment_config import ExperimentConfig, switches_of
from comet_ml._media import MediaMethods
from comet_ml._values import ValueMethods
from comet_ml.exceptions import NotSupportedByWaypost
from waypost import _native
from waypost._capture import capture_packages
from waypost._configs import json_of
from waypost._errors import never_raising, utf8, warn_once
from waypost._frameworks import lightning_failure
from waypost._run import tags_of
from waypost._states import ending

_running: CometExperiment | None = None


@dataclass
class Request:
    """The arguments with which an experiment is started. A field that is None comes from the
    settings."""

    api_key: str | None = field(repr=False)
    workspace: str | None
    project: str | None
    key: str | None
    mode: Any
    online: bool | None
    chosen: ExperimentConfig


def get_running_experiment() -> CometExperiment | None:
    """Returns the last experiment that was started, even after its end, as the SDK does."""
    return _running


@atexit.register
def _note_last_position() -> None:
    if _running is not None:
        _running._note_position()


def _start_run(request: Request) -> waypost.Run:
    chosen = request.chosen
    folder = chosen.offline_directory
    has_folder = not chosen.has_default_offline_directory()
    store = folder if has_folder and not _native.is_store_named() else None
    run = waypost.start(
        request.project or config.from_login.get("comet.project_name"),
        key=request.key,
        mode=request.mode,
        online=request.online,
        store=store,
        workspace=request.workspace or config.from_login.get("comet.workspace"),
        name=chosen.name,
        tags=chosen.tags,
        api_key=request.api_key or config.from_login.get("comet.api_key"),
        capture=switches_of(chosen),
        # As with the SDK offline, a key may exist only on the server, and no two starts share one.
        remote=True,
        joins=False,
    )
    if has_folder and store is None:
        warn_once(f"the run is in the store that you named, {run.store}, and not in {folder}")
    for variable, value in os.environ.items():
        if variable.startswith("COMET_LOG_OTHER_"):
            run.log_other(variable.removeprefix("COMET_LOG_OTHER_").lower(), value)
    return run


def _refusal(method: str, *cure: str) -> Callable[..., NoReturn]:
    """Returns a method that raises `NotSupportedByWaypost`, with `cure` as its advice."""

    def refuse(*_arguments: Any, **_options: Any) -> NoReturn:
        raise NotSupportedByWaypost(method, *cure)

    return refuse


class CometExperiment(ValueMethods, MediaMethods):
    """One experiment. Starting it ends the previous one, as in the SDK, and what is logged after
    `end` is still recorded in it. A disabled experiment records nothing."""

    def __init__(self, request: Request) -> None:
        global _running
        if _running is not None:
            _running.end()
        self.disabled = bool(request.chosen.disabled)
        if self.disabled:
            never_raising(_native.opt_out)()
        super().__init__(None if self.disabled else _start_run(request))
        self._request = request
        self.id = self._run.key if self._run else request.key or uuid.uuid4().hex
        self.project_name = request.project or config.setting("comet.project_name")
        self.workspace = request.workspace or config.setting("comet.workspace")
        self.offline_directory = request.chosen.offline_directory
        self.alive = not self.disabled
        self.ended = False
        self.tags = set(tags_of(request.chosen.tags or ()))
        self._has_graph = False
        if request.chosen.name:
            self.others["Name"] = request.chosen.name
        _running = self

    def get_key(self) -> str:
        return self.id

    @property
    def name(self) -> Any:
        return self.get_name()

    @property
    def api_key(self) -> str:
        return config.get_api_key(self._request.api_key)

    @property
    def url(self) -> None:
        """Always None, because only the uploader learns the address. It prints it."""

    @never_raising
    def _note_position(self) -> None:
        """Logs the last step and epoch as parameters. The SDK does so at every change, and Comet
        keeps only the last."""
        known = {"curr_step": self.curr_step, "curr_epoch": self.curr_epoch}
        position = {name: value for name, value in known.items() if value is not None}
        if self._run is not None and self._run._is_open and position:
            self._run._log_params(json_of(position), "", self.curr_step, "auto-logged")

    def flush(self, timeout: float | None = None) -> bool:
        # When training fails, Lightning's logger only flushes, so read the status from its frame.
        caller = sys._getframe(1)
        module = caller.f_globals.get("__name__", "")
        if caller.f_code.co_name == "finalize" and "lightning" in module:
            has_failed = caller.f_locals.get("status") == "failed"
            ending.set_objection(self._run, lightning_failure() if has_failed else "")
        return self._run is None or self._run.flush()

    def end(self) -> None:
        self.alive, self.ended = False, True
        self._note_position()
        if self._run is not None:
            self._run.end()

    clean = end

    def add_tag(self, tag: Any) -> None:
        self.add_tags([tag])

    def add_tags(self, tags: Iterable[Any]) -> None:
        added = tags_of(tags)
        self.tags.update(added)
        if self._run is not None:
            self._run.add_tags(added)

    def get_tags(self) -> list[str]:
        stored = self._stored()
        return sorted(self.tags.union(stored.tags if stored else ()))

    @never_raising
    def log_html(self, html: str, clear: bool = False) -> None:
        if self._run is not None:
            self._run._log_html(utf8(str(html)), bool(clear))

    def log_html_url(self, url: str, text: str | None = None, label: str | None = None) -> None:
        lead = f"<b>{html.escape(str(label))}</b>: " if label else ""
        shown = html.escape(str(url if text is None else text))
        self.log_html(
            f'<div>{lead}<a href="{html.escape(str(url))}" target="_blank">{shown}</a></div>'
        )

    @never_raising
    def _set_detail(self, topic: str, value: Any) -> None:
        if self._run is not None:
            self._run._set_detail(topic, json_of(value, topic))

    def log_dependency(self, name: str, version: Any) -> None:
        self._set_detail("dependencies", {name: str(version)})

    def log_system_info(self, key: str, value: Any) -> None:
        self._set_detail("system_info", {key: value})

    def set_filename(self, fname: Any) -> None:
        self._set_detail("script", fname)

    def set_model_graph(self, graph: Any, overwrite: bool = False) -> None:
        if graph is not None and (overwrite or not self._has_graph):
            self._has_graph = True
            self._set_detail("graph", graph.to_json() if hasattr(graph, "to_json") else str(graph))

    def __internal_api__set_model_graph__(
        self, graph: Any, overwrite: bool = False, framework: str | None = None
    ) -> None:
        if self._request.chosen.log_graph is not False:
            self.set_model_graph(graph, overwrite)

    def __internal_api__announce__(self) -> None:
        """Does nothing. Framework loggers call it for Comet's usage statistics."""

    def __internal_api__report__(self, *_arguments: Any, **_options: Any) -> None:
        """Does nothing, like `__internal_api__announce__`."""

    def display(self, *_arguments: Any, **_options: Any) -> None:
        warn_once(f"there is no page to display offline; try `waypost show {self.id}`")

    display_project = display_summary = display

    def set_pip_packages(self) -> None:
        if self._run is not None:
            capture_packages(self._run)

    def set_cmd_args(self) -> None:
        self._set_detail("host", {"command": sys.argv})

    def disable_mp(self) -> None:
        """Does nothing. It turns off the SDK's hooks into frameworks, and this layer has none."""

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out the API key, since a pickle may end up in a checkpoint."""
        return {**vars(self), "_request": Request(**{**vars(self._request), "api_key": None})}

    log_artifact = _refusal("log_artifact", "keep the files with log_asset or log_model")
    get_artifact = _refusal("get_artifact", "download it beforehand, and read it from disk")
    get_hf_dataset = _refusal("get_hf_dataset", "download it beforehand, and read it from disk")
    register_model = _refusal("register_model", "log_model it, and register it after the upload")
    log_embedding = _refusal("log_embedding", "keep the vectors with log_table")
    log_points_3d = _refusal("log_points_3d", "keep the points with log_asset_data")
    create_confusion_matrix = _refusal("create_confusion_matrix", "use log_confusion_matrix")
    create_embedding_image = _refusal("create_embedding_image")
    set_os_packages = _refusal("set_os_packages", "keep the list with log_asset_data")
    set_offline_zip_uploader = _refusal(
        "set_offline_zip_uploader", "use `waypost bundle` to carry the run elsewhere"
    )
    stop_early = _refusal("stop_early")
    create_symlink = _refusal("create_symlink")
    send_notification = _refusal("send_notification")
    register_callback = _refusal("register_callback")
    unregister_callback = _refusal("unregister_callback")
    get_callback = _refusal("get_callback", "call log_metrics from a callback of your own")
    get_keras_callback = _refusal(
        "get_keras_callback", "call log_metrics from a callback of your own"
    )
