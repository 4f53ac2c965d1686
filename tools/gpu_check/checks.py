"""The checks of correctness. Each returns what it has found, or raises `Failed` or `Skipped`.

They train small random models. Every step takes all the examples, so that the losses depend neither
on packing nor on the number of ranks.
"""

import functools
import json
import random
import shutil
import socket
import sys
from pathlib import Path

from gpu_check.session import Session, Settings, Skipped, new_key, require

STEPS = 20
RATE = 1e-3
# A vocabulary that is no multiple of 8 takes the kernels' path without vector loads.
VOCABULARIES = {"llama": 616, "mistral": 610}
# Matrices that are stored in bf16 stay so with `precision=bf16`, beside split master weights.
STORED_TYPES = {"llama": "bfloat16", "mistral": "float32"}
EXAMPLES = [random.Random(seed).choices(range(2, 600), k=3 + 9 * seed) for seed in range(16)]
METRICS = ("train/loss", "train/gradient_norm")
TOLERANCES = {"fp32": 2e-3, "bf16": 5e-2}
NO_GPU = 77

Curves = list[list[float]]


def small_run(session: Session, family: str = "llama") -> Settings:
    """Returns the settings that train a small model. The first call saves it and its data."""
    import torch

    from rigs.tiny_models import save_model

    model, data = session.folder / family, session.folder / "examples.jsonl"
    if not model.exists():
        sizes = {"hidden_size": 64, "intermediate_size": 96, "max_position_embeddings": 256}
        save_model(
            model,
            family,
            getattr(torch, STORED_TYPES[family]),
            vocab_size=VOCABULARIES[family],
            **sizes,
        )
        data.write_text("".join(json.dumps({"input_ids": one}) + "\n" for one in EXAMPLES))
    settings: Settings = {"model.path": model, "data.path": data, "batch_size": len(EXAMPLES)}
    return settings | {"steps": STEPS, "log_every": 1, "optimizer.learning_rate": RATE}


def curves_of(session: Session, key: str) -> Curves:
    return [[value for _, value in session.curve(key, name)] for name in METRICS]


@functools.cache
def curves_by_transformers(folder: Path, device: str) -> Curves:
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    torch.nn.Module.to(model, device)
    optimizer = torch.optim.AdamW(model.parameters(), RATE, weight_decay=0)
    rows = [torch.tensor(one, device=device) for one in EXAMPLES]
    labels = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
    losses, norms = [], []
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = model(input_ids=labels.clamp_min(0), labels=labels, use_cache=False).loss
        loss.backward()
        losses.append(loss.item())
        norms.append(torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).item())
        optimizer.step()
    return [losses, norms]


def compare(what: str, got: Curves, wanted: Curves, tolerance: float) -> str:
    """Returns the largest relative difference in words, and raises `Failed` if it is too large."""
    require(all(got) and [*map(len, got)] == [*map(len, wanted)], f"{what}: steps are missing")
    pairs = [pair for curves in zip(got, wanted, strict=True) for pair in zip(*curves, strict=True)]
    errors = [abs(ours - theirs) / theirs for ours, theirs in pairs]
    text = f"{what} {max(errors):.1e}"
    require(all(error <= tolerance for error in errors), f"{text}, and {tolerance} is allowed")
    return text


def kernels(session: Session) -> str:
    if not session.is_on_gpu and not shutil.which("waypost-cuda-check"):
        raise Skipped("waypost-cuda-check is not on PATH")
    done = session.run("waypost-cuda-check")
    allowed = [0] if session.is_on_gpu else [0, NO_GPU]
    require(done.returncode in allowed, done.stdout + done.stderr)
    return "; ".join(done.stdout.splitlines())


def against_transformers(session: Session) -> str:
    """Covers grouped heads, padding, a sliding window, packing and activation checkpointing."""
    packed: Settings = {"data.pack": True, "model.activation_checkpointing": True}
    found = []
    for family, precision, more in [
        ("llama", "fp32", {}),
        ("llama", "bf16", {}),
        ("mistral", "fp32", packed),
        ("mistral", "bf16", packed),
    ]:
        key = session.train(small_run(session, family) | more | {"precision": precision})
        wanted = curves_by_transformers(session.folder / family, session.device)
        what = f"{family} in {precision}{', packed,' if more else ''}"
        found.append(compare(what, curves_of(session, key), wanted, TOLERANCES[precision]))
    return f"over {STEPS} steps, losses and gradient norms differ by: {'; '.join(found)}"


def lora(session: Session) -> str:
    """PEFT would draw other adapters, so the reference is LibTorch's plain operators."""
    settings = small_run(session) | {"lora.rank": 8}
    wanted = curves_of(session, session.train(settings | {"optimize": False}))
    got = curves_of(session, session.train(settings | {"precision": "bf16"}))
    return compare("bf16 differs from optimize=false in fp32 by", got, wanted, TOLERANCES["bf16"])


def kill_and_resume(session: Session) -> str:
    settings = small_run(session) | {"checkpoint.every": 10, "optimizer.learning_rate": 1e-5}
    key = new_key()
    endless = settings | {"steps": 10**6}
    session.train(endless, key, until=lambda: bool(session.show(key).get("checkpoints")))
    saved = max(one["step"] for one in session.show(key)["checkpoints"])
    settings["steps"] = saved + 2 * STEPS
    session.train(settings, key)
    steps = [step for step, _ in session.curve(key)]
    require(steps == list(range(1, saved + 2 * STEPS + 1)), f"the steps are {steps}")
    return compare(
        f"killed after the checkpoint of step {saved}; it differs from an unbroken run by",
        curves_of(session, key),
        curves_of(session, session.train(settings)),
        TOLERANCES["fp32"] if session.is_on_gpu else 0,
    )


def waits(session: Session) -> str:
    recipe = session.folder / "recipe.yaml"
    recipe.write_text("recipe: finetune\n")
    settings = small_run(session, "mistral") | {"steps": 25, "log_every": 10, "batch_size": 1}
    settings |= {"accumulation": 2, "data.pack": True, "model.context": 256, "precision": "bf16"}
    command = ["waypost-trainer-bench", "--waits", recipe, *session.words_for(settings)]
    # The first ten steps load kernels and allocate memory, which may wait.
    waited = [step for step in json.loads(session.output_of(*command)) if step > 10]
    if not session.is_on_gpu:
        require(waited == list(range(11, 25)), f"only the steps {waited} were seen to wait")
        raise Skipped("the probe has run, but on a CPU every step is complete when it returns")
    require(waited == [20], f"of the steps 11 to 24 only 20 is logged, but {waited} waited")
    return "of the steps 11 to 24, only the logged one waits for the GPU"


def collectives(session: Session) -> str:
    import torch

    ranks = torch.cuda.device_count() if session.is_on_gpu else 2
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}", "--no-python"]
    passes = 2
    shared = small_run(session) | {"accumulation": passes}
    shared["batch_size"] = -(-len(EXAMPLES) // (passes * ranks))
    wanted = curves_by_transformers(session.folder / "llama", session.device)
    found = []
    for precision, is_sharded in [("fp32", True), ("bf16", True), ("fp32", False)]:
        if ranks == 1 and not is_sharded:
            continue
        settings = shared | {"precision": precision, "optimizer.shard": is_sharded}
        key = new_key()
        # The second start resumes from the shards that the first has saved at its end.
        for steps in [STEPS // 2, STEPS] if precision == "bf16" else [STEPS]:
            session.train(settings | {"steps": steps}, key, launcher=torchrun)
        used = session.show(key)["others"].get("collectives")
        require(used == ("nccl" if session.is_on_gpu else "tcp"), f"the collectives were {used}")
        what = f"{'sharded' if is_sharded else 'whole'} in {precision}"
        found.append(compare(what, curves_of(session, key), wanted, TOLERANCES[precision]))
    return f"with {ranks} over {used}, the curves differ from Transformers' by: {'; '.join(found)}"
