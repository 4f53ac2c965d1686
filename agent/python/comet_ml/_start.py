"""The SDK's module-level functions: `start`, `flush`, `end` and `login`.

`start` decides whether the running experiment is reused, and translates Waypost's errors into the
SDK's exceptions.
"""

from __future__ import annotations

import dataclasses
import sys
from typing import Any

import waypost
from comet_ml import config
from comet_ml._classes import (
    ExistingExperiment,
    ExistingOfflineExperiment,
    Experiment,
    OfflineExperiment,
)
from comet_ml._experiment import CometExperiment, Request, get_running_experiment
from comet_ml._experiment_config import ExperimentConfig
from comet_ml.exceptions import InvalidExperimentMode, InvalidExperimentModeUnsupported
from waypost._errors import warn_once
from waypost._states.watch import watches

_CLASSES: dict[tuple[bool, bool], type[CometExperiment]] = {
    # By whether it is online, and whether its mode is `get`.
    (True, False): Experiment,
    (True, True): ExistingExperiment,
    (False, False): OfflineExperiment,
    (False, True): ExistingOfflineExperiment,
}


def _is_disabled_only_by_lightning(caller: Any) -> bool:
    """Lightning's logger adds `disabled=True` to `online=False`, although its user wants a record.
    Returns whether that is the only reason for the experiment to be disabled."""
    logger = caller.f_locals.get("self")
    return (
        "lightning" in caller.f_globals.get("__name__", "")
        and getattr(logger, "_online", None) is False
        and not getattr(logger, "_kwargs", {}).get("disabled")
        and not config.flag("comet.auto_log.disable")
    )


def _is_running(experiment: CometExperiment) -> bool:
    """Returns False if the experiment has ended, has failed, or has ended with the task that
    started it."""
    run = experiment._run
    watch = watches.get(id(run))
    has_failed = watch is not None and bool(watch.error or watch.objection)
    return not (experiment.ended or has_failed or (run and run._is_ended_by_watch))


def _fits(request: Request, running: CometExperiment, has_config: bool) -> bool:
    """Whether every argument that the request gives agrees with the running experiment."""
    theirs = running._request
    pairs = [
        (request.api_key, running.api_key),
        (request.workspace, running.workspace),
        (request.project, running.project_name),
        (request.key, running.id),
        (request.online, isinstance(running, Experiment)),
        (request.chosen.disabled if has_config else None, running.disabled),
        (request.chosen.distributed_node_identifier, theirs.chosen.distributed_node_identifier),
    ]
    return request.mode != "create" and all(given in (None, known) for given, known in pairs)


def start(
    api_key: str | None = None,
    workspace: str | None = None,
    project: str | None = None,
    project_name: str | None = None,
    experiment_key: str | None = None,
    mode: str | None = None,
    online: bool | None = None,
    source: str | None = None,
    experiment_config: ExperimentConfig | None = None,
) -> CometExperiment:
    """Returns the running experiment if the arguments agree with it. Otherwise it ends that one,
    and starts another."""
    chosen = experiment_config or ExperimentConfig()
    if chosen.disabled and _is_disabled_only_by_lightning(sys._getframe(1)):
        warn_once("Lightning disables an experiment that has online=False; it is recorded anyway")
        chosen = dataclasses.replace(chosen, disabled=False)
    mode = mode or config.setting("comet.start.mode") or "get_or_create"
    if mode not in ("get", "create", "get_or_create"):
        raise InvalidExperimentModeUnsupported(
            f"the mode is {mode!r}; use get, create or get_or_create"
        )
    request = Request(
        api_key, workspace, project_name or project, experiment_key, mode, online, chosen
    )

    experiment = get_running_experiment()
    if (
        experiment is not None
        and _is_running(experiment)
        and _fits(request, experiment, experiment_config is not None)
    ):
        warn_once(
            f"experiment {experiment.id} is already running with the same options and will be "
            'reused; for a new one, end it first or start with mode="create"'
        )
        if chosen.name:
            experiment.set_name(chosen.name)
        experiment.add_tags(chosen.tags or ())
    else:
        is_online = (
            config.flag("comet.start.online") is not False if online is None else bool(online)
        )
        experiment = object.__new__(_CLASSES[is_online, mode == "get"])
        try:
            CometExperiment.__init__(experiment, request)
        except waypost.ExistsError as error:
            raise InvalidExperimentMode(str(error)) from None
        except waypost.InvalidError as error:
            if "mode get needs a key" in str(error):
                raise InvalidExperimentMode(str(error)) from None
            raise ValueError(str(error)) from None
    if source is not None:
        experiment.log_other("Created from", source)
    return experiment


def flush() -> None:
    if (experiment := get_running_experiment()) is not None:
        experiment.flush()


def end() -> None:
    if (experiment := get_running_experiment()) is not None:
        experiment.end()


def login(
    api_key: str | None = None,
    directory: str | None = None,
    *,
    project_name: str | None = None,
    workspace: str | None = None,
    **_options: Any,
) -> None:
    """Keeps the arguments for the experiments that this process starts. It asks for nothing and
    saves nothing, since logging needs no API key."""
    given = {"api_key": api_key, "project_name": project_name, "workspace": workspace}
    config.from_login.update({f"comet.{name}": value for name, value in given.items() if value})
