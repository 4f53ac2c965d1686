"""`waypost generate`."""

import pytest

from rigs.place import KEY
from rigs.training import NEWER_FAMILIES, char_lm, finetune


def generate(place, *arguments, **options):
    return place.waypost("generate", *arguments, text=False, **options).stdout.decode()


def likeliest(model, tokenizer, prompt, count):
    tokens = tokenizer(prompt, return_tensors="pt").input_ids
    made = model.generate(input_ids=tokens, max_new_tokens=count, do_sample=False, pad_token_id=0)
    return tokenizer.decode(made[0], skip_special_tokens=True) + "\n"


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_the_likeliest_text_is_that_of_transformers(place, tiny, family):
    tiny.save_model(place.folder / "model", family)
    (place.folder / "text.txt").write_text("the cat sat on a naïve mat 😀 " * 300)
    place.waypost(*finetune("steps=60", "optimizer.learning_rate=1e-2"))
    place.waypost("checkpoint", KEY, "-o", "result")
    tokenizer = tiny.transformers.AutoTokenizer.from_pretrained(place.folder / "result")
    expected = likeliest(tiny.load_model(place.folder / "result"), tokenizer, "the cat", 30)
    assert "naïve mat 😀" in expected
    for source, choice in [(KEY, "--temperature=0"), ("result", "--top-k=1"), (KEY, "--top-p=0")]:
        assert generate(place, source, "--prompt", "the cat", "--tokens", 30, choice) == expected
    # Past the model's context.
    assert generate(place, KEY, "--prompt", "the cat", "--top-k=1").count("😀") > 5


def test_an_adapter_needs_the_model_that_it_was_trained_on(place, tiny, text):
    import peft

    model, tokenizer = tiny.save_model(place.folder / "model", "llama")
    tiny.save_model(place.folder / "other", "llama", tiny.torch.float16)
    place.waypost(*finetune("steps=40", "lora.rank=8", "optimizer.learning_rate=3e-2"))
    place.waypost("checkpoint", KEY, "-o", "result")
    adapted = peft.PeftModel.from_pretrained(model, place.folder / "result")
    expected = likeliest(adapted, tokenizer, "to be", 12)
    greedy = ["--prompt", "to be", "--temperature", 0, "--tokens", 12]
    assert generate(place, KEY, *greedy) == expected != generate(place, "model", *greedy)
    (place.folder / "model").rename(place.folder / "moved")
    assert "--model" in place.waypost("generate", KEY, status=1).stderr
    assert "is not the model" in place.waypost("generate", KEY, "--model", "other", status=1).stderr
    assert generate(place, KEY, *greedy, "--model", "moved") == expected


def test_a_character_model_samples_by_seed_and_loads_in_transformers(place, tiny, text):
    place.waypost(*char_lm("steps=150", "optimizer.learning_rate=1e-2", "tracking.name=book"))
    first, again, other = (
        generate(place, "book", "--prompt", "naï", "--seed", seed) for seed in (1, 1, 2)
    )
    assert first == again != other
    assert (len(first), first[:5]) == (204, "naïve")
    place.waypost("checkpoint", "book", "-o", "result")
    tokenizer = tiny.transformers.AutoTokenizer.from_pretrained(place.folder / "result")
    expected = likeliest(tiny.load_model(place.folder / "result"), tokenizer, "to na", 10)
    assert generate(place, "book", "--prompt", "to na", "--tokens", 10, "--top-k", 1) == expected
    for arguments, status, message in [
        (["--prompt", "Z"], 1, "without the character 'Z'"),
        ([], 1, "add --prompt"),
        (["--temperature", "-1"], 2, "--temperature must be a number"),
    ]:
        assert message in place.waypost("generate", "book", *arguments, status=status).stderr


def test_another_program_s_checkpoint_is_no_model(place):
    place.start().steps(1, 1).checkpoint(1).end()
    assert "holds no language model" in place.waypost("generate", KEY, status=1).stderr


LONGROPE = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [3.0] * 4}


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        *((family, {}) for family in NEWER_FAMILIES),
        ("phi3", {"original_max_position_embeddings": 16, "rope_parameters": LONGROPE}),
    ],
)
def test_each_family_generates_the_text_of_transformers(place, tiny, family, settings):
    model, tokenizer = tiny.save_model(place.folder / "model", family, **settings)
    tokens = tokenizer("the cat", return_tensors="pt").input_ids
    # Without a cache, each token follows from the whole text so far.
    settings = {"max_new_tokens": 30, "do_sample": False, "use_cache": False}
    made = model.generate(tokens, attention_mask=tiny.torch.ones_like(tokens), **settings)
    expected = tokenizer.decode([token for token in made[0, 1:] if token != 0]) + "\n"
    assert made.shape[1] > 20
    greedy = ["--prompt", "the cat", "--temperature", 0, "--tokens", 30]
    # The two differ in how many replacement characters they give for bytes that are not UTF-8.
    assert generate(place, "model", *greedy).replace("\ufffd", "") == expected.replace("\ufffd", "")
