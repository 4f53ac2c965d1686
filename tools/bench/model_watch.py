"""Measures what `run.watch` adds to a training step of PyTorch, at its default interval.

The cost is far below the noise between two whole trainings. So the hooks' own time is measured, in
the steps that are logged and in those that are not, beside the time of steps without a watch.
"""

import argparse
import inspect
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

import waypost

EVERY = inspect.signature(waypost.Run.watch).parameters["every"].default


def perceptron() -> tuple[Any, Any]:
    layers = [nn.Linear(784, 128), nn.ReLU(), nn.Linear(128, 10)]
    return nn.Sequential(*layers), torch.randn(64, 784)


def transformer(width: int, layers: int, rows: int, length: int) -> tuple[Any, Any]:
    blocks = [
        nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0, batch_first=True)
        for _ in range(layers)
    ]
    return nn.Sequential(*blocks), torch.randn(rows, length, width)


MODELS: dict[str, Callable[[], tuple[Any, Any]]] = {
    "A perceptron, 64 examples": perceptron,
    "A transformer of 4 layers, 768 tokens": lambda: transformer(128, 4, 12, 64),
    "A transformer of 6 layers, 128 tokens": lambda: transformer(768, 6, 1, 128),
}


class IdleOptimizer(torch.optim.Optimizer):  # type: ignore[misc]
    """Its step does nothing but call the hooks."""

    def step(self) -> None:
        pass


def median_seconds(work: Callable[[], object], calls: int, rounds: int) -> float:
    """Returns the time of one call, in the median round."""
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        for _ in range(calls):
            work()
        times.append((time.perf_counter() - began) / calls)
    return statistics.median(times)


def step_seconds(model: Any, batch: Any, rounds: int) -> float:
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)

    def step() -> None:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    first = median_seconds(step, 1, 3)
    return median_seconds(step, max(1, int(0.1 / first)), rounds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/dev bench watch", description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    models = {name: make() for name, make in MODELS.items()}
    idle = {name: IdleOptimizer(model.parameters(), {}) for name, (model, _) in models.items()}
    # The baselines come first, because the hooks stay installed once a model has been watched.
    steps = {name: step_seconds(*models[name], rounds) for name in models}
    bare = {name: median_seconds(idle[name].step, 2000, rounds) for name in models}
    print("| Model | Parameters | A step, ms | Hooks, µs a step | A report, ms | Overhead |")
    print("|---|---:|---:|---:|---:|---:|")
    with (
        tempfile.TemporaryDirectory() as store,
        waypost.start(store=store, online=False, quiet=True) as run,
    ):
        for name, (model, _) in models.items():
            run.watch(model, every=10**9)
            hooks = median_seconds(idle[name].step, 2000, rounds) - bare[name]
            run.watch(model, every=1)
            report = median_seconds(idle[name].step, 1, rounds)
            run.watch(model, every=0)
            size = sum(one.numel() for one in model.parameters())
            share = (hooks + report / EVERY) / steps[name]
            print(
                f"| {name} | {size:,} | {1e3 * steps[name]:,.2f} | {1e6 * hooks:.1f} "
                f"| {1e3 * report:,.1f} | {share:.2%} |"
            )
    print(f"\nThe overhead is for a report every {EVERY} steps. The goal is under 2%.")


if __name__ == "__main__":
    main()
