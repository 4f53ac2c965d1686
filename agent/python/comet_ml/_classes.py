"""The four experiment classes that older code constructs directly, in place of `comet_ml.start`.

They differ only in how they turn their arguments into a `Request` for `CometExperiment`.
"""

from __future__ import annotations

import dataclasses
from typing import Any

import waypost
from comet_ml import config
from comet_ml._experiment import CometExperiment, Request
from comet_ml._experiment_config import ExperimentConfig
from comet_ml.exceptions import ExperimentAlreadyUploaded

_FIELDS = {field.name for field in dataclasses.fields(ExperimentConfig)}


def _request_of(
    api_key: str | None,
    project: str | None,
    workspace: str | None,
    online: bool | None,
    options: dict[str, Any],
) -> Request:
    """Makes a request for a new experiment. Like the SDK, it ignores options that it does not know,
    such as those of earlier versions."""
    chosen = ExperimentConfig(**{name: options[name] for name in _FIELDS & options.keys()})
    key = options.get("previous_experiment") or options.get("experiment_key")
    return Request(api_key, workspace, project, key, "create", online, chosen)


def _for_resuming(request: Request) -> Request:
    return dataclasses.replace(
        request, mode="get", key=request.key or config.setting("comet.experiment_key")
    )


class _ConstructedExperiment(CometExperiment):
    """Raises the SDK's exception if the key of a new experiment is already taken."""

    def __init__(self, request: Request) -> None:
        try:
            super().__init__(request)
        except waypost.ExistsError as error:
            raise ExperimentAlreadyUploaded(f"{error}; ExistingExperiment resumes it") from None


class Experiment(_ConstructedExperiment):
    def __init__(
        self,
        api_key: str | None = None,
        project_name: str | None = None,
        workspace: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(_request_of(api_key, project_name, workspace, None, options))


class OfflineExperiment(_ConstructedExperiment):
    def __init__(
        self, project_name: str | None = None, workspace: str | None = None, **options: Any
    ) -> None:
        super().__init__(
            _request_of(options.get("api_key"), project_name, workspace, False, options)
        )


class ExistingExperiment(Experiment):
    def __init__(
        self, api_key: str | None = None, previous_experiment: str | None = None, **options: Any
    ) -> None:
        options["previous_experiment"] = previous_experiment
        request = _request_of(
            api_key, options.get("project_name"), options.get("workspace"), None, options
        )
        CometExperiment.__init__(self, _for_resuming(request))


class ExistingOfflineExperiment(OfflineExperiment):
    def __init__(
        self, project_name: str | None = None, workspace: str | None = None, **options: Any
    ) -> None:
        request = _request_of(options.get("api_key"), project_name, workspace, False, options)
        CometExperiment.__init__(self, _for_resuming(request))
