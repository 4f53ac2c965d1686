"""Offline-first experiment tracking.

    run = waypost.start(project="lm", key=waypost.key("my-run"))
    run.log({"loss": loss}, step=step)
    steps, values = waypost.open("my-run").series("loss")

The package is a thin layer over the C++ engine in `_native`. `_starting` and `_run` hold the
logging API, and `_reading` the reading API. `lightning`, `transformers` and `torchtune` hold the
loggers for those frameworks, and are imported only on request."""

import sys

try:
    from waypost._native import VERSION as _VERSION
except ImportError as error:
    raise ImportError(
        f"this Waypost was not built for Python {sys.version.split()[0]}; install its wheel, or "
        "`pip install` its source with this Python, and use the command that comes with it"
    ) from error

from waypost._artifacts import Artifact, artifact
from waypost._comparing import plot, table
from waypost._errors import (
    DamagedError,
    DiskError,
    Error,
    ExistsError,
    InvalidError,
    NewerFormatError,
    NotFoundError,
)
from waypost._preemption import PreemptionFlag, preemption_flag
from waypost._reading import Checkpoint, Experiment, File, experiments, frame, open
from waypost._run import Run
from waypost._starting import key, start
from waypost._tidying import edit

__version__ = _VERSION
__all__ = [
    "Artifact",
    "Checkpoint",
    "DamagedError",
    "DiskError",
    "Error",
    "ExistsError",
    "Experiment",
    "File",
    "InvalidError",
    "NewerFormatError",
    "NotFoundError",
    "PreemptionFlag",
    "Run",
    "artifact",
    "edit",
    "experiments",
    "frame",
    "key",
    "open",
    "plot",
    "preemption_flag",
    "start",
    "table",
]
