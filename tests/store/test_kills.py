"""SIGKILL at random instants, in logging, flushing, sealing and checkpointing."""

import random
import struct
import time

import pytest

from rigs.flags import FILESYSTEMS
from rigs.place import steps, wait_until

KILLS_A_RUN = 5
LAUNCH_BASE = 10**9


def acknowledged(file):
    return struct.unpack("3q", file.read_bytes())


@pytest.mark.parametrize("filesystem", FILESYSTEMS)
def test_a_kill_at_any_instant_loses_no_returned_call(place, share, filesystem):
    for seed in share(range(200 // KILLS_A_RUN), quick=3):
        chance = random.Random(seed)
        key = f"{seed:032}"
        # With padding, a journal fills and is sealed every few hundred steps.
        work = {"padding": chance.choice([0, 40, 40]), "flush_every": 97, "checkpoint_every": 450}
        checkpointed = 0
        for launch in range(1, KILLS_A_RUN + 1):
            acks = place.folder / "acks"
            acks.write_bytes(bytes(24))
            run = place.start({"WAYPOST_FILESYSTEM": filesystem}, key=key)
            resumed = run.resume() or 0
            assert resumed >= checkpointed, f"seed {seed}"
            base = launch * LAUNCH_BASE
            run.send("steps", first=resumed + 1, last=10**8, base=base, acks=acks, **work)
            wait_until(lambda acks=acks: acknowledged(acks)[0])
            time.sleep(chance.uniform(0, 0.2))
            run.kill()

            logged, flushed, saved = acknowledged(acks)
            checkpointed = max(resumed, saved)
            curve = place.read(key)
            assert curve["problems"] == [], f"seed {seed}"
            assert curve["state"] == "dead"
            assert curve["steps"] == steps(1, len(curve["steps"])), f"seed {seed}"
            safe = logged if filesystem == "local" else max(flushed, saved)
            ours = [base + step for step in steps(resumed + 1, safe)]
            assert curve["values"][resumed:safe] == ours, f"seed {seed}"
        place.waypost("gc", key)
        assert place.read(key) == curve
        place.waypost("doctor", key)
        place.waypost("gc", "--delete", "--force", key)


def test_a_kill_during_gc_loses_nothing(place, share):
    for seed in share(range(20), quick=3):
        key = f"{seed:032}"
        for launch in range(6):
            place.start(key=key, role="evaluator").steps(
                launch * 500 + 1, launch * 500 + 500
            ).kill()
        cleaner = place.spawn(["waypost", "gc", key])
        time.sleep(random.Random(seed).uniform(0, 0.06))
        cleaner.kill()
        cleaner.wait()
        for _ in range(2):
            curve = place.read(key)
            assert (curve["steps"], curve["problems"]) == (steps(1, 3000), []), f"seed {seed}"
            place.waypost("gc", key)
