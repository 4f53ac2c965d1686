"""Finds the weight that makes `weight * 2` equal to 6, by gradient descent."""

import argparse
import os
import signal

import waypost

parser = argparse.ArgumentParser()
parser.add_argument("name")
parser.add_argument("--lr", type=float, default=0.002)
parser.add_argument("--kill-at", type=int, help="die at this step, as in a crash")
args = parser.parse_args()

run = waypost.start(project="tutorial", name=args.name, key=waypost.key(args.name))
run.log_params({"lr": args.lr})

step, weight = 0, 0.0
if last := run.resume():
    step, weight = last.step, float((last.path / "weight.txt").read_text())
print(f"training from step {step}", flush=True)

while step < 200:
    step += 1
    error = weight * 2 - 6
    weight -= args.lr * 4 * error
    run.log({"loss": error**2}, step=step)
    if step % 50 == 0:
        with run.checkpoint(step) as folder:
            (folder / "weight.txt").write_text(str(weight))
    if step == args.kill_at:
        os.kill(os.getpid(), signal.SIGKILL)

run.end()
