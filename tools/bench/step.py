"""Measures a training step and an evaluation, in Waypost's trainer and in PyTorch's eager mode.

Each measurement is a process of its own, `waypost-trainer-bench --step` or eager.py, which takes
its settings and prints its seconds as JSON. The sides alternate, so that noise meets them alike.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from bench.harness import Figures, medians, run

Settings = dict[str, Any]

MODELS: dict[str, Settings] = {
    "char_lm": {
        "vocab_size": 65,
        "n_positions": 64,
        "n_layer": 4,
        "n_head": 4,
        "n_embd": 128,
        "activation_function": "gelu",
        "bias": False,
        "dropout": 0.0,
        "batch_size": 12,
        "length": 64,
        "steps": 40,
        "warm_steps": 5,
    },
    "distilgpt2": {
        "vocab_size": 50257,
        "n_positions": 1024,
        "n_layer": 6,
        "n_head": 12,
        "n_embd": 768,
        "activation_function": "gelu_new",
        "bias": True,
        "dropout": 0.1,
        "batch_size": 4,
        "length": 128,
        "steps": 3,
        "warm_steps": 2,
    },
}
# Without bf16 hardware, PyTorch takes many times as long in that type, so these do less work.
FOR_SLOW_BF16: dict[str, Settings] = {
    "char_lm": {"steps": 3, "warm_steps": 1},
    "distilgpt2": {"batch_size": 1, "length": 16, "steps": 1, "warm_steps": 1},
}


def measure(side: str, settings: Settings) -> Figures:
    """`side` is "ours", "plain" for ours without the fused operations, or "eager" for PyTorch."""
    drops = dict.fromkeys(("attn_pdrop", "embd_pdrop", "resid_pdrop"), settings["dropout"])
    given = json.dumps({"model_type": "gpt2", "optimize": side == "ours", **drops, **settings})
    eager = [sys.executable, "-B", str(Path(__file__).with_name("eager.py"))]
    program = eager if side == "eager" else ["waypost-trainer-bench", "--step"]
    return Figures(json.loads(run(*program, given).output))


def race(rounds: int, contenders: dict[str, tuple[str, Settings]]) -> dict[str, Figures]:
    """Measures each contender, a side with its settings, in every round. Returns the medians."""
    runs = [{name: measure(*one) for name, one in contenders.items()} for _ in range(rounds)]
    return medians(runs)


def compare(name: str, rounds: int, has_bf16: bool) -> None:
    fp32, bf16 = (MODELS[name] | {"bf16": flag} for flag in (False, True))
    contenders = {"ours": ("ours", fp32), "plain": ("plain", fp32), "eager": ("eager", fp32)}
    times = race(rounds, contenders | {"ours in bf16": ("ours", bf16)})
    if not has_bf16:
        bf16 |= FOR_SLOW_BF16[name]
    pair = race(rounds if has_bf16 else 1, {side: (side, bf16) for side in ("ours", "eager")})
    shape = f"{bf16['batch_size']} x {bf16['length']}{'' if has_bf16 else ', both emulated'}"
    for work, field, ours, baseline, against in [
        ("a step in fp32", "step", times["ours"], times["eager"], "PyTorch"),
        ("a step in fp32", "step", times["ours"], times["plain"], "optimize=false"),
        ("evaluation in fp32", "evaluation", times["ours"], times["eager"], "PyTorch"),
        ("a step in bf16", "step", times["ours in bf16"], times["eager"], "PyTorch in fp32"),
        (f"a step in bf16, {shape}", "step", pair["ours"], pair["eager"], "autocast"),
        (f"evaluation in bf16, {shape}", "evaluation", pair["ours"], pair["eager"], "autocast"),
    ]:
        ratio = baseline[field] / ours[field]
        print(f"{name}, {work}: {ours[field] * 1e3:,.1f} ms, {ratio:.2f}x {against}", flush=True)
    print(f"{name}: {times['ours']['allocations']:.0f} steps grew the heap after warm-up")


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev bench step", description=__doc__)
    parser.add_argument("--model", choices=MODELS)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    has_bf16 = "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    print(f"this CPU has {'' if has_bf16 else 'no '}native bf16")
    for name in [arguments.model] if arguments.model else MODELS:
        compare(name, arguments.rounds, has_bf16)


if __name__ == "__main__":
    main()
