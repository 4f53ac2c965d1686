"""An exploded model is never saved over a sound one."""

import pytest

from rigs.place import OTHER_KEY
from rigs.training import PREEMPTED, char_lm, checkpoint_steps, curve, use_library

SETTINGS = {"size": 40, "steps": 8, "checkpoint_every": 2}


@pytest.mark.parametrize("last_step", [21, 25])
def test_a_recipe_that_explodes_after_a_resume_fails_and_keeps_its_checkpoints(
    place, text, last_step
):
    settings = ["checkpoint.every=10", "optimizer.decay=constant", "optimizer.warmup_steps=0"]
    place.waypost(*char_lm("steps=20", *settings))
    ruinous = char_lm(f"steps={last_step}", "optimizer.learning_rate=30", *settings)
    assert f"the model of step {last_step} is not saved" in place.waypost(*ruinous, status=1).stderr
    assert (place.show()["state"], checkpoint_steps(place)) == ("failed", [10, 20])
    place.waypost(*char_lm("steps=30", *settings))
    place.waypost(*char_lm("steps=30", *settings, key=OTHER_KEY))
    assert curve(place)["values"] == curve(place, key=OTHER_KEY)["values"]


@pytest.mark.parametrize(
    ("ranks", "orders"),
    [
        (1, {"ruin_at": [6]}),
        (1, {"ruin_at": [6], "steps": 6}),
        (1, {"ruin_at": [5], "signal_at": [5]}),
        (1, {"ruin_at": [5], "signal_at": [7]}),
        (1, {"ruin_at": [5], "stop_at": [5]}),
        (1, {"ruin_at": [6], "validation_size": 8, "eval_every": 6}),
        (1, {"ruin_at": [6], "validation_size": 8, "eval_every": 6, "best_metric": "absent"}),
        (2, {"ruin_at": [6], "acting_rank": 1}),
        (2, {"ruin_at": [5], "signal_at": [5]}),
    ],
)
def test_however_it_ends_the_last_sound_checkpoints_stay(place, ranks, orders):
    said = use_library(place, ranks, status=1, **SETTINGS | orders)
    assert ("gave no" if "best_metric" in orders else "is not saved") in said
    assert [one["state"] for one in place.show()["attempts"]] == ["failed"] * ranks
    assert checkpoint_steps(place) == [2, 4]


def test_saving_goes_on_once_the_loss_is_back(place):
    use_library(place, spike_at=[3, 4], **SETTINGS | {"steps": 30})
    assert (place.show()["state"], checkpoint_steps(place)) == ("finished", [28, 30])


def test_a_validation_loss_on_another_scale_is_no_explosion(place):
    settings = SETTINGS | {"prediction_scale": 1e6, "validation_size": 4, "eval_every": 2}
    use_library(place, signal_at=[3], status=PREEMPTED, **settings)
    assert checkpoint_steps(place) == [2, 3]
    use_library(place, **settings)
    assert (place.show()["state"], checkpoint_steps(place)[-1]) == ("finished", 8)
