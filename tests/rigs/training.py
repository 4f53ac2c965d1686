"""Running the trainer, alone or as several ranks."""

import json
import random
import secrets

from rigs.place import BUILD, KEY, ROOT
from rigs.ranks import launcher

PROBE = BUILD / "tests" / "trainer-probe"
CHAR_LM = ROOT / "trainer" / "recipes" / "char_lm.yaml"
FINETUNE = ROOT / "trainer" / "recipes" / "finetune.yaml"
SMALL = ["model.layers=1", "model.width=16", "model.context=16", "batch_size=4", "log_every=1"]
PREEMPTED = 75
NEWER_FAMILIES = ["mistral", "qwen2", "qwen3", "gemma2", "gemma3_text", "phi3", "olmo2"]
RELEASE = ROOT / "tests" / "trainer" / "releases" / "version-1"
# With a rate of 0, each step's loss is that of one example, and so tells which it was.
ONE_BY_ONE = ["batch_size=1", "shuffle=false", "optimizer.learning_rate=0", "eval.every=0"]
ALL = [*ONE_BY_ONE, "data.held_out=0"]
# The ranks and their launcher talk through shared memory and loopback alone.
QUIET_MACHINE = {"OMP_NUM_THREADS": 1, "UCX_TLS": "sm,self", "HYDRA_IFACE": "lo"}


def write_text(file, words=3000):
    chosen = random.Random(1).choices(["to", "be", "or", "not", "naïve", "end.\n"], k=words)
    file.write_text(" ".join(chosen))
    return file


def char_lm(*overrides, key=KEY, recipe=CHAR_LM):
    return ["train", recipe, "data.path=text.txt", *SMALL, f"tracking.key={key}", *overrides]


def curve(place, name="train/loss", key=KEY):
    if not (place.store / key).exists():
        return {"steps": [], "values": []}
    return place.read(key, name=name)


def all_values(place, key=KEY):
    """Every point but those of the speed, which no two runs share."""
    points = [point for point in place.points(key=key) if not point["name"].startswith("speed/")]
    return [(point["name"], point["step"], point["value"]) for point in points]


def checkpoint_steps(place, key=KEY):
    return [one["step"] for one in place.show(key=key)["checkpoints"]]


def use_library(place, ranks=1, status=0, program="mpirun", **settings):
    """Each rank's report or, after a failure, what they printed. See probe_library.cpp."""
    command = [*launcher(ranks, program), PROBE, "library", json.dumps({"key": KEY, **settings})]
    result = place.run(command, status=status)
    if status == 1:
        return result.stderr
    reports = [json.loads((place.folder / f"rank{rank}.json").read_text()) for rank in range(ranks)]
    return reports if ranks > 1 else reports[0]


def finetune(*overrides, key=KEY):
    places = ["model.path=model", "data.path=text.txt", f"tracking.key={key}"]
    return ["train", FINETUNE, *places, "log_every=1", "optimizer.learning_rate=1e-3", *overrides]


def json_lines(records):
    return "".join(json.dumps(one) + "\n" for one in records)


def write_lines(place, records):
    (place.folder / "text.txt").write_text(json_lines(records))


def losses(place, records, *overrides):
    """The loss of each row, in order. Without records, the data is left as it is."""
    if records is not None:
        write_lines(place, records)
    key = secrets.token_hex(16)
    place.waypost(*finetune(*ALL, *overrides, key=key))
    return curve(place, key=key)["values"]
