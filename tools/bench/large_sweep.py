"""The store that `tools/dev bench groups` and `tools/dev bench page` read.

It has 1,000 runs of 200 metrics and 10,000 steps. To fit a small disk, only 40 are distinct, and
the others are hard links to their files.
"""

import importlib
import itertools
from pathlib import Path
from random import Random

from bench.viewing import multiply

RUNS, METRICS, STEPS = 1000, 200, 10_000
RATES, SEEDS = 10, 4
# This filter leaves two of the rates, and so a fifth of the runs.
FILTER, GROUPED_RUNS = "lr<3", 200


def record_sweep(store: Path) -> None:
    waypost = importlib.import_module("waypost")
    names = ["loss", *(f"layer{number // 10}/norm{number % 10}" for number in range(1, METRICS))]
    random = Random(0)
    noise = [random.gauss(2, 0.1) for _ in range(2 * STEPS + METRICS)]
    for lr, seed in itertools.product(range(1, RATES + 1), range(SEEDS)):
        with waypost.start(online=False, capture=False, quiet=True, store=store) as run:
            run.log_params({"lr": lr, "seed": seed})
            first = random.randrange(STEPS)
            for step in range(STEPS):
                run.log(
                    dict(zip(names, noise[first + step : first + step + METRICS], strict=True)),
                    step=step,
                )
    multiply(store, RUNS, links=True)
