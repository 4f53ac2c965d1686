"""The families, and the folders that they come in, judged by Transformers."""

import json
import re
import struct

import pytest

from rigs.training import NEWER_FAMILIES, PROBE, finetune

SCALINGS = {
    "linear": {"factor": 3.0},
    "dynamic": {"factor": 2.0},
    "llama3": {
        "factor": 8.0,
        "low_freq_factor": 1.0,
        "high_freq_factor": 4.0,
        "original_max_position_embeddings": 32,
    },
    "yarn": {"factor": 4.0, "original_max_position_embeddings": 12},
}
LONGROPE = {
    "original_max_position_embeddings": 16,
    "rope_parameters": {
        "rope_type": "longrope",
        "partial_rotary_factor": 0.75,
        "short_factor": [1.0, 1.5, 2.0],
        "long_factor": [2.0, 4.0, 9.0],
    },
}
VARIANTS = {
    "gpt2": ("gpt2", {}),
    "gpt2-options": (
        "gpt2",
        {
            "tie_word_embeddings": False,
            "n_inner": 20,
            "activation_function": "gelu",
            "scale_attn_by_inverse_layer_idx": True,
        },
    ),
    "llama-sharded": ("llama", {"shard_size": "20KB"}),
    "llama-options": (
        "llama",
        {
            "tie_word_embeddings": True,
            "attention_bias": True,
            "mlp_bias": True,
            "head_dim": 12,
            "num_key_value_heads": 1,
        },
    ),
    **{family: (family, {}) for family in NEWER_FAMILIES},
    "mistral-no-window": ("mistral", {"sliding_window": None, "head_dim": 12}),
    "qwen2-window": (
        "qwen2",
        {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1},
    ),
    "olmo2-biases": ("olmo2", {"attention_bias": True}),
    "phi3-longrope": ("phi3", LONGROPE),
    **{
        f"llama-{kind}": (
            "llama",
            {"head_dim": 16, "rope_parameters": {"rope_type": kind, "rope_theta": 50.0, **more}},
        )
        for kind, more in SCALINGS.items()
    },
}


def edit_json(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def rewrite_config(folder, removed, **changes):
    config = json.loads((folder / "config.json").read_text())
    kept = {name: value for name, value in config.items() if name not in removed}
    (folder / "config.json").write_text(json.dumps(kept | changes))


def run_probe(place, **batch):
    """Returns what the fused, the plain and the GPU's operations compute for a batch, on a CPU."""
    from safetensors.torch import load_file, save_file

    save_file({name: one.contiguous() for name, one in batch.items()}, place.folder / "batch")
    place.run([PROBE, "model", "model", "batch"])
    results = [load_file(place.folder / layers) for layers in ("fused", "plain", "gpu")]
    for layers in ("batch", "fused", "plain", "gpu"):
        (place.folder / layers).unlink()
    return results


def assert_same_as_transformers(place, tiny, model, length=41):
    """Logits to 1e-5 of the largest, and each gradient to 1e-4 of its largest element."""
    torch = tiny.torch
    tokens = torch.randint(610, (3, length))
    tokens[:, 5] = model.config.pad_token_id or 0
    labels = tokens.clone()
    labels[0, :9] = labels[1, 30:] = -100
    output = model(tokens, labels=labels)
    output.loss.backward()
    logits = output.logits[:, :-1]
    for ours in run_probe(place, input_ids=tokens[:, :-1], labels=labels[:, 1:]):
        assert ours.pop("loss").item() == pytest.approx(output.loss.item(), rel=1e-5)
        assert (ours.pop("logits") - logits).abs().max() < 1e-5 * logits.abs().max()
        # Past its short context, LongRoPE needs a new cache, which the test of `generate` covers.
        cached = ours.pop("cached")
        if length <= getattr(model.config, "original_max_position_embeddings", length):
            assert (cached - logits[:1]).abs().max() < 1e-5 * logits.abs().max()
        assert set(ours) == set(dict(model.named_parameters()))
        for name, weights in model.named_parameters():
            assert (ours[name] - weights.grad).abs().max() < 1e-4 * weights.grad.abs().max(), name


@pytest.mark.parametrize("variant", VARIANTS)
def test_logits_and_gradients_are_those_of_transformers(place, tiny, variant):
    family, settings = VARIANTS[variant]
    model, _ = tiny.save_model(place.folder / "model", family, **settings)
    assert (place.folder / "model" / "model.safetensors").exists() != ("shard_size" in settings)
    assert_same_as_transformers(place, tiny, model)


def test_a_llama_folder_of_transformers_4_in_bf16(place, tiny):
    folder = place.folder / "model"
    model, _ = tiny.save_model(folder, "llama", tiny.torch.bfloat16, **VARIANTS["llama-llama3"][1])
    scaling = {"rope_type": "llama3", **SCALINGS["llama3"]}
    edit_json(folder / "config.json", rope_parameters=None, rope_theta=50, rope_scaling=scaling)
    assert_same_as_transformers(place, tiny, model)


def test_gemma_3_as_transformers_4_describes_it(place, tiny):
    folder = place.folder / "model"
    tiny.save_model(folder, "gemma3_text")
    bases = {"rope_theta": 500.0, "rope_local_base_freq": 20.0}
    scaling = {"rope_type": "linear", "factor": 8.0}
    rewrite_config(folder, ["layer_types", "rope_parameters"], rope_scaling=scaling, **bases)
    assert_same_as_transformers(place, tiny, tiny.load_model(folder))


@pytest.mark.parametrize("length", [16, 41])
def test_phi_3_as_transformers_4_describes_it(place, tiny, length):
    folder = place.folder / "model"
    tiny.save_model(folder, "phi3")
    scaling = {"type": "su", "short_factor": [1.0, 1.5, 2.0, 2.5], "long_factor": [2, 4, 9, 20]}
    rewrite_config(
        folder, ["rope_parameters"], rope_scaling=scaling, original_max_position_embeddings=16
    )
    assert_same_as_transformers(place, tiny, tiny.load_model(folder), length)


@pytest.mark.parametrize("variant", ["gpt2", "gemma2", "phi3-longrope"])
def test_packed_examples_do_not_see_each_other(place, tiny, variant):
    family, settings = VARIANTS[variant]
    torch = tiny.torch
    model, _ = tiny.save_model(place.folder / "model", family, **settings)
    examples = [torch.randint(610, (length,)) for length in (20, 1, 15)]
    apart = torch.cat([model(one[None]).logits for one in examples], 1)
    tokens = torch.cat(examples)[None]
    positions = torch.cat([torch.arange(len(one)) for one in examples])[None]
    for ours in run_probe(place, input_ids=tokens, labels=tokens.clone(), position_ids=positions):
        assert (ours["logits"] - apart).abs().max() < 1e-5 * apart.abs().max()


def test_with_longrope_a_short_row_keeps_its_loss_beside_a_long_one(place, tiny):
    model, _ = tiny.save_model(place.folder / "model", "phi3", **LONGROPE)
    tokens = tiny.torch.randint(610, (2, 31))
    labels = tokens.clone()
    labels[1, 11:] = -100
    long, short = (model(row, labels=row).loss.item() for row in (tokens[:1], tokens[1:, :11]))
    for ours in run_probe(place, input_ids=tokens[:, :-1], labels=labels[:, 1:]):
        assert ours["loss"].item() == pytest.approx((30 * long + 10 * short) / 40, rel=1e-5)


def test_a_gpt2_folder_as_openai_s_is(place, tiny):
    from safetensors.torch import save_file

    model, _ = tiny.save_model(place.folder / "model", "gpt2", tiny.torch.float16)
    weights = {name: one.half() for name, one in model.transformer.state_dict().items()}
    weights["h.0.attn.bias"] = tiny.torch.ones(1, 1, 48, 48, dtype=tiny.torch.bool)
    (place.folder / "model" / "model.safetensors").unlink()
    save_file(weights, place.folder / "model" / "model.safetensors")
    assert_same_as_transformers(place, tiny, model)


def refusal(place):
    said = place.waypost(*finetune("steps=1"), status=1).stderr
    assert not place.store.exists()
    return said


def test_any_other_model_is_refused_by_name(place, tiny, text):
    tiny.save_model(place.folder / "model", "llama")
    config = place.folder / "model" / "config.json"
    original = config.read_text()
    for change, message in [
        ({"model_type": "mixtral"}, "model_type is 'mixtral', which is not supported"),
        ({"partial_rotary_factor": 0.5}, "only Phi-3"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"rope_scaling": {"type": "mrope"}}, "rope_type is 'mrope'"),
        ({"rope_scaling": {"type": "longrope"}}, "takes 4 positive numbers"),
        ({"quantization_config": {"quant_method": "gptq"}}, "gptq"),
        ({"hidden_act": "tanh"}, "hidden_act is 'tanh'"),
        ({"hidden_size": "big"}, "hidden_size is 'big'"),
        ({"intermediate_size": 50}, "has the shape [48, 32] and not [50, 32]"),
        ({"num_hidden_layers": 3}, "'model.layers.2.input_layernorm.weight' is missing"),
        ({"num_hidden_layers": 1}, "has no place in the model"),
        ({"tie_word_embeddings": True}, "differs from the embedding"),
        ({"vocab_size": 100}, "the model only 100"),
    ]:
        edit_json(config, **change)
        assert message in refusal(place)
        config.write_text(original)


def test_the_cure_for_a_gemma_3_that_reads_images_keeps_its_weights(place, tiny, text):
    hf, folder = tiny.transformers, place.folder / "model"
    small, _ = tiny.save_model(folder, "gemma3_text")
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
    config = hf.Gemma3Config(text_config=small.config, vision_config=vision)
    whole = hf.Gemma3ForConditionalGeneration(config)
    whole.save_pretrained(folder)
    cure = re.search(r"Gemma3ForCausalLM.*\)", refusal(place))[0]
    eval(cure, {"Gemma3ForCausalLM": hf.Gemma3ForCausalLM, "FOLDER": folder, "NEW_FOLDER": folder})
    saved = tiny.load_model(folder)
    for name, weights in whole.model.language_model.state_dict().items():
        assert saved.model.state_dict()[name].equal(weights), name
    assert_same_as_transformers(place, tiny, saved)


def test_a_folder_that_is_not_whole_is_refused_with_the_cure(place, tiny, text):
    assert "nothing is downloaded" in refusal(place)
    folder = place.folder / "model"
    tiny.save_model(folder, "gpt2")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    assert "pytorch_model.bin is not read" in refusal(place)
    (folder / "model.safetensors.index.json").write_text('{"weight_map": {"a": "../text.txt"}}')
    assert "model.safetensors.index.json" in refusal(place)
    (folder / "model.safetensors").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal(place)
    (folder / "tokenizer.json").unlink()
    assert "has no tokenizer.json" in refusal(place)


def test_every_offset_of_a_safetensors_file_is_checked(place, tiny, text):
    tiny.save_model(place.folder / "model", "gpt2")
    file = place.folder / "model" / "model.safetensors"

    def written(data_bytes, **tensors):
        header = {
            name: {"dtype": "F32", "shape": shape, "data_offsets": offsets}
            for name, (shape, offsets) in tensors.items()
        }
        encoded = json.dumps(header).encode()
        return struct.pack("<Q", len(encoded)) + encoded + bytes(data_bytes)

    for content, message in [
        (file.read_bytes()[:-1], "lies outside the file"),
        (file.read_bytes() + b"\0", "bytes follow its last tensor"),
        (b"", "does not start as"),
        (struct.pack("<Q", 2**64 - 1) + b"{}", "does not start as"),
        (struct.pack("<Q", 2) + b"[]", "not a JSON object"),
        (written(8, a=([2], [8, 0])), "lies outside"),
        (written(8, a=([2], [-4, 4])), "not counts"),
        (written(8, a=([2.5], [0, 8])), "not counts"),
        (written(8, a=([3], [0, 8])), "has 8 bytes, and its shape needs 12"),
        (written(8, a=([2**62 + 2], [0, 8])), "too large"),
        (written(0, a=([2**40, 2**40, 0], [0, 0])), "too large"),
        (written(12, a=([2], [0, 8]), b=([2], [4, 12])), "'b' overlaps"),
        (written(12, a=([1], [0, 4]), b=([1], [8, 12])), "'b' follows a gap"),
        (written(8, a=([2], [0, 8])).replace(b"F32", b"FP4"), "the type 'FP4'"),
    ]:
        file.unlink()
        file.write_bytes(content)
        assert message in refusal(place)
