"""Runs one fine-tune in Waypost's trainer and in Transformers' Trainer, and compares the two.

Both take the same blocks in the same order and have no dropout, so their losses should agree.
"""

import argparse
import json
import os
import resource
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from bench.harness import run
from rigs.sdk import enter_private_network

RECIPE = Path(__file__).resolve().parents[2] / "trainer" / "recipes" / "finetune.yaml"
CONTEXT = 128
BATCH_SIZE = 4
KEY = "0" * 32


def by_waypost(model: Path, text: Path, steps: int, folder: str) -> dict[str, Any]:
    """Returns the loss of each step, the validation loss, the seconds and the peak memory."""

    def waypost(*arguments: object) -> str:
        return run("waypost", *arguments, "--store", folder).output

    settings = {"model.path": model, "data.path": text, "steps": steps, "model.context": CONTEXT}
    settings |= {"batch_size": BATCH_SIZE, "shuffle": False, "model.dropout": 0, "log_every": 1}
    settings |= {"eval.every": 0, "eval.batches": 1, "checkpoint.every": 0}
    settings |= {"tracking.key": KEY, "tracking.online": False}
    waypost("train", RECIPE, *(f"{name}={value}" for name, value in settings.items()))
    points = [json.loads(line) for line in waypost("export", KEY).splitlines()]
    others = json.loads(waypost("show", KEY, "--json"))["others"]
    return {
        "losses": [point["value"] for point in points if point["name"] == "train/loss"],
        "validation": next(point["value"] for point in points if point["name"] == "val/loss"),
        "seconds": others["train_seconds"],
        "memory": others["peak_memory_bytes"],
    }


def by_transformers(model: Path, text: Path, steps: int, folder: str) -> dict[str, Any]:
    """Returns the same figures as `by_waypost`. The last tenth of the text is for validation."""
    import transformers

    tokens = transformers.AutoTokenizer.from_pretrained(model)(text.read_text()).input_ids
    border = len(tokens) - (len(tokens) + 5) // 10

    def blocks(part: list[int]) -> list[dict[str, list[int]]]:
        cut = [part[start : start + CONTEXT] for start in range(0, len(part) - 1, CONTEXT)]
        # For GPT-2, Trainer's mean would count the first label, which nothing predicts.
        return [
            {
                "input_ids": block + [0] * (CONTEXT - len(block)),
                "labels": [-100, *block[1:]] + [-100] * (CONTEXT - len(block)),
            }
            for block in cut
        ]

    config = transformers.AutoConfig.from_pretrained(model)
    config.attn_pdrop = config.embd_pdrop = config.resid_pdrop = config.attention_dropout = 0.0
    trainer = transformers.Trainer(
        transformers.AutoModelForCausalLM.from_pretrained(model, config=config, dtype="float32"),
        transformers.TrainingArguments(
            folder,
            max_steps=steps,
            per_device_train_batch_size=BATCH_SIZE,
            per_device_eval_batch_size=BATCH_SIZE,
            train_sampling_strategy="sequential",
            logging_steps=1,
            save_strategy="no",
            report_to="none",
            use_cpu=True,
            disable_tqdm=True,
        ),
        train_dataset=blocks(tokens[:border]),
    )
    trainer.remove_callback(transformers.PrinterCallback)
    start = time.monotonic()
    trainer.train()
    # Trainer averages its batches' means, so the short last block is evaluated and weighed apart.
    *whole, last = blocks(tokens[border:])
    counts = [len(whole) * (CONTEXT - 1), sum(label >= 0 for label in last["labels"])]
    losses = [trainer.evaluate(part)["eval_loss"] for part in (whole, [last])]
    validation = statistics.fmean(losses, counts)
    return {
        "losses": [entry["loss"] for entry in trainer.state.log_history if "loss" in entry],
        "validation": validation,
        "seconds": time.monotonic() - start,
        "memory": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024,
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev bench finetune", description=__doc__)
    parser.add_argument("model", type=Path, help="a Hugging Face folder")
    parser.add_argument("text", type=Path)
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()
    enter_private_network()
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    results = {}
    for name, train in [("Waypost", by_waypost), ("Transformers", by_transformers)]:
        with tempfile.TemporaryDirectory() as folder:
            result = results[name] = train(arguments.model, arguments.text, arguments.steps, folder)
        print(
            f"{name:13} first loss {result['losses'][0]:.4f}, last {result['losses'][-1]:.4f}, "
            f"validation {result['validation']:.4f}, {result['seconds']:.0f} s, "
            f"{result['memory'] / 2**20:,.0f} MiB",
            flush=True,
        )
    curves = zip(*(result["losses"] for result in results.values()), strict=True)
    print(f"the curves differ by {max(abs(ours - theirs) for ours, theirs in curves):.1e} at most")


if __name__ == "__main__":
    main()
