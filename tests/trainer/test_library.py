"""The trainer's library, as a program with its own model and data uses it."""

import math
import secrets
import shutil

import pytest

from rigs.place import BUILD, KEY, OTHER_KEY, flip_bit, steps
from rigs.training import PREEMPTED, all_values, checkpoint_steps, curve, use_library


def flat(report):
    return [value for weights in report["weights"].values() for value in weights]


def seen(report):
    return [int(index) for batch in report["seen"] for index in batch]


@pytest.mark.parametrize("sgd", [False, True])
def test_four_batches_of_eight_equal_one_of_32(place, sgd):
    # Without clipping, SGD shows any error in the gradient's size, which Adam would hide.
    settings = {"size": 77, "epochs": 3, "sgd": sgd, "clip": 0 if sgd else 0.1}
    whole = use_library(place, batch_size=32, **settings)
    parts = use_library(place, batch_size=8, accumulation=4, key=OTHER_KEY, **settings)
    assert max(map(len, parts["seen"])) == 8
    assert flat(parts) == pytest.approx(flat(whole), abs=2e-6)
    for name in ("train/loss", "train/gradient_norm"):
        assert curve(place, name)["steps"] == steps(1, 9)
        expected = pytest.approx(curve(place, name)["values"], rel=1e-5)
        assert curve(place, name, OTHER_KEY)["values"] == expected


def test_clipping_bounds_the_update(place):
    start = use_library(place, size=8, steps=1, sgd=True, learning_rate=0, key=OTHER_KEY)
    moved = use_library(place, size=8, steps=1, sgd=True, learning_rate=1, clip=0.01)
    assert curve(place, "train/gradient_norm")["values"][0] > 0.1
    assert math.dist(flat(start), flat(moved)) == pytest.approx(0.01, rel=1e-3)


@pytest.mark.parametrize(
    ("decay", "rates"),
    [
        ("constant", [1, 1, 1, 1]),
        ("linear", [1, 0.75, 0.5, 0.25]),
        ("cosine", [1, 0.853553, 0.5, 0.146447]),
    ],
)
def test_the_rate_warms_up_and_decays(place, decay, rates):
    use_library(place, size=8, steps=6, warmup=2, decay=decay, learning_rate=0.01)
    expected = [0.01 * rate for rate in [0.5, 1, *rates]]
    assert curve(place, "train/learning_rate")["values"] == pytest.approx(expected, rel=1e-5)


def test_each_epoch_has_each_example_once_in_a_new_order(place):
    report = use_library(place, size=30, epochs=2)
    first, second = seen(report)[:30], seen(report)[30:]
    assert sorted(first) == sorted(second) == steps(0, 29)
    assert first != second
    assert first != sorted(first)
    assert report["step"] == 16
    assert seen(use_library(place, size=30, epochs=3))[:30] not in (first, second)
    assert curve(place)["steps"] == steps(1, 24)


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize(("drop_last", "epoch"), [(False, steps(0, 9)), (True, steps(0, 7))])
def test_steps_go_round_the_data(place, streams, drop_last, epoch):
    report = use_library(
        place, size=10, steps=6, shuffle=False, streams=streams, drop_last=drop_last
    )
    assert seen(report) == epoch * (3 if drop_last else 2)


def test_an_endless_stream_trains(place):
    assert seen(use_library(place, size=-1, streams=True, steps=5)) == steps(0, 19)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"streams": True}, "length is not known, so epochs cannot be planned; give steps"),
        ({"size": 0}, "has no examples"),
        ({"size": 3, "drop_last": True}, "turn drop_last off"),
        ({"batch_size": 0}, "batch_size is 0; make it at least 1"),
        ({"patience": 2, "eval_every": 1}, "need validation data"),
        ({"patience": 2, "validation_size": 4}, "set eval.every"),
    ],
)
def test_what_cannot_train_is_refused_before_anything_is_stored(place, settings, message):
    assert message in use_library(place, status=1, **{"size": 10, **settings})
    assert not place.store.exists()


def test_evaluation_counts_each_example_once(place):
    def evaluate(ranks=1, **settings):
        settings |= {"size": 4, "steps": 1, "learning_rate": 0, "validation_size": 23}
        reports = use_library(place, ranks, key=secrets.token_hex(16), **settings)
        return reports if ranks > 1 else [reports]

    (alone,) = evaluate(batch_size=1)
    assert alone["evaluation"]["rows"] == 23
    assert alone["labels"][:6] == [0, -100, -100, -100, -100, 1]
    others = evaluate(batch_size=64) + evaluate(2, batch_size=5) + evaluate(3, batch_size=16)
    for report in others + evaluate(2, batch_size=4, streams=True):
        assert report["evaluation"] == pytest.approx(alone["evaluation"], rel=1e-6)
        assert report["metrics"] == report["evaluation"]
        assert (report["predictions"], report["labels"]) == (alone["predictions"], alone["labels"])


def test_only_the_last_evaluation_takes_all_the_examples(place):
    use_library(place, size=8, steps=5, validation_size=20, eval_every=2, eval_examples=6)
    assert [curve(place, "val/rows")[part] for part in ("steps", "values")] == [
        [2, 4, 5],
        [6, 6, 20],
    ]


def test_it_stops_early_and_takes_the_best_weights(place):
    losses = {"2": 0.9, "4": 0.5, "6": 0.6, "8": 0.5, "10": 0.7, "12": 0.1}
    settings = {"size": 16, "steps": 20, "validation_size": 4, "eval_every": 2, "patience": 3}
    settings |= {"validation_losses": losses, "checkpoint_every": 1, "loads_best": True}
    assert use_library(place, signal_at=[7], status=PREEMPTED, **settings)["step"] == 7
    report = use_library(place, **settings)
    assert (report["step"], report["best_step"]) == (10, 4)
    assert checkpoint_steps(place) == [4, 9, 10]
    assert flat(report) == flat(use_library(place, size=16, steps=4, key=OTHER_KEY))
    again = use_library(place, **settings)
    assert (again["steps_taken"], flat(again), again["metrics"]) == (
        0,
        flat(report),
        report["metrics"],
    )
    assert use_library(place, **{**settings, "steps": 21})["best_step"] == 12


def test_a_callback_can_evaluate_save_and_stop(place):
    orders = {"evaluate_at": [2], "save_at": [3], "stop_at": [5]}
    losses = {"2": 1, "5": 2}
    use_library(place, size=8, steps=9, validation_size=4, validation_losses=losses, **orders)
    assert curve(place, "val/loss")["steps"] == [2, 5]
    assert checkpoint_steps(place) == [2, 3, 5]
    shown = place.show()
    assert (shown["state"], shown["others"]["ended"]) == ("finished", True)


@pytest.mark.parametrize(
    ("ranks", "kind"),
    [(1, {}), (1, {"sgd": True}), (1, {"streams": True}), (2, {"acting_rank": 1})],
)
def test_stopped_at_every_step_it_equals_an_unbroken_run_bit_for_bit(place, ranks, kind):
    settings = {"size": 29, "steps": 12, "batch_size": 3, "accumulation": 2, "dropout": 0.3, **kind}
    settings |= {
        "validation_size": 20,
        "eval_every": 3,
        "warmup": 2,
        "decay": "cosine",
        "drifts": True,
    }
    unbroken = use_library(place, ranks, key=OTHER_KEY, **settings)
    signals = {"signal_at": [1, 2, 3, 4, 5, 7, 8, 9, 10, 11], "signal_in_evaluation_at": [6, 12]}
    broken = use_library(place, ranks, relaunches=True, **signals, **settings)
    if ranks > 1:
        unbroken, broken = unbroken[1], broken[1]
    assert broken["launches"] == 13
    assert all_values(place) == all_values(place, OTHER_KEY)
    assert (flat(broken), broken["loss_sum"]) == (flat(unbroken), unbroken["loss_sum"])


def test_another_batch_size_goes_on_from_the_same_example(place):
    first = use_library(place, size=30, signal_at=[3], status=PREEMPTED)
    rest = use_library(place, size=30, batch_size=5)
    assert sorted(seen(first) + seen(rest)) == steps(0, 29)
    assert rest["step"] == 7


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"width": 9}, "of another model: features.bias has the shape [8]"),
        ({"sgd": True}, "another optimizer"),
        ({"freezes": True}, "words.weight not frozen"),
        ({"best_metric": "right"}, 'eval.best_metric="loss"'),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(place, change, message):
    use_library(place, size=8, steps=2)
    assert message in use_library(place, size=8, steps=4, status=1, **change)
    assert curve(place)["steps"] == [1, 2]
    # The optimizer is made only once the run has started.
    assert place.show()["state"] == ("failed" if "sgd" in change else "finished")
    assert use_library(place, size=8, steps=4)["steps_taken"] == 2


def test_one_of_libtorch_s_optimizers_does_not_take_another_s_state(place):
    use_library(place, size=8, steps=2, sgd=True)
    assert "another optimizer" in use_library(place, size=8, steps=4, rmsprop=True, status=1)


@pytest.mark.parametrize("ranks", [1, 2])
def test_an_evaluation_longer_than_any_job_still_ends(place, ranks):
    settings = {"size": 8, "steps": 1, "validation_size": 30, "has_metrics": False}
    use_library(place, ranks, key=OTHER_KEY, **settings)
    report = use_library(place, ranks, signals_in_each_evaluation=True, relaunches=True, **settings)
    assert (report[0] if ranks > 1 else report)["launches"] == 1 + 8 // ranks
    assert all_values(place) == all_values(place, OTHER_KEY)


def test_a_mistake_in_the_evaluation_costs_no_training(place):
    settings = {"size": 8, "steps": 5, "validation_size": 4, "best_metric": "right"}
    assert "gave no 'right'" in use_library(place, has_metrics=False, status=1, **settings)
    assert use_library(place, **settings)["steps_taken"] == 0
    assert (curve(place, "val/right")["steps"], place.show()["state"]) == ([5], "finished")


def test_scores_stay_on_one_sample_and_a_shortened_plan_is_evaluated(place):
    settings = {"size": 8, "validation_size": 20, "eval_every": 2}
    use_library(place, steps=9, eval_examples=6, signal_at=[3], status=PREEMPTED, **settings)
    use_library(place, steps=9, eval_examples=3, signal_at=[5], status=PREEMPTED, **settings)
    use_library(place, steps=4, eval_examples=3, **settings)
    assert [curve(place, "val/rows")[part] for part in ("steps", "values")] == [
        [2, 4, 5],
        [6, 6, 20],
    ]


def test_after_an_early_stop_only_more_steps_or_patience_train_on(place):
    losses = {str(step): step for step in range(40)}
    settings = {
        "size": 16,
        "epochs": 4,
        "validation_size": 4,
        "eval_every": 1,
        "validation_losses": losses,
    }
    assert use_library(place, patience=2, **settings)["step"] == 3
    assert use_library(place, patience=2, batch_size=2, **settings)["step"] == 3
    assert use_library(place, patience=4, **settings)["step"] == 5


def test_a_damaged_best_checkpoint_gives_way_to_the_next_best(place):
    settings = {"size": 16, "steps": 4, "validation_size": 4, "eval_every": 2, "loads_best": True}
    settings["validation_losses"] = {"2": 1, "4": 2}
    assert use_library(place, **settings)["best_step"] == 2
    flip_bit(next(place.store.rglob("*.step2.*/model.safetensors")), -1)
    assert use_library(place, **settings)["best_step"] == 4


def test_a_loss_that_is_not_finite_is_logged_and_spoils_no_checkpoint(place):
    settings = {"size": 16, "steps": 9, "checkpoint_every": 2}
    said = use_library(place, nan_at=[5], status=1, **settings)
    assert "not finite at step 5" in said
    assert "peak memory" in said
    assert ("train/loss", 5, "NaN") in all_values(place)
    assert (place.show()["state"], checkpoint_steps(place)) == ("failed", [2, 4])
    assert flat(use_library(place, **settings)) == flat(
        use_library(place, key=OTHER_KEY, **settings)
    )


def test_weights_that_are_not_finite_are_never_saved(place):
    said = use_library(place, size=16, steps=4, checkpoint_every=2, spoil_at=[4], status=1)
    assert "tags.bias are not finite at step 4" in said
    assert (place.show()["state"], checkpoint_steps(place)) == ("failed", [2])


def test_bf16_holds_for_training_and_evaluation(place):
    assert use_library(place, size=8, validation_size=4, bf16=True)["types"] == ["BFloat16"]
    assert use_library(place, size=8, validation_size=4, key=OTHER_KEY)["types"] == ["Float"]


def test_the_example_builds_against_the_installed_package(place):
    package = shutil.copytree(BUILD / "install", place.folder / "package", symlinks=True)
    source = package / "share" / "waypost" / "examples" / "classifier"
    place.run(["cmake", "-GNinja", f"-DCMAKE_PREFIX_PATH={package}", "-S", source, "-B", "example"])
    place.run(["cmake", "--build", "example"], timeout=600)
    said = place.run([place.folder / "example" / "classifier", KEY]).stdout
    assert float(said.split()[-1]) > 0.97
    assert curve(place, "test/accuracy")["values"] == [pytest.approx(float(said.split()[-1]))]
    assert place.run([place.folder / "example" / "classifier", KEY]).stdout == said
    place.run(["mpirun", "-n", 2, place.folder / "example" / "classifier", OTHER_KEY])
    assert curve(place, "test/accuracy", OTHER_KEY)["values"][0] > 0.97


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize(
    ("source", "when"),
    [("model", [3]), ("callback", [3]), ("evaluation", [3]), ("dataset", 20)],
)
def test_the_program_s_own_exception_reaches_it_as_it_was_thrown(place, ranks, source, when):
    settings = {"size": 40, "validation_size": 8, "eval_every": 3, "shuffle": False}
    settings |= {"acting_rank": ranks - 1, f"{source}_throws": when}
    said = use_library(place, ranks, status=1, **settings)
    assert said.count(f"caught the {source}'s own exception") == 1
    assert said.count("rank 1: the program threw") == ranks - 1
    assert [one["state"] for one in place.show()["attempts"]] == ["failed"] * ranks
    if source == "evaluation":
        assert checkpoint_steps(place) == [3]
