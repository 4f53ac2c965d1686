"""What the loggers for torchtune, Transformers and Lightning have in common.

To support another framework, add a module like `torchtune`, which is the smallest, and do not
import it from `__init__`. `_other_ranks` covers the ranks on which a logger has no run."""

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

from waypost import _native
from waypost._errors import NotFoundError, reason_of, warn_once
from waypost._reading import Experiment
from waypost._run import Run
from waypost._starting import start
from waypost._states.exceptions import traceback_of

# The names that Comet's loggers use, so that a config needs to change only the logger's class.
_COMET_NAMES = {"experiment_key": "key", "experiment_name": "name", "project_name": "project"}


def is_lightning_evaluation_step() -> bool:
    """Whether Lightning is logging a validation or test batch, as the call stack shows.

    Lightning counts those batches from 0 again after a resume, so their steps must not rewind."""
    frame: FrameType | None = sys._getframe(1)
    for _ in range(8):
        if frame is None or frame.f_code.co_name == "update_eval_step_metrics":
            return frame is not None
        frame = frame.f_back
    return False


def lightning_failure() -> str:
    """Returns the exception that Lightning is handling when it calls `finalize("failed")`."""
    error = sys.exc_info()[1]
    return traceback_of(error) if error else "Lightning reported a failure"


def start_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Picks the arguments of `waypost.start` from a logger's, and warns once of the others."""
    known = inspect.signature(start).parameters
    options = {_COMET_NAMES.get(name, name): v for name, v in given.items() if v is not None}
    if spare := sorted(options.keys() - known):
        warn_once(f"the logger ignores the arguments {', '.join(spare)}")
    return {"remote": True, **{name: v for name, v in options.items() if name in known}}


def last_checkpoint(options: dict[str, Any], run: Run | None) -> Path | None:
    """Returns the newest intact checkpoint of the experiment that these options would start.

    If that experiment cannot be known in advance, this sets `options["joins"]` to False. Training
    would otherwise start over inside an existing experiment, and set its points aside."""
    key = run.key if run else options.get("key") or _native.resumable_key()
    key = key or os.fsdecode(_native.setting("comet", "experiment_key"))
    key, parent, step = _native.repro_context() or (key, None, None)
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
    """Rewinds the run. A failure is only a warning, since the framework has already resumed."""
    try:
        run.rewind(step)
    except Exception as error:
        warn_once(f"earlier points past step {step} could not be hidden: {reason_of(error)}")


def keep_checkpoint(
    run: Run,
    step: int,
    sources: Iterable[tuple[Path, str]],
    score: float | None = None,
    higher_is_better: bool | None = None,
) -> None:
    """Copies each source file or folder into a new checkpoint, under the name that is paired with
    it.

    A failure is only a warning, since the framework has its own copy."""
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
