"""Trains one model on all the ranks that torchrun starts."""

import argparse
import os

import torch
import torch.distributed as dist

import waypost

parser = argparse.ArgumentParser()
parser.add_argument("name")
parser.add_argument("--steps", type=int, default=1000)
args = parser.parse_args()

has_gpu = torch.cuda.is_available()
device = f"cuda:{os.environ['LOCAL_RANK']}" if has_gpu else "cpu"
if has_gpu:
    torch.cuda.set_device(device)
dist.init_process_group("nccl" if has_gpu else "gloo")

# Every rank starts the run and resumes it.
run = waypost.start(project="demo", name=args.name, key=waypost.key(args.name), online=False)
run.log_params(args)

model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
step = 0
if last := run.resume():
    state = torch.load(last.path / "state.pt", map_location=device)
    model.load_state_dict(state["model"])
    optimizer.load_state_dict(state["optimizer"])
    step = last.step

while step < args.steps:
    step += 1
    inputs = torch.randn(32, 8, device=device)
    loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    run.log({"train/loss": loss}, step=step)  # Each rank has a series of its own.

    if run.rank == 0 and (step % 100 == 0 or step == args.steps):
        with run.checkpoint(step) as folder:
            state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save(state, folder / "state.pt")

run.end()
dist.destroy_process_group()
