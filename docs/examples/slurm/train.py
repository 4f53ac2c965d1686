"""Trains a small model, and saves it when Slurm warns that the job is about to stop."""

import argparse
import signal
import sys
import threading
import time

import torch

import waypost

parser = argparse.ArgumentParser()
parser.add_argument("name")
parser.add_argument("--steps", type=int, default=10_000)
args = parser.parse_args()

warned = threading.Event()
signal.signal(signal.SIGUSR1, lambda *_: warned.set())
signal.signal(signal.SIGTERM, lambda *_: warned.set())

run = waypost.start(project="demo", name=args.name, key=waypost.key(args.name), online=False)
run.log_params(args)

model = torch.nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
step = 0
if last := run.resume():
    state = torch.load(last.path / "state.pt")
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    step = last.step
print(f"training from step {step}", flush=True)

while step < args.steps:
    step += 1
    inputs = torch.randn(32, 8)
    loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    time.sleep(0.05)  # This stands for a real model's work.
    run.log({"train/loss": loss}, step=step)

    must_stop = warned.is_set() and step < args.steps
    if must_stop or step % 1000 == 0 or step == args.steps:
        with run.checkpoint(step) as folder:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save(state, folder / "state.pt")
    if must_stop:
        run.end("preempted")
        sys.exit(75)  # This asks job.sh for a requeue.

run.end("finished")
