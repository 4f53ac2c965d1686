"""A logger for Lightning, under either of its package names.

    logger = WaypostLogger(project="lm", key=key, keep_checkpoints=True)
    Trainer(logger=logger).fit(model, ckpt_path=logger.last_checkpoint())

What it shares with the other frameworks' loggers is in `_frameworks`."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from waypost import _frameworks, _other_ranks
from waypost._run import Run
from waypost._starting import start
from waypost._states import ending

# Lightning has two names, whose classes do not mix, so this follows the program's choice.
if (
    TYPE_CHECKING
    or "lightning" in sys.modules
    or ("pytorch_lightning" not in sys.modules and importlib.util.find_spec("lightning"))
):
    from lightning.pytorch.loggers import Logger
    from lightning.pytorch.utilities import rank_zero_only
else:
    from pytorch_lightning.loggers import Logger
    from pytorch_lightning.utilities import rank_zero_only

_CHECKPOINT_NAME = "model.ckpt"


class _Saved(NamedTuple):
    """A checkpoint that Lightning has saved. `is_whole` is false if it has only the weights."""

    step: int
    path: Path
    score: float | None
    is_whole: bool


class WaypostLogger(Logger):
    """Logs what Lightning's `Trainer` reports, on rank 0.

    After a resume, it hides what was logged past the first step of `fit`. The run ends with the
    program, so that a later `test` joins it, or when Lightning reports a failure on any rank.

    Args:
        keep_checkpoints: Copies what `ModelCheckpoint` saves into the store, with its score.
        save_dir: Where Lightning keeps its own checkpoints. The default is the trainer's root
            folder.
        options: Any arguments of `waypost.start`.
    """

    def __init__(
        self, keep_checkpoints: bool = False, save_dir: str | None = None, **options: Any
    ) -> None:
        super().__init__()
        self._keeps_checkpoints = keep_checkpoints
        self._save_dir = save_dir
        self._options = _frameworks.start_options(options)
        self._run: Run | None = None
        self._trainer: Any = None
        self._has_rewound = False
        self._kept: _Saved | None = None
        self._other_rank: _other_ranks.OtherRank | None = None
        self._has_failed = False
        self._params_after_failure: Any = None

    @property
    def experiment(self) -> Run | None:
        """The run, which starts on first use. It is None on every rank but 0."""
        if self._run is None and rank_zero_only.rank == 0:
            self._run = start(**self._options)
        elif self._other_rank is None and rank_zero_only.rank != 0:
            self._other_rank = _other_ranks.OtherRank(self._options)
        return self._run

    @property
    def name(self) -> str:
        return str(self._options.get("project", "waypost"))

    @property
    def version(self) -> str | None:
        run = self.experiment
        return run.key if run else self._options.get("key")

    @property
    def save_dir(self) -> str | None:
        return self._save_dir

    def last_checkpoint(self) -> Path | None:
        """Returns the store's newest intact checkpoint, for `ckpt_path`. Any rank may call it."""
        folder = _frameworks.last_checkpoint(self._options, self._run)
        return folder / _CHECKPOINT_NAME if folder else None

    def log_graph(self, model: Any, input_array: Any = None) -> None:
        """Remembers the trainer, since this is the only call that gives a logger access to it."""
        self._trainer = getattr(model, "_trainer", None)
        if self._has_failed and self._trainer is not None and self._trainer.state.fn == "fit":
            self._start_again()
        if run := self.experiment:
            _other_ranks.announce(run)

    def _start_again(self) -> None:
        """Starts a run for the `fit` after a failed one. With a checkpoint or a key, it resumes."""
        self._has_failed = self._has_rewound = False
        self._kept = None
        if self._run is not None:
            resumes = self._trainer.ckpt_path or self._options.get("key")
            place = {"key": self._run.key, "mode": "get_or_create"} if resumes else {}
            self._run = start(**{**self._options, **place})
            if self._params_after_failure is not None:
                self._run.log_params(self._params_after_failure)

    def log_hyperparams(self, params: Any, *_arguments: Any, **_options: Any) -> None:
        # Lightning logs the parameters before `log_graph` shows which run they belong to.
        if self._has_failed:
            self._params_after_failure = params
        elif run := self.experiment:
            run.log_params(params)

    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        if not (run := self.experiment):
            return
        # Steps that are not the trainer's own say nothing about how far training has come.
        restarts = _frameworks.is_lightning_evaluation_step()
        if self._trainer is not None and step is not None:
            restarts |= step != self._trainer.fit_loop.epoch_loop._batches_that_stepped
            if not restarts and not self._has_rewound and self._trainer.state.fn == "fit":
                self._has_rewound = True
                _frameworks.rewind(run, step)
        numbers = {name: value for name, value in metrics.items() if name != "epoch"}
        run.log(numbers, step, epoch=metrics.get("epoch"), steps_restart=restarts)

    def after_save_checkpoint(self, checkpoint_callback: Any) -> None:
        if not self._keeps_checkpoints or self._trainer is None or not (run := self.experiment):
            return
        path = checkpoint_callback._last_checkpoint_saved
        scorer = self._scoring_callback()
        score = scorer.best_k_models.get(path) if scorer else None
        saved = _Saved(
            self._trainer.global_step,
            Path(path),
            None if score is None else float(score),
            not checkpoint_callback.save_weights_only,
        )
        # Several callbacks may save one step. It is copied again only if that adds something.
        if (kept := self._kept) and kept.step == saved.step:
            if kept.is_whole or not saved.is_whole:
                saved = kept._replace(score=saved.score)
            if kept.score is not None:
                saved = saved._replace(score=kept.score)
        if saved != kept:
            self._kept = saved
            sources = [(saved.path, _CHECKPOINT_NAME)]
            direction = scorer.mode == "max" if scorer else None
            _frameworks.keep_checkpoint(run, saved.step, sources, saved.score, direction)

    def _scoring_callback(self) -> Any:
        """Returns the first checkpoint callback that monitors a metric, and not just the step."""
        for callback in self._trainer.checkpoint_callbacks:
            if getattr(callback, "monitor", None) not in (None, "step", "global_step", "epoch"):
                return callback
        return None

    def _has_run_all_steps(self) -> bool:
        trainer = self._trainer
        if trainer is None or trainer.should_stop:
            return False
        return bool(
            0 < trainer.max_steps <= trainer.global_step
            or 0 < (trainer.max_epochs or 0) <= trainer.current_epoch
        )

    def finalize(self, status: str) -> None:
        # Lightning answers SIGTERM with status 0, and says "finished" as it requeues a Slurm job.
        is_requeue = sys._getframe(1).f_code.co_name == "_slurm_sigusr_handler_fn"
        if is_requeue or getattr(self._trainer, "received_sigterm", False):
            state, error = "preempted", ""
        elif status == "failed":
            state, error = "failed", _frameworks.lightning_failure()
        else:
            ending.set_objection(self._run or self._other_rank, "", self._has_run_all_steps())
            if self._other_rank is not None:
                self._other_rank.find_experiment()
            if self._run is not None:
                self._run.flush()
            return
        self._has_failed = state == "failed" and self._run is not None
        if target := self._run or self._other_rank:
            self._other_rank = None
            ending.end(target, state, error)

    def __getstate__(self) -> dict[str, Any]:
        """Leaves the run out, so that a spawned rank starts its own with the same key."""
        run = self.experiment
        place = {"key": run.key, "store": run.store, "mode": "get_or_create"} if run else {}
        return {
            **vars(self),
            "_run": None,
            "_trainer": None,
            "_other_rank": None,
            "_has_failed": False,
            "_options": {**self._options, **place},
        }
