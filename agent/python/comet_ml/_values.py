"""The experiment's methods for metrics, parameters and "others", and their getters.

Names are flattened and prefixed as the SDK does it, so that they are the same on the server. The
`__internal_api__` methods are those that the loggers of Lightning and Transformers call.
"""

from __future__ import annotations

import hashlib
import json
import sys
from collections.abc import Mapping
from typing import Any

import waypost
from comet_ml._core import Core
from waypost._configs import batches_of, leaves_of, parameters_of, plain
from waypost._errors import never_raising
from waypost._frameworks import is_lightning_evaluation_step
from waypost._numbers import flat_metrics, split_metrics


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool | getattr(sys.modules.get("numpy"), "bool_", bool))


class ValueMethods(Core):
    """Keeps the last value of each name in memory too, for the getters."""

    def __init__(self, run: waypost.Run | None) -> None:
        super().__init__(run)
        self.metrics: dict[str, Any] = {}
        self.params: dict[str, Any] = {}
        self.others: dict[str, Any] = {}

    def log_metric(
        self,
        name: str,
        value: Any,
        step: Any = None,
        epoch: Any = None,
        include_context: bool = True,
    ) -> None:
        self.log_metrics({str(name): value}, None, step, epoch, include_context)

    def log_metrics(
        self,
        dic: Mapping[str, Any],
        prefix: str | None = None,
        step: Any = None,
        epoch: Any = None,
        include_context: bool = True,
    ) -> None:
        self._log_metrics(dic, prefix, step, epoch, include_context, False)

    def __internal_api__log_metric__(
        self,
        name: str,
        value: Any,
        step: Any = None,
        epoch: Any = None,
        include_context: bool = True,
        framework: str | None = None,
    ) -> None:
        self.log_metric(name, value, step, epoch, include_context)

    def __internal_api__log_metrics__(
        self,
        dic: Mapping[str, Any],
        prefix: str | None = None,
        step: Any = None,
        epoch: Any = None,
        framework: str | None = None,
        include_context: bool = True,
    ) -> None:
        self._note_framework(framework)
        restarts = framework == "pytorch-lightning" and is_lightning_evaluation_step()
        self._log_metrics(dic, prefix, step, epoch, include_context, restarts)

    @never_raising
    def _log_metrics(
        self,
        metrics: Mapping[str, Any],
        prefix: str | None,
        step: Any,
        epoch: Any,
        include_context: bool,
        steps_restart: bool,
    ) -> None:
        self.set_step(step)
        self.set_epoch(epoch)
        named = flat_metrics(metrics, "" if prefix is None else f"{prefix}_")
        numbers, texts = split_metrics({n: str(v) if _is_flag(v) else v for n, v in named})
        self.metrics.update([*numbers, *texts])
        if self._run is not None:
            context = self._context_text() if include_context else ""
            self._run._log_numbers(
                numbers, texts, self.curr_step, self.curr_epoch, context, steps_restart
            )

    def log_current_epoch(self, value: Any) -> None:
        if self._run is not None:
            self._run.log({"curr_epoch": value})

    def log_parameter(self, name: str, value: Any, step: Any = None) -> None:
        self._log_parameters({str(name): value}, None, step, "manual", False)

    def log_parameters(
        self,
        parameters: Any,
        prefix: str | None = None,
        step: Any = None,
        nested_support: bool = True,
    ) -> None:
        self._log_parameters(parameters, prefix, step, "manual", nested_support)

    def __internal_api__log_parameters__(
        self,
        parameters: Any,
        prefix: str | None = None,
        step: Any = None,
        framework: str | None = None,
        source: str | None = None,
        flatten_nested: bool = False,
    ) -> None:
        self._note_framework(framework)
        is_nested = flatten_nested and source == "manual"
        self._log_parameters(parameters, prefix, step, source or "auto-logged", is_nested)

    def _note_framework(self, framework: str | None) -> None:
        if framework and self.others.get("Created from") != framework:
            self.log_other("Created from", framework)

    @never_raising
    def _log_parameters(
        self, config: Any, prefix: str | None, step: Any, source: str, is_nested: bool
    ) -> None:
        self.set_step(step)
        lead = (
            "" if prefix is None else prefix if prefix.endswith(tuple("_:-+./|")) else f"{prefix}_"
        )
        parameters = {
            lead + name: json.dumps(value) if isinstance(value, dict) and not is_nested else value
            for name, value in parameters_of(config).items()
        }
        logged = {self._in_context("|".join(path)): value for path, value in leaves_of(parameters)}
        # A loop may log the same ones at every step.
        if all(name in self.params and self.params[name] == logged[name] for name in logged):
            return
        self.params.update(logged)
        if self._run is not None:
            for batch in batches_of(parameters):
                self._run._log_params(batch, self._context_text(), self.curr_step, source)

    def _in_context(self, name: str) -> str:
        return f"{self.context}_{name}" if self.context else name

    def log_dataset_hash(self, data: Any) -> None:
        digest = hashlib.md5(str(data).encode(errors="replace"), usedforsecurity=False).hexdigest()
        self._log_parameters({"dataset_hash": digest[:12]}, None, None, "auto-logged", False)

    def log_other(self, key: str, value: Any) -> None:
        self.others[str(key)] = value
        if self._run is not None and key == "Name":
            self._run.set_name(value)
        elif self._run is not None:
            self._run.log_other(key, value)

    def log_others(self, dictionary: Mapping[str, Any]) -> None:
        for key, value in dictionary.items():
            self.log_other(key, value)

    def set_name(self, name: str) -> None:
        self.log_other("Name", name)

    def log_dataset_info(self, name: Any = None, version: Any = None, path: Any = None) -> None:
        title = "-".join(str(part) for part in (name, version) if part is not None)
        if info := ", ".join(str(part) for part in (title, path) if part):
            self.log_other("dataset_info", info)

    def log_optimization(
        self,
        optimization_id: Any = None,
        metric_name: str | None = None,
        metric_value: Any = None,
        parameters: Mapping[str, Any] | None = None,
        objective: str | None = None,
    ) -> None:
        facts = {
            "id": optimization_id,
            "metric": metric_name,
            "metric_value": metric_value,
            "objective": objective,
            "parameters": None if parameters is None else json.dumps(plain(parameters)),
        }
        self.log_others({f"optimizer_{name}": v for name, v in facts.items() if v is not None})
        if metric_name is not None and metric_value is not None:
            self.log_metric(metric_name, metric_value)
        if parameters is not None:
            self.log_parameters(parameters)

    def _stored(self) -> waypost.Experiment | None:
        """Opens what earlier launches logged, for which the SDK would ask the server. Returns None
        unless the run was resumed."""
        if self._run is None or not self._run.is_resumed:
            return None
        return waypost.open(self._run.key, self._run.store)

    def get_metric(self, name: str) -> Any:
        return self.metrics[name]

    def get_parameter(self, name: str) -> Any:
        for known in (self._in_context(name), name):
            if known in self.params:
                return self.params[known]
        stored = self._stored()
        return (stored.params if stored else {})[name.replace("|", ".")]

    def get_other(self, name: str) -> Any:
        stored = None if name in self.others else self._stored()
        return (stored.others if stored else self.others)[name]

    def get_name(self) -> Any:
        stored = None if "Name" in self.others else self._stored()
        return stored.name if stored else self.others.get("Name")
