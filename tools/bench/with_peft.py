"""The other side of lora.py and of gpu_check: Transformers and PEFT, and this machine's limits.

The one argument is the settings as JSON, whose `work` names a function here. The output is that
function's figures, also as JSON.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import peft
import torch
import transformers

from bench.eager import median_seconds

Settings = dict[str, Any]
TYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


def load(given: Settings) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(
        given["model"], dtype=TYPES[given["precision"]], attn_implementation="sdpa"
    )


def train(given: Settings) -> dict[str, float]:
    """Rank 0 trains the whole model. Its master weights and moments are then fp32, as Waypost's."""
    device = given.get("device", "cpu")
    model = load(given).to(device).train()
    if given["rank"] > 0:
        adapters = peft.LoraConfig(r=given["rank"], target_modules="all-linear")
        model = peft.get_peft_model(model, adapters)
    else:
        model.float()
    if given["checkpointing"]:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    trained = [weights for weights in model.parameters() if weights.requires_grad]
    optimizer = torch.optim.AdamW(trained, 5e-5, fused=True)
    backend = given.get("backend", "inductor")
    forward = torch.compile(model, backend=backend) if given["compiled"] else model
    # A GPU is waited for only after every tenth step, as when a trainer logs.
    steps_at_once = 1 if device == "cpu" else 10

    def steps() -> None:
        for _ in range(steps_at_once):
            tokens = torch.randint(model.config.vocab_size, (1, given["tokens"]), device=device)
            with torch.autocast(device, torch.bfloat16, enabled=given["precision"] == "bf16"):
                loss = forward(input_ids=tokens, labels=tokens, use_cache=False).loss
            loss.backward()
            torch.nn.utils.clip_grad_norm_(trained, 1.0, foreach=True)
            optimizer.step()
            optimizer.zero_grad()
        loss.item()

    return {"seconds": median_seconds(steps, 1, given["steps"]) / steps_at_once}


def generate(given: Settings) -> dict[str, float]:
    model = load(given)
    prompt = torch.tensor(
        [transformers.AutoTokenizer.from_pretrained(given["model"]).encode(given["prompt"])]
    )

    def seconds_for(count: int) -> float:
        start = time.perf_counter()
        model.generate(prompt, min_new_tokens=count, max_new_tokens=count, do_sample=False)
        return time.perf_counter() - start

    seconds_for(4)
    return {"seconds": (seconds_for(1 + given["tokens"]) - seconds_for(1)) / given["tokens"]}


def limits(given: Settings) -> dict[str, float]:
    """Returns the rate of large products by the faster of oneDNN and MKL, and that of reading."""

    def rate(amount: float, work: Callable[[], object]) -> float:
        return amount / median_seconds(work, 2, 9)

    def products(dtype: torch.dtype) -> float:
        size = 2048
        left, right = torch.randn(2, size, size).to(dtype)
        blocked = left.to_mkldnn(), right.to_mkldnn()
        return max(
            rate(2 * size**3, lambda: left @ right),
            rate(2 * size**3, lambda: torch.ops.aten.mkldnn_linear(*blocked)),
        )

    # A CPU without bf16 reaches its limit in fp32.
    is_native = given["precision"] == "bf16" and "avx512_bf16" in Path("/proc/cpuinfo").read_text()
    memory = torch.ones(2**28)
    return {
        "operations": products(torch.bfloat16 if is_native else torch.float32),
        "bytes": rate(memory.nbytes, memory.sum),
    }


if __name__ == "__main__":
    settings = json.loads(sys.argv[1])
    works = {"train": train, "generate": generate, "limits": limits}
    print(json.dumps(works[settings["work"]](settings)))
