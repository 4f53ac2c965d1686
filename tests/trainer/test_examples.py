"""A file's examples and their fields are used whole, or refused with the cause."""

import json
import shutil

import pytest

from rigs.place import KEY, OTHER_KEY, WAYPOST
from rigs.ranks import launcher
from rigs.training import (
    ALL,
    ONE_BY_ONE,
    RELEASE,
    all_values,
    curve,
    finetune,
    losses,
    write_lines,
)

pytestmark = pytest.mark.usefixtures("small_llama")

START, END = "<|start|>", "<|end|>"
ALPACA = ["data.prompt_field=instruction", "data.completion_field=output"]


def test_the_usual_parts_of_a_prompt_join_it_and_metadata_does_not(place):
    cases = [
        ({"input": "cat"}, "Say.\n\ncat"),
        ({"input": "a"}, "Say.\n\na"),
        (
            {"Context": "the cat", "category": "open qa", "row_id": "x7", "score": 1},
            "Say.\n\nthe cat",
        ),
        ({"system": "I'm a cat", "input": "on", "context": "a"}, "I'm a cat\n\nSay.\n\non\n\na"),
        ({"input": "", "context": None, "history": []}, "Say."),
        ({"input": float("nan")}, "Say."),
        ({"text": "### Say. ### mat"}, "Say."),
        ({"passage": "sat", "remark": "checked twice"}, "Say.\n\nsat"),
    ]
    given = [{"instruction": "Say.", "output": " mat", **fields} for fields, _ in cases]
    meant = [{"prompt": prompt, "completion": " mat"} for _, prompt in cases]
    named = ["data.input_fields=passage", "data.ignored_fields=remark"]
    assert losses(place, given, *ALPACA, *named) == losses(place, meant)
    write_lines(place, given)
    said = place.waypost(*finetune(*ALPACA, *named), "--dry-run").stderr
    assert said.endswith("does not see these fields: 'category', 'row_id', 'score', 'text'\n")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"passage": "sat"}, "'passage' has text that the model would never see"),
        ({"history": [["the", "cat"]]}, "data.ignored_fields=history"),
        ({"input": 7}, "'input' is not text"),
        ({"completion": float("nan")}, "'completion' is not text"),
        ({"completion": " cat" * 3000}, "the model takes 2048 at most"),
    ],
)
def test_an_example_that_cannot_be_used_whole_is_refused_by_its_line(place, fields, message):
    good = {"prompt": "a", "completion": "b"}
    write_lines(place, [good, good | fields, good])
    said = place.waypost(*finetune(), status=1).stderr
    assert "text.txt:2: " in said
    assert message in said
    assert not place.store.exists()


def test_start_and_end_tokens_that_the_text_has_are_not_added(place, tiny):
    model = tiny.load_model(place.folder / "model")
    tokenizer = tiny.transformers.AutoTokenizer.from_pretrained(place.folder / "model")

    def loss_of(prompt, completion):
        given, learned = tokenizer([prompt, completion], add_special_tokens=False).input_ids
        labels = [-100] * len(given) + learned
        tensor = tiny.torch.tensor
        return model(tensor([given + learned]), labels=tensor([labels])).loss.item()

    whole = [(f"{START}a", f" cat{END}\n"), (f"\n{START}a", f" cat{END}"), ("", f"{START}a{END} ")]
    records = [{"prompt": one, "completion": two} for one, two in [*whole, ("a", "")]]
    expected = [loss_of(*pair) for pair in [*whole, (f"{START}a", END)]]
    assert losses(place, records) == pytest.approx(expected, rel=1e-5)
    (place.folder / "text.txt").write_text(f"{START}the cat sat")
    assert losses(place, None) == pytest.approx([loss_of("", f"{START}the cat sat")], rel=1e-5)


def test_a_start_token_stays_first_and_single_when_other_fields_come_before_it(place):
    given = [
        {"system": "I'm a cat", "prompt": f"{START}Say.", "completion": " mat"},
        {"system": f"{START}I'm a cat", "prompt": f"{START}Say.", "completion": " mat"},
        {"prompt": "I'm a cat", "input": f"{START}Say.", "completion": f"{START} mat"},
    ]
    meant = [{"prompt": "I'm a cat\n\nSay.", "completion": " mat"}] * 3
    assert losses(place, given) == losses(place, meant)


def test_the_default_context_is_that_of_the_longest_example(place):
    long = {"prompt": " cat" * 600, "completion": " cat"}
    write_lines(place, [long] * 9 + [{"prompt": "a", "completion": ""}])
    said = place.waypost(*finetune(*ALL)).stderr
    assert "left out" not in said
    assert "the completion is empty in 1 example" in said
    assert (len(curve(place)["steps"]), place.show()["params"]["model.context"]) == (10, 603)


def test_the_held_out_examples_are_drawn_from_the_whole_file_at_any_seed(place):
    records = [{"prompt": f"{number}", "completion": f" cat {number}"} for number in range(200)]
    every = losses(place, records)
    assert len(set(every)) == 200
    place.waypost(*finetune(*ONE_BY_ONE))
    trained = [every.index(loss) for loss in curve(place)["values"]]
    held_out = sorted(set(range(200)) - set(trained))
    assert trained == sorted(set(trained))
    assert [number // 10 for number in held_out] == list(range(20))
    # Nor are they at even distances, which would suit a file whose classes take turns no better.
    assert len({number % 10 for number in held_out}) > 5
    write_lines(place, [records[number] for number in held_out])
    (place.folder / "text.txt").rename(place.folder / "held.jsonl")
    write_lines(place, records)
    for key, choice in [(OTHER_KEY, "seed=2"), ("2" * 32, "data.eval_path=held.jsonl")]:
        place.waypost(*finetune(*ONE_BY_ONE, "steps=1", choice, key=key))
        assert curve(place, "val/loss", key)["values"] == curve(place, "val/loss")["values"]
    both = finetune("data.eval_path=held.jsonl", "data.held_out=0.5", key="3" * 32)
    assert "leave out one" in place.waypost(*both, status=1).stderr


@pytest.mark.parametrize("indent", [None, 2])
def test_a_json_array_trains_as_its_lines_do(place, indent):
    texts = ['a "], {', "back\\", "[cat}, 😀\n"]
    records = [{"prompt": one, "completion": one, "meta": {"tags": [1, [2]]}} for one in texts]
    expected = losses(place, records)
    (place.folder / "text.txt").write_text(json.dumps(records, indent=indent))
    assert losses(place, None) == expected


def test_a_fault_in_a_json_array_is_refused_by_its_line(place):
    good = '{"prompt": "a",\n "completion": "b"}'
    for content, message in [
        (f'[\n{good},\n{{"prompt": "a"}}]', "text.txt:4: there is no 'completion'"),
        (f"[{good},\n{good}", "the file is cut short"),
        (f"[{good}]\n[{good}]", "text.txt:3: there is more after the list"),
    ]:
        (place.folder / "text.txt").write_text(content)
        assert message in place.waypost(*finetune(), status=1).stderr


@pytest.mark.parametrize("how", ["resumed", "resumed under a wrapper", "on two ranks", "repeated"])
def test_a_run_of_data_version_1_keeps_its_context_split_and_prompts(place, how):
    expected = json.loads((RELEASE / "expected.json").read_text())
    shutil.copy(RELEASE / "examples.jsonl", place.folder)
    if how != "repeated":
        shutil.copytree(RELEASE / "store", place.store)
    train = [WAYPOST, *expected["command"]]
    result = place.run(
        {
            "resumed": [*train, f"tracking.key={KEY}"],
            "resumed under a wrapper": [WAYPOST, "run", "--key", KEY, "--offline", "--", *train],
            "on two ranks": [*launcher(2), *train, f"tracking.key={KEY}", "batch_size=2"],
            "repeated": [*train, f"tracking.key={KEY}", "data.version=1"],
        }[how]
    )
    assert ("from the checkpoint at step 3" in result.stderr) == (how != "repeated")
    # Its own checkpoints must keep the version too.
    place.run([*train, f"tracking.key={KEY}"])
    found = {(name, step): value for name, step, value in all_values(place)}
    assert found == pytest.approx(
        {(one[0], one[1]): one[2] for one in expected["values"]}, rel=1e-3
    )
    params = place.show()["params"]
    assert (params["model.context"], params["data.version"]) == (512, 1)
