"""What the loggers for torchtune, Transformers and Lightning have in common."""

from __future__ import annotations

import contextlib
import inspect
import math
import os
import shutil
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import FrameType
from typing import Any

from waypost import _exit, _native
from waypost._errors import NotFoundError, reason_of, warn_once
from waypost._reading import Experiment
from waypost._run import Run
from waypost._starting import start

# What Comet's loggers call them, so that a config changes only its class.
_COMET_NAMES = {"experiment_key": "key", "experiment_name": "name", "project_name": "project"}


def is_lightning_evaluation_step() -> bool:
    """Lightning counts the batches that it validates and tests from 0 again after a resume."""
    frame: FrameType | None = sys._getframe(1)
    for _ in range(8):
        if frame is None or frame.f_code.co_name == "update_eval_step_metrics":
            return frame is not None
        frame = frame.f_back
    return False


def lightning_failure() -> str:
    """The error for `finalize("failed")`, which Lightning calls while it handles the exception."""
    error = sys.exc_info()[1]
    return _exit.traceback_of(error) if error else "Lightning reported a failure"


def start_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of `waypost.start` among those of a logger. Spare ones are named, once."""
    known = inspect.signature(start).parameters
    options = {_COMET_NAMES.get(name, name): v for name, v in given.items() if v is not None}
    if spare := sorted(options.keys() - known):
        warn_once(f"the logger has no use for {', '.join(spare)}")
    return {"remote": True, **{name: v for name, v in options.items() if name in known}}


def last_checkpoint(options: dict[str, Any], run: Run | None) -> Path | None:
    """Of the experiment that a start with these options joins. Where that cannot be known, it makes
    them join none, or training would start over in an experiment and set its points aside."""
    key = run.key if run else options.get("key") or _native.key_on_offer()
    key = key or os.fsdecode(_native.setting("comet", "experiment_key"))
    key, parent, step = _native.repetition() or (key, None, None)
    if not key:
        options["joins"] = False
        return None
    with contextlib.suppress(NotFoundError):
        if found := Experiment(key, options.get("store")).last_checkpoint():
            return found.path
    if parent is None or step is None:
        return None
    found = Experiment(parent, options.get("store")).last_checkpoint(step)
    return found.path if found else None


def rewind(run: Run, step: int) -> None:
    try:
        run.rewind(step)
    except Exception as error:
        warn_once(f"earlier points past step {step} are not set aside: {reason_of(error)}")


def keep_checkpoint(
    run: Run,
    step: int,
    sources: Iterable[tuple[Path, str]],
    score: float | None = None,
    higher_is_better: bool | None = None,
) -> None:
    """Copies each file or folder to its name in a checkpoint. The framework has its own copy, so a
    failure is no reason to stop training."""
    try:
        if score is None or not math.isfinite(score):
            score = higher_is_better = None
        with run.checkpoint(step, score=score, higher_is_better=higher_is_better) as folder:
            for source, name in sources:
                if source.is_dir():
                    shutil.copytree(source, folder / name, dirs_exist_ok=True)
                else:
                    shutil.copy(source, folder / name)
    except Exception as error:
        warn_once(f"the checkpoint at step {step} is not in the store: {reason_of(error)}")
