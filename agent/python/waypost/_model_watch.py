"""Implements `Run.watch`: counts the steps of PyTorch's optimizers, and logs the watched models.

It uses the hooks that PyTorch calls around the step of every optimizer. Nothing is attached to the
model or to autograd, so a watched model pickles, copies and compiles as before, and gradients are
seen once they have been accumulated and summed over the ranks.
"""

from __future__ import annotations

import functools
import importlib.util
import itertools
import json
import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from waypost import _native
from waypost._errors import reason_of, warn_once
from waypost._weights import Measurements, trained_parameters, unwrapped


@dataclass
class _Progress:
    """How far one optimizer has come."""

    steps: int
    # Whether its next step is logged whatever the interval, as a model's first step is.
    is_first: bool
    is_in_step: bool = False
    # Whether the gradients of the current step come from a closure, and so only exist afterwards.
    has_closure: bool = False
    measured: Measurements = field(default_factory=Measurements)


def _steps_in_state(optimizer: Any) -> int:
    """Returns the count that Adam and most others keep in their state, and so in checkpoints."""
    states = [one for one in optimizer.state.values() if isinstance(one, dict)]
    return max((int(one.get("step", 0)) for one in states), default=0)


class _ModelWatch:
    """One model that one run watches. It keeps neither alive, nor any optimizer."""

    def __init__(self, run: Any, model: Any, every: int, name: str) -> None:
        self.run = weakref.ref(run)
        self.model = weakref.ref(model)
        self.every = every
        self.name = name
        self._count_name = "sys.optimizer_steps" + f".{name}" * bool(name)
        self._pid = os.getpid()
        self._by_optimizer: weakref.WeakKeyDictionary[Any, _Progress] = weakref.WeakKeyDictionary()
        # By the name of each parameter: its latest optimizer, and the step at which it was logged.
        self._by_parameter: dict[str, _Progress] = {}
        self._logged_at: dict[str, int] = {}

    @property
    def is_over(self) -> bool:
        run = self.run()
        return run is None or run._has_ended or self.model() is None or self._pid != os.getpid()

    def _parameters_in(self, optimizer: Any) -> dict[str, Any]:
        stepped = {id(one) for group in optimizer.param_groups for one in group["params"]}
        parameters = trained_parameters(self.model(), self.name)
        return {name: one for name, one in parameters.items() if id(one) in stepped}

    def _due_parameters(self, optimizer: Any, step: int) -> list[tuple[str, Any]]:
        """An optimizer may wrap another, so a parameter can come up twice for one step."""
        parameters = self._parameters_in(optimizer).items()
        return [(name, one) for name, one in parameters if self._logged_at.get(name) != step]

    def log_count(self, step: int) -> None:
        """Keeps with a checkpoint the count of optimizers such as SGD, which have none to save."""
        optimizers = list(self._by_optimizer.items())
        counts = [one.steps for optimizer, one in optimizers if not _steps_in_state(optimizer)]
        run = self.run()
        if counts and run is not None:
            run._log_measured({self._count_name: max(counts)}, step, False)

    def _steps_at_rewind(self, run: Any) -> int:
        """Returns the count that `log_count` has kept for the step of the rewind.

        Without one, that step is the count if the earlier norms kept pace with the program's steps.
        If they did not, as where the program counts epochs, the count goes on from the last norm.
        """
        step: int = run._rewound_to
        if step == 0:
            return 0
        if importlib.util.find_spec("numpy") is None:
            return step
        stored = _native.Experiment(run.key, run.store)
        last_norm, last_own = 0, step
        for metric in json.loads(stored.summary())["metrics"]:
            is_count = metric["name"] == self._count_name
            if metric["ordered_by"] != "step" or (metric["is_system"] and not is_count):
                continue
            steps, values = stored.curve(metric["metric"], None, metric["rank"])
            if is_count and step in steps:
                return int(values[steps == step][-1])
            if metric["name"].startswith(("weight_norm/", "gradient_norm/")):
                last_norm = int(steps.max(initial=last_norm))
            else:
                last_own = int(steps.max(initial=last_own))
        has_kept_pace = last_norm < 1.5 * last_own < 2 * (last_norm + self.every)
        return step if has_kept_pace or last_norm == 0 else last_norm

    def _begin_counting(self, optimizer: Any, run: Any) -> _Progress:
        names = self._parameters_in(optimizer)
        earlier = [self._by_parameter[name].steps for name in names if name in self._by_parameter]
        steps = max([_steps_in_state(optimizer), *earlier]) if names else 0
        progress = _Progress(steps or self._steps_at_rewind(run), is_first=not earlier)
        self._by_parameter.update(dict.fromkeys(names, progress))
        self._by_optimizer[optimizer] = progress
        return progress

    def before_step(self, optimizer: Any, has_closure: bool) -> None:
        progress = self._by_optimizer.get(optimizer)
        if progress is None:
            if self.is_over:
                return
            progress = self._begin_counting(optimizer, self.run())
        progress.is_in_step = True
        step = progress.steps + 1
        if not (step % self.every == 0 or progress.is_first) or self.is_over:
            return
        progress.measured, progress.has_closure = Measurements(), has_closure
        # Gradients are read before the step where they can be, since some optimizers change them.
        if not has_closure:
            # `GradScaler` leaves it to a fused optimizer to divide by the loss's scale.
            scale = getattr(optimizer, "grad_scale", None)
            parameters = self._due_parameters(optimizer, step)
            progress.measured.add_gradients(parameters, 1 if scale is None else float(scale))

    def after_step(self, optimizer: Any) -> None:
        progress = self._by_optimizer.get(optimizer)
        # An optimizer whose step calls that of its base class has the hooks called twice.
        if progress is None or not progress.is_in_step:
            return
        progress.is_in_step = False
        progress.steps += 1
        if not (progress.steps % self.every == 0 or progress.is_first) or self.is_over:
            return
        measured, progress.measured, progress.is_first = progress.measured, Measurements(), False
        if not (parameters := self._due_parameters(optimizer, progress.steps)):
            return
        if progress.has_closure:
            measured.add_gradients(parameters)
        measured.add_weights(parameters)
        self._logged_at.update((name, progress.steps) for name, _ in parameters)
        # The program's own steps may count something else, such as epochs. So these points must
        # take no part in a rewind, nor in deciding whether a launch has started over.
        measured.log(self.run(), progress.steps, steps_restart=True)


# This is replaced and never changed, since another thread may be in a step.
_watches: tuple[_ModelWatch, ...] = ()


def _give_up(failed: _ModelWatch, error: Exception) -> None:
    global _watches
    _watches = tuple(one for one in _watches if one is not failed)
    warn_once(f"watch: the model is no longer watched: {reason_of(error)}")


def _before_step(optimizer: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
    # The first argument is the optimizer itself.
    closure = arguments[1] if len(arguments) > 1 else options.get("closure")
    for one in _watches:
        try:
            one.before_step(optimizer, callable(closure))
        except Exception as error:
            _give_up(one, error)


def _after_step(optimizer: Any, _arguments: object, _options: object) -> None:
    for one in _watches:
        try:
            one.after_step(optimizer)
        except Exception as error:
            _give_up(one, error)


def _never_compiled(hook: Callable[..., None]) -> Callable[..., None]:
    """A compiled step must not trace the hook, or its count would be compiled in as a constant."""
    compiler = importlib.import_module("torch.compiler")
    is_compiling, excluded = compiler.is_compiling, compiler.disable(hook)
    return lambda *arguments: (excluded if is_compiling() else hook)(*arguments)


@functools.cache
def _install_hooks() -> None:
    """The hooks are never removed, because that would break a step that is calling them."""
    optimizers = importlib.import_module("torch.optim.optimizer")
    optimizers.register_optimizer_step_pre_hook(_never_compiled(_before_step))
    optimizers.register_optimizer_step_post_hook(_never_compiled(_after_step))


def note_checkpoint(run: Any, step: int) -> None:
    for one in _watches:
        if one.run() is run and not one.is_over:
            one.log_count(step)


def watch(run: Any, model: Any, every: int, name: str | None) -> None:
    """Begins to watch the model, changes its interval or, if `every` is 0, stops."""
    global _watches
    model = unwrapped(model)
    if every < 0:
        raise ValueError("every is a number of steps; give one over 0, or 0 to stop")
    if run._has_ended:
        raise ValueError("the run has ended; watch the model with a run that is open")
    live = [one for one in _watches if not one.is_over]
    known = next((one for one in live if one.run() is run and one.model() is model), None)
    others = [one for one in live if one is not known]
    if every == 0 or run.rank != 0:
        _watches = tuple(others)
        return
    taken = {one.name for one in others if one.run() is run}
    if name in taken:
        raise ValueError(f"another model is watched as {name!r}; give this one another name")
    if name is None:
        names = itertools.chain([""], (f"model{number}" for number in itertools.count(2)))
        name = known.name if known else next(one for one in names if one not in taken)
    _install_hooks()
    if known is None or known.name != name:
        known = _ModelWatch(run, model, every, name)
    known.every = every
    _watches = (*others, known)
