"""A callback for Transformers' `Trainer`:

tracking = WaypostCallback(project="lm", key=key, keep_checkpoints=True)
Trainer(..., callbacks=[tracking]).train(resume_from_checkpoint=tracking.last_checkpoint())
"""

from __future__ import annotations

from pathlib import Path
from typing import Any

from transformers import TrainerCallback

from waypost import _frameworks
from waypost._run import Run
from waypost._starting import start


def _name_of(logged: str) -> str:
    """As Transformers names them for every tracker."""
    phase, _, rest = logged.partition("_")
    return f"{phase}/{rest}" if phase in ("eval", "test") and rest else f"train/{logged}"


class WaypostCallback(TrainerCallback):
    """Logs on rank 0. After a resume, it sets aside what was logged past the checkpoint. The run
    ends with the program, so that later evaluations join it.

    Args:
        keep_checkpoints: Copies each checkpoint that the trainer saves into the store.
        options: Those of `waypost.start`.
    """

    def __init__(self, keep_checkpoints: bool = False, **options: Any) -> None:
        self._keeps_checkpoints = keep_checkpoints
        self._options = _frameworks.start_options(options)
        self.run: Run | None = None

    def last_checkpoint(self) -> str | None:
        """The store's newest intact one, for `resume_from_checkpoint`. Any rank may ask."""
        folder = _frameworks.last_checkpoint(self._options, self.run)
        return str(folder) if folder else None

    def _run_for(self, args: Any, state: Any, model: Any) -> Run | None:
        if self.run is None and state.is_world_process_zero:
            options = {"name": args.run_name, **self._options}
            if state.is_hyper_param_search:
                options.update(key=None, mode="create")
            self.run = start(**options)
            configs = {name: getattr(model, name, None) for name in ("config", "peft_config")}
            self.run.log_params(
                {"args": args.to_dict(), **{n: c for n, c in configs.items() if c is not None}}
            )
        return self.run

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if run := self._run_for(args, state, parts.get("model")):
            _frameworks.rewind(run, state.global_step)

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
            _frameworks.keep_checkpoint(self.run, state.global_step, [(saved, "")])

    def on_train_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        if self.run is not None and state.is_hyper_param_search:
            self.run.end()
            self.run = None
        elif self.run is not None:
            self.run.flush()
