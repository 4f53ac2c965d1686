"""A result is shown with the parameters that made it, however often a key is used."""

import json

import pytest

from rigs.place import KEY, steps


def train(place, lr, last, first=1):
    return place.start(online=False).params({"lr": lr}).steps(first, last, base=lr)


def row(place, **options):
    shown = place.show(**options)
    return shown["params"], {one["name"]: one["last"] for one in shown["metrics"] if one["count"]}


def parameters_on(comet):
    return {name: one["parameterValue"] for name, one in comet[KEY].parameters.items()}


def test_a_launch_that_starts_over_is_shown_alone(place, comet):
    train(place, 0.5, 5).params({"momentum": 1}).log({"accuracy": 0.9}).end()
    place.waypost("log", "--key", KEY, "--offline", "--step", 5, "test=0.8")
    train(place, 100, 3).end()
    assert row(place) == ({"lr": 100}, {"loss": 103})
    assert "is set aside" in place.waypost("show", KEY).stderr
    assert [one["params"].get("lr") for one in place.show()["attempts"]] == [0.5, None, 100]
    assert len(place.points("--all")) == 10
    place.waypost("upload")
    assert (comet[KEY].steps(), parameters_on(comet)) == ([1, 2, 3], {"lr": 100})
    assert "points of an earlier launch" in place.waypost("gc", "--delete", KEY, status=1).stderr


def test_the_same_parameters_are_not_spliced_either_and_one_point_is_a_correction(place):
    train(place, 0, 5).end()
    place.start().log({"loss": 7}, step=1).end()
    assert place.read()["values"] == [7, 2, 3, 4, 5]
    train(place, 0, 2).end()
    assert place.read()["steps"] == [1, 2]


@pytest.mark.parametrize("resumes", [False, True])
def test_a_launch_that_goes_on_hides_nothing(place, resumes):
    train(place, 0, 5).checkpoint(3).kill()
    run = place.start().params({"lr": 100})
    if resumes:
        run.resume()
    run.steps(4, 6, base=100).end()
    assert place.read()["values"] == [1, 2, 3, 104, 105, 106]


def test_steps_that_restart_in_every_epoch_do_not_start_over(place):
    for epoch in (0, 1):
        run = place.start()
        for step in range(3):
            run.log({"loss": epoch}, step=step, epoch=epoch)
        run.kill()
    assert len(place.points()) == 6


@pytest.mark.parametrize("names", [["val_loss"], ["val_loss", "train_loss"]])
def test_a_baseline_at_every_start_is_no_restart(place, names):
    for epochs in (steps(1, 10), steps(11, 20)):
        run = place.start().params({"last": epochs[-1]}).log({"val_loss": 9}, step=0)
        for epoch in epochs:
            run.log(dict.fromkeys(names, epoch), step=epoch).checkpoint(epoch)
        run.end()
    assert place.read(name="val_loss")["steps"] == steps(0, 20)


def test_one_point_of_a_scoring_script_hides_and_relabels_nothing(place):
    train(place, 0.5, 10).end()
    place.start().params({"lr": 0, "split": 1}).log({"loss": 0.9}, step=0).end()
    assert row(place) == ({"lr": 0.5, "split": 1}, {"loss": 10.5})


def test_a_second_run_is_not_mixed_into_the_first_on_the_server(place, comet):
    train(place, 0.5, 5).end()
    place.waypost("upload")
    train(place, 100, 3).end()
    assert (
        "earlier run under this key, with another 'lr'" in place.waypost("upload", status=1).stderr
    )
    assert (comet[KEY].steps(), parameters_on(comet)) == (steps(1, 5), {"lr": 0.5})
    del comet.experiments[KEY]
    place.waypost("upload", "--verify")
    assert (comet[KEY].steps(), parameters_on(comet)) == (steps(1, 3), {"lr": 100})


def test_scoring_twice_hides_no_training(place):
    train(place, 0, 10).log({"accuracy": 1}, step=10).end()
    for split in (1, 2):
        place.start().params({"split": split}).log({"accuracy": split}, step=0).end()
    assert place.read()["steps"] == steps(1, 10)


def test_of_two_jobs_at_once_the_one_that_goes_on_is_shown(place):
    first = train(place, 0.5, 2)
    train(place, 100, 2).end()
    first.steps(3, 2000, base=0.5, flush_every=100).end()
    assert row(place) == ({"lr": 0.5}, {"loss": 2000.5})
    assert place.read()["values"][0] == 1.5


def test_a_resume_from_the_earlier_runs_checkpoint_brings_that_run_back(place):
    train(place, 0.5, 5).checkpoint(5).end()
    train(place, 100, 2).kill()
    run = place.start()
    assert run.resume() == 5
    run.steps(6, 6, base=0.5).end()
    assert row(place)[0] == {"lr": 0.5}
    assert place.read()["values"] == [step + 0.5 for step in steps(1, 6)]


def test_a_bundle_of_what_is_unsent_keeps_the_runs_apart(place, comet):
    train(place, 0.5, 5).end()
    run = train(place, 100, 2)
    place.waypost("upload")
    run.steps(3, 3, base=100).end()
    place.waypost("bundle", "--unsent", "-o", "out")
    copy = {"WAYPOST_STORE": place.folder / "copy"}
    place.waypost("import", "out", variables=copy)
    assert row(place, variables=copy) == ({"lr": 100}, {"loss": 103})


def test_a_launch_that_trains_nothing_relabels_nothing(place):
    train(place, 0.5, 5).checkpoint(5).end()
    run = place.start().params({"lr": 9, "warmup": 1})
    run.resume()
    run.end()
    assert row(place) == ({"lr": 0.5}, {"loss": 5.5})
    place.start(role="evaluator").params({"lr": 0, "split": 1}).log({"test": 1}, step=5).end()
    assert row(place)[0] == {"lr": 0.5, "split": 1}
    place.waypost("log", "--key", KEY, "--param", "lr=0.25")
    assert row(place)[0]["lr"] == 0.25


def test_a_nested_map_that_is_logged_again_loses_its_old_keys(place):
    place.start().params({"opt": {"name": "sgd", "momentum": 0.9}, "seed": 1}).steps(1, 2).end()
    place.start().params({"opt": {"name": "adam"}}).steps(3, 4).end()
    assert row(place)[0] == {"opt.name": "adam", "seed": 1}


def test_a_key_with_a_dot_and_a_nested_one_are_two_parameters(place, comet):
    place.start(online=False).params({"a": {"b": 1}, "a.b": 2}).end()
    expected = {"a.b": 1, '"a.b"': 2}
    assert row(place)[0] == expected
    place.waypost("upload", "--verify")
    assert parameters_on(comet) == {"a|b": 1, "a.b": 2}
    for store in (place.store, place.folder / "copy"):
        place.waypost("pull", KEY, "--store", store)
        assert (
            json.loads(place.waypost("show", KEY, "--json", "--store", store).stdout)["params"]
            == expected
        )
