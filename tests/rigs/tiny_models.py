"""Small random models and tokenizers, made and saved by Hugging Face's own libraries."""

import random

import torch
import transformers
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import pre_tokenizers as splitters

END = "<|end|>"
START = "<|start|>"
# Llama 3's kind of pattern: contractions in any case, digits in threes, line ends with punctuation.
SPLITTING = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CHAT_TEMPLATE = (
    "{% for one in messages %}<|start|>{{ one.role }}\n{{ one.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
PIECES = [
    *("the", "cat", "sat", "on", "a", "mat", "aaaa", "I'm", "DON'T", "we'll", "'ſ", "naïve"),  # noqa: RUF001
    *("Straße", "e\u0301", "привет", "你好世界", "こんにちは", "한국어", "مرحبا", "नमस्ते", "สวัสดี"),
    *("😀", "👩‍👩‍👧", "🇩🇪", "1", "42", "1234567", "٣٤", "½", "Ⅷ", ".", "?!", "...", "—", "_x_"),
    *(" ", " ", " ", " ", "  ", "\n", "\n\n", "\t", "\u00a0", "\u3000", "\u180e", "\x85", "\x1c"),
    *(
        "\u200b",
        "\ufeff",
        "\u2028",
        "\x7f",
        END,
        "<|en",
        "<left>",
        "<right>",
        "word",
        "<a>",
        "<a>b",
    ),
]
# What each family needs beyond the small sizes, for its own features to show in short texts.
WINDOW = {"sliding_window": 7}
GEMMA = {"head_dim": 12, "query_pre_attn_scalar": 5, "pad_token_id": 3, **WINDOW}
FAMILIES = {
    "gpt2": {},
    "llama": {},
    "mistral": WINDOW,
    "qwen2": {"tie_word_embeddings": True},
    "qwen3": {"head_dim": 12},
    "gemma2": {"attn_logit_softcapping": 2.0, "final_logit_softcapping": 3.0, **GEMMA},
    "gemma3_text": {"sliding_window_pattern": 2, **GEMMA},
    "phi3": {"pad_token_id": 3, "original_max_position_embeddings": 48, **WINDOW},
    "olmo2": {},
}


def varied_text(seed, pieces):
    return "".join(random.Random(seed).choices(PIECES, k=pieces))


def make_tokenizer(style):
    """As that of `gpt2`, `llama3` or `smollm`, or `spaced`, which has the rarer options."""
    tokenizer = Tokenizer(models.BPE(ignore_merges=style == "llama3"))
    bytes_alone = splitters.ByteLevel(add_prefix_space=False, use_regex=False)
    words = splitters.ByteLevel(add_prefix_space=style == "spaced")
    tokenizer.pre_tokenizer = {
        "gpt2": words,
        "llama3": splitters.Sequence([splitters.Split(Regex(SPLITTING), "isolated"), bytes_alone]),
        "smollm": splitters.Sequence([splitters.Digits(individual_digits=True), words]),
        "spaced": splitters.Sequence([splitters.Split("_", "removed"), splitters.Digits(), words]),
    }[style]
    tokenizer.decoder = decoders.ByteLevel()
    # SmolLM's lacks some bytes.
    alphabet = [] if style == "smollm" else splitters.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=600, initial_alphabet=alphabet, special_tokens=[END, START], show_progress=False
    )
    tokenizer.train_from_iterator([varied_text(0, 20_000)], trainer)
    if style == "llama3":
        tokenizer.post_processor = processors.Sequence(
            [
                processors.ByteLevel(),
                processors.TemplateProcessing(f"{START} $A", special_tokens=[(START, 1)]),
            ]
        )
    if style == "spaced":
        tokenizer.add_tokens(
            [
                AddedToken("<left>", lstrip=True),
                AddedToken("<right>", rstrip=True),
                AddedToken("word", single_word=True),
                AddedToken("<a>", normalized=False),
                AddedToken("<a>b", normalized=False),
            ]
        )
    return tokenizer


def save_tokenizer(folder, family):
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=make_tokenizer("gpt2" if family == "gpt2" else "llama3"),
        bos_token=START,
        eos_token=END,
    )
    tokenizer.save_pretrained(folder)
    return tokenizer


def save_model(folder, family, dtype=torch.float32, shard_size="1GB", **settings):
    """Returns it in fp32, with its tokenizer."""
    shared = {"vocab_size": 610, "bos_token_id": 1, "eos_token_id": 0}
    if family == "gpt2":
        sizes = {"n_positions": 48, "n_embd": 32, "n_layer": 2, "n_head": 4}
        calm = {"attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0}
        config = transformers.GPT2Config(**shared | sizes | calm | settings)
    else:
        sizes = {"max_position_embeddings": 48, "hidden_size": 32, "intermediate_size": 48}
        sizes |= {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
        sizes |= FAMILIES[family]
        config = transformers.AutoConfig.for_model(family, **shared | sizes | settings)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        # Large enough that every bias, norm and angle shows in the logits.
        for weights in model.parameters():
            weights += 0.2 * torch.randn_like(weights)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
    return load_model(folder), save_tokenizer(folder, family)


def load_model(folder):
    model, problems = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(problems.values())
    return model
