"""`waypost train`, with a model small enough to be quick."""

import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from rigs.flags import IS_FULL
from rigs.place import BUILD, KEY, OTHER_KEY, WAYPOST, flip_bit, steps, wait_until
from rigs.training import (
    CHAR_LM,
    PREEMPTED,
    all_values,
    char_lm,
    checkpoint_steps,
    curve,
    write_text,
)


def test_it_learns_and_records_all_of_it(place, text):
    result = place.waypost(
        *char_lm("steps=300", "optimizer.learning_rate=1e-2", "tracking.project=lm")
    )
    assert re.search(
        r"step 300/300  loss [\d.]+  [\d,]+ predicted tokens/s  0:00:00 left", result.stderr
    )
    assert curve(place)["steps"] == steps(1, 300)
    validation = place.read(name="val/loss")
    assert validation["steps"] == [250, 300]
    assert validation["values"][-1] < curve(place)["values"][0] / 2
    assert f"val/loss {validation['values'][-1]:.4f}" in result.stdout
    assert re.search(
        r"300 steps in 0:00:\d\d, [\d,.]+ samples/s, peak memory [\d.]+ MiB", result.stderr
    )
    shown = place.show()
    assert shown["others"]["train_samples_per_second"] == pytest.approx(
        1200 / shown["others"]["train_seconds"], rel=0.01
    )
    assert shown["others"]["peak_memory_bytes"] > 2**25
    assert (shown["state"], shown["project"]) == ("finished", "lm")
    assert (shown["params"]["steps"], shown["params"]["optimizer.beta2"]) == (300, 0.99)
    assert [one["step"] for one in shown["checkpoints"]] == [250, 300]
    assert place.waypost("export", KEY, "--file", "char_lm.yaml").stdout == CHAR_LM.read_text()
    assert "already trained" in place.waypost(*char_lm("steps=300")).stdout
    assert curve(place)["steps"] == steps(1, 300)
    place.waypost(*char_lm("steps=302"))
    assert curve(place)["steps"] == steps(1, 302)


def test_killed_at_any_moment_it_ends_as_an_unbroken_run_does(place, comet, text):
    settings = ["steps=1200", "checkpoint.every=25", "eval.every=40", "eval.batches=1"]
    settings += ["model.dropout=0.1", "accumulation=2", "tracking.online=false"]
    place.waypost(*char_lm(*settings, key=OTHER_KEY))
    chance = random.Random(1)
    for kill, step in enumerate(sorted(chance.sample(range(1000), 40 if IS_FULL else 4))):
        trainer = place.spawn(["waypost", *char_lm(*settings)])
        wait_until(lambda: (place.store / KEY).exists() and len(place.show()["attempts"]) > kill)  # noqa: B023
        wait_until(lambda step=step: len(curve(place)["steps"]) >= step)
        time.sleep(chance.uniform(0, 0.01))
        trainer.kill()
        trainer.wait()
        if kill % 2:
            place.waypost("upload", KEY, "--checkpoints", "none")
    place.waypost(*char_lm(*settings))
    assert all_values(place, KEY) == all_values(place, OTHER_KEY)
    place.waypost("upload", KEY)
    assert comet[KEY].steps("train/loss") == steps(1, 1200)
    assert comet[KEY].steps("val/loss") == list(range(40, 1201, 40))
    names = ["model.safetensors", "optimizer.safetensors", "waypost_state.json", "config.json"]
    names += ["tokenizer.json", "tokenizer_config.json"]
    assert set(comet[KEY].files()) == {"char_lm.yaml", *(f"step-1200/{name}" for name in names)}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT])
def test_a_signal_saves_a_checkpoint_and_ends_as_preempted(place, text, number):
    trainer = place.spawn(
        ["waypost", *char_lm("steps=1e9", "checkpoint.every=0")], stderr=subprocess.PIPE
    )
    wait_until(lambda: curve(place)["steps"])
    trainer.send_signal(number)
    assert trainer.wait() == PREEMPTED
    shown = place.show()
    assert shown["state"] == "preempted"
    assert [one["step"] for one in shown["checkpoints"]] == curve(place)["steps"][-1:]


def test_bf16_is_close_to_fp32_and_not_the_same(place, text):
    place.waypost(*char_lm("steps=5"))
    said = place.waypost(*char_lm("steps=5", "precision=bf16", key=OTHER_KEY)).stderr
    assert ("fp32 is faster" in said) == ("avx512_bf16" not in Path("/proc/cpuinfo").read_text())
    assert curve(place, key=OTHER_KEY)["values"] == pytest.approx(curve(place)["values"], rel=0.01)
    assert curve(place, key=OTHER_KEY)["values"] != curve(place)["values"]


def test_bf16_learns_and_resumes_exactly(place, text):
    settings = ["optimizer.decay=constant", "optimizer.warmup_steps=0", "accumulation=2"]
    place.waypost(*char_lm("steps=20", *settings, key="2" * 32))
    for key, count in [(KEY, 7), (KEY, 20), (OTHER_KEY, 20)]:
        place.waypost(*char_lm(f"steps={count}", "precision=bf16", *settings, key=key))
    losses = curve(place)["values"]
    assert losses == curve(place, key=OTHER_KEY)["values"]
    assert losses == pytest.approx(curve(place, key="2" * 32)["values"], rel=0.002)


def test_a_run_that_diverges_fails_and_says_where(place, text):
    result = place.waypost(*char_lm("optimizer.learning_rate=1e30"), status=1)
    assert "not finite at step" in result.stderr
    assert place.show()["state"] == "failed"


def test_after_a_blow_up_the_good_checkpoint_is_still_there_to_go_back_to(place, text):
    settings = [
        "checkpoint.every=1",
        "eval.every=0",
        "optimizer.decay=constant",
        "optimizer.warmup_steps=0",
    ]
    place.waypost(*char_lm("steps=10", *settings))
    said = place.waypost(
        *char_lm("steps=99", "optimizer.learning_rate=1e3", *settings), status=1
    ).stderr
    assert "checkpoint.resume_from" in said
    assert curve(place)["steps"][-1] > 13
    assert checkpoint_steps(place) == [9, 10]
    assert "there are 9, 10" in place.waypost(*char_lm("checkpoint.resume_from=8"), status=1).stderr
    place.waypost(*char_lm("steps=15", "checkpoint.resume_from=9", *settings))
    place.waypost(*char_lm("steps=15", *settings, key=OTHER_KEY))
    assert curve(place)["values"] == curve(place, key=OTHER_KEY)["values"]


def test_a_signal_while_the_libraries_load_counts_as_a_preemption(place, text):
    job = place.spawn([WAYPOST, *char_lm("steps=1e9")])
    while "waypost-train" not in Path(f"/proc/{job.pid}/comm").read_text():
        pass
    job.send_signal(signal.SIGUSR1)
    assert job.wait() == PREEMPTED


def test_the_tuned_path_trains_as_libtorch_s_does_on_any_threads(place, text):
    settings = ["steps=30", "model.width=64", "model.context=64", "optimizer.warmup_steps=5"]
    place.waypost(*char_lm(*settings))
    place.waypost(*char_lm(*settings, "optimize=false", key=OTHER_KEY))
    plain = curve(place, key=OTHER_KEY)["values"]
    assert curve(place)["values"] == pytest.approx(plain, rel=1e-5)
    assert curve(place)["values"] != plain
    said = place.waypost(*char_lm(*settings, "steps=31"), variables={"OMP_NUM_THREADS": 2}).stderr
    assert ("threads changed from 1 to 2" in said) == (len(os.sched_getaffinity(0)) > 1)


def test_another_model_does_not_take_the_checkpoint(place, text):
    place.waypost(*char_lm("steps=2"))
    assert "model.width=16" in place.waypost(*char_lm("model.width=32"), status=1).stderr
    assert (place.show()["params"]["model.width"], place.show()["state"]) == (16, "finished")
    said = place.waypost(*char_lm("steps=2", "seed=5", key=KEY[:8])).stderr
    assert "seed changed from 1337 to 5, but no step is left" in said


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("stpes=3", "did you mean steps?"),
        ("lr=0.1", "did you mean optimizer.learning_rate?"),
        ("optimizer.lr=0.1", "did you mean optimizer.learning_rate?"),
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
        ("model.path=gpt2", "belongs to finetune.yaml"),
    ],
)
def test_a_bad_override_is_refused_with_the_cure(place, text, override, message):
    assert message in place.waypost(*char_lm(override), status=2).stderr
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
    assert message in place.waypost(*char_lm(recipe="bad.yaml"), status=2).stderr


def test_letter_case_makes_no_difference_to_a_choice(place, text):
    (place.folder / "loud.yaml").write_text(
        "recipe: Char_LM\ndevice: CPU\noptimizer: {decay: COSINE}"
    )
    place.waypost(*char_lm("steps=3", "device=cpu", "precision=bf16"))
    loud = ["steps=3", "precision=BF16", "tracking.mode=Create"]
    place.waypost(*char_lm(*loud, key=OTHER_KEY, recipe="loud.yaml"))
    assert all_values(place) == all_values(place, OTHER_KEY)
    assert place.show()["params"] == place.show(key=OTHER_KEY)["params"]


def test_files_saved_on_windows_train_the_same(place, text):
    place.waypost(*char_lm("steps=3"))
    text.write_bytes(text.read_text().replace("\n", "\r\n").encode("utf-16"))
    (place.folder / "saved.yaml").write_bytes(
        CHAR_LM.read_text().replace("\n", "\r\n").encode("utf-8-sig")
    )
    place.waypost(*char_lm("steps=3", key=OTHER_KEY, recipe="saved.yaml"))
    assert all_values(place, KEY) == all_values(place, OTHER_KEY)


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "No such file"), (b"short", "too few"), (b"\x89PNG\0", "not UTF-8")],
)
def test_a_bad_text_leaves_no_experiment(place, text, content, message):
    text.unlink() if content is None else text.write_bytes(content)
    assert message in place.waypost(*char_lm(), status=1).stderr
    assert not place.store.exists()


def test_a_cpu_build_warns_of_the_gpus_that_it_cannot_use(place, text):
    def says(*overrides, **variables):
        variables["LD_LIBRARY_PATH"] = BUILD / "tests" / "nvml"
        return place.waypost(*char_lm("steps=1", *overrides), variables=variables).stderr

    assert "has 2 GPUs that this LibTorch cannot use" in says()
    assert "GPU" not in says("device=cpu") + says(CUDA_VISIBLE_DEVICES="")
    assert "no device 'cuda'" in place.waypost(*char_lm("device=cuda"), status=1).stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_long_text_is_the_same_wherever_its_blocks_end(place, text, encoding):
    # Its period is odd, so the ends of blocks fall inside each kind of character and line end.
    content = "é😀\n中" * 400_000
    text.write_text(content)
    settings = ["steps=1", "batch_size=1024", "model.width=4"]
    place.waypost(*char_lm(*settings))
    text.write_bytes(content.replace("\n", "\r\n").encode(encoding))
    place.waypost(*char_lm(*settings, key=OTHER_KEY))
    assert place.show()["params"]["data.hash"] == place.show(key=OTHER_KEY)["params"]["data.hash"]


def test_a_large_text_is_tokenized_once_and_never_held_in_memory(place, text):
    def train(*overrides):
        job = place.spawn(
            [WAYPOST, *char_lm("steps=1e9", "eval.every=0", *overrides)], stderr=subprocess.PIPE
        )
        done = len(curve(place)["steps"])
        wait_until(lambda: len(curve(place)["steps"]) > done)
        job.terminate()
        return job.communicate()[1].decode(), place.show()["others"]["peak_memory_bytes"]

    train()
    _, small = train()
    text.write_text(write_text(text).read_text() * 5000)
    said, large = train()
    assert "tokenizing text.txt" in said
    assert large - small < text.stat().st_size / 4
    assert "tokenizing" not in train()[0]
    (tokens,) = (place.home / ".cache").rglob("*/tokens/*/tokens")
    flip_bit(tokens, 1000)
    assert "tokenizing" in train()[0]


def test_text_from_a_pipe_trains_the_same(place, text):
    place.waypost(*char_lm("steps=3"))
    place.waypost(
        *char_lm("steps=3", "data.path=/dev/stdin", key=OTHER_KEY), input=text.read_text()
    )
    assert all_values(place) == all_values(place, OTHER_KEY)


def test_the_recipe_s_file_has_the_defaults(place, text):
    (place.folder / "bare.yaml").write_text("steps: 1")
    place.waypost(*char_lm("steps=1"))
    place.waypost(*char_lm(recipe="bare.yaml", key=OTHER_KEY))
    assert place.show()["params"] == place.show(key=OTHER_KEY)["params"]
