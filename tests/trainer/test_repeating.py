"""`waypost repro`, for a run of the trainer."""

import shutil

import pytest

from rigs.place import KEY, WAYPOST
from rigs.ranks import launcher
from rigs.training import CHAR_LM, all_values, char_lm, curve, write_text


def losses(place, key):
    return [one for one in all_values(place, key) if one[0].endswith("/loss")]


def repeat(place, *options, **variables):
    before = set(place.keys())
    result = place.waypost("repro", KEY, *options)
    place.run(["sh", "-c", result.stdout], variables, cwd=place.home)
    (key,) = set(place.keys()) - before
    return key


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_losses_are_the_same_bit_for_bit_after_the_recipe_has_changed(place, text, ranks):
    recipe = shutil.copy(CHAR_LM, place.folder / "mine.yaml")
    settings = [
        "steps=30",
        "seed=11",
        "checkpoint.every=10",
        "optimizer.learning_rate=0.0123456789",
    ]
    place.run([*launcher(ranks), WAYPOST, *char_lm(*settings, "model.dropout=0.1", recipe=recipe)])
    recipe.write_text("not: a recipe")
    assert losses(place, repeat(place, OMP_NUM_THREADS=2)) == losses(place, KEY) != []

    key = repeat(place, "--from-step", "27")
    assert curve(place, key=key)["values"] == curve(place)["values"][20:]
    assert place.show(key=key)["others"].items() > {"parent": KEY, "parent_step": 20}.items()


@pytest.mark.parametrize(
    ("program", "start"), [("torchrun", "torch.distributed.run "), ("shell", " torchrun ")]
)
def test_ranks_without_mpi_are_repeated_by_torchrun(place, text, program, start):
    place.run([*launcher(2, program), WAYPOST, *char_lm("steps=1")])
    before, _ = place.waypost("repro", KEY).stdout.split(" waypost train ")
    assert sorted(before.split(start)[1].split()) == ["--no-python", "--nproc-per-node=2"]


def test_other_data_is_named(place, text):
    place.waypost(*char_lm("steps=1"))
    assert "nothing that it recorded" in place.waypost("repro", KEY).stderr
    write_text(place.folder / "text.txt", words=2999)
    assert "the hash of the data in" in place.waypost("repro", KEY).stderr
