"""Cells in a real Jupyter kernel, which is reached over sockets in the test's own folder."""

import json

import pytest

from rigs.examples import DOCS
from rigs.place import KEY, PYTHON

pytest.importorskip("ipykernel")

# Runs each argument as a cell, shuts the kernel down, and prints what the cells displayed.
CLIENT = """
import json, sys
from jupyter_client import KernelManager
manager = KernelManager(transport="ipc", ip="kernel")
manager.start_kernel()
client = manager.client()
client.start_channels()
client.wait_for_ready(100)
shown = []
def note(message):
    if message["msg_type"] == "execute_result":
        shown.append(message["content"]["data"])
for cell in sys.argv[1:]:
    client.execute_interactive(cell, output_hook=note, stop_on_error=False, timeout=100)
manager.shutdown_wait_time = 100
manager.shutdown_kernel()
print(json.dumps(shown))
"""


def run_cells(place, *cells):
    path = {"PATH": f"{PYTHON.rpartition('/')[0]}:{place.variables['PATH']}"}
    result = place.python(CLIENT, f"import waypost; KEY = {KEY!r}", *cells, variables=path)
    return json.loads(result.stdout)


def test_each_cells_output_is_kept_and_the_last_that_logged_decides(place):
    run_cells(
        place,
        "good = waypost.start(name='good'); good.log({'x': 1}, 1); [][0]",
        "good.log({'x': 2}, 2)",
        "ended = waypost.start(name='ended'); ended.log({'x': 1}, 1); raise KeyboardInterrupt",
        "ended.end()",
        "run = waypost.start(key=KEY); print('one')",
        "print('two'); run.log({'x': 1}, step=1); 1 / 0",
        "print('three'); misspelt",
    )
    shown, output = place.show(), place.output()
    assert (shown["state"], "ZeroDivisionError" in shown["error"]) == ("failed", True)
    assert [output.count(text) for text in ("one\n", "two\n", "three\n")] == [1, 1, 1]
    assert output.count("ZeroDivisionError") == 1
    assert [place.show(key=name)["state"] for name in ("good", "ended")] == ["finished"] * 2


def test_rerunning_the_start_cell_ends_the_first_run_and_a_run_shows_as_a_table(place):
    shown = run_cells(
        place,
        "kept = [run := waypost.start(name='kept')]",
        "run = waypost.start(name='<b>first</b>')",
        "run.log_params({'<i>': '<script>x</script>'}); run.log({'loss': 0.25}, 7); run",
        "run = waypost.start(name='second')",
        "print('later'); {one.name: one.state for one in waypost.experiments()}",
    )
    table = shown[0]["text/html"]
    assert "&lt;b&gt;first" in table
    assert "0.25 at step 7" in table
    assert not any(tag in table for tag in ("<b>", "<i>", "<script>"))
    expected = {"kept": "running", "<b>first</b>": "finished", "second": "running"}
    assert json.loads(shown[1]["text/plain"].replace("'", '"')) == expected
    assert "later" not in place.output("<b>first</b>")


def test_the_guides_notebook(place):
    _, *cells = (DOCS / "examples" / "notebook" / "explore.py").read_text().split("# %%")
    run_table, frame = run_cells(place, *(f"#{cell}" for cell in cells))
    shown = place.only()
    assert "at step 100" in run_table["text/html"]
    assert shown["key"] in frame["text/html"]
    assert (shown["name"], shown["state"]) == ("explore", "finished")
    assert "the weight is 2.999\n" in place.output("explore")
