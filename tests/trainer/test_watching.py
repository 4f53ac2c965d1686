"""The settings `watch_every` and `eval.prompt`, which log more and must not change the training."""

import json
import math

import pytest

from rigs.place import KEY, OTHER_KEY
from rigs.training import QUIET_MACHINE, char_lm, curve, write_text


def test_histograms_norms_and_samples_are_logged_beside_the_same_training(place, comet):
    place.variables.update(QUIET_MACHINE)
    write_text(place.folder / "text.txt")
    common = ["steps=5", "eval.every=2", "log_every=3", "model.dropout=0.1", "accumulation=2"]
    common += ["tracking.online=false"]
    place.waypost(*char_lm(*common, key=OTHER_KEY))
    place.waypost(*char_lm(*common, "watch_every=2", "eval.prompt=to be"))
    assert curve(place)["values"] == curve(place, key=OTHER_KEY)["values"]

    last = {one["name"]: one["value"] for one in place.points() if one["step"] == 5}
    gradients = [value for name, value in last.items() if name.startswith("gradient_norm/")]
    assert math.hypot(*gradients) == pytest.approx(last["train/gradient_norm"])
    # A norm's 16 scales start at 1, and five steps of warm-up hardly move them.
    scales = curve(place, "weight_norm/transformer.ln_f.weight")
    assert (scales["steps"], scales["values"]) == ([2, 4, 5], pytest.approx([4] * 3, rel=1e-3))

    place.waypost("upload", KEY)
    files = {
        (one["type"], one["fileName"], one["step"]): one["bytes"]
        for one in comet[KEY].assets.values()
    }
    histogram = json.loads(files["histogram3d", "weights/transformer.ln_f.weight", "4"])
    assert histogram["index_values"] == [[1065, 16]]
    assert ("histogram3d", "gradients/transformer.ln_f.weight", "4") in files
    samples = {
        step: text.decode() for (kind, _, step), text in files.items() if kind == "text-sample"
    }
    assert {step: (text[:5], len(text)) for step, text in samples.items()} == dict.fromkeys(
        "245", ("to be", 105)
    )
    refusal = place.waypost(*char_lm("eval.prompt=Q", key="e" * 32), status=None)
    assert refusal.returncode != 0
    assert "not in the text" in refusal.stderr


def test_a_sample_in_bf16_is_what_the_model_has_learned(place):
    place.variables.update(QUIET_MACHINE)
    (place.folder / "text.txt").write_text("abcde" * 200)
    quick = ["steps=80", "optimizer.warmup_steps=0", "optimizer.learning_rate=0.03"]
    place.waypost(*char_lm(*quick, "precision=bf16", "eval.prompt=ab"))
    assert place.file("sample").decode().count("abcde") >= 17
