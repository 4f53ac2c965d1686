"""What `waypost checkpoint` gives for a fine-tune: the model in its own type, or merged."""

import json
import shutil
import stat

import pytest

from rigs.flags import IS_FULL
from rigs.place import KEY, OTHER_KEY
from rigs.training import all_values, finetune

TEMPLATE = "{% for one in messages %}[{{ one.role }}] {{ one.content }}{% endfor %}"
LORA = ["steps=3", "lora.rank=3", "lora.alpha=5", "optimizer.learning_rate=3e-2"]
OTHER_FAMILIES = ["mistral", "qwen3", "gemma2", "gemma3_text", "olmo2"] if IS_FULL else []
GREEDY = ["--prompt", "to be", "--temperature", 0, "--tokens", 12]


def tensors_in(folder, pattern="model*.safetensors"):
    from safetensors.torch import load_file

    return {name: one for file in folder.glob(pattern) for name, one in load_file(file).items()}


def names_in(folder):
    return {file.name for file in folder.iterdir()}


def types_of(tensors):
    return {name: tensor.dtype for name, tensor in tensors.items()}


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("kind", ["bfloat16", "float16"])
def test_a_model_comes_out_in_its_own_type_and_resumes_exactly(place, tiny, text, kind, precision):
    model, result = place.folder / "model", place.folder / "result"
    tiny.save_model(model, "llama", getattr(tiny.torch, kind))
    settings = ["optimizer.decay=constant", "eval.every=3", f"precision={precision}"]
    place.waypost(*finetune("steps=6", *settings, key=OTHER_KEY))
    for steps in (3, 6):
        place.waypost(*finetune(f"steps={steps}", *settings))
    assert all_values(place) == all_values(place, OTHER_KEY)

    place.waypost("checkpoint", KEY, "-o", result)
    assert names_in(result) == names_in(model)
    assert (result / "config.json").read_text() == (model / "config.json").read_text()
    assert types_of(tensors_in(result)) == types_of(tensors_in(model))
    loaded = tiny.transformers.AutoModelForCausalLM.from_pretrained(result)
    assert loaded.dtype == getattr(tiny.torch, kind)

    for key in (KEY, OTHER_KEY):
        place.waypost("checkpoint", key, "--with-optimizer", "-o", key)
    assert {"optimizer.safetensors", "waypost_state.json"} < names_in(place.folder / KEY)
    for file in (place.folder / KEY).glob("*.safetensors"):
        assert file.read_bytes() == (place.folder / OTHER_KEY / file.name).read_bytes()


def test_rounding_to_bf16_keeps_updates_that_are_smaller_than_its_steps(place, tiny, text):
    wide, tokenizer = tiny.save_model(place.folder / "model", "llama", tiny.torch.bfloat16)
    for part in (wide, tokenizer):
        part.save_pretrained(place.folder / "wide")
    small = ["steps=3", "precision=fp32", "optimizer.learning_rate=5e-5"]
    place.waypost(*finetune(*small))
    place.waypost(*finetune(*small, "model.path=wide", key=OTHER_KEY))
    for key in (KEY, OTHER_KEY):
        place.waypost("checkpoint", key, "--with-optimizer", "-o", key)
    rounded, exact = tensors_in(place.folder / KEY), tensors_in(place.folder / OTHER_KEY)
    start = wide.state_dict()
    kept = whole = 0
    for name, weights in exact.items():
        assert ((rounded[name] - weights).abs() <= weights.abs() / 128).all(), name
        kept += ((rounded[name] - start[name]) * (weights - start[name])).sum()
        whole += (weights - start[name]).square().sum()
    assert kept / whole == pytest.approx(1, abs=0.05)
    # What the resume needs besides takes no more room than it did as fp32.
    rest = tensors_in(place.folder / KEY, "exact_weights.safetensors")
    assert {one.element_size() for one in rest.values()} == {2}


@pytest.mark.parametrize(
    ("family", "kind", "shard_size", "targets"),
    [
        ("gpt2", "float32", "1GB", ""),
        ("llama", "bfloat16", "20KB", ""),
        ("qwen2", "float16", "1GB", "v_proj,mlp.down_proj"),
        ("phi3", "bfloat16", "20KB", ""),
        *[(family, "bfloat16", "1GB", "") for family in OTHER_FAMILIES],
    ],
)
def test_a_merged_model_is_the_one_that_peft_makes(
    place, tiny, text, family, kind, shard_size, targets
):
    import peft

    model, merged = place.folder / "model", place.folder / "merged"
    base, tokenizer = tiny.save_model(model, family, getattr(tiny.torch, kind), shard_size)
    (model / "chat_template.jinja").write_text(TEMPLATE)
    place.waypost(*finetune(*LORA, f"lora.targets={targets}"))
    place.waypost("checkpoint", KEY, "-o", "adapter")
    assert "is in" in place.waypost("checkpoint", KEY, "--merge", "-o", merged).stdout
    assert names_in(merged) == names_in(model)
    adapter = tensors_in(place.folder / "adapter", "adapter_model.safetensors")
    assert set(types_of(adapter).values()) == {tiny.torch.float32}
    ours, before = tensors_in(merged), tensors_in(model)
    assert types_of(ours) == types_of(before)
    assert any(not weights.equal(before[name]) for name, weights in ours.items())

    theirs = peft.PeftModel.from_pretrained(base, place.folder / "adapter").merge_and_unload()
    for name, weights in tiny.load_model(merged).state_dict().items():
        expected = theirs.state_dict()[name]
        one_step = tiny.torch.finfo(getattr(tiny.torch, kind)).eps
        tiny.torch.testing.assert_close(weights, expected, rtol=one_step, atol=1e-6)
    for folder in (merged, place.folder / "adapter"):
        loaded = tiny.transformers.AutoTokenizer.from_pretrained(folder)
        assert loaded("the cat").input_ids == tokenizer("the cat").input_ids
        chat = [{"role": "user", "content": "hi"}]
        assert loaded.apply_chat_template(chat, tokenize=False) == "[user] hi"


def test_a_base_without_its_prefix_merges_and_stays_private(place, tiny, text):
    model, _ = tiny.save_model(place.folder / "model", "gpt2")
    model.transformer.save_pretrained(place.folder / "model")
    config = json.loads((place.folder / "model" / "config.json").read_text())
    config["architectures"] = ["GPT2LMHeadModel"]
    (place.folder / "model" / "config.json").write_text(json.dumps(config))
    (place.folder / "model" / "model.safetensors").chmod(0o600)
    place.waypost(*finetune(*LORA))
    place.waypost("checkpoint", KEY, "--merge", "-o", "merged", umask=0o022)
    assert stat.S_IMODE((place.folder / "merged" / "model.safetensors").stat().st_mode) == 0o600
    merged, adapted, plain = (
        place.waypost("generate", source, *GREEDY).stdout for source in ("merged", KEY, "model")
    )
    assert merged == adapted != plain


def test_a_merge_needs_an_adapter_and_the_model_that_it_was_trained_on(place, tiny, text):
    tiny.save_model(place.folder / "model", "llama")
    tiny.save_model(place.folder / "other", "llama", tiny.torch.float16)
    tiny.save_model(place.folder / "narrow", "llama", intermediate_size=40)
    place.waypost(*finetune(*LORA))
    place.waypost("checkpoint", KEY, "-o", "adapter")
    shutil.move(place.folder / "model", place.folder / "moved")
    before = names_in(place.folder)
    for arguments, message in [
        ([KEY], "name its folder with --model"),
        ([KEY, "--model", "other"], "is not the model that this adapter was trained on"),
        (["adapter", "--model", "narrow"], "does not fit the model"),
        (["moved"], "leave out --merge"),
    ]:
        said = place.waypost("checkpoint", *arguments, "--merge", "-o", "merged", status=1).stderr
        assert message in said
    assert names_in(place.folder) == before
    for source in (KEY, "adapter"):
        place.waypost("checkpoint", source, "--merge", "--model", "moved", "-o", f"from/{source}")
    first, second = (folder / "model.safetensors" for folder in (place.folder / "from").iterdir())
    assert first.read_bytes() == second.read_bytes()
