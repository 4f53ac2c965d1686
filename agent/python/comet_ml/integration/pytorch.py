"""The SDK's functions for PyTorch. A model is saved in the layout that the SDK's `load_model`
expects, once it is uploaded."""

from __future__ import annotations

import io
import json
import os
import tempfile
from typing import Any, NoReturn

import comet_ml
from comet_ml._experiment import CometExperiment
from comet_ml.exceptions import NotSupportedByWaypost
from waypost._errors import warn_once

_MODEL_FILE = "model-data/comet-torch-model.pth"


def log_model(
    experiment: CometExperiment,
    model: Any,
    model_name: str,
    metadata: dict[str, Any] | None = None,
    pickle_module: Any = None,
    **torch_save_args: Any,
) -> None:
    """Stores a module's state dict, or any other object, and the `CometModel` file that describes
    it."""
    import torch

    if pickle_module is not None:
        torch_save_args["pickle_module"] = pickle_module
    state = model.state_dict() if isinstance(model, torch.nn.Module) else model
    with tempfile.TemporaryDirectory() as folder:
        file = os.path.join(folder, "model")
        torch.save(state, file, **torch_save_args)
        experiment.log_model(model_name, file, _MODEL_FILE, metadata=metadata)
    pickler = getattr(pickle_module, "__name__", "pickle")
    about = {
        "pytorch_version": torch.__version__,
        "pickle_module": pickler,
        "model_path": _MODEL_FILE,
    }
    card = json.dumps({"format": "pytorch", "model_metadata": about})
    experiment.log_model(model_name, io.StringIO(card), "CometModel")


def load_model(*_arguments: Any, **_options: Any) -> NoReturn:
    raise NotSupportedByWaypost("load_model", "`waypost export KEY --file NAME` writes the file")


def watch(model: Any, log_step_interval: int = 1000) -> None:
    """Has the running experiment watch the model, as `waypost.Run.watch` does."""
    experiment = comet_ml.get_running_experiment()
    if experiment is None:
        warn_once("watch: not logged: no experiment is running; call comet_ml.start() first")
    elif experiment._run is not None:
        experiment._run.watch(model, log_step_interval)
