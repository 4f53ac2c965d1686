"""Measures LoRA training and generation in Waypost, beside Transformers with PEFT.

Each measurement is a process of its own: `waypost train` or `waypost generate`, and with_peft.py.
The batches are single rows of random tokens, and every linear layer gets an adapter.
"""

import argparse
import json
import random
import re
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from bench.harness import QUIET_PEERS, Figures, run
from rigs.sdk import enter_private_network

RANK = 16
KEY = "0" * 32
PROMPT = "1, 2, 3, 4, 5, 6,"
GENERATED = 200
UNITS = {"MiB": 1, "GiB": 1024}

Settings = dict[str, Any]


def by_peft(work: str, given: Settings, **more: object) -> Figures:
    settings = json.dumps({"work": work, "rank": RANK, **given, **more})
    script = Path(__file__).with_name("with_peft.py")
    cost = run(sys.executable, "-B", script, settings, variables=QUIET_PEERS)
    return {"mebibytes": cost.mebibytes, **json.loads(cost.output.splitlines()[-1])}


def write_random_tokens(file: Path, given: Settings) -> None:
    size = json.loads(Path(given["model"], "config.json").read_text())["vocab_size"]
    draw = random.Random(0).randrange
    # A row's last token is only a label.
    row = {"input_ids": [draw(size) for _ in range(given["tokens"] + 1)]}
    file.write_text(json.dumps(row) + "\n")


def by_waypost(given: Settings, checkpointing: bool) -> Figures:
    """Returns the seconds of a step, the peak memory, and what a dry run predicts for that."""
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "data.jsonl")
        write_random_tokens(data, given)
        store = ["--store", Path(folder, "store")]
        settings = {"model.path": given["model"], "data.path": data, "data.held_out": 0}
        settings |= {"batch_size": 1, "steps": 1 + given["steps"], "log_every": 1}
        settings |= {"lora.rank": RANK, "precision": given["precision"], "device": "cpu"}
        settings |= {"model.activation_checkpointing": checkpointing}
        settings |= {"tracking.key": KEY, "tracking.online": False}
        train = ["waypost", "train", "finetune", *store, *(f"{a}={b}" for a, b in settings.items())]
        [(amount, unit)] = re.findall(r"memory +about (\S+) (\w+)", run(*train, "--dry-run").output)
        mebibytes = run(*train).mebibytes
        points = map(json.loads, run("waypost", "export", KEY, *store).output.splitlines())
    rates = [point["value"] for point in points if point["name"] == "speed/tokens_per_second"]
    seconds = given["tokens"] / statistics.median(rates[1:])
    return {"seconds": seconds, "mebibytes": mebibytes, "predicted": float(amount) * UNITS[unit]}


def operations_of_a_step(given: Settings) -> float:
    """Counts the matrix products that a step of a Llama model needs, forward and backward."""
    config = json.loads(Path(given["model"], "config.json").read_text())
    width, inner = config["hidden_size"], config["intermediate_size"]
    keys = width * config["num_key_value_heads"] // config["num_attention_heads"]
    shapes = [(width, width)] * 2 + [(width, keys)] * 2 + [(width, inner)] * 3
    layer = sum(4 * one * other + 6 * RANK * (one + other) for one, other in shapes)
    layer += 12 * width * (given["tokens"] + 1) / 2
    head = 4 * width * config["vocab_size"]
    return float(given["tokens"] * (config["num_hidden_layers"] * layer + head))


def compare_training(given: Settings, peers: list[str]) -> None:
    def report(line: str) -> None:
        print(f"{given['precision']}, {given['tokens']:,} tokens, {line}", flush=True)

    limit = by_peft("limits", given)["operations"]
    ours = {is_on: by_waypost(given, checkpointing=is_on) for is_on in (False, True)}
    for is_on, figures in ours.items():
        share = operations_of_a_step(given) / figures["seconds"] / limit
        report(
            f"Waypost{' with checkpointing' * is_on}: {figures['seconds']:.2f} s, {share:.0%} of "
            f"{limit / 1e9:.0f} GFLOP/s, {figures['mebibytes']:,.0f} MiB, "
            f"{figures['predicted']:,.0f} MiB predicted"
        )
    for peer in peers:
        is_on = peer == "checkpointing"
        theirs = by_peft("train", given, compiled=peer == "compiled", checkpointing=is_on)
        report(
            f"PEFT {peer}: {theirs['seconds']:.2f} s, {theirs['mebibytes']:,.0f} MiB; Waypost is "
            f"{theirs['seconds'] / ours[is_on]['seconds']:.2f}x as fast in "
            f"{ours[is_on]['mebibytes'] / theirs['mebibytes']:.2f} of the memory"
        )


def compare_generation(model: Path) -> None:
    def seconds_for(count: int) -> float:
        greedy = ["--prompt", PROMPT, "--temperature", 0, "--tokens", count]
        return min(run("waypost", "generate", model, "--raw", *greedy).seconds for _ in range(3))

    ours = (seconds_for(1 + GENERATED) - seconds_for(1)) / GENERATED
    given = {"model": str(model), "prompt": PROMPT, "tokens": GENERATED}
    theirs = min(by_peft("generate", given, precision=one)["seconds"] for one in ("fp32", "bf16"))
    bandwidth = by_peft("limits", given, precision="fp32")["bytes"]
    weights = sum(file.stat().st_size for file in model.glob("*.safetensors"))
    print(
        f"generate: {1 / ours:.1f} tokens/s, {theirs / ours:.2f}x Transformers; reading the "
        f"weights at {bandwidth / 1e9:.1f} GB/s allows {bandwidth / weights:.1f} tokens/s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev bench lora", description=__doc__)
    parser.add_argument("model", type=Path, help="the folder of a model of the Llama family")
    parser.add_argument("--tokens", type=int, nargs="*", default=[1024, 4096])
    parser.add_argument("--precisions", nargs="*", default=["bf16", "fp32"])
    parser.add_argument("--peers", nargs="*", default=["eager", "compiled", "checkpointing"])
    parser.add_argument("--steps", type=int, default=3, help="the steps to time, after the first")
    parser.add_argument("--no-generation", action="store_true")
    arguments = parser.parse_args()
    enter_private_network()
    for precision in arguments.precisions:
        for tokens in arguments.tokens:
            given = {"model": str(arguments.model), "precision": precision, "tokens": tokens}
            compare_training(given | {"steps": arguments.steps}, arguments.peers)
    if not arguments.no_generation:
        compare_generation(arguments.model)


if __name__ == "__main__":
    main()
