"""Examples that are already tokens, packing, and the dry run."""

import os
import random
import re
import shutil

import pytest

from rigs.place import KEY, OTHER_KEY, WAYPOST
from rigs.ranks import launcher
from rigs.training import ALL, all_values, char_lm, curve, finetune, losses, write_lines

pytestmark = pytest.mark.usefixtures("small_llama")

IDS = [1, 300, 301, 302, 303, 304, 305, 0]
# Two turns are learned.
LABELS = [-100, -100, 301, 302, -100, -100, 305, 0]
LEARNED = [int(label != -100) for label in LABELS]


def random_examples(count):
    draw = random.Random(0)
    rows = [draw.choices(range(2, 600), k=draw.randint(3, 24)) for _ in range(count)]
    return [{"input_ids": row, "labels": [-100, -100, *row[2:]]} for row in rows]


def test_tokens_have_the_loss_that_transformers_gives_them_however_they_are_masked(place, tiny):
    model = tiny.load_model(place.folder / "model")
    tensor = tiny.torch.tensor
    whole, masked = (
        model(tensor([IDS]), labels=tensor([one])).loss.item() for one in (IDS, LABELS)
    )
    cases = [
        ({"input_ids": IDS}, whole),
        ({"input_ids": IDS, "labels": None, "position_ids": list(range(8))}, whole),
        ({"input_ids": IDS, "labels": LABELS, "prompt": "a", "completion": "b"}, masked),
        ({"input_ids": IDS, "completion_mask": LEARNED}, masked),
        ({"input_ids": IDS, "labels": IDS, "assistant_masks": list(map(bool, LEARNED))}, masked),
        ({"input_ids": IDS + [0] * 3000, "labels": LABELS + [-100] * 3000}, masked),
        ({"input_ids": [*IDS, 0, 0], "attention_mask": [1] * 8 + [0, 0]}, whole),
        ({"input_ids": [0, *IDS], "labels": [0, *LABELS], "attention_mask": [0] + [1] * 8}, masked),
    ]
    write_lines(
        place, [record for record, _ in cases] + [{"input_ids": [5, 6], "labels": [5, -100]}]
    )
    said = place.waypost(*finetune(*ALL)).stderr
    assert curve(place)["values"] == pytest.approx([loss for _, loss in cases], rel=1e-5)
    assert "1 example left out, in which the loss would count no token" in said
    assert "does not see these fields: 'completion', 'prompt'" in said


def test_tokens_that_cannot_be_meant_are_refused_by_their_line(place):
    for fields, message in [
        ({"labels": [*IDS[1:], -100]}, "not shifted"),
        ({"labels": IDS[1:]}, "'labels' has 7 numbers and 'input_ids' has 8"),
        ({"input_ids": [1, 610]}, "the token 610 is not among the model's 610"),
        ({"input_ids": [1, 2**32 + 5]}, "is not among the model's"),
        ({"input_ids": [IDS]}, "not a list of whole numbers"),
        ({"attention_mask": [1, 1, 0, 1, 1, 1, 1, 1]}, "pad only at the ends"),
        ({"attention_mask": [1, 1, 1, 1, 2, 2, 2, 2]}, "other than 0 and 1"),
        ({"position_ids": [0, 1, 2, 3] * 2}, "packs several examples"),
        ({"seq_lengths": [4, 4]}, "packs several examples"),
        ({"input_ids": IDS * 300}, "the model takes 2048 at most"),
    ]:
        write_lines(place, [{"input_ids": IDS}, {"input_ids": IDS} | fields])
        said = place.waypost(*finetune(), status=1).stderr
        assert "text.txt:2: " in said
        assert message in said


@pytest.mark.parametrize("optimize", ["true", "false"])
def test_packed_examples_train_as_they_do_in_rows_of_their_own(place, optimize):
    # Each step has all the examples, so only attention across them could change a loss.
    write_lines(place, random_examples(40))
    same = ["batch_size=36", "steps=4", "optimizer.learning_rate=1e-2", f"optimize={optimize}"]
    place.waypost(*finetune(*same))
    place.waypost(*finetune(*same, "data.pack=true", "model.context=64", key=OTHER_KEY))
    for name in ("train/loss", "train/gradient_norm", "val/loss"):
        packed = curve(place, name, OTHER_KEY)["values"]
        assert packed == pytest.approx(curve(place, name)["values"], rel=1e-4)


def test_packed_rows_are_nearly_full_and_the_same_after_a_resume_on_other_ranks(place):
    examples = random_examples(200)
    tokens = sum(len(one["input_ids"]) for one in examples)
    write_lines(place, examples)
    packed = ["data.pack=true", "model.context=64"]
    assert tokens / 64 <= len(losses(place, None, *packed)) <= tokens / 64 * 1.03 + 1
    packed.append("optimizer.decay=constant")
    place.waypost(*finetune(*packed, "steps=14", key=OTHER_KEY))
    place.waypost(*finetune(*packed, "steps=5"))
    place.run([*launcher(2), WAYPOST, *finetune(*packed, "steps=14", "batch_size=2")])
    unbroken = curve(place, key=OTHER_KEY)["values"]
    assert curve(place)["values"] == pytest.approx(unbroken, rel=1e-4)


def dry_run(place, *command, **options):
    return place.waypost(*command, "--dry-run", **options).stdout


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_dry_run_shows_the_mask_and_the_counts_without_a_gpu_or_a_trace(place):
    # The file is large enough for a real run to cache its tokens.
    record = {"prompt": "the\x1b cat\n", "completion": "sat", "id": "x" * 2**20}
    write_lines(place, [record] * 20)
    before = files_in(place.folder)
    shown = dry_run(place, *finetune("device=cuda:3", "epochs=2"))
    assert "\n\n<|start|>the\\x1b cat\n⟦sat<|end|>⟧\n\n" in shown
    tokens, learned = map(
        int, re.search(r"18 examples, with (\d+) .* counts (\d+)", shown).groups()
    )
    assert learned == 18 * 2
    assert f"held out  2 examples, with {tokens // 9} tokens" in shown
    assert f"4 rows of up to {tokens // 18} tokens" in shown
    assert "10 steps on 1 rank" in shown
    assert re.search(r"memory +about [\d.]+ GiB on each GPU", shown)
    assert "4 steps on 3 ranks" in dry_run(place, *finetune("epochs=2"), "--ranks", 3)
    assert files_in(place.folder) == before


@pytest.mark.parametrize(
    "command",
    [
        finetune("data.pack=true", "model.context=50", "accumulation=2", "epochs=2"),
        finetune("data.format=text", "model.context=500", "drop_last=true"),
        char_lm("steps=3"),
    ],
    ids=["packed", "text", "char_lm"],
)
def test_a_dry_run_counts_the_steps_that_the_run_takes(place, command):
    write_lines(place, random_examples(60))
    (steps,) = re.findall(r"steps +(\d+) step", dry_run(place, *command))
    assert f"after {steps} step" in place.waypost(*command).stdout
    assert f"the key has a checkpoint at step {steps}" in dry_run(place, *command)


def test_a_dry_run_fails_where_the_run_would(place, small_llama):
    os.truncate(shutil.copytree(small_llama, place.folder / "cut") / "model.safetensors", 5000)
    write_lines(place, random_examples(10))
    place.waypost(*finetune("steps=1"))
    before = all_values(place), place.show(key=KEY)["attempts"]
    for change, message in [
        (["data.pack=true"], "was trained with data.pack=null"),
        (["drop_last=true", "batch_size=10"], "turn drop_last off"),
        (["lora.rank=2", "lora.targets=c_attn"], "this model's layers are"),
        (["model.path=cut"], "model.safetensors is damaged or cut short"),
        (["device=gpu"], "there is no device 'gpu'"),
        (["data.path=absent.jsonl"], "absent.jsonl"),
    ]:
        assert message in place.waypost(*finetune(*change), "--dry-run", status=1).stderr
    assert (all_values(place), place.show(key=KEY)["attempts"]) == before
