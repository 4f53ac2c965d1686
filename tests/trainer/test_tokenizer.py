"""The tokenizer, judged by the library that Transformers runs `tokenizer.json` with."""

import json
import random
import unicodedata

import pytest

from rigs.flags import IS_FULL
from rigs.training import PROBE

STYLES = ["gpt2", "llama3", "smollm", "spaced"]


def encode(place, texts, status=0):
    (place.folder / "texts.json").write_text(json.dumps(texts))
    result = place.run([PROBE, "encode", "tokenizer.json", "texts.json"], status=status)
    return result.stderr if status else json.loads(result.stdout)


@pytest.fixture
def judge(place, tiny, request):
    tokenizer = tiny.make_tokenizer(request.param)
    tokenizer.save(str(place.folder / "tokenizer.json"))
    return tokenizer


@pytest.mark.parametrize("judge", STYLES, indirect=True)
def test_varied_text_has_the_same_tokens(place, tiny, judge):
    texts = [tiny.varied_text(seed, seed % 40) for seed in range(3000)]
    texts += ["a" * 100_001, " " * 100_000 + "x", "\r\n \r\n", "\0a\0", "7" * 5000]
    for text, ours in zip(texts, encode(place, texts), strict=True):
        assert ours["tokens"] == judge.encode(text).ids, repr(text[:200])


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


@pytest.mark.parametrize("judge", STYLES, indirect=True)
def test_a_file_of_many_blocks_has_the_tokens_of_its_whole_text(place, tiny, judge):
    text = "a" + tiny.varied_text(1, 200_000) + "1234567890" * 30_000 + tiny.varied_text(2, 50_000)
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
        ("model", {"byte_fallback": True}, "byte_fallback"),
        ("model", {"dropout": 0.1}, "dropout"),
        ("model", {"merges": [["a", "?"]]}, "needs the token 'a?'"),
        ("model", {"vocab": {"a": -1}}, "not a token id"),
        ("normalizer", {"type": "NFC"}, "normalizer 'NFC'"),
        ("pre_tokenizer", {"type": "Metaspace"}, "Metaspace"),
        ("pre_tokenizer", before_bytes({"type": "Punctuation"}), "Punctuation"),
        ("pre_tokenizer", before_bytes(split | {"behavior": "Contiguous"}), "Contiguous"),
        ("pre_tokenizer", before_bytes(split | {"pattern": {"Regex": "("}}), "cannot be used"),
        ("post_processor", {"type": "RobertaProcessing"}, "RobertaProcessing"),
    ]:
        file = json.loads(judge.to_str())
        file[part] = (file[part] or {}) | change
        (place.folder / "tokenizer.json").write_text(json.dumps(file))
        assert name in encode(place, ["a"], status=1)
