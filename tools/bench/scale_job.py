"""The training jobs that scale.py measures. Each leaves its figures in `figures.json`.

Times are the CPU time of the calling thread, which is what training waits for beside the disk.
"""

import json
import os
import random
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import waypost

KEY, NAME, *SIZE = sys.argv[1:]
NAMES = [f"metric{index}" for index in range(9)] + ["loss"]
figures: dict[str, float] = {}


def own(file: str, field: str) -> float:
    return int(Path("/proc/self", file).read_text().split(field)[1].split()[0])


def timed(work: Callable[[], object]) -> float:
    began = time.thread_time()
    work()
    return 1000 * (time.thread_time() - began)


def log_and_print(run: waypost.Run, steps: range) -> None:
    for step in steps:
        run.log(dict.fromkeys(NAMES, random.random()), step=step)
        print("step", step, flush=True)


def save(run: waypost.Run, step: int) -> float:
    def work() -> None:
        with run.checkpoint(step) as folder:
            (folder / "weights").write_bytes(b"1234")

    return timed(work)


def report(peak_name: str) -> None:
    figures[peak_name] = own("status", "VmHWM:") / 1024
    Path("figures.json").write_text(json.dumps(figures))


def train(steps: int) -> None:
    """Exits as a killed job does, and so leaves a journal behind."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    run = waypost.start(key=KEY)
    log_and_print(run, range(steps))
    figures["first checkpoint, ms"] = save(run, steps - 1)
    times = []
    for first in range(steps, steps + 2100, 100):
        log_and_print(run, range(first, first + 100))
        times.append(save(run, first + 99))
    figures["checkpoint, ms"] = statistics.median(times)
    report("training, MiB")
    os._exit(0)


def resume() -> None:
    # These two look-ups mark the measured calls in a trace.
    os.path.exists("/measured")
    read_before = own("io", "rchar:")
    began = time.thread_time()
    run = waypost.start(key=KEY)
    assert run.resume() is not None
    figures["start and resume, ms"] = 1000 * (time.thread_time() - began)
    figures["start and resume, MiB read"] = (own("io", "rchar:") - read_before) / 2**20
    os.path.exists("/measured")
    report("start and resume, MiB")
    run.end("preempted")


def live() -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    run = waypost.start(key=KEY, online=False)
    checkpoint = run.resume()
    assert checkpoint is not None
    for step in range(checkpoint.step + 1, sys.maxsize):
        log_and_print(run, range(step, step + 1))
        time.sleep(0.1)


def save_shards(ranks: int) -> None:
    """Plays the ranks of one launch, one after the other. Each saves 2 MiB."""
    for rank in range(ranks):
        os.environ["SLURM_PROCID"] = str(rank)
        run = waypost.start(key=KEY, rank=rank)
        run.resume()
        with run.checkpoint(100, shards=ranks) as folder, (folder / "weights").open("wb") as file:
            file.truncate(2 << 20)
        run.end("preempted")
    report("MiB")


def log_each(steps: int, log: Callable[[waypost.Run, int], object]) -> None:
    began = time.process_time()
    run = waypost.start(key=KEY)
    for step in range(steps):
        log(run, step)
    figures["a checkpoint after that, ms"] = save(run, steps)
    run.end()
    figures["logging, ms"] = 1000 * (time.process_time() - began)
    report("logging, MiB")


def log_varying(run: waypost.Run, step: int) -> None:
    tasks = [40, *sorted(random.sample(range(40), 8))]
    run.log({f"task{task}": random.random() for task in tasks}, step=step)


def log_image(run: waypost.Run, step: int) -> None:
    Path("sample.png").write_bytes(b"\x89PNG\r\n\x1a\n" + random.randbytes(500))
    run.log_image("sample.png", name="sample", step=step)


def main() -> None:
    size = int(SIZE[0]) if SIZE else 0
    wide = [f"layer{index}/grad_norm" for index in range(size if NAME == "names" else 0)]
    jobs: dict[str, Callable[[], None]] = {
        "train": lambda: train(size),
        "resume": resume,
        "live": live,
        "save-shards": lambda: save_shards(size),
        "names": lambda: log_each(10, lambda run, at: run.log(dict.fromkeys(wide, 0.5), step=at)),
        "varying": lambda: log_each(size, log_varying),
        "texts": lambda: log_each(size, lambda run, at: run.log({"phase": "train"}, step=at)),
        "images": lambda: log_each(size, log_image),
        "checkpoints": lambda: log_each(size, save),
    }
    jobs[NAME]()


main()
