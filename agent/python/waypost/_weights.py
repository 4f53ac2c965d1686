"""Logs histograms and norms of a PyTorch model's weights and gradients, for `Run.log_weights` and
`_model_watch`. It only reads the tensors, and makes no collective call."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from waypost import _native
from waypost._errors import utf8
from waypost._rich import histogram_of

# Wrappers of inner modules add these to the names of parameters.
_WRAPPER_NAMES = re.compile(r"\b(_orig_mod|_fsdp_wrapped_module|_checkpoint_wrapped_module)\.")
# A sum of very many squares in single precision loses digits, so a norm is taken in parts.
_PART_SIZE = 2**20


def unwrapped(model: Any) -> Any:
    """Returns the module inside `DistributedDataParallel`, `DataParallel` and `torch.compile`."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(model, torch.nn.Module):
        raise TypeError(f"give a torch.nn.Module, not a {type(model).__name__}")
    if isinstance(model, torch.nn.parallel.DistributedDataParallel | torch.nn.DataParallel):
        return unwrapped(model.module)
    return unwrapped(model._orig_mod) if "_orig_mod" in model._modules else model


def trained_parameters(model: Any, prefix: str) -> dict[str, Any]:
    """Returns the parameters that are not frozen, by the names that they are logged under."""
    is_lazy = sys.modules["torch"].nn.parameter.is_lazy
    return {
        utf8(f"{prefix}/" * bool(prefix) + _WRAPPER_NAMES.sub("", name)): parameter
        for name, parameter in model.named_parameters()
        if parameter.requires_grad and not is_lazy(parameter)
    }


def _flat(tensor: Any) -> Any:
    """Returns this rank's elements. Of a sparse tensor, those are the ones that it stores."""
    tensor = tensor.detach()
    tensor = tensor.to_local() if hasattr(tensor, "to_local") else tensor
    tensor = tensor.coalesce().values() if tensor.is_sparse else tensor
    return (tensor.abs() if tensor.is_complex() else tensor).reshape(-1)


def _norm_of(flat: Any) -> float:
    torch = sys.modules["torch"]
    kind = flat.dtype if flat.dtype == torch.float64 else torch.float32
    norms = [torch.linalg.vector_norm(part.to(kind)) for part in flat.split(_PART_SIZE)]
    return math.hypot(*torch.stack(norms).tolist())


class Measurements:
    """The norms and the histograms of some tensors at one moment."""

    def __init__(self) -> None:
        self._norms: dict[str, float] = {}
        self._histograms: dict[str, bytes] = {}

    def _add(self, kind: str, name: str, tensor: Any, divisor: float = 1) -> None:
        flat = _flat(tensor)
        if flat.numel() == 0:
            return
        self._norms[f"{kind}_norm/{name}"] = _norm_of(flat) / divisor
        sample = flat[:: _native.sampling_stride(flat.numel())]
        histogram = histogram_of(sample if divisor == 1 else sample.cpu().double() / divisor)
        # A tensor that is all NaN shows in its norm.
        if not histogram.is_empty():
            self._histograms[f"{kind}s/{name}"] = histogram.file()

    def add_weights(self, parameters: Iterable[tuple[str, Any]]) -> None:
        for name, parameter in parameters:
            self._add("weight", name, parameter)

    def add_gradients(self, parameters: Iterable[tuple[str, Any]], loss_scale: float = 1) -> None:
        for name, parameter in parameters:
            if parameter.grad is not None:
                self._add("gradient", name, parameter.grad, loss_scale)

    def log(self, run: Any, step: int | None, steps_restart: bool) -> None:
        run._log_measured(self._norms, step, steps_restart)
        for name, file in self._histograms.items():
            # A file whose name ends like `attention.key` would be kept back as a private key.
            ending = ".json" if _native.is_credential_file(Path(name)) else ""
            run._log_chart(file, "histogram3d", name + ending, step)
