"""`waypost train`, with a model small enough to be quick."""

import random
import re
import signal
import subprocess
import time

import pytest

from rigs.place import KEY, OTHER_KEY, ROOT, steps, wait_until

RECIPE = ROOT / "trainer" / "recipes" / "char_lm.yaml"
SMALL = ["model.layers=1", "model.width=16", "model.context=16", "batch_size=4", "log_every=1"]


@pytest.fixture
def text(place):
    place.variables["OMP_NUM_THREADS"] = 1
    words = random.Random(1).choices(["to", "be", "or", "not", "naïve", "end.\n"], k=3000)
    file = place.folder / "text.txt"
    file.write_text(" ".join(words))
    return file


def command(*overrides, key=KEY, recipe=RECIPE):
    return ["train", recipe, "data.path=text.txt", *SMALL, f"tracking.key={key}", *overrides]


def values(place, key):
    return [(point["name"], point["step"], point["value"]) for point in place.points(key=key)]


def losses(place, key=KEY):
    return place.read(key, name="train/loss") if (place.store / key).exists() else {"steps": []}


def test_it_learns_and_records_all_of_it(place, text):
    result = place.waypost(
        *command("steps=300", "optimizer.learning_rate=1e-2", "tracking.project=lm")
    )
    assert re.search(r"step 300/300  loss [\d.]+  [\d,]+ tokens/s  0:00:00 left", result.stderr)
    assert losses(place)["steps"] == steps(1, 300)
    validation = place.read(name="val/loss")
    assert validation["steps"] == [250, 300]
    assert validation["values"][-1] < losses(place)["values"][0] / 2
    assert f"val/loss {validation['values'][-1]:.4f}" in result.stdout
    shown = place.show()
    assert (shown["state"], shown["project"]) == ("finished", "lm")
    assert (shown["params"]["steps"], shown["params"]["optimizer.beta2"]) == (300, 0.99)
    assert [one["step"] for one in shown["checkpoints"]] == [250, 300]
    assert place.waypost("export", KEY, "--file", "char_lm.yaml").stdout == RECIPE.read_text()
    assert "already trained" in place.waypost(*command("steps=300")).stdout
    assert losses(place)["steps"] == steps(1, 300)


def test_killed_at_any_moment_it_ends_as_an_unbroken_run_does(place, comet, text, is_full):
    settings = ["steps=1200", "checkpoint.every=25", "eval.every=40", "eval.batches=1"]
    settings += ["model.dropout=0.1", "tracking.online=false"]
    place.waypost(*command(*settings, key=OTHER_KEY))
    chance = random.Random(1)
    for kill, step in enumerate(sorted(chance.sample(range(1000), 40 if is_full else 4))):
        trainer = place.spawn(["waypost", *command(*settings)])
        wait_until(lambda: (place.store / KEY).exists() and len(place.show()["attempts"]) > kill)  # noqa: B023
        wait_until(lambda step=step: len(losses(place)["steps"]) >= step)
        time.sleep(chance.uniform(0, 0.01))
        trainer.kill()
        trainer.wait()
        if kill % 2:
            place.waypost("upload", KEY, "--checkpoints", "none")
    place.waypost(*command(*settings))
    assert values(place, KEY) == values(place, OTHER_KEY)
    place.waypost("upload", KEY)
    assert comet[KEY].steps("train/loss") == steps(1, 1200)
    assert comet[KEY].steps("val/loss") == list(range(40, 1201, 40))
    names = ("model.pt", "optimizer.pt", "random_state.pt", "shape.json")
    assert set(comet[KEY].files()) == {"char_lm.yaml", *(f"step-1200/{name}" for name in names)}


def test_sigterm_saves_a_checkpoint_and_ends_as_preempted(place, text):
    trainer = place.spawn(
        ["waypost", *command("steps=1e9", "checkpoint.every=0")], stderr=subprocess.PIPE
    )
    wait_until(lambda: losses(place)["steps"])
    trainer.send_signal(signal.SIGTERM)
    assert trainer.wait() == 1
    shown = place.show()
    assert shown["state"] == "preempted"
    assert [one["step"] for one in shown["checkpoints"]] == losses(place)["steps"][-1:]


def test_bf16_is_close_to_fp32_and_not_the_same(place, text):
    place.waypost(*command("steps=5"))
    place.waypost(*command("steps=5", "precision=bf16", key=OTHER_KEY))
    assert losses(place, OTHER_KEY)["values"] == pytest.approx(losses(place)["values"], rel=0.01)
    assert losses(place, OTHER_KEY)["values"] != losses(place)["values"]


def test_a_run_that_diverges_fails_and_says_where(place, text):
    result = place.waypost(*command("optimizer.learning_rate=1e30"), status=1)
    assert "not finite at step" in result.stderr
    assert place.show()["state"] == "failed"


def test_another_model_does_not_take_the_checkpoint(place, text):
    place.waypost(*command("steps=2"))
    assert "model.width=16" in place.waypost(*command("model.width=32"), status=1).stderr
    assert (place.show()["params"]["model.width"], place.show()["state"]) == (16, "finished")
    said = place.waypost(*command("steps=2", "seed=5", key=KEY[:8])).stderr
    assert "seed changed from 1337 to 5, but no step is left" in said


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("stpes=3", "did you mean steps?"),
        ("lr=0.1", "did you mean optimizer.learning_rate?"),
        ("layers=2", "did you mean model.layers?"),
        ("checkpoint.evry=2", "did you mean checkpoint.every?"),
        ("steps=many", "steps must be a whole number"),
        ("steps=1.5", "steps must be a whole number"),
        ("steps=0", "from 1 to"),
        ("optimizer.beta1=nan", "optimizer.beta1 must be a number"),
        ("precision=fp8", "one of fp32, bf16"),
        ("tracking.online=maybe", "true or false"),
        ("tracking.key=short", "32 to 50"),
        ("model.heads=3", "multiple of model.heads"),
        ("steps", "name=value"),
    ],
)
def test_a_bad_override_is_refused_with_the_cure(place, text, override, message):
    assert message in place.waypost(*command(override), status=2).stderr
    assert not place.store.exists()


@pytest.mark.parametrize(
    ("recipe", "message"),
    [
        (
            b"model:\n  layres: 2\n",
            "bad.yaml:2: there is no setting 'model.layres'; did you mean model.layers?",
        ),
        (b"steps: [1]\n", "not a list"),
        (b"steps: 1\nsteps: 2\n", "given twice"),
        (b"model:\n\tlayers: 2\n", "bad.yaml:2"),
        (b"", "is not a recipe"),
        (b"\nsteps:\xc2\xa01", "bad.yaml:2: this has a no-break space"),
        (b"steps: 1\n# caf\xe9\n", "bad.yaml:2: this is not UTF-8"),
        (b"a: " + b"[" * 100_000, "not YAML"),
        (b"#" * 2_000_000, "limit of 1.0 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_recipe_is_refused_with_its_line(place, text, recipe, message):
    (place.folder / "bad.yaml").write_bytes(recipe)
    assert message in place.waypost(*command(recipe="bad.yaml"), status=2).stderr


def test_files_saved_on_windows_train_the_same(place, text):
    place.waypost(*command("steps=3"))
    text.write_bytes(text.read_text().replace("\n", "\r\n").encode("utf-16"))
    (place.folder / "saved.yaml").write_bytes(
        RECIPE.read_text().replace("\n", "\r\n").encode("utf-8-sig")
    )
    place.waypost(*command("steps=3", key=OTHER_KEY, recipe="saved.yaml"))
    assert values(place, KEY) == values(place, OTHER_KEY)


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "No such file"), (b"short", "too few"), (b"\x89PNG\0", "not UTF-8")],
)
def test_a_bad_text_leaves_no_experiment(place, text, content, message):
    text.unlink() if content is None else text.write_bytes(content)
    assert message in place.waypost(*command(), status=1).stderr
    assert not place.store.exists()
