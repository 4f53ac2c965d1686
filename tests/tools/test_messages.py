"""What messages call an experiment, and what a mistake on the command line is told."""

import pytest

from rigs.place import KEY, OTHER_KEY
from rigs.screens import on_screen

LABEL = f"baseline ({KEY[:8]})"


def test_messages_give_the_name_and_a_short_key(place, comet):
    run = place.start(name="baseline", online=False).steps(1, 3)
    assert f"new experiment {LABEL} in " in run.stderr
    run.kill()
    run = place.start(online=False).steps(4, 5).end()
    assert f"resuming experiment {LABEL} in " in run.stderr
    assert f"waypost upload {KEY} " in run.stderr
    place.waypost("bundle", "-o", "out")
    for words, said in (
        (["gc", "--dry-run"], "would merge 2 small databases"),
        (["gc"], "merged 2 small databases"),
        (["upload", "--dry-run"], "would send 5 points"),
        (["import", "out", "--store", "copy"], "new, with "),
        (["upload", "out", "--receipt", "receipt"], "uploaded 5 points"),
        (["import", "receipt"], "noted what Comet has acknowledged"),
        (["upload"], "up to date"),
        (["pull", KEY], "up to date"),
        (["gc", "--delete", KEY], "deleted the experiment"),
    ):
        assert place.waypost(*words).stdout.startswith(f"{LABEL}: {said}"), words


@pytest.mark.parametrize(
    ("key", "label"), [(KEY, KEY[:8]), ("sweep" + "1" * 27,) * 2, (f"{7:032}",) * 2]
)
def test_only_a_key_that_looks_random_is_shortened(place, key, label):
    place.start(key=key).steps(1, 1).kill()
    assert place.waypost("gc").stdout.startswith(f"{label}: sealed 000001")


def test_experiments_of_one_name_are_told_apart(place):
    for key, name in ((KEY, "baseline"), (OTHER_KEY, "baseline"), ("c" * 32, "warmup")):
        place.start(key=key, name=name).params({"seed": key}).steps(1, 3).end()
    refused = place.waypost("plot", "baseline", status=1).stderr
    assert (KEY in refused, OTHER_KEY in refused, "more of the key" in refused) == (
        True,
        True,
        False,
    )
    for command in ("plot", "diff"):
        printed = place.waypost(command, KEY, OTHER_KEY, "warmup").stdout
        assert LABEL in printed
        assert f"baseline ({OTHER_KEY[:8]})" in printed
        assert ("warmup" in printed, "warmup (" in printed) == (True, False)


def test_show_never_cuts_a_checkpoints_folder(place):
    place.start().steps(1, 3).checkpoint(3).end()
    (checkpoint,) = place.show()["checkpoints"]
    for columns in (40, 110):
        assert checkpoint["path"] in on_screen(place, "show", KEY, columns=columns)


def test_help_is_also_a_command(place):
    assert place.waypost("help", "ls").stdout == place.waypost("ls", "--help").stdout
    assert place.waypost("help").stdout == place.waypost("--help").stdout


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("help lss", "there is no command 'lss'"),
        ("lss --help", "there is no command 'lss'"),
        ("--nothing", "there is no option '--nothing'; see `waypost --help`"),
        ("ls --nothing", "there is no option '--nothing'; see `waypost ls --help`"),
        ("show one two", "'two' is one argument too many"),
        ("plot -m loss", "name an experiment"),
        ("gc --delete", "name an experiment"),
        ("sql", "QUERY is missing"),
        ("checkpoint one", "-o, --output FOLDER is missing"),
    ],
)
def test_a_mistake_is_named(place, words, said):
    assert place.waypost(*words.split(), status=2).stderr.startswith(f"waypost: {said}")
