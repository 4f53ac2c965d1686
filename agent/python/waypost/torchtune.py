"""A metric logger for torchtune, which a recipe's config names:

    metric_logger:
      _component_: waypost.torchtune.WaypostLogger
      project: lm
      key: 0123456789abcdef0123456789abcdef

What it shares with the other frameworks' loggers is in `_frameworks`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from waypost import _frameworks, _launch
from waypost._errors import never_raising
from waypost._run import Run, asset_options_json
from waypost._starting import start


def _is_rank_zero() -> bool:
    if distributed := _launch.torch_distributed():
        return bool(distributed.get_rank() == 0)
    return os.environ.get("RANK", "0") in ("0", "-1")


class WaypostLogger:
    """Logs what a torchtune recipe reports, on rank 0.

    After a resume, it hides what was logged from its first step on.

    Args:
        log_dir: This is accepted because every torchtune config has it, and is ignored. The option
            `store` chooses the folder.
        keep_checkpoints: Copies each new `epoch_N` or `step_N` of the output folder into the store.
        options: Any arguments of `waypost.start`, or of torchtune's `CometLogger`.
    """

    def __init__(
        self, log_dir: str | None = None, keep_checkpoints: bool = False, **options: Any
    ) -> None:
        self._keeps_checkpoints = keep_checkpoints
        self._output: Path | None = None
        self._saved: dict[Path, int] = {}
        self._last_step: int | None = None
        self.run: Run | None = (
            start(**_frameworks.start_options(options)) if _is_rank_zero() else None
        )

    def log(self, name: str, data: Any, step: int) -> None:
        self.log_dict({name: data}, step)

    def log_dict(self, payload: Mapping[str, Any], step: int) -> None:
        if self.run is None:
            return
        if self._last_step is None:
            _frameworks.rewind(self.run, step - 1)
        self._keep_new_checkpoint()
        self._last_step = step
        self.run.log(payload, step)

    @never_raising
    def log_config(self, config: Any) -> None:
        if self.run is None:
            return
        from omegaconf import OmegaConf

        self.run.log_params(config)
        self.run._log_data(
            OmegaConf.to_yaml(config).encode(),
            asset_options_json(name="torchtune_config.yaml", hides_secrets=True),
        )
        output = OmegaConf.select(config, "checkpointer.output_dir") or config.get("output_dir")
        if self._keeps_checkpoints and output:
            self._output = Path(output)
            self._saved = self._list_saved()

    def _list_saved(self) -> dict[Path, int]:
        folders = (
            []
            if self._output is None
            else [*self._output.glob("epoch_*"), *self._output.glob("step_*")]
        )
        # A rerun writes the same names again, so the time of writing tells them apart.
        return {
            folder: max((file.stat().st_mtime_ns for file in folder.iterdir()), default=0)
            for folder in folders
        }

    @never_raising
    def _keep_new_checkpoint(self) -> None:
        """Copies a checkpoint that is new since the last step, as torchtune announces none."""
        if self.run is None or self._output is None:
            return
        before, self._saved = self._saved, self._list_saved()
        new = [folder for folder, time in self._saved.items() if before.get(folder) != time]
        if new:
            parts = [max(new, key=self._saved.__getitem__), *self._output.glob("recipe_state")]
            _frameworks.keep_checkpoint(
                self.run, self._last_step or 0, [(one, one.name) for one in parts]
            )

    def close(self) -> None:
        if self.run is not None:
            self._keep_new_checkpoint()
            self.run.end()
