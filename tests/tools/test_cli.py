"""`waypost key`, `ls`, `show` and `export`, and the manners of every command."""

import contextlib
import csv
import hashlib
import io
import json
import math
import sqlite3
import subprocess

import pytest

from rigs.place import KEY, OTHER_KEY

COMMANDS = [
    "train",
    "generate",
    "checkpoint",
    "log",
    "upload",
    "ls",
    "show",
    "diff",
    "logs",
    "plot",
    "sql",
    "ui",
    "import",
    "completion",
    "export",
    "key",
    "gc",
    "doctor",
]
ODD_NAME = '=cmd|"a,b"\n\x1b[2J'


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_opens_with_an_example(place, command):
    first, second = place.waypost(*command, "--help").stdout.splitlines()[:2]
    assert first == "Example:"
    assert " ".join(["waypost", *command]) in second


@pytest.mark.parametrize(
    "words", [[], ["lss"], ["show"], ["export", KEY, "--format", "xls"], ["gc", "--delete"]]
)
def test_wrong_usage_exits_2(place, words):
    result = place.waypost(*words, status=2)
    assert (result.stdout, "help" in result.stderr) == ("", True)


@pytest.mark.parametrize(
    "words", [["ls"], ["show", KEY], ["export", KEY], ["upload"], ["gc"], ["doctor"]]
)
def test_a_missing_store_is_named_and_not_created(place, words):
    assert str(place.store) in place.waypost(*words, status=1).stderr
    assert not place.store.exists()


def test_a_wrong_level_or_a_renamed_folder_is_pointed_out(place):
    store = place.folder / ".waypost"
    place.start(store=store).end()
    for wrong in (place.folder, store / KEY):
        assert f"try --store {store}\n" in place.waypost("ls", "--store", wrong, status=1).stderr
    (store / KEY).rename(store / "my-run")
    assert "my-run is left out" in place.waypost("ls", "--store", store).stderr


def test_key_is_the_sha1(place):
    assert place.waypost("key", "é 1").stdout == hashlib.sha1("é 1".encode()).hexdigest() + "\n"


def test_ls_lists_the_oldest_first(place):
    place.start(key=OTHER_KEY, name="old", project="lm").end()
    place.start().kill()
    listed = json.loads(place.waypost("ls", "--json").stdout)
    assert [[one[field] for field in ("key", "name", "project", "state")] for one in listed] == [
        [OTHER_KEY, "old", "lm", "finished"],
        [KEY, None, None, "dead"],
    ]
    assert place.waypost("ls").stdout.splitlines()[1].split()[:4] == [
        OTHER_KEY,
        "old",
        "lm",
        "finished",
    ]


def test_a_key_may_be_a_prefix_or_a_name(place):
    place.start(name="baseline").end()
    place.start(key="01" + OTHER_KEY).end()
    for reference in ("012", "baseline"):
        assert place.show(key=reference)["key"] == KEY
    assert "fits 2 experiments" in place.waypost("show", "01", status=1).stderr
    assert "waypost ls" in place.waypost("show", "absent", status=1).stderr


def test_users_text_stays_text(place):
    place.start(name=ODD_NAME).params({ODD_NAME: ODD_NAME}).log({ODD_NAME: -1}, step=1).end()
    for words in (["ls"], ["show", KEY]):
        assert "\x1b" not in place.waypost(*words).stdout
    assert place.show()["params"] == {ODD_NAME: ODD_NAME}
    (row,) = csv.DictReader(io.StringIO(place.waypost("export", KEY, "--format", "csv").stdout))
    assert (row["name"], row["value"]) == ("'" + ODD_NAME, "-1")


def test_the_three_formats_hold_the_same_points(place):
    run = place.start().log({"free": -0.0})
    for step, value in enumerate([0.1, math.nan, math.inf, -math.inf]):
        run.log({"loss": value}, step=2**62 + step, context="train")
    run.end()
    points = place.points()
    assert [one["value"] for one in points] == [0, 0.1, "NaN", "Infinity", "-Infinity"]
    assert math.copysign(1, points[0]["value"]) == -1
    fields = ["name", "context", "step", "value", "time", "rank", "attempt"]
    assert list(points[0]) == fields
    expected = [tuple(one.values()) for one in points]

    place.waypost("export", KEY, "-o", "out.csv")
    _, *rows = csv.reader((place.folder / "out.csv").read_text().splitlines())
    assert [row[:7] for row in rows] == [
        ["" if v is None else str(v) for v in one] for one in expected
    ]

    place.waypost("export", KEY, "--format", "sqlite", "-o", "out")
    with contextlib.closing(sqlite3.connect(place.folder / "out")) as database:
        query = f"SELECT {', '.join(fields)} FROM points WHERE key = ?"
        stored = database.execute(query, [KEY]).fetchall()
    # This table is that of `waypost sql`, with full names and SQLite's own infinities.
    assert [row[0] for row in stored] == ["free", *["train/loss"] * 4]
    assert [row[3] for row in stored] == [0, 0.1, None, math.inf, -math.inf]
    assert [row[1:3] + row[4:] for row in stored] == [row[1:3] + row[4:] for row in expected]
    assert list(place.folder.glob(".waypost-*")) == []


def test_a_full_output_is_an_error_and_a_closed_pipe_is_not(place):
    place.start().steps(1, 50_000).end()
    assert "No space left" in place.waypost("export", KEY, "-o", "/dev/full", status=1).stderr
    exporter = place.spawn(["waypost", "export", KEY], stdout=subprocess.PIPE)
    exporter.stdout.readline()
    exporter.stdout.close()
    assert exporter.wait() == 0
