"""`waypost log`."""

import subprocess

import pytest

from rigs.place import KEY, wait_until

LINES = '{"step":1,"loss":0.5,"é":{"x":true}}\n\n{"step":2,"loss":NaN,"epoch":1.5,"gone":null}'
POINTS = [("loss", 1, 0.5), ("loss", 2, "NaN"), ("é/x", 1, 1)]


def logged(place):
    return [(point["name"], point["step"], point["value"]) for point in place.points()]


def test_values_and_details_from_arguments(place):
    (place.folder / "notes.txt").write_text("notes")
    details = [
        "--name",
        "first",
        "--tag",
        "a",
        "--param",
        "lr=0.1",
        "--param",
        "f=a=b",
        "--file",
        "notes.txt",
    ]
    place.waypost("log", "--key", KEY, *details, "--step", "-010", "loss=1e-3", "a=b=-inf")
    assert place.waypost("log", "--key", "first", "loss=2").stderr == ""
    assert logged(place) == [("a=b", -10, "-Infinity"), ("loss", -10, 0.001), ("loss", None, 2)]
    shown = place.show()
    assert (shown["params"], shown["tags"], shown["state"]) == (
        {"lr": 0.1, "f": "a=b"},
        ["a"],
        "finished",
    )
    assert [file["name"] for file in shown["files"]] == ["notes.txt"]


@pytest.mark.parametrize(
    "words", [["loss=0,5"], ["loss"], ["=1"], ["--step", "1.5", "a=1"], ["--step", "", "a=1"], []]
)
def test_bad_arguments_log_nothing(place, words):
    place.waypost("log", "--key", KEY, *words, status=2)
    assert not place.store.exists()


def test_a_name_that_is_no_key_says_how_to_make_one(place):
    assert (
        "$(waypost key my-run)" in place.waypost("log", "--key", "my-run", "a=1", status=1).stderr
    )


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_lines_as_people_save_them(place, encoding, line_end):
    saved = LINES.replace("\n", line_end).encode(encoding)
    place.waypost("log", "--key", KEY, "-", input=saved, text=False)
    assert logged(place) == POINTS


def test_a_bad_line_is_named_and_costs_no_other(place):
    bad = [
        "epoch 1 done",
        "[1]",
        '{"step":1.5,"a":1}',
        '{"note":"hi"}',
        "[" * 1000,
        "x" * 5_000_000,
    ]
    said = place.waypost("log", "--key", KEY, "-", input="\n".join([*bad, LINES]), status=1).stderr
    assert all(f"line {number}:" in said for number in range(1, 7))
    assert "limit of 4 MiB" in said
    assert logged(place) == POINTS


def test_lines_are_logged_as_they_arrive(place):
    logger = place.spawn(["waypost", "log", "--key", KEY, "-"], stdin=subprocess.PIPE, bufsize=0)
    logger.stdin.write(b'{"step":1,"loss":0.5}\n')
    wait_until(lambda: (place.store / KEY).exists() and place.read()["steps"] == [1])
    assert place.read()["state"] == "running"
    logger.terminate()
    assert logger.wait() == 1
    assert place.read()["state"] == "preempted"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["step=5"], (5, None, None)),
        (["global_step=5", "epoch=0.5", "split=val"], (5, 0.5, "val")),
        (["epoch=2"], (2, 2, None)),
        (["epoch=0.5"], (None, 0.5, None)),
        (["--step", "5", "epoch=2"], (5, 2, None)),
        (["--step", "5", "step=5"], (5, None, None)),
    ],
)
def test_arguments_such_as_step_place_the_metrics(place, words, expected):
    place.waypost("log", "--key", KEY, *words, "loss=0.5")
    (point,) = place.points()
    assert (point["step"], point.get("epoch"), point["context"]) == expected


def test_beside_the_step_option_another_counter_is_a_metric(place):
    place.waypost("log", "--key", KEY, "--step", 5, "iter=3")
    assert logged(place) == [("iter", 5, 3)]


def test_a_rank_with_no_metric_beside_it_is_the_metric(place):
    place.waypost("log", "--key", KEY, "-", input='{"step":5,"rank":3}')
    assert logged(place) == [("rank", 5, 3)]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["step=5"], "only says where metrics belong"),
        (["step=1.5", "a=1"], "not a whole number"),
        (["--step", "4", "step=5", "a=1"], "different steps"),
        (["run=2", "a=1"], "--key"),
        (["step=", "a=1"], "not a number"),
    ],
)
def test_arguments_that_place_nothing_or_disagree_are_refused(place, words, cause):
    assert cause in place.waypost("log", "--key", KEY, *words, status=2).stderr
    assert not place.store.exists()


def test_text_costs_only_its_own_field(place):
    lines = '{"step":1,"loss":1}\n{"step":2,"loss":"oops","acc":2}\n{"step":3,"loss":3}\n'
    said = place.waypost("log", "--key", KEY, "-", input=lines, status=1).stderr
    assert "line 2: left out 'loss'" in said
    assert logged(place) == [("acc", 2, 2), ("loss", 1, 1), ("loss", 3, 3)]


def test_the_lines_of_a_second_run_are_refused(place):
    rows = [("a", 1), ("b", 1), ("b", 2), ("a", 2)]
    lines = "".join(f'{{"run":"{run}","step":{step},"x":{ord(run)}}}\n' for run, step in rows)
    said = place.waypost("log", "--key", KEY, "-", input=lines, status=1).stderr
    assert said.count("several runs") == 2
    assert logged(place) == [("x", 1, 97), ("x", 2, 97)]
