"""The experiment's methods for what Comet shows in panels: pictures, sound, text, charts and
tables.

Each encodes its input, with `waypost._rich` or `waypost._images`, and stores it as a file with the
type that Comet expects.
"""

from __future__ import annotations

import importlib
import io
import os
from collections.abc import Mapping
from typing import Any

from comet_ml._files import FileMethods, Metadata, is_path
from waypost import _rich
from waypost._arrays import is_sequence, listed
from waypost._errors import never_raising, utf8, warn_once
from waypost._images import array_of, image_file_of, png_of


def _warn_of_unused(method: str, **options: Any) -> None:
    """Warns once of each option that was given but has no effect in this layer."""
    for name, value in options.items():
        if value is not None:
            warn_once(f"{method}: {name} is not supported, and is ignored")


def _table_file(extension: str, rows: Any, headers: Any, options: dict[str, Any]) -> bytes:
    """Writes a data frame, or a list of rows, in the format that `extension` names."""
    if hasattr(rows, "to_csv"):
        writers = {"json": "to_json", "csv": "to_csv", "md": "to_markdown", "html": "to_html"}
        if extension not in writers:
            raise ValueError("a data frame's file name ends in .json, .csv, .md or .html")
        return utf8(str(getattr(rows, writers[extension])(**options))).encode()
    if extension not in ("csv", "tsv"):
        raise ValueError("a table's file name ends in .csv or .tsv")
    rows = [rows] if isinstance(rows, Mapping) else listed(rows)
    if any(isinstance(row, Mapping) for row in rows):
        raise TypeError("a table is a list of lists; for dicts, give pandas.DataFrame(rows)")
    if headers is True:
        width = len(rows[0]) if is_sequence(rows[0]) else 1
        headers = [f"column{number + 1}" for number in range(width)]
    lines = [headers, *rows] if headers else rows
    return _rich.delimited_file(lines, "," if extension == "csv" else "\t")


class MediaMethods(FileMethods):
    @never_raising
    def log_image(
        self,
        image_data: Any,
        name: str | None = None,
        overwrite: bool = False,
        image_format: str = "png",
        image_scale: float = 1.0,
        image_shape: tuple[int, int] | None = None,
        image_colormap: str | None = None,
        image_minmax: tuple[float, float] | None = None,
        image_channels: str = "last",
        copy_to_tmp: bool = True,
        step: Any = None,
        annotations: Any = None,
        metadata: Metadata = None,
    ) -> None:
        _warn_of_unused(
            "log_image",
            image_colormap=image_colormap,
            image_scale=None if image_scale == 1 else image_scale,
        )
        if hasattr(image_data, "shape") or isinstance(image_data, list | tuple):
            pixels = array_of(image_data)
            if image_shape is not None and pixels.ndim == 1:
                pixels = pixels.reshape(*image_shape, -1)
            if image_channels == "first" and pixels.ndim == 3:
                pixels = pixels.transpose(1, 2, 0)
            data, extension = png_of(pixels, image_minmax), "png"
        else:
            data, extension = image_file_of(image_data, image_format.lower())
        if annotations is not None:
            metadata = {**(metadata or {}), "annotations": annotations}
        name = name or (os.path.basename(image_data) if is_path(image_data) else "image")
        fields = {"extension": extension, "overwrite": bool(overwrite), "metadata": metadata}
        self._keep_file(io.BytesIO(data), name, step, type="image", **fields)

    @never_raising
    def log_figure(
        self,
        figure_name: str | None = None,
        figure: Any = None,
        overwrite: bool = False,
        step: Any = None,
        metadata: Metadata = None,
        format: str = "auto",
    ) -> None:
        kind = "svg" if format == "auto" else format
        figure = importlib.import_module("matplotlib.pyplot") if figure is None else figure
        if hasattr(figure, "to_plotly_json"):
            figure = figure.to_image(format=kind)
        elif not hasattr(figure, "savefig"):
            figure = figure.get_figure()
        self.log_image(
            figure, figure_name or "Figure", overwrite, kind, step=step, metadata=metadata
        )

    @never_raising
    def log_audio(
        self,
        audio_data: Any,
        sample_rate: int | None = None,
        normalize_data: str = "PCM_16_BIT",
        file_name: str | None = None,
        metadata: Metadata = None,
        overwrite: bool = False,
        copy_to_tmp: bool = True,
        step: Any = None,
    ) -> None:
        fields: dict[str, Any] = {
            "type": "audio",
            "overwrite": bool(overwrite),
            "metadata": metadata,
        }
        if is_path(audio_data) or hasattr(audio_data, "read"):
            self._keep_file(audio_data, file_name, step, **fields)
            return
        sound = io.BytesIO(_rich.wav_file(audio_data, sample_rate, normalize_data != "NONE"))
        self._keep_file(sound, file_name or "audio.wav", step, extension="wav", **fields)

    @never_raising
    def log_video(
        self,
        file: Any,
        name: str | None = None,
        overwrite: bool = False,
        format: str | None = None,
        step: Any = None,
        epoch: Any = None,
        metadata: Metadata = None,
    ) -> None:
        self.set_epoch(epoch)
        whole_epoch = None if self.curr_epoch is None else int(self.curr_epoch)
        fields = {"extension": format, "overwrite": bool(overwrite), "metadata": metadata}
        self._keep_file(file, name, step, type="video", epoch=whole_epoch, **fields)

    @never_raising
    def log_text(self, text: Any, step: Any = None, metadata: Metadata = None) -> None:
        self._keep_data(
            text, "auto-generated-in-the-backend", step, type="text-sample", metadata=metadata
        )

    @never_raising
    def log_curve(
        self,
        name: str,
        x: Any,
        y: Any,
        overwrite: bool = False,
        step: Any = None,
        metadata: Metadata = None,
    ) -> None:
        curve = _rich.curve_file(x, y, name)
        self._keep_data(
            curve, name, step, type="curve", overwrite=bool(overwrite), metadata=metadata
        )

    @never_raising
    def log_histogram_3d(
        self,
        values: Any,
        name: str | None = None,
        step: Any = None,
        epoch: Any = None,
        metadata: Metadata = None,
        **bins: float,
    ) -> None:
        histogram = _rich.histogram_of(values, **bins).file()
        self._keep_data(
            histogram,
            name or "histogram_3d.json",
            step,
            epoch,
            type="histogram3d",
            metadata=metadata,
        )

    @never_raising
    def log_confusion_matrix(
        self,
        y_true: Any = None,
        y_predicted: Any = None,
        matrix: Any = None,
        labels: Any = None,
        title: str = "Confusion Matrix",
        row_label: str = "Actual Category",
        column_label: str = "Predicted Category",
        max_examples_per_cell: int = 25,
        max_categories: int = 25,
        winner_function: Any = None,
        index_to_example_function: Any = None,
        cache: bool = True,
        file_name: str = "confusion-matrix.json",
        overwrite: bool = False,
        step: Any = None,
        epoch: Any = None,
        images: Any = None,
        selected: Any = None,
        images_annotations: Any = None,
        metadata: Metadata = None,
        **_options: Any,
    ) -> None:
        _warn_of_unused(
            "log_confusion_matrix",
            images=images,
            index_to_example_function=index_to_example_function,
        )
        if matrix is None and winner_function is not None:
            y_true, y_predicted = (winner_function(array_of(one)) for one in (y_true, y_predicted))
        chart = _rich.confusion_file(
            y_true,
            y_predicted,
            matrix,
            labels,
            title=str(title),
            row_label=str(row_label),
            column_label=str(column_label),
            examples_max=int(max_examples_per_cell),
            classes_max=int(max_categories),
            selected=None if selected is None else [int(one) for one in listed(selected)],
        )
        self._keep_data(
            chart,
            file_name,
            step,
            epoch,
            type="confusion-matrix",
            overwrite=bool(overwrite),
            metadata=metadata,
        )

    @never_raising
    def log_table(
        self, filename: Any, tabular_data: Any = None, headers: Any = False, **format_kwargs: Any
    ) -> None:
        if tabular_data is None:
            self._keep_file(filename)
            return
        extension = os.path.splitext(filename)[1][1:].lower()
        table = _table_file(extension, tabular_data, headers, format_kwargs)
        is_frame = hasattr(tabular_data, "to_csv") and extension == "json"
        self._keep_file(io.BytesIO(table), filename, type="dataframe" if is_frame else None)

    @never_raising
    def log_dataframe_profile(
        self,
        dataframe: Any,
        name: str = "dataframe",
        minimal: bool = False,
        log_raw_dataframe: bool = True,
        dataframe_format: str = "json",
        **format_kwargs: Any,
    ) -> None:
        if log_raw_dataframe:
            self.log_table(f"{name}.{dataframe_format}", dataframe, **format_kwargs)
        report = importlib.import_module("ydata_profiling").ProfileReport(
            dataframe, minimal=minimal
        )
        self._keep_file(
            io.StringIO(report.to_html()), f"{name}-profile.html", type="dataframe-profile"
        )
