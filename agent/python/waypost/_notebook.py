"""Supports runs in IPython and Jupyter, where the program is a series of cells that may each fail.

Hooks around each cell report its exception to `_states`, and end a run whose variable has been
given a new run. This module also renders a run as a table."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path
from typing import Any

from waypost import _streams
from waypost._errors import Error, never_raising
from waypost._reading import Experiment
from waypost._states.exceptions import traceback_of
from waypost._states.watch import Watch, watches

_ROWS_MAX = 20
_CELL_CHARACTERS_MAX = 200

_shell: Any = None
# The variables that held an open run when the current cell began.
_names_before: dict[str, Watch] = {}


def _names_of_runs() -> dict[str, Watch]:
    """Finds the variables that hold open runs, except IPython's own, such as `_` and `_1`."""
    return {
        name: watch
        for name, value in list(_shell.user_ns.items())
        if (watch := watches.get(id(value))) and not name.startswith("_")
    }


@never_raising
def _before_cell(_info: Any) -> None:
    global _names_before
    _names_before = _names_of_runs()
    _streams.listen()  # IPython puts each stream's `write` back after a cell.
    for watch in list(watches.values()):
        watch.is_in_cell = False
        watch.expect_log()


@never_raising
def _after_cell(result: Any) -> None:
    _streams.listen()
    if error := getattr(result, "error_in_exec", None):
        # The kernel sends a traceback as a message of its own, and not through a stream.
        if hasattr(_shell, "kernel"):
            _streams.copy(traceback_of(error), True)
        for watch in list(watches.values()):
            if watch.is_in_cell:
                watch.on_exception(error)
    names = _names_of_runs()
    for name, watch in _names_before.items():
        is_replaced = name in names and watch not in names.values()
        if is_replaced and watch in watches.values() and not _is_in_collection(watch.run):
            watch.end()


def _is_in_collection(run: object) -> bool:
    """Whether a list, tuple or dict holds the run, which the user then keeps open on purpose."""
    return any(
        item is run
        for name, value in list(_shell.user_ns.items())
        if type(value) in (list, tuple, dict) and name != "Out" and not name.startswith("_")
        for item in (value.values() if type(value) is dict else value)
    )


def follow_cells() -> None:
    """Installs the hooks, once, if the program is running in IPython."""
    global _shell
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    if _shell is None and get_shell is not None and (_shell := get_shell()) is not None:
        _shell.events.register("pre_run_cell", _before_cell)
        _shell.events.register("post_run_cell", _after_cell)


def table_of(key: str, store: Path) -> str:
    """Returns a summary of the experiment as HTML. It reads the store, so secrets are masked."""
    import html

    def text_of(value: object) -> str:
        # Jupyter would typeset what stands between dollar signs, but not within `code`.
        return f"<code>{html.escape(str(value)[:_CELL_CHARACTERS_MAX])}</code>"

    found = Experiment(key, store)
    facts = {"name": found.name, "key": key, "project": found.project, "state": found.state}
    rows: list[tuple[str, object]] = [
        (name, value) for name, value in {**facts, "store": store}.items() if value
    ]
    metrics = [name for name in found.metrics if not name.startswith("sys.")]
    rows += list(found.params.items())[:_ROWS_MAX]
    if len(found.params) > _ROWS_MAX:
        rows.append(("...", f"{len(found.params) - _ROWS_MAX} more parameters"))
    for name in metrics[:_ROWS_MAX]:
        # Reading a series needs NumPy, and a name may fit several.
        with contextlib.suppress(ImportError, Error, IndexError):
            steps, values = found.series(name)
            rows.append((name, f"{values[-1]:.6g} at step {steps[-1]}"))
    if len(metrics) > _ROWS_MAX:
        rows.append(("...", f"{len(metrics) - _ROWS_MAX} more metrics"))
    cells = (f"<tr><th>{text_of(name)}</th><td>{text_of(value)}</td></tr>" for name, value in rows)
    return f"<table>{''.join(cells)}</table>"
