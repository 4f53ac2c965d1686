"""What saves memory must not change the results, and the speed is logged."""

import json
import re
import shlex

import pytest

from rigs.examples import blocks, commands_of
from rigs.place import KEY, OTHER_KEY, WAYPOST, steps
from rigs.ranks import launcher
from rigs.training import QUIET_MACHINE, all_values, curve, finetune, write_text

DROPOUT = ["model.dropout=0.1", "lora.rank=2", "lora.dropout=0.2"]
CONSTANT = ["optimizer.decay=constant", "eval.every=0"]


def save_narrow_and_wide(place, tiny, dtype):
    """Saves one model in this type as `model`, and with the same values in fp32 as `wide`."""
    for part in tiny.save_model(place.folder / "model", "llama", dtype):
        part.save_pretrained(place.folder / "wide")


def saved_tensors(place, name, key=KEY):
    from safetensors.torch import load_file

    folder = place.folder / f"{key}-{name}"
    place.waypost("checkpoint", key, "--with-optimizer", "-o", folder)
    return load_file(folder / f"{name}.safetensors")


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("gpt2", ["model.dropout=0.1"]),
        ("phi3", [*DROPOUT, "precision=bf16"]),
        ("gemma3_text", [*DROPOUT, "optimize=false"]),
        ("olmo2", ["optimize=false", "precision=bf16"]),
    ],
)
def test_activation_checkpointing_changes_no_bit(place, tiny, text, family, settings):
    tiny.save_model(place.folder / "model", family)
    for key, is_on in [(KEY, True), (OTHER_KEY, False)]:
        choice = f"model.activation_checkpointing={is_on}"
        place.waypost(*finetune("steps=6", "accumulation=2", choice, *settings, key=key))
    assert all_values(place) == all_values(place, OTHER_KEY)


def test_ranks_train_with_activation_checkpointing_and_log_their_joint_speed(place, tiny, text):
    tiny.save_model(place.folder / "model", "qwen2")
    place.waypost(*finetune("steps=5", "batch_size=4", key=OTHER_KEY))
    place.variables |= QUIET_MACHINE
    settings = finetune("steps=5", "batch_size=2", "model.activation_checkpointing=true")
    place.run([*launcher(2), WAYPOST, *settings])
    assert curve(place)["values"] == pytest.approx(curve(place, key=OTHER_KEY)["values"], rel=1e-5)
    for name in ("speed/tokens_per_second", "speed/share_of_peak"):
        assert curve(place, name)["steps"] == steps(1, 5)
        assert min(curve(place, name)["values"]) > 0


@pytest.mark.parametrize("stored", ["bfloat16", "float16"])
def test_frozen_weights_in_their_own_type_train_as_they_would_in_fp32(place, tiny, text, stored):
    save_narrow_and_wide(place, tiny, getattr(tiny.torch, stored))
    place.waypost(*finetune("steps=5", "lora.rank=2"))
    place.waypost(*finetune("steps=5", "lora.rank=2", "model.path=wide", key=OTHER_KEY))
    assert all_values(place) == all_values(place, OTHER_KEY)


def test_weights_in_bf16_learn_from_updates_too_small_for_it_and_resume_exactly(place, tiny, text):
    save_narrow_and_wide(place, tiny, tiny.torch.bfloat16)
    settings = [*CONSTANT, "precision=bf16", "optimizer.learning_rate=1e-4"]
    for key, count in [(KEY, 15), (KEY, 40), (OTHER_KEY, 40)]:
        place.waypost(*finetune(f"steps={count}", *settings, key=key))
    assert curve(place) == curve(place, key=OTHER_KEY)
    assert any(name.endswith("lower_halves") for name in saved_tensors(place, "optimizer"))
    # A model that is stored in fp32 is held in fp32, and rounded for each product.
    wide = "2" * 32
    place.waypost(*finetune("steps=40", "model.path=wide", *settings, key=wide))
    assert curve(place)["values"] == pytest.approx(curve(place, key=wide)["values"], rel=0.001)
    # Most weights are near 0.2, where bf16 has steps of 0.001, so it alone would lose each update.
    name = "model.layers.0.mlp.up_proj.weight"
    start = tiny.load_model(place.folder / "model").state_dict()[name]
    moved, wanted = (saved_tensors(place, "model", key)[name] - start for key in (KEY, wide))
    assert (moved - wanted).norm() < 0.15 * wanted.norm()


@pytest.mark.parametrize(("first", "second"), [("bf16", "fp32"), ("fp32", "bf16")])
def test_a_run_resumes_in_another_precision(place, tiny, text, first, second):
    tiny.save_model(place.folder / "model", "llama", tiny.torch.bfloat16)
    place.waypost(*finetune("steps=5", f"precision={first}", *CONSTANT))
    for key in (KEY, OTHER_KEY):
        place.waypost(*finetune("steps=10", f"precision={second}", *CONSTANT, key=key))
    later, unchanged = (curve(place, key=key)["values"][5:] for key in (KEY, OTHER_KEY))
    assert later == pytest.approx(unchanged, rel=0.005)


def save_hollow_llama_3_8b(folder, tiny):
    """Its file of weights is a header and a hole, which take no space and suit a dry run."""
    sizes = {"vocab_size": 128_256, "hidden_size": 4096, "intermediate_size": 14_336}
    sizes |= {"num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8}
    config = tiny.transformers.LlamaConfig(**sizes, max_position_embeddings=8192, dtype="bfloat16")
    config.save_pretrained(folder)
    tiny.save_tokenizer(folder, "llama")
    with tiny.torch.device("meta"):
        model = tiny.transformers.LlamaForCausalLM(config)
    tensors, end = {}, 0
    for name, weights in model.named_parameters():
        start, end = end, end + 2 * weights.numel()
        tensors[name] = {"dtype": "BF16", "shape": weights.shape, "data_offsets": [start, end]}
    assert end == 2 * 8_030_261_248
    header = json.dumps(tensors).encode()
    with open(folder / "model.safetensors", "wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        file.truncate(file.tell() + end)


def test_the_guide_has_the_real_estimates_for_an_8b_model(place, tiny):
    save_hollow_llama_3_8b(place.folder / "Llama-3-8B", tiny)
    write_text(place.folder / "book.txt", words=60_000)
    (command,) = re.findall(r"waypost (.*--dry-run.*)", commands_of("how-to/gpu.md"))
    words = shlex.split(command)
    estimate, advice = blocks("how-to/gpu.md", "text")
    assert place.waypost(*words).stdout.endswith(estimate)
    # gpu_test.cpp has the advice's words. Its two figures are the dry run's.
    before, cure, after = re.search(
        r"about (.+?) of .*; with (.+) that would be about (.+)", " ".join(advice.split())
    ).groups()
    first = ["optimizer.shard=false", "model.activation_checkpointing=true"]
    for figure, settings in [(before, first), (after, first + cure.split())]:
        shown = place.waypost(*words[:-3], *settings, *words[-3:]).stdout
        assert f"about {figure} on each GPU" in shown
