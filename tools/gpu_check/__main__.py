"""Runs each part by itself, so that one failure hides no other, and prints a line for each."""

import argparse
import os
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import gpu_check
from gpu_check import benchmarks, checks
from gpu_check.session import Failed, Session, Skipped

# The slowest part is last, where it can use up the time without costing another.
PARTS: dict[str, Callable[[Session], str]] = {
    "kernels": checks.kernels,
    "transformers": checks.against_transformers,
    "lora": checks.lora,
    "resume": checks.kill_and_resume,
    "waits": checks.waits,
    "collectives": checks.collectives,
    "optimizer": benchmarks.optimizer,
    "step": benchmarks.step,
    "compiled": benchmarks.compiled_step,
}


def run_part(name: str, session: Session) -> bool:
    """Returns false if the part has failed."""
    start = time.monotonic()
    try:
        verdict, text = "ok", PARTS[name](session)
    except Skipped as reason:
        verdict, text = "skipped", str(reason)
    except Failed as reason:
        verdict, text = "FAILED", str(reason)
    except Exception:
        verdict, text = "FAILED", traceback.format_exc()
    print(f"{verdict:8}{name} ({time.monotonic() - start:.0f} s): {text}", flush=True)
    return verdict != "FAILED"


def main() -> int:
    parser = argparse.ArgumentParser(prog="gpu-check", description=gpu_check.__doc__.split(":")[0])
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), metavar="PART")
    parser.add_argument("--seconds", type=float, default=560, help="the time for all parts")
    arguments = parser.parse_args()
    deadline = time.monotonic() + arguments.seconds
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", TQDM_DISABLE="1")
    import torch

    if arguments.device == "cuda" and not torch.cuda.is_available():
        sys.exit("gpu-check: PyTorch finds no GPU here; to rehearse, add --device cpu")
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as folder:
        session = Session(arguments.device, Path(folder), deadline)
        where = "a CPU, at tiny sizes"
        if session.is_on_gpu:
            where = f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}"
        print(f"PyTorch {torch.__version__} on {where}", flush=True)
        failed = [name for name in arguments.only if not run_part(name, session)]
    if session.table:
        print("\n| Measurement | Waypost | Peer | Result | Goal |\n|---|---|---|---|---|")
        print("\n".join(session.table))
    print(f"\nfailed: {', '.join(failed)}" if failed else "\nno part has failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
