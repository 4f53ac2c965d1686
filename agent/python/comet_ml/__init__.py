"""Comet's Python API, logging to a Waypost store.

`waypost run` puts this package before the real SDK on the path, so that a program written for Comet
runs unchanged and offline. Its public names and signatures are the SDK's.

`_start` and `_classes` make experiments. `CometExperiment`, in `_experiment`, wraps a `waypost.Run`
and gets its methods from `_core`, `_values`, `_files` and `_media`. To support another method of
the SDK, add it to the one of those that fits, and remove its refusal from `_experiment`.
"""

from typing import Any

from comet_ml import config, exceptions, experiment
from comet_ml._classes import (
    ExistingExperiment,
    ExistingOfflineExperiment,
    Experiment,
    OfflineExperiment,
)
from comet_ml._experiment import CometExperiment, get_running_experiment
from comet_ml._experiment_config import ExperimentConfig
from comet_ml._start import end, flush, login, start
from comet_ml.config import get_config
from comet_ml.exceptions import NotSupportedByWaypost
from waypost import key as get_experiment_key

# The version of the SDK that the tests compare this layer with.
__version__ = "3.59.1"

BaseExperiment = ExperimentBase = CometExperiment
get_global_experiment = get_running_experiment
init = login

_UNSUPPORTED = (
    *("API", "APIExperiment", "Artifact", "Model", "Optimizer"),
    *("Box", "ConfusionMatrix", "Embedding", "Histogram", "Layer", "Polygon"),
    *("get_comet_api_client", "get_s3_uploader", "init_onprem"),
)


def __getattr__(name: str) -> Any:
    """Returns a stand-in for a name that needs Comet's server. It raises when it is called, so that
    a program which only imports the name still runs."""
    if name not in _UNSUPPORTED:
        raise AttributeError(f"the comet_ml of `waypost run` has no {name}")

    def refuse(*_arguments: Any, **_options: Any) -> None:
        raise NotSupportedByWaypost(f"comet_ml.{name}")

    return globals().setdefault(name, type(name, (), {"__init__": refuse}))


__all__ = [
    "CometExperiment",
    "ExistingExperiment",
    "ExistingOfflineExperiment",
    "Experiment",
    "ExperimentConfig",
    "OfflineExperiment",
    "config",
    "end",
    "exceptions",
    "experiment",
    "flush",
    "get_config",
    "get_experiment_key",
    "get_global_experiment",
    "get_running_experiment",
    "init",
    "login",
    "start",
]
