"""The benchmarks, which add rows to the session's table. A missed goal is no failure."""

import json
import random
import statistics
import sys
from pathlib import Path

from gpu_check.session import Failed, Session, Settings, Skipped, new_key

# The shape of Llama 3.2 1B.
LLAMA_1B = {"vocab_size": 128_256, "hidden_size": 2048, "intermediate_size": 8192}
LLAMA_1B |= {"num_hidden_layers": 16, "num_attention_heads": 32, "num_key_value_heads": 8}
TINY = {"vocab_size": 616, "hidden_size": 32, "intermediate_size": 48}
TINY |= {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
KINDS = {0: "whole", 16: "LoRA of rank 16"}
SMALL, LARGE = 1024, 1_048_576


def add_row(session: Session, *cells: str, result: float, goal: float | None, form: str) -> None:
    """Adds a row that ends with a result and its goal. The goals are for GPUs only."""
    mark = ""
    if goal is not None and session.is_on_gpu:
        mark = form.format(goal) + (", not reached" if result < goal else "")
    session.table.append(f"| {' | '.join([*cells, form.format(result), mark])} |")


def stated_bandwidth(session: Session) -> float:
    """Returns the bytes a second that the memory's clock and bus allow, or 0 if that is unknown."""
    import torch

    card = torch.cuda.get_device_properties(0) if session.is_on_gpu else None
    kilohertz, bits = (getattr(card, name, 0) for name in ("memory_clock_rate", "memory_bus_width"))
    return 2 * kilohertz * 1000 * bits / 8


def optimizer(session: Session) -> str:
    output = session.output_of("waypost-trainer-bench", "--adamw", session.device)
    cells = [json.loads(line) for line in output.splitlines()]
    stated = stated_bandwidth(session)
    for cell in cells:
        name = f"AdamW, {cell['type']}, {cell['tensors']} x {cell['size']:,}"
        times = f"{cell['ours'] * 1e6:,.1f} us", f"`_fused_adamw_`, {cell['fused'] * 1e6:,.1f} us"
        goal = 2 if cell["size"] == SMALL else 1
        ratio = cell["fused"] / cell["ours"]
        add_row(session, name, *times, result=ratio, goal=goal, form="{:.2f}x")
        if cell["size"] == LARGE:
            # AdamW reads four buffers and writes three. `add_` reads two and writes one.
            ours, peak = 7 * cell["bytes"] / cell["ours"], stated or 3 * cell["bytes"] / cell["add"]
            peer = f"{'the memory' if stated else '`add_`'}, {peak / 1e9:,.0f} GB/s"
            rate = f"{ours / 1e9:,.0f} GB/s"
            add_row(session, name, rate, peer, result=ours / peak, goal=0.85, form="{:.0%}")
    return f"{len(cells)} cells"


def sizes_of(session: Session) -> dict[str, int]:
    return LLAMA_1B if session.is_on_gpu else TINY


def tokens_of(session: Session) -> int:
    return 2048 if session.is_on_gpu else 32


def saved_llama(session: Session) -> Path:
    """Returns the folder of a Llama with random weights in bf16, which the first call saves."""
    import torch
    import transformers

    from rigs.tiny_models import save_tokenizer

    folder = session.folder / "benchmark"
    if not folder.exists():
        config = transformers.AutoConfig.for_model(
            "llama", **sizes_of(session), max_position_embeddings=4096, tie_word_embeddings=True
        )
        with torch.device(session.device):
            model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        model.save_pretrained(folder)
        save_tokenizer(folder, "llama")
        del model
        torch.cuda.empty_cache()
    return folder


def seconds_by_waypost(session: Session, rank: int) -> float:
    """The run is killed once it has been timed, which saves writing a checkpoint of 15 GB."""
    if rank not in session.step_seconds:
        model, data, key = saved_llama(session), session.folder / "random.jsonl", new_key()
        # A row's last token is only a label.
        row = random.Random(0).choices(
            range(sizes_of(session)["vocab_size"]), k=tokens_of(session) + 1
        )
        data.write_text(json.dumps({"input_ids": row}) + "\n")
        settings: Settings = {"model.path": model, "data.path": data, "lora.rank": rank}
        settings |= {"precision": "bf16", "batch_size": 1, "steps": 10**6, "log_every": 10}

        def rates() -> list[float]:
            return [rate for _, rate in session.curve(key, "speed/tokens_per_second")]

        session.train(settings, key, until=lambda: len(rates()) >= 6)
        session.step_seconds[rank] = tokens_of(session) / statistics.median(rates()[1:])
    return session.step_seconds[rank]


def compare_steps(session: Session, is_compiled: bool) -> str:
    peer = "`torch.compile`" if is_compiled else "Transformers, eager"
    for rank, kind in KINDS.items():
        ours = seconds_by_waypost(session, rank)
        given = {"work": "train", "model": str(saved_llama(session)), "device": session.device}
        settings = {**given, "rank": rank, "precision": "bf16", "tokens": tokens_of(session)}
        settings |= {"steps": 7, "compiled": is_compiled, "checkpointing": False}
        # A rehearsal only traces the model, since compiling it for a CPU would take minutes.
        settings["backend"] = "inductor" if session.is_on_gpu else "eager"
        command = [sys.executable, "-B", "-m", "bench.with_peft", json.dumps(settings)]
        theirs = json.loads(session.output_of(*command, seconds=300).splitlines()[-1])["seconds"]
        size = "1B" if session.is_on_gpu else "tiny"
        name = f"A bf16 step of a {size} Llama at {tokens_of(session):,} tokens, {kind}"
        times = f"{ours * 1e3:,.1f} ms", f"{peer}, {theirs * 1e3:,.1f} ms"
        goal = None if is_compiled else 1.3
        add_row(session, name, *times, result=theirs / ours, goal=goal, form="{:.2f}x")
    return f"timed beside {peer}"


def step(session: Session) -> str:
    return compare_steps(session, is_compiled=False)


def compiled_step(session: Session) -> str:
    """`torch.compile` needs a C compiler and minutes. A lack of either is no fault of Waypost's."""
    for rank in KINDS:
        seconds_by_waypost(session, rank)
    try:
        return compare_steps(session, is_compiled=True)
    except Failed as reason:
        raise Skipped(f"`torch.compile` gave no figure: {str(reason)[-300:]}") from None
