"""Keeps a fine-tune that this release began, with the losses of an unbroken one.

Run it once for each `data.version`, as tests/store/releases/make.py is run. The arguments are the
new folder's name and the `waypost` to train with. A folder that exists never changes."""

import json
import shutil
import socket
import sys
import tempfile
from pathlib import Path

from rigs import tiny_models as tiny
from rigs.place import KEY, OTHER_KEY, Place
from rigs.training import QUIET_MACHINE, all_values

SETTINGS = [
    *("train", "finetune", "model.path=model", "data.path=examples.jsonl", "log_every=1"),
    *("data.prompt_field=instruction", "data.completion_field=output", "eval.every=3"),
    *("optimizer.learning_rate=1e-2", "optimizer.decay=constant", "tracking.online=false"),
]


def examples():
    """Each rule of how a file becomes examples changes some of these."""
    records = [
        {
            "instruction": tiny.START * (seed % 2) + tiny.varied_text(seed, 3),
            "input": tiny.varied_text(100 + seed, 2),
            "output": tiny.varied_text(200 + seed, 3) + f"{tiny.END}\n" * (seed % 3 == 0),
            "remark": "the cat sat",
        }
        for seed in range(30)
    ]
    records[4]["instruction"] = " cat" * 600
    records[7]["output"] = " cat" * 600
    return "".join(json.dumps(one) + "\n" for one in records)


def make(folder, program):
    socket.sethostname("node1")
    with tempfile.TemporaryDirectory() as scratch:
        place = Place(Path(scratch))
        place.variables.update(QUIET_MACHINE, WAYPOST_NO_CAPTURE="all")
        sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
        sizes |= {"max_position_embeddings": 2048, "tie_word_embeddings": True}
        tiny.save_model(place.folder / "model", "llama", **sizes)
        (place.folder / "examples.jsonl").write_text(examples())
        place.run([program, *SETTINGS, "steps=3", f"tracking.key={KEY}"])
        for name in ("model", "store"):
            shutil.copytree(place.folder / name, folder / name, ignore=lambda *_: [".gitignore"])
        shutil.copy(place.folder / "examples.jsonl", folder)
        place.run([program, *SETTINGS, "steps=12", f"tracking.key={OTHER_KEY}"])
        expected = {"command": [*SETTINGS, "steps=12"], "values": all_values(place, OTHER_KEY)}
        (folder / "expected.json").write_text(json.dumps(expected) + "\n")
        place.close()


if __name__ == "__main__":
    make(Path(__file__).resolve().with_name(sys.argv[1]), sys.argv[2])
