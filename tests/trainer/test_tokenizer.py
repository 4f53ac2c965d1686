"""The tokenizer, judged by the library that Transformers runs `tokenizer.json` with."""

import json
import random
import unicodedata

import pytest

from rigs.flags import IS_FULL
from rigs.place import KEY
from rigs.training import PROBE, curve, finetune

SENTENCEPIECE = ["llama2", "llama2 normalized", "phi3", "mistral", "gemma", "metaspace", "unknown"]
STYLES = ["gpt2", "llama3", "smollm", "spaced", "olmo", "qwen", *SENTENCEPIECE]
STREAMED = ["qwen", "spaced", "phi3", "mistral", "gemma"]


def encode(place, texts, status=0):
    (place.folder / "texts.json").write_text(json.dumps(texts))
    result = place.run([PROBE, "encode", "tokenizer.json", "texts.json"], status=status)
    return result.stderr if status else json.loads(result.stdout)


@pytest.fixture
def judge(place, tiny, request):
    from rigs.tiny_tokenizers import make_tokenizer

    tokenizer = make_tokenizer(request.param)
    tokenizer.save(str(place.folder / "tokenizer.json"))
    return tokenizer


@pytest.mark.parametrize("judge", STYLES, indirect=True)
def test_varied_text_has_the_same_tokens(place, tiny, judge):
    texts = [tiny.varied_text(seed, seed % 40) for seed in range(3000)]
    texts += ["a" * 100_001, " " * 100_000 + "x", "\r\n \r\n", "\0a\0", "7" * 5000]
    texts += ["▁", "▁ a▁▁b ▁", "<right> \n\n a", f"{tiny.END} \n a", f"a {tiny.END}", "<0x41>"]
    for text, ours in zip(texts, encode(place, texts), strict=True):
        assert ours["tokens"] == judge.encode(text).ids, repr(text[:200])


@pytest.mark.parametrize(
    "judge", ["llama2", "phi3", "mistral", "gemma", "metaspace"], indirect=True
)
def test_tokens_are_spelled_as_the_decoder_says(place, tiny, judge):
    texts = ["", " a", *(f"a{tiny.varied_text(seed, seed % 40)}" for seed in range(500))]
    for text, ours in zip(texts, encode(place, texts), strict=True):
        tokens = judge.encode(text, add_special_tokens=False).ids
        assert ours["spelled"] == judge.decode(tokens, skip_special_tokens=False), repr(text)


@pytest.mark.parametrize("judge", ["gpt2", "llama3"], indirect=True)
def test_every_character_splits_alike_and_is_spelled_back(place, judge):
    characters = [chr(point) for point in range(0x110000)]
    characters = [one for one in characters if unicodedata.category(one) not in ("Cn", "Cs", "Co")]
    chosen = characters
    if not IS_FULL:
        chosen = characters[:0x3100] + random.Random(1).sample(characters[0x3100:], 10_000)
    texts = [f"a{one} 1{one}  {one}.{one}\n" for one in chosen]
    for text, ours, theirs in zip(
        texts, encode(place, texts), judge.encode_batch(texts), strict=True
    ):
        assert (ours["tokens"], ours["spelled"]) == (theirs.ids, text), ascii(text)


@pytest.mark.parametrize("form", ["NFC", "NFD", "NFKC", "NFKD"])
@pytest.mark.parametrize("judge", ["gpt2"], indirect=True)
def test_text_is_normalized_alike(place, judge, form):
    from tokenizers import normalizers

    judge.normalizer = getattr(normalizers, form)()
    judge.save(str(place.folder / "tokenizer.json"))
    # The library's tables are older than ours, so this keeps to characters that both know.
    old = unicodedata.ucd_3_2_0
    chosen = [one for one in map(chr, range(0x10000)) if old.category(one) not in ("Cn", "Cs")]
    chosen = [one for one in chosen if one < "\u1200" or old.decomposition(one)]
    texts = [f"{one} a{one}\u0301\u0323 \uac00{one} \u1100{one}" for one in chosen]
    for text, ours in zip(texts, encode(place, texts), strict=True):
        assert ours["spelled"] == judge.normalizer.normalize_str(text), ascii(text)


@pytest.mark.parametrize("judge", STYLES if IS_FULL else STREAMED, indirect=True)
def test_a_file_of_many_blocks_has_the_tokens_of_its_whole_text(place, tiny, judge):
    # Each run is longer than a block, and the tokens at its end depend on where it began.
    runs = ["1234567890" * 27_000, "a" * 270_001, "<right>" + " " * 270_001, "你好世界。" * 18_000]
    text = "a" + "".join(tiny.varied_text(seed, 20_000) + run for seed, run in enumerate(runs))
    (place.folder / "text.txt").write_text(text)
    ours = json.loads(place.run([PROBE, "encode-file", "tokenizer.json", "text.txt"]).stdout)
    is_same = ours == judge.encode(text).ids
    assert is_same


@pytest.mark.parametrize("judge", ["gpt2"], indirect=True)
def test_merges_may_be_written_the_older_way(place, tiny, judge):
    file = json.loads(judge.to_str())
    file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
    del file["model"]["type"]
    (place.folder / "tokenizer.json").write_text(json.dumps(file))
    text = tiny.varied_text(3, 500)
    assert encode(place, [text])[0]["tokens"] == judge.encode(text).ids


@pytest.mark.parametrize("judge", ["gpt2"], indirect=True)
def test_any_other_kind_is_refused_by_name(place, judge):
    split = {"type": "Split", "pattern": {"Regex": "a"}, "behavior": "Isolated"}
    before_bytes = lambda part: {"type": "Sequence", "pretokenizers": [part, {"type": "ByteLevel"}]}  # noqa: E731
    for part, change, name in [
        ("model", {"type": "Unigram"}, "model 'Unigram'"),
        ("model", {"byte_fallback": True}, "beside ByteLevel 'byte_fallback'"),
        ("model", {"dropout": 0.1}, "dropout"),
        ("model", {"merges": [["a", "?"]]}, "needs the token 'a?'"),
        ("model", {"vocab": {"a": -1}}, "not a token id"),
        ("normalizer", {"type": "Precompiled"}, "normalizer 'Precompiled'"),
        ("pre_tokenizer", {"type": "Whitespace"}, "pre-tokenizer 'Whitespace'"),
        ("pre_tokenizer", before_bytes({"type": "Punctuation"}), "Punctuation"),
        ("pre_tokenizer", before_bytes(split | {"behavior": "Contiguous"}), "Contiguous"),
        ("pre_tokenizer", before_bytes(split | {"pattern": {"Regex": "("}}), "cannot be used"),
        ("post_processor", {"type": "RobertaProcessing"}, "RobertaProcessing"),
    ]:
        file = json.loads(judge.to_str())
        file[part] = (file[part] or {}) | change
        (place.folder / "tokenizer.json").write_text(json.dumps(file))
        assert name in encode(place, ["a"], status=1)


@pytest.mark.parametrize("judge", ["llama2"], indirect=True)
def test_a_completion_gets_no_space_and_generated_text_has_its_own(place, tiny, judge):
    model, _ = tiny.save_model(place.folder / "model", "llama", vocab_size=judge.get_vocab_size())
    # Gemma 3's text models likewise lack their tokenizer's last token.
    judge.add_special_tokens(["<image>"])
    judge.save(str(place.folder / "model" / "tokenizer.json"))
    pair = {"prompt": "the cat\n", "completion": "sat on a 😀 mat"}
    (place.folder / "text.txt").write_text((json.dumps(pair) + "\n") * 2)
    place.waypost(*finetune("data.held_out=0", "steps=60", "optimizer.learning_rate=1e-2"))
    given = judge.encode(pair["prompt"]).ids
    tokens = [*judge.encode(pair["prompt"] + pair["completion"]).ids, 0]
    assert tokens[: len(given)] == given
    labels = [-100] * len(given) + tokens[len(given) :]
    loss = model(tiny.torch.tensor([tokens]), labels=tiny.torch.tensor([labels])).loss.item()
    assert curve(place)["values"][0] == pytest.approx(loss, rel=1e-5)

    greedy = ["generate", KEY, "--temperature", 0, "--prompt"]
    assert place.waypost(*greedy, "the cat\n").stdout == "the cat\nsat on a 😀 mat\n"
    assert "has the token '<image>'" in place.waypost(*greedy, "<image>", status=1).stderr
