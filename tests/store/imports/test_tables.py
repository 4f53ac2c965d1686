"""CSV and JSON Lines, as programs write them and as people save them."""

import json

import pytest

from rigs.place import KEY

CLEAN = "step,loss,acc\n1,0.5,\n2,NaN,0.25\n1000,1234.5,-1e-05\n"
POINTS = [
    ("acc", 2, 0.25),
    ("acc", 1000, -1e-05),
    ("loss", 1, 0.5),
    ("loss", 2, "NaN"),
    ("loss", 1000, 1234.5),
]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
LINES = (
    '{"step":1,"loss":0.5,"acc":null}\n{"step":2,"loss":NaN,"acc":0.25}\n'
    '{"step":1000,"loss":1234.5,"acc":-1e-05}\n'
)
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "grouped thousands": GERMAN.replace("1000", "1.000").replace("1234", "1.234"),
    "thousands with narrow blanks": GERMAN.replace("1000", "1\u202f000"),
    "quoted thousands": CLEAN.replace("1000", '"1,000"').replace("1234.5", '"1,234.5"'),
    "quoted decimal commas": CLEAN.replace("0.5", '"0,5"').replace("0.25", '"0,25"'),
    "tabs": CLEAN.replace(",", "\t"),
    "a byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": GERMAN.replace("\n", "\r\n").encode("utf-16"),
    "CR": CLEAN.replace("\n", "\r"),
    "a title": f'sep=,\nLoss per step, "run" 3,\nsteps,1000\n1,2\n\n{CLEAN}',
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "Step": CLEAN.replace("step", " Step\u00a0"),
    "Global Step": CLEAN.replace("step", '"Global Step"'),
    "blanks": CLEAN.replace(",", " , "),
    "a repeated header": CLEAN.replace("1000", "step,loss,acc\n1000"),
    "a word for a gap": CLEAN.replace("0.5,\n", "0.5,#N/A\n"),
    "a short row": CLEAN.replace("0.5,\n", "0.5\n"),
    "steps as reals": CLEAN.replace("\n2,", "\n2.0,").replace("1000", "1E+03"),
    "a percentage and a minus": CLEAN.replace("0.25", "25%").replace("-1e", "\u22121e"),
    "pandas' index": ",step,loss,acc\n0,1,0.5,\n1,2,nan,0.25\n2,1000,1234.5,-1e-05\n",
    "JSON Lines": LINES,
    "JSON Lines from Windows": f"Run 3\n\n{LINES}".replace("step", "Step").encode("utf-16"),
    "a JSON array": json.dumps([json.loads(line) for line in LINES.splitlines()], indent=1),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_gives_the_same_points(imported, form):
    assert (imported(SAVED[form]), imported.stderr) == (POINTS, "")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (f"{CLEAN}Total,3,4\n", ":5: the step 'Total' is not a whole number"),
        (f"{CLEAN}1001,oops,1\n", ":5: 'loss' has numbers, and also 'oops'"),
        (f"{CLEAN}1001,0,5,0,25\n", ":5: the row has 5 cells, and the header 3"),
        (f'{CLEAN}1001,"0.5\n1002,1\n', ":5: a quote is never closed"),
        ("step,loss,loss\n1,2,3\n", ":1: two columns are called 'loss'"),
        ("step,,loss\n1,2,3\n", ":2: '2' has no name"),
        ("step;loss\n1;1.234\n", ":2: '1.234' may have a decimal mark"),
        ('step,loss,sizes\n1,3.456,"64,32"\n', ":2: '3.456' may have a decimal mark"),
        ("run,step,loss\na,1,2\nb,1,3\n", ":3: it has several runs, 'a' and 'b'"),
        ("epoch,loss\n0.5,2\n", "the epoch is not a whole number"),
        (f'{{"step":0,"loss"}}\n{LINES}', ":1: not JSON"),
        ("step,Größe\n1,2\n".encode("cp1252"), ":1: this is not UTF-8"),
        ("batch,loss\n1,2\n", "--step-column"),
        ("step,loss\n", "has no metric"),
        ("", "is empty"),
        (f"{LINES}[1]\n", ":4: this is not an object"),
        (f'{{"step":0,"loss":1}}\n{{"step":\n{LINES}', ":2: not JSON"),
        ('{"step":1,"a":2}\n{"a":' + "[" * 100_000 + "\n", ":2: the value is nested deeper"),
        ("step,loss\n1,2\n" + "3" * 5_000_000, ":3: the line is longer than the limit of 4 MiB"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_table_that_cannot_be_read_as_meant_is_refused_whole(place, imported, content, cause):
    assert imported(content, status=1) is None
    assert cause in imported.stderr
    assert not place.store.exists()


@pytest.mark.parametrize(
    ("content", "options", "point"),
    [
        ("step;loss\n1;1.234\n", ["--decimal", "point"], ("loss", 1, 1.234)),
        ("step;loss\n1;1.234\n", ["--decimal", "comma"], ("loss", 1, 1234)),
        ("batch,loss\n7,2\n", ["--step-column", "Batch"], ("loss", 7, 2)),
        ("My run\n\nloss\n2\n", ["--step-column", "none"], ("loss", None, 2)),
        ("epoch,loss\n3,2\n", [], ("loss", 3, 2)),
        ("step,time\n3,0.25\n", [], ("time", 3, 0.25)),
        ("step,a\n9007199254740993,2\n", [], ("a", 9007199254740993, 2)),
        ('{"step":1,"val":{"loss":2}}', [], ("val/loss", 1, 2)),
    ],
)
def test_what_a_column_means(imported, content, options, point):
    assert imported(content, *options) == [point]


def test_lightnings_sparse_rows_keep_their_epochs(imported):
    table = "epoch,lr-Adam,step,train_loss,val_loss\n,0.1,0,,\n0,,0,2.5,\n0,,0,,nan\n1,,1,1.5,\n"
    assert imported(table) == [
        ("lr-Adam", 0, 0.1),
        ("train_loss", 0, 2.5),
        ("train_loss", 1, 1.5),
        ("val_loss", 0, "NaN"),
    ]
    assert [one.get("epoch") for one in imported.points] == [None, 0, 1, 0]


def test_times_and_splits_place_the_points_and_other_text_is_named(imported):
    imported(
        "Wall time,step,split,note,loss\n1700000000.25,1,train,fine,2\n"
        '2023-11-14T23:13:21.5+01:00,1,val,"two\nlines",3\n'
    )
    assert [(one["context"], one["time"]) for one in imported.points] == [
        ("train", 1_700_000_000_250),
        ("val", 1_700_000_001_500),
    ]
    assert "'note' is left out" in imported.stderr


def test_a_torn_last_line_is_said_and_comes_with_the_next_import(place, imported):
    assert imported(LINES[:-9]) == [POINTS[0], *POINTS[2:4]]
    assert "last line is incomplete" in imported.stderr
    assert imported(LINES) == POINTS
    assert len(place.keys()) == 1


def test_a_number_that_was_cut_short_is_said_and_replaced_by_the_next_import(place, imported):
    assert imported("step,loss\n1,2\n2,1") == [("loss", 1, 2), ("loss", 2, 1)]
    assert "has no newline" in imported.stderr
    assert imported("step,loss\n1,2\n2,1.25\n3,1\n")[1:] == [("loss", 2, 1.25), ("loss", 3, 1)]
    assert len(place.keys()) == 1


def test_a_table_that_was_written_anew_with_more_columns_has_only_grown(place, imported):
    imported("step,loss,lr\n1,2,3\n")
    assert len(imported("acc,lr,loss,step\n,3,2,1\n0.5,,,2\n")) == 3
    assert len(place.keys()) == 1


def test_steps_that_a_resumed_run_does_again_are_kept_and_said(imported):
    assert len(imported("step,loss\n1,2\n2,3\n3,4\n2,5\n")) == 4
    assert "repeat from 2" in imported.stderr


def test_points_that_an_export_marks_as_hidden_stay_out(place, imported):
    place.start().steps(1, 2).end()
    place.start().steps(2, 2, base=7).end()
    assert imported(place.waypost("export", KEY, "--all").stdout) == [
        ("loss", 1, 1),
        ("loss", 2, 9),
    ]


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_an_export_imports_as_it_was(place, imported, form):
    run = place.start().log({'=a,"b"': -0.0, "c": float("-inf")}, step=3, epoch=0.5, context="test")
    run.log({"d": 1.0}).end()
    imported(place.waypost("export", KEY, "--format", form).stdout)
    assert imported.points == place.points()


def test_log_takes_lines_as_people_save_them_and_points_a_table_to_import(place):
    saved = LINES.replace("step", "Step").replace("\n", "\r\n\r\n").encode("utf-16")
    place.waypost("log", "--key", KEY, "-", input=saved, text=False)
    assert [(one["name"], one["step"], one["value"]) for one in place.points()] == POINTS
    assert "waypost import" in place.waypost("log", "--key", KEY, "-", input=CLEAN, status=1).stderr
