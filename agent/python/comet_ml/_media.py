"""The experiment's methods for what Comet shows in panels: pictures, sound, text, charts and
tables.

Each encodes its input, with `_formats` or `waypost._images`, and stores it as a file with the type
that Comet expects.
"""

from __future__ import annotations

import importlib
import io
import os
from typing import Any

from comet_ml import _formats
from comet_ml._files import FileMethods, Metadata, is_path
from waypost._errors import never_raising, warn_once
from waypost._images import array_of, image_file_of, png_of


def _warn_of_unused(method: str, **options: Any) -> None:
    """Warns once of each option that was given but has no effect in this layer."""
    for name, value in options.items():
        if value is not None:
            warn_once(f"{method}: {name} is not supported, and is ignored")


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
        sound = io.BytesIO(_formats.wav_of(audio_data, sample_rate, normalize_data != "NONE"))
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
        xs, ys = _formats.listed(x), _formats.listed(y)
        if len(xs) != len(ys):
            raise ValueError(f"the curve {name!r} has {len(xs)} x and {len(ys)} y")
        curve = {"x": xs, "y": ys, "name": name}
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
        histogram = _formats.histogram_of(values, **bins)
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
        names = [] if labels is None else [str(label) for label in _formats.listed(labels)]
        cells = []
        if matrix is None:
            cells = _formats.confusion_cells(y_true, y_predicted, len(names), winner_function)
            matrix = [[len(cell) for cell in row] for row in cells]
        counts = [_formats.listed(row) for row in _formats.listed(matrix)]
        names += [str(number) for number in range(len(names), len(counts))]
        shown = _formats.most_confused(counts, max_categories) if selected is None else selected
        samples = [
            [cells[row][column][:max_examples_per_cell] or None for column in shown]
            for row in shown
            if cells
        ]
        chart = {
            "version": 1,
            "title": title,
            "labels": [names[one] for one in shown],
            "matrix": [[counts[row][column] for column in shown] for row in shown],
            "rowLabel": row_label,
            "columnLabel": column_label,
            "maxSamplesPerCell": max_examples_per_cell,
            "sampleMatrix": samples if cells else None,
            "type": "integer" if cells else None,
        }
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
        table = _formats.table_of(extension, tabular_data, headers, format_kwargs)
        is_frame = hasattr(tabular_data, "to_csv") and extension == "json"
        self._keep_file(io.StringIO(table), filename, type="dataframe" if is_frame else None)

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
