"""The class `Run`, which is Python's logging API.

Each method converts its arguments, with `_numbers`, `_configs` or `_images`, and calls the engine
through its base class (agent/python/run_binding.cpp). `_states` decides when and how a run ends."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from types import TracebackType
from typing import Any, Literal, SupportsFloat, SupportsIndex

from waypost import _native, _notebook
from waypost._configs import batches_of, json_of, parameters_of
from waypost._errors import never_raising, utf8
from waypost._numbers import epoch_of, number_of, split_metrics, step_of, whole_number_of
from waypost._reading import Checkpoint
from waypost._states import child_ends, ending
from waypost._states.exceptions import is_deliberate, traceback_of
from waypost._states.watch import note_log, runs, watches


def asset_options_json(**fields: Any) -> str:
    """Returns the fields of the engine's `AssetOptions` as JSON, without those that are None."""
    for name in ("step", "epoch"):
        fields[name] = step_of(fields.get(name))
    return json_of({name: value for name, value in fields.items() if value is not None})


def tags_of(tags: str | Iterable[Any]) -> list[str]:
    """Returns a list of tags. A single string is one tag."""
    return [utf8(str(tag)) for tag in ([tags] if isinstance(tags, str) else tags)]


class Run(_native.Run):
    """One process's handle on an experiment, which `waypost.start` returns.

    Any thread may call it, and so may a child process that inherited it or got it by pickle. Calls
    that log never raise and never wait for the network. On a local disk, what they log survives
    SIGKILL once they return. What is logged after `end` still joins the experiment.

    In `with waypost.start() as run:`, the run ends with the block, as `failed` if that raises."""

    rank: int
    """This process's rank in the experiment. Each rank has series of its own."""
    is_resumed: bool
    """Whether the store had the experiment before this launch."""
    _online: bool | None
    # The process that started the run. Only that process decides the run's state.
    _pid: int | None = None
    # Whether Waypost ended the run on the program's behalf.
    _is_ended_by_watch = False

    @never_raising
    def _log_converted(
        self, metrics: Any, step: Any, epoch: Any, context: Any, steps_restart: Any
    ) -> None:
        """The slow path, which `log` calls unless it was given only Python's own numbers."""
        numbers, texts = split_metrics(metrics)
        place = utf8(str(context or ""))
        self._log_numbers(
            numbers, texts, step_of(step), epoch_of(epoch), place, bool(steps_restart)
        )

    @never_raising
    def log_params(self, config: Any) -> None:
        """Logs parameters from a dict, a dataclass, an argparse namespace or an OmegaConf.

        Any other object gives its public attributes. Nested names are joined with dots."""
        for batch in batches_of(parameters_of(config)):
            self._log_params(batch, "", None, "")

    @never_raising
    def log_config(self, file: str | os.PathLike[str], parsed: Any = None) -> None:
        """Stores a config file with its secrets masked, so that `waypost repro` can restore it.

        `parsed` is what the program read from the file, and is logged as parameters."""
        if parsed is not None:
            self.log_params(parsed)
        label = asset_options_json(name=os.path.basename(file), hides_secrets=True)
        self._log_file(os.path.expanduser(file), label)

    @never_raising
    def log_other(self, name: str, value: Any) -> None:
        """Logs a fact about the run that is neither a metric nor a parameter."""
        self._log_other(utf8(str(name)), json_of(value, str(name)))

    @never_raising
    def alert(self, title: str, text: str = "") -> None:
        """Raises an alert, which `waypost alerts` reports. Each call is an alert of its own."""
        self._alert(utf8(str(title)), utf8(str(text)))

    @never_raising
    def hide_secret(self, value: str) -> None:
        """Masks a secret that Waypost cannot recognize by itself, in earlier records too.

        A value of under 8 bytes is ignored."""
        self._hide_secret(utf8(str(value)))

    @never_raising
    def set_name(self, name: str) -> None:
        """Names or renames the experiment."""
        self._set_name(utf8(str(name)))

    @never_raising
    def add_tags(self, tags: str | Iterable[str]) -> None:
        """Adds one tag, or several."""
        for tag in tags_of(tags):
            self._add_tag(tag)

    @never_raising
    def log_file(
        self,
        file: str | os.PathLike[str],
        name: str | None = None,
        step: SupportsIndex | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        """Copies a file into the store before it returns. `name` defaults to the file's own.

        A file that holds a secret is stored unchanged, and is not uploaded or bundled."""
        label = asset_options_json(
            name=name or os.path.basename(file), step=step, metadata=metadata
        )
        self._log_file(os.path.expanduser(file), label)

    @never_raising
    def log_image(
        self,
        image: Any,
        name: str | None = None,
        step: SupportsIndex | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        """Logs an image: a file, its bytes, a PIL image, a Matplotlib figure, an array or a tensor.

        An array or a tensor may have its channels first or last."""
        from waypost._images import image_file_of

        data, extension = image_file_of(image)
        name = name or (os.path.basename(image) if isinstance(image, str | Path) else "image")
        label = asset_options_json(
            name=name, step=step, type="image", extension=extension, metadata=metadata
        )
        if isinstance(image, str | Path):
            # The engine gets the path, so that its copy of a private file is private too.
            self._log_file(os.path.expanduser(image), label)
        else:
            self._log_data(data, label)

    @never_raising
    def log_text(
        self,
        text: str,
        name: str = "text",
        step: SupportsIndex | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        """Logs a sample of text, such as what the model wrote at this step."""
        label = asset_options_json(name=name, step=step, type="text-sample", metadata=metadata)
        self._log_data(utf8(str(text)).encode(), label)

    @contextlib.contextmanager
    def checkpoint(
        self,
        step: SupportsIndex,
        *,
        score: SupportsFloat | None = None,
        higher_is_better: bool | None = None,
        shards: int = 1,
    ) -> Iterator[Path]:
        """Saves a checkpoint, as in `with run.checkpoint(step) as folder:`.

        Write the state into the empty folder. The checkpoint counts only if the block completes,
        and older ones are then pruned.

        Args:
            step: The step after which the state is saved.
            score: How good the checkpoint is, such as its validation loss. The best one is never
                pruned.
            higher_is_better: The direction of `score`. Without it, both the lowest and the highest
                are kept.
            shards: How many ranks each save a folder for this step. The checkpoint counts once all
                of them have.

        Raises:
            DiskError: The checkpoint could not be written. The earlier ones are as they were.
        """
        best = None if score is None else number_of(score)
        direction = None if higher_is_better is None else bool(higher_is_better)
        pending = self._begin_checkpoint(whole_number_of(step), best, direction, shards)
        try:
            yield pending.path
        except BaseException:
            pending.close(False)
            raise
        pending.close(True)

    def resume(self) -> Checkpoint | None:
        """Returns the newest intact checkpoint, and rewinds to it.

        Rewinding hides what earlier launches logged after the checkpoint's step, once this launch
        gets past it. If no checkpoint was ever saved, this rewinds to the start and returns None.

        Raises:
            DamagedError: Checkpoints were saved, and none of them is intact here."""
        found = self._resume()
        return Checkpoint(*found) if found else None

    def rewind(self, step: SupportsIndex) -> None:
        """Hides what earlier launches logged after `step`, once this launch gets past it.

        Nothing is deleted. This is for code that keeps its own checkpoints, since `resume` rewinds
        by itself."""
        self._rewind(whole_number_of(step))

    def flush(self) -> bool:
        """Waits for the disk, and returns whether all that was logged would survive a power cut."""
        return self._flush()

    def end(
        self,
        state: Literal["finished", "failed", "preempted", "unknown"] | None = None,
        error: str = "",
    ) -> bool:
        """Ends the run, waits a while for the uploader, and returns whether all was stored.

        Without a state, Waypost works it out, and says `unknown` if it cannot tell whether the
        training was cut short. `error` says why the run failed. A run that is left open ends with
        its task, when a later run replaces it, or with the program."""
        return ending.end(self, state, utf8(error))

    def __enter__(self) -> Run:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None or is_deliberate(error):
            ending.end(self, None, "", is_certain=True)
        else:
            self.end("failed", traceback_of(error))

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the run's address, but not the API key, since a pickle may enter a checkpoint."""
        child_ends.follow()
        state = {"rank": self.rank, "is_resumed": self.is_resumed, "_online": self._online}
        return _copy_of_run, (self.key, self._attempt, self.store, state)

    def __repr__(self) -> str:
        return f"<waypost.Run {self.key} in {self.store}>"

    def _repr_html_(self) -> str:
        self._flush()
        return _notebook.table_of(self.key, self.store)

    def _report_next_log(self) -> None:
        """Has the next logging call notify the run's watch; see `_ReportingRun`."""
        self.__class__ = _ReportingRun

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        # The default argument outlives the modules, which Python takes apart at exit.
        if not is_finalizing() and (watch := watches.get(id(self))):
            watch.on_drop(self)


class _ReportedMethod:
    """A method of `Run` that first tells the run's watch that the run is logging."""

    def __set_name__(self, _owner: type, name: str) -> None:
        self._name = name

    def __get__(self, run: Run | None, _owner: type) -> Any:
        if run is not None and note_log(run):
            run.__class__ = Run
        return getattr(Run, self._name).__get__(run, Run)


class _ReportingRun(Run):
    """The class of a run whose watch waits to hear that it logs. The first call changes the class
    back, so all later ones go straight to the native method."""

    log = _ReportedMethod()
    _log_numbers = _ReportedMethod()


def _copy_of_run(key: str, attempt: str, store: str | Path, state: dict[str, Any]) -> Run:
    """Returns the run with this attempt if this process has it, and else a helper for it.

    Stored pickles refer to this function by its name."""
    if not isinstance(run := runs.get((key, attempt)), Run):
        options = {"key": key, "on_behalf_of": attempt, "online": state["_online"]}
        run = Run(json.dumps(options), store)
        vars(run).update(state)
        ending.watch(run)
    return run
