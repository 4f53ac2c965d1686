"""What each column means."""

import json
from datetime import UTC, datetime

import pytest

from rigs.place import KEY
from store.imports.logs import write

TWO = [("loss", 1, 0.9), ("loss", 2, 0.8)]
RANKS = [("loss", 1, 0.9), ("rank1/loss", 1, 0.8)]


@pytest.mark.parametrize(
    ("content", "points"),
    [
        ("step,rank,loss\n1,0,0.9\n1,1,0.8\n", RANKS),
        ("step,local_rank,loss\n1,1,0.8\n1,0,0.9\n", RANKS),
        ("step,Global Rank,local_rank,loss\n1,0,0,0.9\n1,1,0,0.8\n", RANKS),
        ("step,rank,loss\n1,0,0.9\n2,0,0.8\n1,1,0.7\n", [*TWO, ("rank1/loss", 1, 0.7)]),
        ("step,rank\n1,64\n2,60\n", [("rank", 1, 64), ("rank", 2, 60)]),
        ("step,rank,loss\n1,8,0.9\n", [("loss", 1, 0.9), ("rank", 1, 8)]),
        ("episode,steps\n1,20\n2,35\n", [("steps", 1, 20), ("steps", 2, 35)]),
        ("episode,step\n1,35\n2,20\n", [("step", 1, 35), ("step", 2, 20)]),
        ("epoch,steps\n1,50\n2,50\n", [("steps", 1, 50), ("steps", 2, 50)]),
        ("epoch,steps,loss\n1,50,0.9\n2,100,0.8\n", [("loss", 50, 0.9), ("loss", 100, 0.8)]),
        ("step,global_step\n0,1\n0,2\n", [("step", 1, 0), ("step", 2, 0)]),
        ("epoch,loss\n1/3,0.9\n2/3,0.8\n", TWO),
        ("iter,loss\n[1/300],0.9\n[2/300],0.8\n", TWO),
        ('{"epoch":"1/3","loss":0.9}\n{"epoch":"2/3","loss":0.8}\n', TWO),
        ('{"loss":{"1":0.9,"2":0.8}}', TWO),
        ('{"loss":{"2":0.9,"10":0.8}}', [("loss", 2, 0.9), ("loss", 10, 0.8)]),
        ('{\n "step": {"0":1,"1":2},\n "loss": {"0":0.9,"1":0.8}\n}', TWO),
        ('{"1":{"loss":0.9},"2":{"loss":0.8}}', TWO),
        ('{"acc":{"0":0.9},"step":1}', [("acc/0", 1, 0.9)]),
        ('{"step":1,"params":{"norm":3}}', [("params/norm", 1, 3)]),
    ],
)
def test_columns_get_their_true_meaning(imported, content, points):
    assert (imported(content), imported.stderr) == (points, "")


@pytest.mark.parametrize(
    ("header", "cells", "time"),
    [
        ("date", "20240501", "2024-05-01"),
        ("date", "2024-05-01", "2024-05-01"),
        ("timestamp", "20240501103000", "2024-05-01 10:30"),
        ("timestamp", "45355.427", "2024-03-04 10:14:53"),
        ("date", "2024-05-01 10:00:00", "2024-05-01 10:00"),
        ("datetime", "2024-05-01T10:00", "2024-05-01 10:00"),
        ("Created At", "2024-05-01 10:00:00.250 UTC", "2024-05-01 10:00:00.250"),
        ("timestamp", "2024/05/01 10:00:00", "2024-05-01 10:00"),
        ("timestamp", "14.05.2024 10:00:00", "2024-05-14 10:00"),
        ("timestamp", "5/14/2024 1:00:00 PM", "2024-05-14 13:00"),
        ("date", "2024-05-01_10-00-00", "2024-05-01 10:00"),
        ("date,time", "2024-05-01,10:00:00", "2024-05-01 10:00"),
        ("date,ts", "2024-05-01,1714557600", "2024-05-01 10:00"),
    ],
)
def test_a_date_in_any_usual_spelling_is_the_time(place, imported, header, cells, time):
    place.variables["TZ"] = "UTC"
    assert (imported(f"step,{header},loss\n1,{cells},0.9\n"), imported.stderr) == (TWO[:1], "")
    expected = datetime.fromisoformat(time).replace(tzinfo=UTC)
    assert imported.points[0]["time"] == expected.timestamp() * 1000


def test_a_duration_that_passes_through_the_numbers_of_dates_stays_a_metric(imported):
    assert imported("step,time,timestamp\n1,45355,9\n2,45356,45355\n") == [
        ("time", 1, 45355),
        ("time", 2, 45356),
        ("timestamp", 1, 9),
        ("timestamp", 2, 45355),
    ]


def test_a_date_is_left_out_by_name_until_a_row_shows_whether_its_day_comes_first(place, imported):
    place.variables["TZ"] = "UTC"
    first = "step,date,loss\n1,01/05/2024,0.9\n"
    assert imported(first) == TWO[:1]
    assert "'date' is left out: '01/05/2024' may begin with the day or the month" in imported.stderr
    assert imported(first + "2,13/05/2024,0.8\n") == TWO
    assert len(place.keys()) == 1
    imported(first.replace("0.9", "0.7") + "2,13/05/2024,0.8\n")
    assert imported.points[0]["time"] == datetime(2024, 5, 1, tzinfo=UTC).timestamp() * 1000


def test_a_config_and_one_step_are_a_log_in_a_folder_too(place, imported):
    write(place.folder, {"runs/a.jsonl": '{"config":{"lr":0.1}}\n{"step":1,"loss":0.9}\n'})
    assert imported(place.folder / "runs") == TWO[:1]
    assert place.only()["params"] == {"lr": 0.1}


LINES = [
    {"config": {"lr": 0.1, "model": {"name": "gpt"}, "hf_token": "hf_" + "aB3" * 12}},
    {"global_step": 1, "loss": 0.5, "split": "val"},
    {"_step": 2, "loss": "n/a", "acc": "25%"},
    {"iter": 3, "rank": 0, "loss": 0.25},
    {"iter": 3, "rank": 1, "loss": 0.75},
]


@pytest.mark.parametrize("command", ["import", "log"])
def test_import_and_log_read_the_same_lines_alike(place, imported, command):
    text = "".join(json.dumps(line) + "\n" for line in LINES)
    if command == "import":
        imported(text)
        key, said = imported.key, imported.stderr
    else:
        key, said = KEY, place.waypost("log", "--key", KEY, "-", input=text).stderr
    assert "left out" not in said
    assert [(p["name"], p["context"], p["step"], p["value"]) for p in place.points(key=key)] == [
        ("acc", None, 2, 0.25),
        ("loss", None, 3, 0.25),
        ("loss", "val", 1, 0.5),
        ("rank1/loss", None, 3, 0.75),
    ]
    params = place.show(key=key)["params"]
    assert "aB3" not in params.pop("hf_token")
    assert params == {"lr": 0.1, "model.name": "gpt"}
