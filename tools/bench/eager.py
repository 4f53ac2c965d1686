"""PyTorch's side of step.py: GPT-2 with its fastest eager operations, and fused AdamW.

The one argument is the settings as JSON. The output is the median seconds of a step and of an
evaluation, also as JSON.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.nn import functional

Settings = dict[str, Any]


def make_model(given: Settings) -> Any:
    width, bias = given["n_embd"], given["bias"]

    def layer() -> Any:
        shapes = [(width, 3 * width), (width, width), (width, 4 * width), (4 * width, width)]
        norms = [nn.LayerNorm(width, bias=bias) for _ in range(2)]
        return nn.ModuleList([*norms, *(nn.Linear(*shape, bias=bias) for shape in shapes)])

    model = nn.Module()
    model.tokens = nn.Embedding(given["vocab_size"], width)
    model.positions = nn.Embedding(given["n_positions"], width)
    model.layers = nn.ModuleList(layer() for _ in range(given["n_layer"]))
    model.norm = nn.LayerNorm(width, bias=bias)
    for weights in model.parameters():
        if weights.dim() == 2:
            nn.init.normal_(weights, std=0.02)
    return model


def loss_of(model: Any, given: Settings) -> Any:
    """Returns the loss on a random batch. Dropout is on only while gradients are."""
    tokens, labels = torch.randint(given["vocab_size"], (2, given["batch_size"], given["length"]))
    dropout = given["dropout"] if torch.is_grad_enabled() else 0.0
    gelu_form = "none" if given["activation_function"] == "gelu" else "tanh"
    with torch.autocast("cpu", enabled=given["bf16"]):
        stream = model.tokens(tokens) + model.positions.weight[: given["length"]]
        stream = functional.dropout(stream, dropout)
        for first_norm, second_norm, into_heads, out_of_heads, up, down in model.layers:
            heads = into_heads(first_norm(stream)).unflatten(2, (3, given["n_head"], -1))
            queries, keys, values = (part.transpose(1, 2) for part in heads.unbind(2))
            mixed = functional.scaled_dot_product_attention(
                queries, keys, values, dropout_p=dropout, is_causal=True
            )
            stream = stream + functional.dropout(
                out_of_heads(mixed.transpose(1, 2).flatten(2)), dropout
            )
            inner = functional.gelu(up(second_norm(stream)), approximate=gelu_form)
            stream = stream + functional.dropout(down(inner), dropout)
        logits = functional.linear(model.norm(stream), model.tokens.weight)
        return functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


def median_seconds(work: Callable[[], object], warm: int, count: int) -> float:
    times = []
    for _ in range(warm + count):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[warm:])


def main() -> None:
    given = json.loads(sys.argv[1])
    model = make_model(given)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-5, weight_decay=0.1, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        loss_of(model, given).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)
        optimizer.step()

    seconds = {"step": median_seconds(step, given["warm_steps"], given["steps"])}
    # One autocast around all batches lets it keep its copies of the weights.
    with torch.no_grad(), torch.autocast("cpu", enabled=given["bf16"]):
        seconds["evaluation"] = median_seconds(
            lambda: loss_of(model, given).item(), 1, given["steps"]
        )
    print(json.dumps(seconds))


if __name__ == "__main__":
    main()
