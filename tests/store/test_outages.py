"""A full disk, or a server that stalls, in mid-run."""

import resource
import time

import pytest

from rigs.faulty_disk import FaultyDisk
from rigs.flags import FILESYSTEMS, IS_FULL, SANITIZER
from rigs.place import RefusedError, steps, wait_until

OUTAGES = [("full", "local"), ("full", "network"), ("stall", "network")]
OUTAGES = [outage for outage in OUTAGES if outage[1] in FILESYSTEMS]


def start_on(place, filesystem):
    disk = FaultyDisk(place.folder)
    run = place.start({**disk.variables(), "WAYPOST_FILESYSTEM": filesystem})
    place.variables["WAYPOST_STORE"] = disk.store
    return disk, run


@pytest.mark.parametrize(("outage", "filesystem"), OUTAGES)
def test_training_goes_on_with_one_warning_and_the_points_arrive(place, outage, filesystem):
    disk, run = start_on(place, filesystem)
    run.steps(1, 100).do("flush")
    step = 100
    with disk.outage(outage):
        until = time.monotonic() + (60 if IS_FULL else 1)
        while time.monotonic() < until or "Training goes on" not in run.stderr:
            run.steps(step + 1, step + 10)
            step += 10
            time.sleep(0.05)
        assert place.read()["steps"] == steps(1, 100)
    wait_until(lambda: place.read()["steps"] == steps(1, step))
    run.steps(step + 1, step + 10).end()
    assert place.read()["steps"] == steps(1, step + 10)
    assert run.stderr.count("Training goes on") == 1


@pytest.mark.parametrize(("outage", "filesystem"), OUTAGES)
def test_past_the_bound_memory_stays_and_drops_are_counted(place, outage, filesystem):
    disk, run = start_on(place, filesystem)
    padding = 99
    with disk.outage(outage):
        refused = run.do("steps", first=1, last=3000, padding=padding)["refused"]  # 300 MB.
        assert SANITIZER or run.peak_memory_bytes < 64 * 2**20
    assert 0 < refused < 3000
    dropped = refused * (padding + 1)
    wait_until(lambda: "waypost: the store can be written again" in run.stderr)
    run.steps(3001, 3001)
    with pytest.raises(RefusedError, match=f"{dropped:,} points in {refused:,} calls"):
        run.do("flush")
    for _ in range(2):
        with pytest.raises(RefusedError, match="had to be dropped"):
            run.do("end")
    assert place.read()["steps"] == [*steps(1, 3000 - refused), 3001]
    assert place.show()["attempts"][0]["dropped_points"] == dropped
    assert f"dropped {dropped:,} points" in place.waypost("doctor", status=1).stdout


@pytest.mark.skipif(SANITIZER == "address", reason="that sanitizer needs a descriptor itself")
def test_a_journal_grows_on_while_no_new_file_can_be_made(place):
    run = place.start().steps(1, 1)
    run.do("flush")
    limits = resource.prlimit(run.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(run.process.pid, resource.RLIMIT_NOFILE, (0, limits[1]))
    run.steps(2, 700, padding=99).do("flush")  # 70 MB.
    resource.prlimit(run.process.pid, resource.RLIMIT_NOFILE, limits)
    run.end()
    assert place.read()["steps"] == steps(1, 700)


@pytest.mark.parametrize("filesystem", FILESYSTEMS)
def test_a_journal_that_is_removed_under_its_writer_comes_back(place, filesystem):
    run = place.start({"WAYPOST_FILESYSTEM": filesystem}).steps(1, 10)
    run.do("flush")
    next(place.store.glob("*/*.journal")).unlink()
    run.steps(11, 20).end()
    assert place.read() == {**place.read(), "steps": steps(1, 20), "problems": []}


def test_a_checkpoint_that_cannot_be_written_leaves_the_last_one(place):
    disk, run = start_on(place, "local")
    run.steps(1, 10).checkpoint(10).steps(11, 20)
    with disk.outage("full"):
        with pytest.raises(RefusedError, match="No space left"):
            run.checkpoint(20)
        run.steps(21, 22)
        with pytest.raises(RefusedError, match="not yet safe"):
            run.do("flush")
    run.end()
    assert place.start().do("resume")["content"] == "10"
