"""Small tokenizers with the pipelines of today's models, made by Hugging Face's own library."""

import json

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as rewriters
from tokenizers import pre_tokenizers as splitters

from rigs import tiny_models
from rigs.tiny_models import END, SPLITTING, START, varied_text

SPACE = "▁"


def make_tokenizer(style):
    """Takes `olmo`, `qwen`, and the styles of `tiny_models` and of `sentencepiece`."""
    if style in ("gpt2", "llama3", "smollm", "spaced"):
        return tiny_models.make_tokenizer(style)
    if style == "olmo":
        tokenizer = tiny_models.make_tokenizer("llama3")
        words = splitters.Split(Regex(SPLITTING), "removed", invert=True)
        tokenizer.pre_tokenizer = splitters.Sequence([words, tokenizer.pre_tokenizer[1]])
        return tokenizer
    if style == "qwen":
        tokenizer = tiny_models.make_tokenizer("llama3")
        tokenizer.normalizer = rewriters.NFC()
        tokenizer.add_tokens([AddedToken("e\u0301.", normalized=True)])
        return tokenizer
    return sentencepiece(style)


def sentencepiece_model(style):
    """BPE over some of the characters, whose merges may cross spaces, with tokens for bytes."""
    learner = Tokenizer(models.BPE())
    trainer = trainers.BpeTrainer(
        vocab_size=500, limit_alphabet=60, special_tokens=[END, START, "<unk>"], show_progress=False
    )
    lines = [varied_text(seed, 4).replace(" ", SPACE) for seed in range(4000)]
    learner.train_from_iterator([*lines, *["\n", "the cat\n".replace(" ", SPACE)] * 50], trainer)
    learned = json.loads(learner.to_str())["model"]
    vocabulary = learned["vocab"]
    for byte in range(0xE0 if style == "unknown" else 0x100):
        vocabulary[f"<0x{byte:02X}>"] = len(vocabulary)
    merges = list(map(tuple, learned["merges"]))
    return models.BPE(vocabulary, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True)


def sentencepiece(style):
    """As that of `llama2`, `phi3`, `mistral` or `gemma`. The other styles have rarer options."""
    tokenizer = Tokenizer(sentencepiece_model(style))
    spaces = rewriters.Replace(" ", SPACE)
    spelling = [decoders.Replace(SPACE, " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence([*spelling, decoders.Strip(" ", 1, 0)])
    if style == "mistral":
        tokenizer.pre_tokenizer = splitters.Metaspace(prepend_scheme="first", split=False)
    elif style == "metaspace":
        tokenizer.pre_tokenizer = splitters.Metaspace(prepend_scheme="always")
        tokenizer.decoder = decoders.Sequence([decoders.Metaspace(), decoders.ByteFallback()])
    elif style == "unknown":
        tokenizer.normalizer = rewriters.Replace(Regex(" {2,}"), " ")
        tokenizer.pre_tokenizer = splitters.Sequence(
            [
                splitters.Split(Regex("[.?]"), "merged_with_previous"),
                splitters.Split(Regex("[^\n]+"), "merged_with_next", invert=True),
                splitters.Metaspace(prepend_scheme="first", split=False),
            ]
        )
    elif style == "gemma":
        tokenizer.normalizer = spaces
        tokenizer.pre_tokenizer = splitters.Split(" ", "merged_with_previous")
        tokenizer.decoder = decoders.Sequence(spelling)
        tokenizer.add_tokens(
            [AddedToken(one * n, normalized=False) for one in ("\n", SPACE) for n in (2, 3)]
        )
    else:
        tokenizer.normalizer = rewriters.Sequence([rewriters.Prepend(SPACE), spaces])
    tokenizer.add_special_tokens(
        [
            AddedToken(END, normalized=style == "llama2 normalized", rstrip=style == "phi3"),
            AddedToken(START, normalized=False),
        ]
    )
    if style != "llama2":
        tokenizer.add_tokens(
            [
                AddedToken("<left>", lstrip=True, normalized=style == "llama2 normalized"),
                AddedToken("<right>", rstrip=True, normalized=False),
                AddedToken("<a>", normalized=True),
            ]
        )
    tokenizer.post_processor = processors.TemplateProcessing(
        f"{START} $A", special_tokens=[(START, 1)]
    )
    return tokenizer
