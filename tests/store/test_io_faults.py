"""Each I/O call fails in turn, and then the power goes."""

import errno
import shutil

import pytest

from rigs.faulty_disk import FaultyDisk
from rigs.flags import FILESYSTEMS
from rigs.place import KEY, RefusedError, steps

FAULTS = {
    "EIO": {"error": errno.EIO},
    "ENOSPC": {"error": errno.ENOSPC},
    "EDQUOT": {"error": errno.EDQUOT},
    "ESTALE": {"error": errno.ESTALE},
    "short": {"error": errno.ENOSPC, "short": True},
}
FILE_BYTES = bytes(range(256)) * 1100


class Scenario:
    """One run's life, which keeps account of what was confirmed to it."""

    def __init__(self, place, filesystem, **fault):
        self.place = place
        self.fault = fault
        shutil.rmtree(place.folder / "rig", ignore_errors=True)
        self.disk = FaultyDisk(place.folder / "rig")
        settings = {
            "WAYPOST_FILESYSTEM": filesystem,
            "WAYPOST_DISK_TIMEOUT": self.timeout(),
            "WAYPOST_TEST_JOURNAL_BYTES": 8192,
        }
        self.run = place.driver({**self.disk.variables(**fault), **settings})
        self.logged = 0
        self.has_file = False
        self.confirmed = {"step": 0, "checkpoint": 0, "file": False}
        self.has_cut = False

    def timeout(self):
        return 0.3 if self.fault.get("lasting") else 60

    def succeeds(self, action, **fields):
        try:
            self.run.do(action, **fields)
        except RefusedError as error:
            # A busy machine may miss the short timeout that a lasting fault gets.
            if self.disk.has_fired or "did not answer in time" in str(error):
                return False
            raise
        return True

    def log(self, count, padding=0):
        self.run.steps(self.logged + 1, self.logged + count, padding=padding)
        self.logged += count

    def confirm(self, action, **fields):
        if not self.succeeds(action, **fields):
            return
        self.confirmed.update(step=self.logged, file=self.has_file)
        if action == "checkpoint":
            self.confirmed["checkpoint"] = self.logged
        # A later seal would cover up a false confirmation, so the first one gets a cut of its own.
        if self.disk.has_fired and not self.has_cut:
            self.has_cut = True
            with self.run.stopped():
                self.check_after_power_cut()

    def live(self):
        large = self.place.folder / "large.bin"
        large.write_bytes(FILE_BYTES)
        if self.succeeds("start", key=KEY, keep=1):
            self.log(3)
            self.confirm("flush")
            self.has_file = self.succeeds("file", path=large)
            self.confirm("checkpoint", step=self.logged)
            self.log(5, padding=2)  # This fills a journal.
            self.confirm("flush")
            self.log(2)
            self.confirm("checkpoint", step=self.logged)
            self.log(2)
            self.confirm("end")
        self.run.kill()
        self.check_after_power_cut()

    def check_after_power_cut(self):
        for store in self.disk.stores_after_power_cut():
            if self.confirmed["step"] > 0:
                curve = self.place.read(store=store)
                expected = steps(1, self.confirmed["step"])
                assert curve["values"][: len(expected)] == expected, self.fault
                assert curve["steps"] == curve["values"], self.fault
            if self.confirmed["file"]:
                export = ("export", KEY, "--store", store, "--file", "large.bin")
                kept = self.place.waypost(*export, text=False, status=None).stdout
                assert kept == FILE_BYTES, self.fault
            successor = self.place.start(store=store)
            assert (successor.resume() or 0) >= self.confirmed["checkpoint"], self.fault
            successor.kill()


@pytest.mark.parametrize("filesystem", FILESYSTEMS)
@pytest.mark.parametrize("lasting", [False, True], ids=["once", "for_good"])
@pytest.mark.parametrize("fault", FAULTS)
def test_what_was_confirmed_survives_any_failing_call(place, share, filesystem, lasting, fault):
    healthy = Scenario(place, filesystem)
    healthy.live()
    assert healthy.confirmed == {"step": 12, "checkpoint": 10, "file": True}
    assert len(list(healthy.disk.store.glob("*/*.sqlite"))) == 2
    fired = 0
    for call in share(steps(1, healthy.disk.call_count), quick=10):
        scenario = Scenario(place, filesystem, call=call, lasting=lasting, **FAULTS[fault])
        scenario.live()
        fired += scenario.disk.has_fired
    assert fired > 0


def test_the_power_cut_drops_what_was_not_synced(place):
    """Without this, the sweep above could pass by never losing anything."""
    disk = FaultyDisk(place.folder)
    run = place.start(disk.variables()).steps(1, 3)
    run.do("flush")
    with disk.outage("full"):
        run.steps(4, 6).kill()
    journal = next((disk.store / KEY).glob("*.journal"))
    synced = journal.read_bytes()
    journal.write_bytes(synced + b"never synced")
    for store in disk.stores_after_power_cut():
        assert (store / KEY / journal.name).read_bytes() == synced
        assert place.read(store=store)["steps"] == [1, 2, 3]
