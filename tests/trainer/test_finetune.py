"""Fine-tuning beside Transformers and PEFT, which must also load the result."""

import json
import signal

import pytest

from rigs.place import KEY, OTHER_KEY, WAYPOST, steps, wait_until
from rigs.training import NEWER_FAMILIES, PREEMPTED, all_values, curve, finetune


def pairs(tiny, count=90):
    return [
        {
            "prompt": tiny.varied_text(seed, 1 + seed % 5),
            "completion": tiny.varied_text(-seed, 2 + seed % 7),
        }
        for seed in range(count)
    ]


def write_pairs(place, records, name="text.txt"):
    (place.folder / name).write_text("".join(json.dumps(one) + "\n" for one in records))


def examples_of(tokenizer, records):
    for one in records:
        prompt = tokenizer(one["prompt"]).input_ids
        completion = tokenizer(one["completion"], add_special_tokens=False).input_ids
        completion += [0] * (completion[-1] != 0)
        yield {
            "input_ids": (prompt + completion)[:48],
            "labels": ([-100] * len(prompt) + completion)[:48],
        }


def collate(examples):
    import torch

    pad = torch.nn.utils.rnn.pad_sequence
    return {
        name: pad([torch.tensor(one[name]) for one in examples], True, padding)
        for name, padding in [("input_ids", 0), ("labels", -100)]
    }


def train_with_transformers(place, tiny, model, examples, **settings):
    """The losses of 20 steps of its Trainer, in the examples' order."""
    arguments = tiny.transformers.TrainingArguments(
        place.folder / "theirs",
        max_steps=20,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=2,
        learning_rate=1e-3,
        weight_decay=0.1,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        use_cpu=True,
        disable_tqdm=True,
        train_sampling_strategy="sequential",
        **settings,
    )
    trainer = tiny.transformers.Trainer(model, arguments, collate, examples)
    trainer.train()
    return [entry["loss"] for entry in trainer.state.log_history[:20]]


SAME = ["steps=20", "batch_size=2", "accumulation=2", "optimizer.weight_decay=0.1", "shuffle=false"]


def assert_loads_with_the_same_loss(place, model, held_out, tolerance=1e-5):
    loss = model.eval()(**collate(held_out)).loss.item()
    assert curve(place, "val/loss")["values"][-1] == pytest.approx(loss, rel=tolerance)


@pytest.mark.parametrize("family", ["gpt2", "llama", *NEWER_FAMILIES])
def test_twenty_steps_on_text_follow_transformers_trainer(place, tiny, family):
    model, tokenizer = tiny.save_model(place.folder / "model", family, tiny.torch.bfloat16)
    text = "a" + tiny.varied_text(1, 3000)
    (place.folder / "text.txt").write_text(text)
    place.waypost(*finetune(*SAME, "model.context=24", "optimizer.decay=cosine"))

    def blocks(tokens):
        cut = [tokens[start : start + 24] for start in range(0, len(tokens) - 1, 24)]
        # For GPT-2, Transformers would count the first label, which nothing predicts.
        return [{"input_ids": block, "labels": [-100, *block[1:]]} for block in cut]

    tokens = tokenizer(text).input_ids
    border = len(tokens) - round(len(tokens) / 10)
    theirs = train_with_transformers(
        place, tiny, model, blocks(tokens[:border]), lr_scheduler_type="cosine"
    )
    assert curve(place)["values"] == pytest.approx(theirs, rel=1e-4)
    place.waypost("checkpoint", KEY, "-o", "result")
    result = tiny.transformers.AutoModelForCausalLM.from_pretrained(place.folder / "result")
    # The result is rounded to bf16, as its source was.
    assert_loads_with_the_same_loss(place, result.float(), blocks(tokens[border:]), 1e-3)
    from_source, from_result = (
        tiny.transformers.AutoTokenizer.from_pretrained(place.folder / name)(text).input_ids
        for name in ("model", "result")
    )
    assert from_result == from_source
    assert tiny.load_model(place.folder / "result")


@pytest.mark.parametrize(
    ("family", "targets"), [("gpt2", ""), ("llama", "q_proj,mlp.down_proj"), ("phi3", "")]
)
def test_lora_on_pairs_follows_peft(place, tiny, family, targets):
    import peft

    model, tokenizer = tiny.save_model(place.folder / "model", family)
    write_pairs(place, pairs(tiny)[:81])
    write_pairs(place, pairs(tiny)[81:], "held.jsonl")
    lora = ["lora.rank=3", "lora.alpha=12", f"lora.targets={targets}", "data.eval_path=held.jsonl"]
    place.waypost(*finetune(*SAME, *lora))
    # PEFT starts from the same random pairs.
    place.waypost(*finetune("steps=1", "optimizer.learning_rate=0", *lora, key=OTHER_KEY))
    place.waypost("checkpoint", OTHER_KEY, "-o", "start")
    adapted = peft.PeftModel.from_pretrained(model, place.folder / "start", is_trainable=True)
    examples = list(examples_of(tokenizer, pairs(tiny)))
    theirs = train_with_transformers(place, tiny, adapted, examples[:81])
    assert curve(place)["values"] == pytest.approx(theirs, rel=1e-4)
    assert place.show()["others"]["parameter_count"] == adapted.get_nb_trainable_parameters()[0]
    place.waypost("checkpoint", KEY, "-o", "result")
    result = peft.AutoPeftModelForCausalLM.from_pretrained(place.folder / "result")
    assert_loads_with_the_same_loss(place, result, examples[81:])
    assert curve(place, "val/loss")["values"] != curve(place, "val/loss", OTHER_KEY)["values"]


@pytest.mark.parametrize("kind", [[], ["lora.rank=2", "lora.dropout=0.2", "precision=bf16"]])
def test_interrupted_in_mid_epoch_it_ends_bit_for_bit_the_same(place, tiny, kind):
    tiny.save_model(place.folder / "model", "gpt2", resid_pdrop=0.1, attn_pdrop=0.1)
    write_pairs(place, pairs(tiny))
    settings = ["epochs=20", "accumulation=2", "eval.every=30", "checkpoint.every=7", *kind]
    place.waypost(*finetune(*settings, key=OTHER_KEY))
    for step, number, status in [(15, signal.SIGUSR1, PREEMPTED), (60, signal.SIGKILL, -9)]:
        job = place.spawn([WAYPOST, *finetune(*settings)])
        wait_until(lambda step=step: len(curve(place)["steps"]) >= step)
        job.send_signal(number)
        assert job.wait() in (status, 0)
    place.waypost(*finetune(*settings))
    assert curve(place)["steps"] == steps(1, 220)
    assert all_values(place) == all_values(place, OTHER_KEY)


def test_a_change_that_the_checkpoint_cannot_take_is_refused_by_its_name(place, tiny):
    tiny.save_model(place.folder / "model", "llama")
    tiny.save_model(place.folder / "other", "llama", tiny.torch.float16)
    tiny.save_model(place.folder / "moved", "llama", shard_size="20KB")
    write_pairs(place, pairs(tiny))
    write_pairs(place, pairs(tiny, 50), "other.jsonl")
    place.waypost(*finetune("steps=2", "lora.rank=2"))
    for change, message in [
        ("lora.rank=4", "lora.rank=2;"),
        ("lora.rank=0", "lora.rank=2;"),
        ("lora.alpha=3", "lora.alpha/lora.rank=2"),
        ("lora.targets=q_proj", "lora.targets="),
        ("model.path=other", "other contents in model.path"),
        ("model.context=10", f"model.context={place.show()['params']['model.context']};"),
        ("data.version=1", "data.version=2"),
        ("data.input_fields=hint", "data.input_fields=null"),
        ("data.path=other.jsonl", "other contents in data.path"),
        ("data.held_out=0.5", "data.held_out=null"),
        ("data.pack=true", "data.pack=null"),
    ]:
        assert (
            message in place.waypost(*finetune("steps=4", "lora.rank=2", change), status=1).stderr
        )
    assert (place.show()["state"], len(place.show()["attempts"])) == ("finished", 1)
    place.waypost(*finetune("steps=4", "lora.rank=2", "model.path=moved"))
    assert curve(place)["steps"] == steps(1, 4)


def test_pairs_as_people_save_them_train_the_same(place, tiny):
    tiny.save_model(place.folder / "model", "gpt2")
    records = pairs(tiny, 20)
    write_pairs(place, records)
    place.waypost(*finetune("data.held_out=0.2"))
    renamed = [{"id": 1, "q": one["prompt"], "a": one["completion"]} for one in records]
    lines = "\r\n\r\n".join(json.dumps(one, ensure_ascii=False) for one in renamed)
    (place.folder / "saved.JSONL").write_bytes(("\r\n" + lines).encode("utf-16"))
    fields = ["data.prompt_field=q", "data.completion_field=a", "data.held_out=0.2"]
    place.waypost(*finetune("data.path=saved.JSONL", *fields, key=OTHER_KEY))
    assert all_values(place) == all_values(place, OTHER_KEY)


def test_lines_of_one_text_are_learned_whole(place, tiny):
    tiny.save_model(place.folder / "model", "llama")
    write_pairs(place, [{"prompt": "", "completion": one["completion"]} for one in pairs(tiny, 9)])
    place.waypost(*finetune())
    place.waypost(*finetune("data.prompt_field=", key=OTHER_KEY))
    assert all_values(place) == all_values(place, OTHER_KEY)


def test_what_does_not_fit_the_context_is_counted_aloud(place, tiny):
    tiny.save_model(place.folder / "model", "gpt2")
    long = " cat" * 100
    write_pairs(
        place,
        [{"prompt": one, "completion": two} for one, two in [("a", long), (long, "a"), ("", "a")]],
    )
    result = place.waypost(*finetune("data.held_out=0", "batch_size=1", "model.context=48"))
    assert "with model.context=48, 1 example cut short, and 1 left out" in result.stderr
    assert "trained for 2 steps" in result.stdout


def test_bad_data_and_settings_are_refused_with_the_cure(place, tiny):
    tiny.save_model(place.folder / "model", "gpt2")
    good = '{"prompt": "a", "completion": "b"}\n'
    for content, overrides, message in [
        (good + '{"prompt": "a"', [], "data.jsonl:2:"),
        (good + '{"question": "a"}', [], "no 'prompt', only 'question'; data.prompt_field"),
        ('{"prompt": "a", "completion": null}', [], "'completion' is not text"),
        (f"[[{good}]]", [], "each example needs one object"),
        (good + '{"a":' * 100_000, [], "nested deeper"),
        ('{"text": "a"}', [], "data.prompt_field= data.completion_field=text"),
        ('{"messages": []}', [], "run `waypost prepare MODEL DATA"),
        (good.replace('"a"', '"a cat sat"'), ["model.context=2"], "raise model.context"),
        ("", [], "has 0 usable examples"),
        (good, [], "data.held_out=0"),
        (good * 2, ["model.context=49"], "takes 48 tokens at most"),
        (good * 2, ["lora.rank=1", "lora.targets=q_proj"], "layers are c_attn, c_fc, c_proj"),
    ]:
        (place.folder / "data.jsonl").write_text(content)
        assert (
            message in place.waypost(*finetune("data.path=data.jsonl", *overrides), status=1).stderr
        )
    assert "lora.rank is 0" in place.waypost(*finetune("lora.alpha=8"), status=2).stderr
    assert not place.store.exists()
