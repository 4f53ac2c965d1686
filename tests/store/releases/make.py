"""Writes what this release stores into the folder of its format version, for every later one.

Run it once for each version, as docs/internals/development.md says. A folder that exists never
changes."""

import hashlib
import json
import shutil
import socket
import sys
import tempfile
from pathlib import Path

from rigs.place import KEY, OTHER_KEY, Place
from rigs.sdk import raise_loopback
from rigs.stand_in import StandIn

PORT = 18650
COMMAND_ONLY = {"WAYPOST_NO_CAPTURE": "code,git,host,packages,job,cpu,gpu,disk,network", "SEED": 3}


def record(place):
    """A resumed run whose last journal was never sealed, and one that is finished and uploaded."""
    (place.folder / "config.json").write_text('{"lr": 0.01, "model": {"layers": [4, 2]}}')
    (place.folder / "large.txt").write_text("a line\n" * 38_000)
    run = place.start(name="resumed", project="lm", tags=["old"], online=False)
    run.do("config", path="config.json")
    run.steps(1, 12, checkpoint_every=3).describe("stdout", "first\n").kill()
    run = place.start(online=False)
    run.do("rewind", step=9)
    run.steps(10, 11, base=0.5).describe("stderr", "second\n").describe("sample", "naïve", step=11)
    run.log({"é": float("nan"), "zero": -0.0}, step=11, epoch=0.5, context="val").kill()
    place.waypost(
        "run", "--key", OTHER_KEY, "--offline", "--", "echo", "a b", variables=COMMAND_ONLY, cwd="/"
    )
    run = place.start(key=OTHER_KEY, name="sent", online=False).steps(1, 50)
    run.do("file", path="large.txt")
    run.checkpoint(50, score=1.5).end()


def contents(place, key):
    shown = place.show(key=key)
    kept = {
        name: shown[name] for name in ("name", "project", "tags", "params", "created", "details")
    }
    return kept | {
        "points": place.points("--all", key=key),
        "checkpoints": [one["step"] for one in shown["checkpoints"]],
        "files": {
            one["name"]: hashlib.sha1(place.file(one["name"], key)).hexdigest()
            for one in shown["files"]
        },
        "output": place.output(key),
    }


def make(folder):
    # It runs in namespaces of its own, so that nothing of the maker's machine is kept.
    socket.sethostname("node1")
    raise_loopback()
    with tempfile.TemporaryDirectory() as scratch, StandIn(PORT) as comet:
        place = Place(Path(scratch))
        place.variables.update(comet.variables, WAYPOST_NO_CAPTURE="all")
        record(place)
        folder.mkdir()
        place.waypost("bundle", "-o", folder / "runs.bundle")
        place.waypost("upload", OTHER_KEY)
        place.waypost("upload", folder / "runs.bundle", "--receipt", folder / "runs.receipt")
        shutil.copytree(place.store, folder / "store", ignore=shutil.ignore_patterns(".gitignore"))
        expected = {key: contents(place, key) for key in (KEY, OTHER_KEY)}
        (folder / "expected.json").write_text(json.dumps(expected) + "\n")
        place.close()


if __name__ == "__main__":
    make(Path(__file__).resolve().with_name(sys.argv[1]))
