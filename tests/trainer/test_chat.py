"""`waypost prepare`, and chatting with `waypost generate`."""

import csv
import gzip
import itertools
import json
import stat

import pytest
import zstandard

from rigs.place import KEY
from rigs.training import finetune, json_lines

SYSTEM, HI, CAT, WHERE, MAT = (
    {"role": role, "content": content}
    for role, content in [
        ("system", "Be brief."),
        ("user", "the cat"),
        # The first reply repeats the user's words, so that a search for its text would go wrong.
        ("assistant", "the cat"),
        ("user", "where?"),
        ("assistant", "on a naïve mat 😀"),
    ]
)
CHAT = [SYSTEM, HI, CAT, WHERE, MAT]


def each_turn(turn, opening="A:"):
    return (
        "{% for one in messages %}" + turn + "{% endfor %}"
        "{% if add_generation_prompt %}" + opening + "{% endif %}"
    )


HEAD = "{{ one.role[0] | upper }}:"
IS_REPLY = "{% if one.role == 'assistant' %}"
# Each template has one habit of the families that it names. What is learned stands in brackets.
TEMPLATES = {
    "a line end follows the end token, as in SmolLM2, Qwen 2.5 and Gemma 3": (
        each_turn(HEAD + "{{ one.content }}<|end|>\n"),
        [
            "S:Be brief.<|end|>\nU:the cat<|end|>\nA:[the cat<|end|>]\nU:where?<|end|>\n"
            "A:[MAT<|end|>]\n"
        ],
    ),
    "another token closes the conversation, as in Phi-3": (
        each_turn(HEAD + "{{ one.content }}<|end|>\n", "A:{% else %}<|start|>"),
        [
            "S:Be brief.<|end|>\nU:the cat<|end|>\nA:[the cat<|end|>]\nU:where?<|end|>\n"
            "A:[MAT<|end|>]\n<|start|>"
        ],
    ),
    "the last turn ends otherwise, as in OLMo 2": (
        each_turn(
            HEAD + "{{ one.content }}" + IS_REPLY + "<|end|>{% endif %}"
            "{{ '' if loop.last and one.role == 'assistant' else '\n' }}"
        ),
        ["S:Be brief.\nU:the cat\nA:[the cat<|end|>]\nU:where?\nA:[MAT<|end|>]"],
    ),
    "nothing opens a reply, and spaces surround it, as in Llama 2": (
        each_turn(
            IS_REPLY + " {{ one.content }} <|end|>{% else %}<|start|>({{ one.content }})"
            "{% endif %}",
            "",
        ),
        ["<|start|>(Be brief.)<|start|>(the cat)[ the cat <|end|>]<|start|>(where?)[ MAT <|end|>]"],
    ),
    "there is no system role, as in Gemma 2": (
        each_turn(
            "{{ raise_exception('no') if one.role == 'system' else '' }}"
            + HEAD
            + "{{ one.content }}<|end|>"
        ),
        ["U:Be brief.\n\nthe cat<|end|>A:[the cat<|end|>]U:where?<|end|>A:[MAT<|end|>]"],
    ),
    "only the last reply has its reasoning, as in Qwen 3": (
        each_turn(
            HEAD + IS_REPLY + "{{ 'think/' if loop.last else '' }}{% endif %}"
            "{{ one.content }}<|end|>"
        ),
        [
            "S:Be brief.<|end|>U:the cat<|end|>A:[think/the cat<|end|>]",
            "S:Be brief.<|end|>U:the cat<|end|>A:the cat<|end|>U:where?<|end|>A:[think/MAT<|end|>]",
        ],
    ),
    "the system message joins a last turn of the user's, as in Mistral": (
        each_turn(
            IS_REPLY + "{{ one.content }}<|end|>{% elif one.role == 'user' %}("
            "{{ messages[0].content if loop.last and messages[0].role == 'system' else '' }}"
            "{{ one.content }}){% endif %}",
            "",
        ),
        [
            "(Be brief.the cat)[the cat<|end|>]",
            "(the cat)the cat<|end|>(Be brief.where?)[MAT<|end|>]",
        ],
    ),
}


@pytest.fixture
def tokenizer(small_llama, tiny):
    (small_llama / "chat_template.jinja").write_text(tiny.CHAT_TEMPLATE)
    return tiny.transformers.AutoTokenizer.from_pretrained(small_llama)


def shown(tokenizer, example):
    text = ""
    pairs = zip(example["input_ids"], example["labels"], strict=True)
    for is_learned, run in itertools.groupby(pairs, lambda pair: pair[0] == pair[1]):
        part = tokenizer.decode([token for token, _ in run])
        text += f"[{part}]" if is_learned else part
    return text.replace(MAT["content"], "MAT")


def prepare(place, *arguments, **options):
    return place.waypost("prepare", "model", *arguments, "-o", "tokens.jsonl", **options)


def prepared(place):
    return [json.loads(line) for line in (place.folder / "tokens.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("habit", TEMPLATES)
def test_the_loss_counts_each_reply_after_the_prompt_that_the_model_would_get(
    small_llama, tokenizer, habit
):
    from waypost._chat import conversations, template

    source, expected = TEMPLATES[habit]
    (small_llama / "chat_template.jinja").write_text(source)
    chat = template.ChatTemplate(small_llama)
    conversation = chat.adapted(conversations.conversation_of({"messages": CHAT}, {}))
    assert chat.unseen_fields(conversation) == set()
    examples = chat.examples(conversation)
    assert [shown(tokenizer, one) for one in examples] == expected
    prompt = chat.prompt_tokens(CHAT[:-1])
    assert examples[-1]["input_ids"][: len(prompt)] == prompt
    assert chat.end_token == tokenizer.eos_token_id


def test_each_form_of_record_and_of_file_gives_the_same_tokens(place, tokenizer):
    import datasets

    # A reader that guessed types would change these texts.
    chat = [SYSTEM, HI, CAT | {"content": "007"}, WHERE, MAT | {"content": "None"}]
    names = {"system": "system", "user": "human", "assistant": "gpt"}
    share_gpt = [{"from": names[one["role"]], "value": one["content"]} for one in chat]
    parts = [one | {"content": [{"type": "text", "text": one["content"]}]} for one in chat]
    alpaca = {"system": "Be brief.", "history": [["the cat", "007"]], "instruction": "where?"}
    alpaca |= {"input": "", "output": "None"}
    records = [
        {"messages": chat, "id": 7},
        {"conversations": share_gpt[1:], "system": "Be brief."},
        {"Messages": parts},
        alpaca,
    ]
    folder = place.folder / "set"
    folder.mkdir()
    lines = json_lines(records)
    (folder / "a.jsonl").write_text(lines, "utf-16")
    (folder / "b.json.gz").write_bytes(gzip.compress(json.dumps(records, indent=1).encode()))
    (folder / "c.jsonl.zst").write_bytes(zstandard.compress(lines.encode()))
    with open(folder / "d.csv", "w", encoding="utf-8-sig", newline="") as file:
        writer = csv.DictWriter(file, ["messages", *alpaca], delimiter=";")
        writer.writeheader()
        writer.writerows([{"messages": json.dumps(chat)}, {"messages": chat}, alpaca])
        file.write("  \r\n")
    table = datasets.Dataset.from_list([{"dialogue": [chat[0] | {"name": "me"}, *chat[1:]]}])
    table.to_parquet(folder / "e.parquet")
    table.save_to_disk(folder / "f")
    datasets.load_from_disk(folder / "f").map(dict)  # This leaves a cache, which is no data.
    (folder / "a.jsonl").chmod(0o600)

    result = prepare(place, "set", "--rename", "dialogue=messages")
    first, *others = prepared(place)
    assert others == [first] * 16
    assert first["input_ids"] == tokenizer.apply_chat_template(chat)["input_ids"]
    assert shown(tokenizer, first).count("[") == 2
    assert f"17 examples with {17 * len(first['labels']):,} tokens" in result.stdout
    assert "does not see these fields: 'id', 'name'" in result.stderr
    assert stat.S_IMODE((place.folder / "tokens.jsonl").stat().st_mode) == 0o600


def test_turns_that_are_only_context_are_not_learned_and_what_is_left_out_is_counted(
    place, tokenizer
):
    records = [
        {"messages": [HI, CAT | {"weight": 0}, WHERE, MAT]},
        {"prompt": [HI, CAT, WHERE], "completion": [MAT]},
        {"prompt": str([HI, CAT, WHERE]), "completion": json.dumps([MAT])},
        {"messages": [HI]},
        {"instruction": "where?", "output": ""},
        {"messages": [WHERE, MAT, HI | {"content": None}]},
        {"instruction": "the cat", "context": "where?", "response": MAT["content"]},
    ]
    (place.folder / "chat.jsonl").write_text(json_lines(records))
    said = prepare(place, "chat.jsonl").stderr
    turns = [
        shown(tokenizer, one).replace("<|end|>", "").split("<|start|>") for one in prepared(place)
    ]
    last = ["user\nwhere?\n", "assistant\n[MAT]\n"]
    assert turns == [
        *[["", "user\nthe cat\n", "assistant\nthe cat\n", *last]] * 3,
        ["", *last],
        ["", "user\nthe cat\n\nwhere?\n", last[1]],
    ]
    assert "2 records left out, for want of a reply to learn (first at chat.jsonl:4)" in said
    assert "1 record ended at the last reply" in said
    assert "1 record with an empty message" in said


def test_a_record_that_cannot_be_used_whole_is_refused_by_its_place(small_llama, tokenizer):
    from waypost._chat import commands, errors

    (small_llama / "chat_template.jinja").write_text(
        each_turn("{% if one.role != 'tool' %}" + HEAD + "{{ one.content }}<|end|>{% endif %}")
    )
    call = {"type": "function", "function": {"name": "look", "arguments": "{}"}}
    data, output = small_llama / "chat.jsonl", small_llama / "tokens.jsonl"
    output.write_text("earlier")
    for record, message in [
        ({"messages": [HI, CAT], "tools": [call]}, "leaves out 'tools'"),
        ({"messages": [HI, {"role": "assistant", "tool_calls": [call]}]}, "the 'tool_calls' of"),
        ({"messages": [HI, {"role": "tool", "content": "7"}, CAT]}, "whose role is tool"),
        ({"messages": [HI | {"role": "narrator"}, CAT]}, "the role 'narrator'"),
        ({"messages": [HI | {"content": [{"type": "image"}]}, CAT]}, "'content' is not text"),
        ({"messages": [HI, {"role": "assistant", "text": "a"}]}, "has no 'content'"),
        ({"messages": [HI, CAT | {"content": "\ud83d"}]}, "half of a surrogate pair"),
        ({"messages": [CAT, HI]}, "the assistant has the first word"),
        ({"problem": "a", "solution": "b"}, "--rename problem=instruction"),
        ("a", "must be an object"),
    ]:
        data.write_text(json_lines([{"messages": CHAT}, record]))
        with pytest.raises(errors.InputError, match=rf"chat\.jsonl:2: .*{message}"):
            commands.prepare(small_llama, output, "{}", data)
    assert output.read_text() == "earlier"
    assert not list(small_llama.glob(".*"))


def test_what_prepare_lacks_is_named_with_the_cure(place, small_llama):
    (place.folder / "chat.jsonl").write_text(json_lines([{"messages": CHAT}]))
    assert "has no chat template" in prepare(place, "chat.jsonl", status=1).stderr
    by_name = place.waypost("prepare", "owner/model", "chat.jsonl", "-o", "out", status=1)
    assert "nothing is downloaded" in by_name.stderr
    onto_input = place.waypost("prepare", "model", "chat.jsonl", "-o", "chat.jsonl", status=1)
    assert "is one of the inputs" in onto_input.stderr
    place.run(["python", "-m", "venv", "--without-pip", "bare"])
    for python, message in [
        ("bare/bin/python", "-m pip install transformers"),
        ("none", "on PATH"),
    ]:
        result = prepare(place, "chat.jsonl", variables={"WAYPOST_PYTHON": python}, status=1)
        assert message in result.stderr
    assert not (place.folder / "tokens.jsonl").exists()


def test_a_model_that_is_trained_on_chats_answers_in_them(place, tiny):
    _, tokenizer = tiny.save_model(place.folder / "model", "llama", max_position_embeddings=96)
    # This template ends a turn with a token that the model's own files do not list as an end.
    source = each_turn(HEAD + "{{ one.content }}<|start|>\n")
    (place.folder / "model" / "chat_template.jinja").write_text(source)
    chats = [[HI, MAT], [SYSTEM, HI, CAT]]
    (place.folder / "chat.jsonl").write_text(json_lines([{"messages": one} for one in chats]))
    place.waypost("prepare", "model", "chat.jsonl", "-o", "tokens.jsonl.gz")
    settings = ["data.path=tokens.jsonl.gz", "data.held_out=0", "steps=80"]
    place.waypost(*finetune(*settings, "optimizer.learning_rate=1e-2"))

    def generate(*arguments, **options):
        return place.waypost("generate", KEY, "--temperature=0", *arguments, **options)

    assert generate("--prompt", "the cat").stdout == f"{MAT['content']}\n"
    assert generate("--prompt", "the cat", "--system", "Be brief.").stdout == "the cat\n"
    no_python = {"variables": {"WAYPOST_PYTHON": "none"}}
    assert "--raw" in generate("--prompt", "the cat", status=1, **no_python).stderr
    for prompt, options in [("the cat", ["--raw"]), (f"{tokenizer.bos_token}U:", [])]:
        continued = generate("--prompt", prompt, "--tokens=1", *options, **no_python).stdout
        assert continued.startswith(prompt)


def test_a_conversation_that_is_split_is_held_out_whole(place, small_llama, tokenizer):
    source, _ = TEMPLATES["only the last reply has its reasoning, as in Qwen 3"]
    (small_llama / "chat_template.jinja").write_text(source)
    (place.folder / "chat.jsonl").write_text(json_lines([{"messages": [HI, CAT] * 2}] * 5))
    prepare(place, "chat.jsonl")
    assert [one["conversation_id"] for one in prepared(place)] == [0, 0, 2, 2, 4, 4, 6, 6, 8, 8]
    for packs in ("false", "true"):
        settings = ["data.path=tokens.jsonl", "data.held_out=0.1", f"data.pack={packs}"]
        result = place.waypost(*finetune(*settings), "--dry-run")
        assert "training  8 examples" in result.stdout
        assert "held out  2 examples" in result.stdout
        assert "conversation_id" not in result.stderr


def test_a_turn_that_is_marked_as_context_is_not_learned():
    from waypost._chat.conversations import conversation_of

    for mark in ({"weight": 0}, {"train": False}, {"training": False}):
        assert conversation_of({"messages": [HI, CAT | mark, WHERE, MAT]}, {}).replies == [3]


def test_messages_in_a_cell_are_never_learned_as_text():
    from waypost._chat.conversations import InputError, conversation_of

    prompt, completion = (json.dumps([one], indent=1) for one in (HI, CAT))
    assert conversation_of({"prompt": prompt, "completion": completion}, {}).messages == [HI, CAT]
    with pytest.raises(InputError, match="'completion' is not a list"):
        conversation_of({"prompt": prompt, "completion": "plain"}, {})


def test_prepare_follows_tokenizer_json_whatever_class_the_folder_names(place, tokenizer):
    config = place.folder / "model" / "tokenizer_config.json"
    named = json.loads(config.read_text()) | {"tokenizer_class": "GPT2Tokenizer"}
    config.write_text(json.dumps(named))
    chat = [HI, CAT | {"content": "?!\n\n1234567 DON'T"}]
    (place.folder / "chat.jsonl").write_text(json_lines([{"messages": chat}]))
    prepare(place, "chat.jsonl")
    assert prepared(place)[0]["input_ids"] == tokenizer.apply_chat_template(chat)["input_ids"]
