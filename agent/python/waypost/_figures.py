"""Draws the lines of `waypost plot --json` with Matplotlib, for `waypost.plot` and `plot -o`.

The command runs this file as a script, with a Python that need not have Waypost. So it imports
nothing of the package:
    _figures.py DATA FIGURE pdf|svg|png
"""

from __future__ import annotations

import itertools
import json
import math
import sys
import textwrap
from pathlib import Path
from typing import Any

Line = dict[str, Any]

NEEDS_MATPLOTLIB = "a figure needs Matplotlib; install it with `pip install matplotlib`"
# Okabe and Ito's colours, which most readers with a colour vision deficiency can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
_DASHES = ("solid", "dashed", "dashdot")
_PANEL_INCHES = (3.4, 2.4)
_STYLE = {
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
    "text.usetex": False,
}
# Many journals refuse the Type 3 fonts that Matplotlib embeds by default.
_SAVING_STYLE = {"pdf.fonttype": 42, "savefig.dpi": 300}


def _plain(text: str) -> str:
    """Returns text that Matplotlib neither takes for a formula nor writes as invalid XML."""
    shown = "".join(one if one.isprintable() else ascii(one)[1:-1] for one in text)
    return shown.replace("$", r"\$")


def _numbers(values: list[float | None]) -> list[float]:
    return [math.nan if one is None else one for one in values]


def _positions(line: Line) -> tuple[str, list[float]]:
    """Returns the name of the line's axis, and its positions there."""
    if "x" in line:
        name = line["x_name"]
        return "running time (s)" if name == "time" else name.removeprefix("metric:"), line["x"]
    if "time" in line:
        return "time (s)", [(one - line["created"]) / 1000 for one in line["time"]]
    if "epoch" in line:
        return "epoch", line["epoch"]
    return "step" if line["has_steps"] else "point", line["step"]


def _legend_text(line: Line) -> str:
    notes = [f"n={line['count']}"] if len(line.get("keys", ())) > 1 else []
    if line["diverged"]:
        notes.append(f"{line['diverged']} diverged" if notes else "diverged")
    return _plain(line["label"]) + (f" ({', '.join(notes)})" if notes else "")


def _draw_line(axes: Any, line: Line, style: dict[str, Any]) -> Any:
    """Where some of a group's runs have ended or not begun, its line is dotted."""
    x, values = _positions(line)[1], _numbers(line["value"])
    runs = line.get("runs", [1] * len(x))
    is_whole = [count == max(runs) for count in runs]
    whole = [value if kept else math.nan for value, kept in zip(values, is_whole, strict=True)]
    marker = "o" if sum(is_whole) == 1 else ""
    (drawn,) = axes.plot(x, whole, linewidth=1.2, marker=marker, markersize=3, **style)
    drawn.set_label(_legend_text(line))
    if not all(is_whole):
        axes.plot(x, values, linewidth=0.9, linestyle="dotted", color=style["color"])
    if line.get("low") != line.get("high"):
        low, high = _numbers(line["low"]), _numbers(line["high"])
        axes.fill_between(x, low, high, color=style["color"], alpha=0.18, linewidth=0)
    return drawn


def _draw_bars(axes: Any, lines: list[Line], styles: dict[str, dict[str, Any]]) -> None:
    for row, line in enumerate(lines):
        (value,) = _numbers(line["value"] or [None])
        low, high = _numbers([line.get(end, [value])[0] for end in ("low", "high")])
        errors = [[value - low], [high - value]] if low < high else None
        axes.barh(row, value, xerr=errors, capsize=2, color=styles[line["label"]]["color"])
    axes.set_yticks(range(len(lines)), [textwrap.fill(_legend_text(one), 24) for one in lines])
    axes.set_ylim(len(lines) - 0.5, -0.5)
    axes.grid(axis="y", visible=False)


def _draw_panel(
    axes: Any, lines: list[Line], styles: dict[str, dict[str, Any]], log: bool
) -> dict[str, Any]:
    """Draws one metric, and returns the lines that belong into the legend, by their text."""
    metric = _plain(lines[0]["metric"])
    if all(len(line["value"]) <= 1 for line in lines):
        _draw_bars(axes, lines, styles)
        axes.set(xlabel=metric, xscale="log" if log else "linear")
        return {}
    if {"step", "epoch"} <= {_positions(line)[0] for line in lines}:
        raise ValueError(f"some runs have {metric} only by epoch; choose the x axis 'epoch'")
    axes.set(xlabel=_plain(_positions(lines[0])[0]), ylabel=metric)
    axes.set_yscale("log" if log else "linear")
    drawn = {}
    for line in sorted(lines, key=lambda one: bool(one["shown"])):
        if line["shown"]:
            axes.update_datalim([(0, value) for value in line["shown"]], updatex=False)
            axes.autoscale_view()
            axes.set_ylim(axes.get_ylim())
        drawn[line["label"]] = _draw_line(axes, line, styles[line["label"]])
    return {_legend_text(line): drawn[line["label"]] for line in lines}


def figure_of(lines: list[Line], log: bool, y_min: float | None, y_max: float | None) -> Any:
    """Returns a figure with a panel for each metric, each as wide as a paper's column."""
    try:
        import matplotlib as mpl
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ImportError(NEEDS_MATPLOTLIB) from error

    looks = itertools.cycle(itertools.product(_DASHES, _COLOURS))
    labels = dict.fromkeys(line["label"] for line in lines)
    styles = {
        label: {"linestyle": dash, "color": colour}
        for label, (dash, colour) in zip(labels, looks, strict=False)
    }
    metrics = list(dict.fromkeys(line["metric"] for line in lines))
    columns = min(len(metrics), 2)
    rows = math.ceil(len(metrics) / columns)
    width = _PANEL_INCHES[0] * columns
    # A character of the legend takes about a sixteenth of an inch, and its line half an inch.
    entry_inches = 0.5 + max(len(_legend_text(line)) for line in lines) / 16
    legend_columns = max(1, min(len(labels), int(width / entry_inches)))
    height = _PANEL_INCHES[1] * rows + 0.17 * math.ceil(len(labels) / legend_columns)
    with mpl.rc_context(_STYLE):
        figure: Any = Figure(figsize=(max(width, entry_inches), height), layout="constrained")
        legend: dict[str, Any] = {}
        for index, metric in enumerate(metrics, 1):
            axes = figure.add_subplot(rows, columns, index)
            drawn = _draw_panel(
                axes, [one for one in lines if one["metric"] == metric], styles, log
            )
            if y_min is not None or y_max is not None:
                (axes.set_ylim if drawn else axes.set_xlim)(y_min, y_max)
            legend |= drawn
        if legend:
            # Matplotlib leaves out an entry whose text begins with an underscore.
            texts = [" " + text if text.startswith("_") else text for text in legend]
            figure.legend(legend.values(), texts, loc="outside lower center", ncols=legend_columns)
    figure.savefig = mpl.rc_context(_SAVING_STYLE)(figure.savefig)
    return figure


def _main(data: str, target: str, kind: str) -> None:
    try:
        figure = figure_of(**json.loads(Path(data).read_bytes()))
    except ImportError as error:
        sys.exit(f"waypost: {error}, for {sys.executable}")
    except ValueError as error:
        sys.exit(f"waypost: {error}")
    figure.savefig(target, format=kind)


if __name__ == "__main__":
    _main(*sys.argv[1:])
