"""What format version 1 imported is recognised, although it read many of these logs differently.

The folder `version-1` never changes. That release's `waypost import old` made it from `write_logs`.
"""

import shutil
from pathlib import Path

import pytest

from rigs.place import files_in
from store.imports.logs import curves, table, write, write_launch

LOGS = {
    "adam/version_0/metrics.csv": table(9),
    "sgd/version_0/metrics.csv": table(9, 8),
    "ranks.csv": "step,rank,date,loss\n1,0,20240501,7\n1,1,20240501,6\n",
    "config.jsonl": '{"config":{"lr":0.1}}\n{"step":1,"loss":5}\n{"step":2,"loss":4}\n',
    "twice.csv": table(3, 2) + table(1, 0),
    "plain/version_0/metrics.csv": table(20),
}
STORED = {
    "old/adam/version_0": [8, 9],
    "old/ranks": [6, 7],
    "old/config": [4, 5],
    "old/twice": [0, 1, 2, 3],
    "old/plain/version_0": [20],
    "old/tb": [1, 11],
}


def write_logs(folder):
    write(folder, LOGS)
    write_launch(folder / "tb", 1, [10, 11])
    write_launch(folder / "tb", 2, [1])


def values(place):
    return {name: sorted(curve) for name, curve in curves(place).items()}


@pytest.fixture(params=["old", "elsewhere/old"])
def logs(request, place):
    shutil.copytree(Path(__file__).parent / "version-1", place.store)
    write_logs(place.folder / request.param)
    return place.folder / request.param


def test_nothing_goes_in_twice(place, logs):
    before = files_in(place.store)
    said = place.waypost("import", logs).stderr
    assert files_in(place.store) == before
    assert values(place) == STORED
    assert "ranks.csv: an earlier release imported it differently" in said
    place.waypost("import", logs.rename(place.folder / "renamed"))
    assert files_in(place.store) == before


def test_a_log_that_has_grown_adds_only_its_new_rows(place, logs):
    more = {
        "ranks.csv": "2,0,20240501,30\n",
        "config.jsonl": '{"step":3,"loss":31}\n',
        "twice.csv": "2,32\n" + table(33),
        "plain/version_0/metrics.csv": "1,34\n",
    }
    write(logs, {name: LOGS[name] + text for name, text in more.items()})
    write_launch(logs / "tb", 2, [1, 35])
    for _ in range(2):
        place.waypost("import", logs)
        assert values(place) == STORED | {
            "old/ranks": [6, 7, 30],
            "old/config": [4, 5, 31],
            "old/twice": [0, 1, 2, 3, 32],
            "old/twice-run2": [33],
            "old/plain/version_0": [20, 34],
            "old/tb": [1, 35],
        }


def test_a_new_run_that_begins_like_a_stored_one_stays_apart(place, logs):
    write(logs, {"other/version_0/metrics.csv": table(20, 19)})
    place.waypost("import", logs / "other")
    assert values(place) == STORED | {"other/version_0": [19, 20]}
