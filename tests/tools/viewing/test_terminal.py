"""`show`, `diff`, `logs` and `plot`, and the manners that they share."""

import json
import re
import subprocess

import pytest

from rigs.place import KEY, PATIENCE, WAYPOST, RefusedError, files_in
from rigs.screens import on_screen

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m\r"


def rows_of(text):
    return [re.split(r"  +", line.strip()) for line in text.splitlines()]


def test_show_tells_how_each_attempt_went(place):
    place.start({"SLURM_JOB_ID": "41"}).steps(1, 9).checkpoint(5).kill()
    run = place.start({"SLURM_JOB_ID": "42"})
    run.steps(run.resume() + 1, 7).log({"loss": float("nan")}, step=8)
    run.end(state="failed", reason="Traceback:\n  line 3\nValueError: no")
    rows = rows_of(place.waypost("show", KEY).stdout)
    assert ["loss", "8", "8", "NaN", "1", "7", "▁▂▃▅▆▇█!"] in rows
    assert [[row[3], *row[5:7]] for row in rows if row[1:2] == ["training"]] == [
        ["dead", "41", "1 to 9"],
        ["failed", "42", "6 to 8"],
    ]
    assert ["attempt 2:", "ValueError: no"] in rows
    assert ["delivery", "nothing has been uploaded"] in rows


def test_diff_names_only_what_differs(place, sweep):
    rows = rows_of(place.waypost("diff", "low", "high", "blown").stdout)
    assert rows[0] == ["WHAT", "NAME", "low", "high", "blown"]
    assert [row[1:] for row in rows if row[0] == "parameter"] == [
        ["lr", "0.001", "0.1", "1"],
        ["optimizer.name", "adamw", "adamw", "sgd"],
    ]
    assert ["metric", "loss", "1.5", "2.5", "NaN"] in rows
    same = place.waypost("diff", "low", "low")
    assert (same.stdout, same.stderr) == ("", "waypost: nothing differs\n")
    assert "a second experiment" in place.waypost("diff", "low", status=1).stderr


def test_diff_between_attempts(place):
    for params in ({"lr": 1, "seed": 3, "size": 1}, {"lr": 2, "size": 1.0}, {"lr": "2"}):
        place.start().params(params).end()
    found = json.loads(place.waypost("diff", KEY, "--json").stdout)
    assert found["differences"] == [{"section": "parameter", "name": "lr", "values": [1, 2, "2"]}]
    assert rows_of(place.waypost("diff", KEY, "--attempts", "3,2").stdout)[1:] == [
        ["parameter", "lr", '"2"', "2"]
    ]
    assert "no attempt '9'" in place.waypost("diff", KEY, "--attempts", "1,9", status=1).stderr


def test_logs_go_launch_by_launch_and_name_their_ranks(place):
    place.start().describe("stdout", "one\ntw").describe("stderr", "o\tb\nthree").kill()
    place.start().describe("stdout", "four\n").end()
    assert place.waypost("logs", KEY).stdout == "one\ntwo\tb\nthree\nfour\n"
    assert place.waypost("logs", KEY, "--attempt", "1", "-n", "2").stdout == "two\tb\nthree"
    place.start({"RANK": "1"}).describe("stdout", "five\nsix\n").end()
    assert (
        place.waypost("logs", KEY, "-n", "3").stdout
        == "[rank 0] four\n[rank 1] five\n[rank 1] six\n"
    )
    (piece,) = map(
        json.loads, place.waypost("logs", KEY, "--rank", "1", "--json").stdout.splitlines()
    )
    assert (piece["text"], piece["stderr"], piece["attempt"]) == ("five\nsix\n", False, 3)


@pytest.mark.parametrize("ending", ["end", "kill"])
def test_following_shows_each_new_thing_once_and_ends_with_the_job(place, ending):
    run = place.start().describe("stdout", "first\n").steps(1, 2)
    logs = place.spawn([WAYPOST, "logs", KEY, "--follow"], stdout=subprocess.PIPE)
    plot = place.spawn([WAYPOST, "plot", KEY, "--follow", "--json"], stdout=subprocess.PIPE)
    assert logs.stdout.readline() == b"first\n"
    assert json.loads(plot.stdout.readline())[0]["step"] == [1, 2]
    run.describe("stdout", "second\n").steps(3, 3)
    assert logs.stdout.readline() == b"second\n"
    assert json.loads(plot.stdout.readline())[0]["step"] == [1, 2, 3]
    getattr(run, ending)()
    for process in (logs, plot):
        assert (process.communicate(timeout=PATIENCE)[0], process.returncode) == (b"", 0)


@pytest.mark.parametrize(
    "words",
    [
        ["ls"],
        ["logs", KEY, "--follow"],
        ["plot", KEY, "--follow"],
        ["sql", "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"],
    ],
    ids=lambda words: words[0],
)
def test_a_closed_pipe_ends_it_and_is_no_error(place, words):
    place.start().describe("stdout", "a\n").steps(1, 2)
    process = place.spawn([WAYPOST, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.close()
    assert (process.wait(PATIENCE), process.stderr.read()) == (0, b"")


def test_a_one_step_spike_shows_among_a_million_points(place, spike):
    assert place.waypost("show", "long").stdout.count("▄▄▄█▄▄▄▄▄▁▄▄▄") == 1
    for axis in ([], ["--time"]):
        rows = place.waypost("plot", "long", "--width", "62", *axis).stdout.splitlines()
        top, bottom = rows[1], rows[17]
        assert (top.split()[0], bottom.split()[0]) == ("50", "-30")
        if not axis:
            assert (len(top), len(bottom)) == (12 + 50 * 3 // 10 + 1, 12 + 50 * 7 // 10)
    logarithmic = place.waypost("plot", "long", "--log").stdout
    assert "min -30  max 50  1 not above 0" in logarithmic


def test_plot_tells_experiments_and_ranks_apart(place, sweep):
    place.start({"RANK": "1"}, key=sweep["low"], role="evaluator").log({"loss": 7.0}, step=2).end()

    def legend(*words):
        return [
            line.split("  ")[1]
            for line in place.waypost("plot", *words).stdout.splitlines()
            if " last " in line
        ]

    assert legend("low", "blown", "loss") == ["a low", "b blown"]
    assert legend("low", "-m", "loss", "--per-rank") == ["a low rank 0", "b low rank 1"]
    assert legend("low", "-m", "loss", "--rank", "1") == ["⣿ low rank 1"]
    assert "1 not finite, from 3" in place.waypost("plot", "blown", "loss").stdout
    assert place.waypost("plot", "low", "-m", "val/*").stdout.startswith("val/accuracy\n")
    assert re.search(r"\x1b\[36m[⠁-⣿]", on_screen(place, "plot", "low", "high", "loss"))
    assert (
        "there is no experiment or metric 'los'"
        in place.waypost("plot", "low", "los", status=1).stderr
    )


def test_plot_bears_the_ends_of_the_numbers(place):
    run = place.start().log({"huge": 1.7e308, "flat": 0.0, "nan": float("nan")}, step=-(2**63))
    run.log({"huge": -1.7e308, "flat": 0.0}, step=2**63 - 1).log({"stepless": 5e-324}).end()
    assert "min -1.7e+308  max 1.7e+308" in place.waypost("plot", KEY).stdout
    assert "2 not above 0" in place.waypost("plot", KEY, "--log", "--width", "50").stdout
    assert re.search("█ +▁", place.waypost("show", KEY).stdout.replace("█▁", "█ ▁"))


def test_users_text_stays_text_and_reading_writes_nothing(place, sweep):
    run = place.start(name=HOSTILE, project=HOSTILE, tags=[HOSTILE]).params({HOSTILE: HOSTILE})
    run.log({HOSTILE: 1.0}, step=1).describe("stdout", HOSTILE).end(state="failed", reason=HOSTILE)
    before = files_in(place.store)
    for words in (
        ["ls", "--columns", "name,project,tags,error"],
        ["show", KEY],
        ["diff", KEY, "low"],
        ["logs", KEY],
        ["plot", KEY],
        ["sql", "SELECT name FROM points"],
        ["sql", "--csv", "SELECT name FROM points"],
    ):
        shown = on_screen(place, *words, columns=400, variables={"NO_COLOR": "1"})
        assert (re.findall("[\x00-\x09\x0b-\x1f\x7f-\x9f]", shown), "\\x1b[2J" in shown) == (
            [],
            True,
        ), words
    assert files_in(place.store) == before


def test_diff_cuts_what_long_values_share(place):
    path = "/scratch/project/datasets/fineweb-{}/tökenized/shards/of/the/second/pass/{}.bin"
    parts = {"a": ("v1", "train"), "b": ("v2", "train"), "c": ("v2", "test")}
    for name, own in parts.items():
        place.start(key=name * 32, name=name).params({"data": path.format(*own)}).end()

    def cells(*names):
        table = place.waypost("diff", *names, variables={"COLUMNS": 100}).stdout
        assert max(map(len, table.splitlines())) <= 100
        return rows_of(table)[1][2:]

    first, second = cells("a", "b")
    assert ("/fineweb-v1/tök" in first, "/fineweb-v2/tök" in second) == (True, True)
    first, second, third = cells("a", "b", "c")
    assert ("-v1/" in first, "train" in second, "test" in third) == (True, True, True)


def test_diff_gives_the_changed_lines_of_a_text_file(place):
    for key, name, script in (
        (KEY, "old", "import torch\nact = relu\nfit()\nsave()\n"),
        ("b" * 32, "new", f"import torch\nact = gelu\nfit()\n{HOSTILE}\nsave()\n"),
    ):
        run = place.start(key=key, name=name)
        for file, content in (("train.py", script), ("weights", f"\0{name}")):
            (place.folder / file).write_text(content)
            run.do("file", path=file)
        run.end()
    _, changes = place.waypost("diff", "old", "new").stdout.split("\n\n")
    assert changes.startswith(
        "train.py, from old to new\n-2: act = relu\n+2: act = gelu\n+4: \\x1b"
    )
    assert len(changes.splitlines()) == 4
    script, weights = json.loads(place.waypost("diff", "old", "new", "--json").stdout)[
        "differences"
    ]
    assert script["lines"][1] == {"side": 1, "change": "added", "line": 2, "text": "act = gelu\n"}
    assert "lines" not in weights


def test_diff_of_attempts_takes_the_value_at_the_highest_step(place):
    place.start().log({"loss": 2.0}, step=20).log({"loss": 1.0}, step=10).end()
    place.start().log({"loss": 3.0}, step=30).end()
    assert ["metric", "loss", "2", "3"] in rows_of(place.waypost("diff", KEY).stdout)


def test_a_range_of_a_series_with_only_epochs_is_in_epochs(place):
    run = place.start()
    for epoch in range(10, 20):
        run.log({"loss": -epoch}, epoch=epoch)
    run.end()
    (trace,) = json.loads(place.waypost("plot", KEY, "--from", 12, "--to", 14, "--json").stdout)
    assert (trace["epoch"], trace["last"]) == ([12, 13, 14], -14)


def test_a_mistyped_experiment_gets_a_suggestion(place):
    place.start(name="baseline").end()
    assert "did you mean 'baseline'?" in place.waypost("show", "basline", status=1).stderr
    with pytest.raises(RefusedError, match="did you mean 'baseline'"):
        place.read("basline")
