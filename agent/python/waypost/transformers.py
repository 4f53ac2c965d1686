"""A callback for Transformers' `Trainer`.

    tracking = WaypostCallback(project="lm", key=key, keep_checkpoints=True)
    Trainer(..., callbacks=[tracking]).train(resume_from_checkpoint=tracking.last_checkpoint())

What it shares with the other frameworks' loggers is in `_frameworks`."""

from __future__ import annotations

import sys
import uuid
from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from waypost import _frameworks, _native, _other_ranks
from waypost._errors import warn_once
from waypost._run import Run
from waypost._starting import start
from waypost._states import ending
from waypost._states.watch import watches


def _name_of(logged: str) -> str:
    """Adds the phase to a metric's name, as Transformers does for every other tracker."""
    phase, _, rest = logged.partition("_")
    return f"{phase}/{rest}" if phase in ("eval", "test") and rest else f"train/{logged}"


class WaypostCallback(TrainerCallback):
    """Logs what a `Trainer` of Transformers reports, on rank 0.

    After a resume, it hides what was logged past the checkpoint. The run ends with the program, so
    that later evaluations join it. It is `failed` if `train` does not reach its end, and a second
    training from step 0 gets an experiment of its own.

    Args:
        keep_checkpoints: Copies each checkpoint that the trainer saves into the store, with the
            value of `metric_for_best_model`.
        options: Any arguments of `waypost.start`.
    """

    def __init__(self, keep_checkpoints: bool = False, **options: Any) -> None:
        self._keeps_checkpoints = keep_checkpoints
        self._options = _frameworks.start_options(options)
        self.run: Run | None = None
        """The run, once the trainer has begun. It is None on every rank but 0."""
        self._other_rank: _other_ranks.OtherRank | None = None
        # The arguments of the last training, and whether that has yet to reach its end.
        self._trained_with: Any = None
        self._is_training = False
        self._scores: dict[int, float] = {}

    def last_checkpoint(self) -> str | None:
        """Returns the newest intact checkpoint, for `resume_from_checkpoint`, on any rank."""
        folder = _frameworks.last_checkpoint(self._options, self.run)
        return str(folder) if folder else None

    def _start(self, args: Any, state: Any, **place: Any) -> Run:
        if state.is_hyper_param_search:
            place = {"key": None, "mode": "create"}
        return start(**{"name": args.run_name, **self._options, **place})

    def _log_params(self, run: Run, args: Any, model: Any) -> None:
        configs = {name: getattr(model, name, None) for name in ("config", "peft_config")}
        given = {name: config for name, config in configs.items() if config is not None}
        run.log_params({"args": args.to_dict(), **given})

    def _run_for(self, args: Any, state: Any, model: Any) -> Run | None:
        """Returns the run on rank 0, and starts it if an evaluation comes before any training."""
        if self.run is None and state.is_world_process_zero:
            self.run = self._start(args, state)
            self._log_params(self.run, args, model)
        return self.run

    def _run_for_next_training(self, run: Run, args: Any, state: Any) -> Run:
        """Returns the run for a further `train`: `run`, a resume of it, or a new experiment."""
        has_crashed = self._is_training
        is_resume = state.global_step > 0
        is_smaller_batch = has_crashed and args is self._trained_with and args.auto_find_batch_size
        if watch := watches.get(id(run)):
            if is_smaller_batch or (is_resume and not has_crashed):
                return run
            watch.end()
        if is_resume or (has_crashed and self._options.get("key")):
            return self._start(args, state, key=run.key, mode="get_or_create")
        if self._options.get("key"):
            label = _native.experiment_label("", run.key)
            warn_once(f"{label} holds an earlier training, so this one gets a key of its own")
        return self._start(args, state, key=uuid.uuid4().hex, mode="create")

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if not state.is_world_process_zero:
            if args.auto_find_batch_size:
                ending.set_objection(self._other_rank, "")
            self._other_rank = _other_ranks.OtherRank(self._options)
            return
        if self.run is None:
            self.run = self._start(args, state)
        elif self._trained_with is not None:
            self.run = self._run_for_next_training(self.run, args, state)
        self._trained_with, self._is_training, self._scores = args, True, {}
        self._log_params(self.run, args, parts.get("model"))
        _frameworks.rewind(self.run, state.global_step)
        _other_ranks.announce(self.run)
        # The trainer tells its callbacks of no exception, so the run follows this call of `train`.
        if watch := watches.get(id(self.run)):
            watch.move_to(sys._getframe())
        ending.set_objection(self.run, "training stopped before its end")

    def on_step_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if self._other_rank is not None:
            self._other_rank.find_experiment()

    def on_evaluate(self, args: Any, state: Any, control: Any, metrics: Any, **parts: Any) -> None:
        name = f"eval_{(args.metric_for_best_model or '').removeprefix('eval_')}"
        if name in metrics:
            self._scores = {state.global_step: float(metrics[name])}

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **parts: Any) -> None:
        if run := self._run_for(args, state, parts.get("model")):
            metrics = {
                _name_of(name): value for name, value in (logs or {}).items() if value is not None
            }
            run.log(metrics, state.global_step, epoch=state.epoch)

    def on_predict(self, args: Any, state: Any, control: Any, metrics: Any, **parts: Any) -> None:
        self.on_log(args, state, control, metrics, **parts)

    def on_save(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if self._keeps_checkpoints and self.run is not None and not state.is_hyper_param_search:
            saved = Path(args.output_dir, f"checkpoint-{state.global_step}")
            score = self._scores.get(state.global_step)
            _frameworks.keep_checkpoint(
                self.run, state.global_step, [(saved, "")], score, args.greater_is_better
            )

    def on_train_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._is_training = False
        ending.set_objection(self.run, "", state.global_step >= state.max_steps)
        if self.run is not None and state.is_hyper_param_search:
            self.run.end()
            self.run = None
        elif self.run is not None:
            self.run.flush()
