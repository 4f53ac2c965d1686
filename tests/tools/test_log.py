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
