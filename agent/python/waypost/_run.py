"""The class `Run`, which is Python's logging API.

Each method converts its arguments, with `_numbers`, `_configs`, `_images` or `_rich`, and calls the
engine through its base class (agent/python/run_binding.cpp). `_states` decides when and how a run
ends."""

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
from waypost._artifacts import Artifact, artifact_of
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
    # The step that this launch goes on from, for an optimizer that does not count its own steps.
    _rewound_to = 0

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

        An array or a tensor may have its channels first or last. One with four dimensions is a
        batch, whose images are all logged under the name."""
        from waypost._images import image_file_of

        if len(getattr(image, "shape", ())) == 4:
            for one in image:
                self.log_image(one, name, step, metadata=metadata)
            return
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

    def _log_chart(
        self, file: bytes, kind: str, name: str, step: Any, metadata: Any = None
    ) -> None:
        label = asset_options_json(
            name=str(name), step=step, type=kind, extension="json", metadata=metadata
        )
        self._log_data(file, label)

    @never_raising
    def log_histogram(
        self,
        values: Any,
        name: str = "histogram",
        step: SupportsIndex | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        """Logs how the numbers of a list, an array or a tensor are distributed, without NaN."""
        from waypost._rich import histogram_of

        self._log_chart(histogram_of(values).file(), "histogram3d", name, step, metadata)

    @never_raising
    def log_curve(
        self,
        x: Any,
        y: Any,
        name: str = "curve",
        step: SupportsIndex | None = None,
        *,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        """Logs a whole curve, such as a ROC curve. A point that is not finite is left out."""
        from waypost._rich import curve_file

        if isinstance(x, str):
            raise TypeError("the name comes last, as in log_curve(x, y, name)")
        self._log_chart(curve_file(x, y, name), "curve", name, step, metadata)

    @never_raising
    def log_confusion_matrix(
        self,
        actual: Any = None,
        predicted: Any = None,
        name: str = "confusion-matrix",
        step: SupportsIndex | None = None,
        *,
        labels: Iterable[Any] | None = None,
        matrix: Any = None,
        classes_max: int = 100,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        """Logs how often each class was taken for each other.

        Args:
            actual: Each example's true class, as a number from 0, a name, or a one-hot row.
            predicted: The same for the model's answers, which may also be rows of scores or logits.
            labels: The names of the classes, in the order of their numbers. Classes that do not
                count from 0, such as -1 and 1, must be listed here.
            matrix: The counts, with a row for each actual class, in place of the examples.
            classes_max: Of more classes than this, those with the most errors are kept.
        """
        from waypost._rich import confusion_file, require_true_classes

        require_true_classes(actual)
        shown = max(0, whole_number_of(classes_max))
        file = confusion_file(actual, predicted, matrix, labels, title=str(name), classes_max=shown)
        self._log_chart(file, "confusion-matrix", name, step, metadata)

    @never_raising
    def log_table(
        self,
        table: Any,
        name: str = "table",
        step: SupportsIndex | None = None,
        *,
        columns: Iterable[str] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        """Logs a table as the file `NAME.csv`.

        Args:
            table: A data frame, a dict of columns, an array, or rows that are lists or dicts.
            columns: The names of the columns or, if the table has names, those to keep.
        """
        from waypost._rich import table_file

        if isinstance(table, str | os.PathLike):
            raise TypeError("the rows come first, as in log_table(rows, name); or call log_file")
        file_name = f"{str(name).removesuffix('.csv')}.csv"
        label = asset_options_json(name=file_name, step=step, metadata=metadata)
        self._log_data(table_file(table, columns), label)

    def _log_media(self, media: Any, encode: Callable[[], bytes], **fields: Any) -> None:
        """Logs a path, an open file or a file's bytes as they are, and else `encode()`."""
        from waypost._images import content_of
        from waypost._rich import extension_of

        if isinstance(media, str | os.PathLike):
            self._log_file(os.path.expanduser(media), asset_options_json(**fields))
            return
        if hasattr(media, "read"):
            # A buffer that has just been written stands at its end.
            if getattr(media, "seekable", bool)():
                media.seek(0)
            media = content_of(media)
        data = bytes(media) if isinstance(media, bytes | bytearray) else encode()
        fields["name"] = fields["name"] or fields["type"]
        self._log_data(data, asset_options_json(extension=extension_of(data), **fields))

    @never_raising
    def log_audio(
        self,
        audio: Any,
        name: str | None = None,
        step: SupportsIndex | None = None,
        *,
        sample_rate: SupportsIndex | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        """Logs sound: a file, its bytes, or samples, which need a `sample_rate`.

        Samples are floats from -1 to 1, or integers of 16 bits, with the channels first or last."""
        from waypost._rich import wav_file

        fields = {"type": "audio", "name": name, "step": step, "metadata": metadata}
        self._log_media(audio, lambda: wav_file(audio, sample_rate), **fields)

    @never_raising
    def log_video(
        self,
        video: Any,
        name: str | None = None,
        step: SupportsIndex | None = None,
        *,
        fps: float = 10,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        """Logs a video: a file, its bytes, or frames, each of which is an array or a tensor.

        Frames need Pillow, and become a GIF that shows `fps` of them in a second."""
        from waypost._rich import gif_file

        fields = {"type": "video", "name": name, "step": step, "metadata": metadata}
        self._log_media(video, lambda: gif_file(video, number_of(fps)), **fields)

    @never_raising
    def log_html(self, html: Any, *, replace: bool = False) -> None:
        """Adds to the experiment's page of HTML or, with `replace`, starts the page again.

        `html` is text, or an object that a notebook shows as HTML, such as a data frame."""
        text = html._repr_html_() if hasattr(html, "_repr_html_") else html
        text = text.decode() if isinstance(text, bytes) else text
        if not isinstance(text, str):
            raise TypeError(f"give HTML as text, not a {type(html).__name__}")
        self._log_html(utf8(text), bool(replace))

    @never_raising
    def watch(self, model: Any, every: SupportsIndex = 500, *, name: str | None = None) -> None:
        """Logs histograms and norms of a PyTorch model's weights and gradients, until the run ends.

        They are logged by rank 0, at the first step of the model's optimizer and then at intervals.

        Args:
            every: The number of the optimizer's steps between two reports. 0 stops watching.
            name: Goes before the names of the parameters, to tell several models apart.
        """
        from waypost._model_watch import watch

        watch(self, model, whole_number_of(every), None if name is None else str(name))

    @never_raising
    def log_weights(
        self, model: Any, step: SupportsIndex | None = None, *, name: str | None = None
    ) -> None:
        """Logs once what `watch` logs, for a loop that has no `torch.optim` optimizer.

        Call it after the backward pass, and before the gradients are cleared."""
        from waypost._weights import Measurements, trained_parameters, unwrapped

        parameters = trained_parameters(unwrapped(model), str(name or "")).items()
        if not parameters:
            raise ValueError("the model has no parameter that is trained; call log_histogram")
        measured = Measurements()
        measured.add_weights(parameters)
        measured.add_gradients(parameters)
        measured.log(self, step_of(step), steps_restart=False)

    def log_artifact(
        self,
        path: str | os.PathLike[str],
        name: str | None = None,
        type: str | None = None,
        aliases: str | Iterable[str] = (),
        metadata: Mapping[str, Any] | None = None,
        *,
        reference: bool = False,
    ) -> Artifact | None:
        """Copies a file or a folder into the store, as a version of a dataset or a model.

        It returns once the version is durable. If that fails, it warns and returns None.

        Args:
            name: Letters, digits, dots, dashes and underscores. The default is the path's own name.
            type: A `model` is registered as one on a server. The default is the type that the name
                has had, and else `dataset`.
            aliases: These now mean this version, and so does `latest`.
            metadata: Anything to keep with the version.
            reference: Whether to record only the path and the hashes, and to copy nothing.
        """
        made: list[Artifact] = []

        @never_raising
        def log_artifact() -> None:
            labels = {"name": name or "", "type": type or "", "aliases": tags_of(aliases)}
            options = json_of({**labels, "metadata": metadata, "reference": bool(reference)})
            if fields := self._log_artifact(os.path.expanduser(path), options):
                made.append(artifact_of(fields))

        log_artifact()
        return made[0] if made else None

    def use_artifact(self, reference: str | Artifact) -> Artifact:
        """Returns the version that `NAME`, `NAME:ALIAS` or a digest means, and records its use.

        Raises:
            NotFoundError: The store has no such version.
            DamagedError: Its files are absent or have changed.
        """
        if isinstance(reference, Artifact):
            reference = f"{reference.name}:{reference.digest}"
        return artifact_of(self._use_artifact(utf8(str(reference))))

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
            if watching := sys.modules.get("waypost._model_watch"):
                watching.note_checkpoint(self, whole_number_of(step))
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
        self._rewound_to = found[0] if found else 0
        return Checkpoint(*found) if found else None

    def rewind(self, step: SupportsIndex) -> None:
        """Hides what earlier launches logged after `step`, once this launch gets past it.

        Nothing is deleted. This is for code that keeps its own checkpoints, since `resume` rewinds
        by itself."""
        self._rewind(whole_number_of(step))
        self._rewound_to = max(0, whole_number_of(step))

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
