"""`waypost ls`, and the index behind it."""

import json
import os
import shutil

import pytest

from rigs.place import KEY, OTHER_KEY, flip_bit
from rigs.screens import on_screen


def listed(place, *words, field="name", **options):
    return [
        one[field] for one in json.loads(place.waypost("ls", "--json", *words, **options).stdout)
    ]


def test_filters_and_orders(place, sweep):
    for words, names in {
        "": "low high blown killed",
        "--reverse --limit 1": "killed",
        "--state dead,failed": "blown killed",
        "--tag sweep --project l* --name *igh --name low": "low high",
        "--tag sweep --tag other": "",
        "--param lr=1e-3": "low",
        "--param lr>=0.1": "high blown",
        "--param optimizer.name!=adam* --param amp=True": "blown killed",
        "--metric loss<2": "low",
        "--metric min:loss<2": "low high",
        "--metric loss=nan": "blown",
        "--sort loss": "low high killed blown",
        "--sort loss --reverse": "killed high low blown",
        "--sort lr": "low killed high blown",
        "--sort best:val/accuracy --limit 2": "high low",
        "--tag sweep --state finished --sort best:loss --limit 10": "high low",
    }.items():
        assert listed(place, *words.split()) == names.split(), words


def test_chosen_columns(place, sweep):
    table = place.waypost(
        "ls", "--state", "dead,failed", "--columns", "name,job,step,error,last:lr"
    )
    assert [line.split(None, 3) for line in table.stdout.splitlines()] == [
        ["NAME", "JOB", "STEP", "ERROR          last:lr"],
        ["blown", "702", "3", "out of memory  0"],
        ["killed", "703", "1", "-              0"],
    ]
    assert listed(place, "--name", "blown", "--columns", "+lr,loss,max:loss", field="columns") == [
        {"lr": 1, "loss": "NaN", "max:loss": 9}
    ]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--state died", "use one of running"),
        ("--sort best:temperature", "min: or max:"),
        ("--param lr<small", "needs a number"),
        ("--param =3", "lacks a name"),
        ("--limit -1", "whole number"),
    ],
)
def test_a_bad_filter_is_wrong_usage(place, words, cause):
    assert cause in place.waypost("ls", *words.split(), status=2).stderr


def test_a_table_fits_the_terminal_and_honours_no_color(place, sweep):
    place.start(key=KEY, name="実験" * 30 + "-seed7").end()
    assert "\x1b[32mfinished\x1b[0m" in on_screen(place, "ls")
    for columns in (30, 60, 80):
        table = on_screen(
            place, "ls", "--sort", "loss", columns=columns, variables={"NO_COLOR": "1"}
        )
        widths = [len(line) + line.count("実") + line.count("験") for line in table.splitlines()]
        assert (max(widths) <= columns, "\x1b" in table, "seed7" in table) == (True, False, True)
    assert place.show(key=table.splitlines()[1].split()[0])["name"] == "low"
    for words in (
        ["show", "low"],
        ["diff", "low", KEY],
        ["plot", "low"],
        ["sql", "SELECT * FROM points"],
    ):
        shown = on_screen(place, *words, columns=60, variables={"NO_COLOR": "1"})
        assert (max(map(len, shown.splitlines())) <= 60, "\x1b" in shown) == (True, False)


def test_what_is_unsent_follows_the_ledger(place, comet):
    def unsent():
        return place.waypost("ls", "--columns", "unsent").stdout.splitlines()[1]

    place.start(online=False).steps(1, 3).end()
    assert (unsent(), place.show()["delivery"]["unsent_points"]) == ("all", 3)
    place.waypost("upload")
    assert (unsent(), listed(place, "--unsent")) == ("nothing", [])
    assert "Comet has acknowledged all" in place.waypost("show", KEY).stdout
    place.start(online=False).steps(4, 1203).end()
    assert (unsent(), listed(place, "--unsent", field="unsent_points")) == ("1,200 points", [1200])
    place.waypost("upload")
    assert unsent() == "nothing"


def test_a_summary_that_python_cached_gives_ls_the_right_upload_status(place, comet):
    def list_in_python():
        script = "import waypost; print(*(one.name for one in waypost.experiments('lm')))"
        assert place.python(script).stdout == "mine\n"

    def shards():
        return {file: file.stat().st_ino for file in place.home.glob(".cache/waypost/index-*/*")}

    place.start(name="mine", project="lm", online=False).steps(1, 3).end()
    place.start(key=OTHER_KEY, project="other", online=False).end()
    list_in_python()
    assert len(shards()) == 1
    assert listed(place, "--name", "mine", field="unsent_points") == [3]
    place.waypost("upload")
    list_in_python()
    assert listed(place, field="acknowledged") == ["all", "all"]
    # Neither takes the other's entries for stale.
    before = shards()
    list_in_python()
    place.waypost("show", "mine")
    assert (listed(place, field="acknowledged"), shards()) == (["all", "all"], before)


def test_the_index_never_outlasts_a_change(place):
    def seen():
        (one,) = json.loads(place.waypost("ls", "--json", "--columns", "loss").stdout)
        return one["state"], one["columns"]["loss"]

    place.start().steps(1, 3).end()
    assert seen() == seen() == ("finished", 3)
    run = place.start().steps(4, 4)
    assert seen() == ("running", 4)
    run.kill()
    assert seen() == seen() == ("dead", 4)
    shutil.rmtree(place.store / KEY)
    place.start().steps(1, 2).end()
    assert seen() == ("finished", 2)
    flip_bit(place.store / KEY / "experiment.json", 30)
    assert "damaged" in place.waypost("ls", status=1).stderr


def test_the_index_is_used_private_and_dispensable(place):
    place.start(name="first").steps(1, 3).end()
    assert listed(place) == ["first"]
    for index in range(300):
        shutil.copytree(place.store / KEY, place.store / f"{index:032}")
    place.start(key=OTHER_KEY, name="second").end()
    expected = place.waypost("ls", "--sort", "loss").stdout
    assert len(expected.splitlines()) == 303
    assert listed(place, "--reverse", "--limit", "1") == ["second"]
    (index,) = (place.home / ".cache" / "waypost").iterdir()
    assert index.stat().st_mode & 0o077 == 0
    shards = {file: file.stat().st_ino for file in index.iterdir()}
    assert sorted(file.name for file in shards) == ["0-of-2", "1-of-2"]
    assert place.waypost("ls", "--sort", "loss").stdout == expected
    assert {file: file.stat().st_ino for file in index.iterdir()} == shards
    for number, file in enumerate(shards):
        os.truncate(file, 5) if number % 2 else flip_bit(file, file.stat().st_size // 2)
    for variables in (
        {},
        {"HOME": None},
        {"XDG_CACHE_HOME": place.store / KEY / "experiment.json"},
    ):
        result = place.waypost("ls", "--sort", "loss", variables=variables)
        assert (result.stdout, result.stderr) == (expected, "")
        script = "import waypost; print(waypost.open('second').key)"
        assert place.python(script, variables=variables).stdout.strip() == OTHER_KEY


def test_a_name_that_fits_two_contexts_is_refused(place):
    run = place.start().log({"loss": 1.0}, step=1, context="train")
    run.log({"loss": 2.0}, step=1, context="val").end()
    assert "'train/loss' or 'val/loss'" in place.waypost("ls", "--sort", "loss", status=2).stderr
    place.waypost("ls", "--sort", "val/loss")


def test_text_that_is_more_than_a_number_keeps_its_spelling(place):
    place.start().params({"version": "1.10", "shard": "007", "lr": "1e-3"}).end()
    listed = place.waypost("ls", "--json", "--columns", "version,shard,lr", "--param", "shard<8")
    assert json.loads(listed.stdout)[0]["columns"] == {
        "version": "1.10",
        "shard": "007",
        "lr": 1e-3,
    }


def test_a_name_means_one_thing_in_the_whole_list(place):
    """Whichever experiment is read first, no run's validation loss stands in for a loss."""
    for index in range(8):
        run = place.start(key=f"{index}" * 32, name=f"{index}", tags=[f"half{index % 2}"])
        run.log({"loss": index, "lr": 9}, step=1, context="" if index == 5 else "val")
        run.params({"lr": 0.1} if index == 2 else {}).end()
    found = listed(place, "--sort", "loss", "--columns", "+lr", field="columns")
    assert [one["loss"] for one in found] == [5, *[None] * 7]
    assert [one["lr"] for one in found] == [None, None, None, 0.1, *[None] * 4]
    assert listed(place, "--metric", "loss<9") == ["5"]
    assert listed(place, "--tag", "half0", "--sort", "max:loss") == ["6", "4", "2", "0"]
    result = place.waypost("ls", "--tag", "half1", "--sort", "param:lr", status=2)
    assert "none of the chosen experiments" in result.stderr


@pytest.mark.parametrize("keys", [(KEY, OTHER_KEY), (OTHER_KEY, KEY)])
def test_a_parameter_never_stands_in_for_a_metric_that_is_asked_for(place, keys):
    place.start(key=keys[0], name="parameter").params({"lr": 0.1}).end()
    place.start(key=keys[1], name="metric").log({"lr": 0.2}, step=1).end()
    assert listed(place, "--metric", "lr<1") == ["metric"]
    found = listed(place, "--columns", "last:lr", field="columns")
    assert found == [{"last:lr": None}, {"last:lr": 0.2}]


def test_a_metric_with_the_name_of_a_column_is_not_sorted_by_the_column(place):
    place.start(name="worse").log({"error": 0.9}, step=1).end()
    place.start(key=OTHER_KEY, name="better").log({"error": 0.1}, step=1).end()
    assert "'last:error'" in place.waypost("ls", "--sort", "error", status=2).stderr
    assert listed(place, "--sort", "last:error") == ["better", "worse"]
    assert listed(place, "--sort", "run:error") == ["worse", "better"]


def test_best_follows_the_words_of_the_name(place):
    higher = ["neg_mse", "test_neg_log_loss", "top1", "val/f1", "Accuracy"]
    lower = ["mse", "top1_error", "neg_reward", "val/loss"]
    unknown = ["error_recall", "negative_loss", "neg_entropy"]
    for key, value in ((KEY, 1), (OTHER_KEY, 2)):
        run = place.start(key=key, name=f"{value}")
        run.log(dict.fromkeys(higher + lower + unknown, value), step=1).end()
    for name in higher + lower:
        assert listed(place, "--sort", f"best:{name}")[0] == ("2" if name in higher else "1"), name
    for name in unknown:
        assert "min: or max:" in place.waypost("ls", "--sort", f"best:{name}", status=2).stderr


def test_a_parameter_is_found_inside_a_list(place):
    place.start(name="linear").params({"enc": ["linear", {"d": 3, "a.b": 4}]}).steps(1, 1).end()
    place.start(key=OTHER_KEY, name="conv").params({"enc": ["conv"]}).steps(1, 1).end()
    for condition in ("enc.0=linear", "enc.1.d=3", "enc.1.a.b>3"):
        assert listed(place, "--param", condition) == ["linear"]
    assert "'enc'" in place.waypost("ls", "--param", "enc.2=3", status=2).stderr
    result = place.python("""
        import waypost
        print(waypost.frame(params=["enc.0"])["params.enc.0"].tolist())
        for wrong in ({"params": "end"}, {"project": "absent"}):
            try:
                waypost.frame(**wrong)
            except waypost.NotFoundError as error:
                print(error)
        """)
    assert result.stdout.splitlines() == [
        "['linear', 'conv']",
        "there is no parameter 'end'; did you mean 'enc'?",
        "there is no project 'absent'",
    ]
