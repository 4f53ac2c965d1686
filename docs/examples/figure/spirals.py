"""Trains a classifier on two spirals, with four learning rates, two widths and three seeds."""

import itertools

import torch

import waypost


def spirals(count: int) -> tuple[torch.Tensor, torch.Tensor]:
    classes, radii = torch.randint(2, (count,)), torch.rand(count)
    angles = 9 * radii + torch.pi * classes
    points = torch.stack([angles.cos(), angles.sin()], 1) * 3 * radii[:, None]
    return points + 0.1 * torch.randn(count, 2), classes


def train(run: waypost.Run, lr: float, width: int) -> None:
    layers = [torch.nn.Linear(2, width), torch.nn.ReLU(), torch.nn.Linear(width, width)]
    model = torch.nn.Sequential(*layers, torch.nn.ReLU(), torch.nn.Linear(width, 2))
    optimizer = torch.optim.SGD(model.parameters(), lr, momentum=0.9)
    held_out, answers = spirals(1000)
    for step in range(1, 401):
        points, classes = spirals(64)
        loss = torch.nn.functional.cross_entropy(model(points), classes)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        run.log({"train/loss": loss, "examples": 64 * step}, step)
        if step % 20 == 0:
            logits = model(held_out).detach()
            loss = torch.nn.functional.cross_entropy(logits, answers)
            accuracy = (logits.argmax(1) == answers).float().mean()
            run.log({"val/loss": loss, "val/accuracy": accuracy}, step)


for lr, width, seed in itertools.product([0.003, 0.03, 0.1, 2], [16, 64], range(3)):
    torch.manual_seed(seed)
    with waypost.start(name=f"lr{lr}-w{width}-s{seed}", tags=["spirals"], quiet=True) as run:
        run.log_params({"lr": lr, "width": width, "seed": seed})
        train(run, lr, width)
