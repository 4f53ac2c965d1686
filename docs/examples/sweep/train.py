"""One trial of a sweep over the learning rate."""

import argparse

import waypost

parser = argparse.ArgumentParser()
parser.add_argument("--sweep", required=True)
parser.add_argument("--lr", type=float, required=True)
args = parser.parse_args()

name = f"{args.sweep}-{args.lr}"
key = waypost.key(name)
with waypost.start(project="demo", name=name, key=key, tags=[args.sweep], online=False) as run:
    run.log_params({"lr": args.lr})
    weight = 0.0
    for step in range(1, 51):
        weight -= args.lr * 4 * (weight * 2 - 6)
        run.log({"val/loss": (weight * 2 - 6) ** 2}, step=step)
