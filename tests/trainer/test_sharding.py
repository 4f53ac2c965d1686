"""`optimizer.shard`: the same training as one rank's, and checkpoints for any number of ranks."""

import pytest

from rigs.place import KEY, OTHER_KEY, WAYPOST, steps
from rigs.ranks import launcher
from rigs.training import char_lm, curve, finetune, use_library

# The model is wide enough for several buckets, and for parameters that span several ranks' parts.
WIDE = {"size": 25, "width": 4099, "learning_rate": 1e-3, "clip": 0.5}


def assert_same_training(place, report, alone, tolerance=1e-4):
    for name, weights in alone["weights"].items():
        assert report["weights"][name] == pytest.approx(weights, abs=tolerance), name
    for name in ("train/loss", "train/gradient_norm"):
        wanted = curve(place, name, OTHER_KEY)["values"]
        assert curve(place, name)["values"] == pytest.approx(wanted, rel=tolerance), name


@pytest.mark.parametrize(
    ("ranks", "program", "more"),
    [
        (1, "shell", {}),
        (2, "mpirun", {"freezes": True}),
        (3, "mpirun", {}),
        (2, "shell", {"mixes_types": True}),
        (4, "shell", {}),
        (5, "shell", {}),
    ],
)
def test_sharded_ranks_train_as_one_rank_does(place, ranks, program, more):
    # An epoch's last step is short, so some ranks have fewer batches than others, or none.
    settings = WIDE | more | {"steps": 7}
    alone = use_library(place, batch_size=4 * ranks, key=OTHER_KEY, **settings)
    settings |= {"batch_size": 2, "accumulation": 2, "shard": True}
    reports = use_library(place, ranks, program=program, **settings)
    reports = reports if ranks > 1 else [reports]
    assert all(report["weights"] == reports[0]["weights"] for report in reports)
    assert reports[0]["weights"]["unused"] == [1] * 4
    assert_same_training(place, reports[0], alone)


def test_a_run_resumes_on_other_numbers_of_ranks_with_and_without_shards(place):
    alone = use_library(place, batch_size=12, steps=15, key=OTHER_KEY, **WIDE)
    for stage, (ranks, shard) in enumerate(
        [(4, True), (2, True), (1, False), (3, True), (2, False)]
    ):
        settings = {"batch_size": 12 // ranks, "steps": 3 * (stage + 1), "shard": shard}
        report = use_library(place, ranks, program="shell", **settings, **WIDE)
        assert place.show()["checkpoints"][-1]["shards"] == (ranks if shard else 1)
    assert report[0]["steps_taken"] == 3
    assert_same_training(place, report[0], alone)


def test_an_optimizer_that_needs_whole_tensors_is_refused(place):
    said = use_library(place, 2, status=1, size=8, shard=True, rmsprop=True)
    assert "optimizer.shard needs FusedAdam" in said


def sharded(*overrides, key=KEY):
    settings = ["optimizer.shard=true", "optimizer.decay=constant", "eval.every=0"]
    return [*launcher(2), WAYPOST, *char_lm(*settings, *overrides, key=key)]


def test_a_damaged_shard_and_a_chosen_step_resume_exactly_from_an_earlier_checkpoint(place, text):
    place.run(sharded("steps=9", "checkpoint.every=0", key=OTHER_KEY))
    place.run(sharded("steps=6", "checkpoint.every=2", "checkpoint.keep=0"))
    files = sorted(place.store.rglob("optimizer.safetensors"), key=lambda one: one.stat().st_mtime)
    [one for one in files if not one.with_name("waypost_state.json").exists()][-1].write_text("")
    assert "checkpoint at step 4" in place.run(sharded("steps=7")).stderr
    said = place.run(sharded("steps=9", "checkpoint.resume_from=4")).stderr
    assert "checkpoint at step 4" in said
    assert curve(place) | {"problems": []} == curve(place, key=OTHER_KEY) | {"problems": []}


@pytest.mark.parametrize("more", [["precision=bf16"], ["lora.rank=2"]])
def test_a_sharded_fine_tune_gives_a_model_like_any_other(place, text, small_llama, more):
    settings = ["model.context=16", "optimizer.decay=constant", "eval.every=0", *more]
    for count, key in ((2, KEY), (4, KEY), (4, OTHER_KEY)):
        command = finetune(*settings, "optimizer.shard=true", f"steps={count}", key=key)
        place.run([*launcher(2), WAYPOST, *command])
    assert curve(place)["steps"] == steps(1, 4)
    assert curve(place)["values"] == curve(place, key=OTHER_KEY)["values"]
    merge = ["--merge"] if "lora.rank=2" in more else []
    place.waypost("checkpoint", KEY, *merge, "-o", "result")
    names = {file.name for file in (place.folder / "result").iterdir()}
    assert {"config.json", "model.safetensors"} <= names
    assert not any(name.startswith(("rank", "optimizer")) for name in names)
    prompt = ["--prompt", "to be", "--temperature", 0, "--tokens", 5]
    texts = [place.waypost("generate", one, *prompt).stdout for one in (KEY, OTHER_KEY)]
    assert texts[0] == texts[1]
    place.waypost("checkpoint", KEY, "--with-optimizer", "-o", "whole")
    assert len(list((place.folder / "whole").rglob("optimizer.safetensors"))) == 2
