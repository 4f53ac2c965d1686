"""Uploading is how one makes room, so a full disk or quota must not stop it."""

import contextlib
import errno
import io
import os
import shutil
import signal
import subprocess
import threading
import zipfile

import pytest

from rigs.faulty_disk import FaultyDisk
from rigs.place import KEY, PATIENCE, steps, wait_until
from rigs.stand_in import METRICS, Fault, StandIn

# Comet shows only a sample of a longer series, so reading back cannot settle all of this one.
LONG = 16_000
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


@pytest.fixture
def disk(place):
    made = FaultyDisk(place.folder)
    place.store = made.store
    place.variables["WAYPOST_STORE"] = made.store
    return made


def with_home_and_tmpdir_on(disk):
    return {**disk.variables(), "XDG_STATE_HOME": disk.root, "TMPDIR": disk.root}


def another_user(place):
    return {"XDG_STATE_HOME": place.folder / "other"}


@contextlib.contextmanager
def points_under_way(comet):
    """The next batch gets its answer only after the block. The value waits for that batch."""
    gate, before = threading.Event(), len(comet.requests_to(METRICS))
    comet.fail(METRICS, Fault(stores=1, status=200, gate=gate))
    try:
        yield lambda: wait_until(lambda: len(comet.requests_to(METRICS)) > before)
    finally:
        gate.set()


@pytest.mark.parametrize("fault", ["full", "quota"])
def test_a_full_store_is_uploaded_and_can_then_be_deleted(place, comet, disk, fault):
    place.start(online=False).steps(1, 10).checkpoint(10).end()
    with disk.outage(fault):
        said = place.waypost("upload", variables=disk.variables()).stderr
        assert f"its ledger went to {place.home}/.local/state/waypost/ledgers" in said
        comet.requests.clear()
        assert "up to date" in place.waypost("upload", variables=disk.variables()).stdout
    assert (comet[KEY].steps(), len(comet[KEY].assets), comet.requests) == (steps(1, 10), 1, [])
    place.waypost("gc", "--delete", KEY)


@pytest.mark.usefixtures("repository")
def test_an_upload_needs_no_room_anywhere(place, comet, disk):
    place.start(online=False, captures=True).steps(1, LONG).describe("stdout", "one\n").end()
    with disk.outage("quota"):
        said = place.waypost("upload", variables=with_home_and_tmpdir_on(disk)).stderr
    assert "XDG_STATE_HOME" in said
    with zipfile.ZipFile(io.BytesIO(comet[KEY].details["git-patch"]["bytes"])) as patch:
        assert b"+large" in patch.read("git_diff.patch")
    assert "repeat" not in place.waypost("upload").stderr
    assert (comet[KEY].steps(), comet[KEY].output.count("one\n")) == (steps(1, LONG), 1)
    assert place.show()["delivery"]["unsent"] == "nothing"


@pytest.mark.parametrize("is_home_full", [False, True])
def test_a_disk_fills_in_the_middle_of_an_upload(place, comet, disk, is_home_full):
    place.start(online=False).steps(1, LONG).end()
    variables = with_home_and_tmpdir_on(disk) if is_home_full else disk.variables()
    with contextlib.ExitStack() as outage:
        with points_under_way(comet) as await_batch:
            upload = place.spawn(["waypost", "upload"], variables, **PIPES)
            await_batch()
            outage.enter_context(disk.outage("full"))
        assert "No space left" in upload.communicate(timeout=PATIENCE)[1]
    assert (upload.returncode, comet[KEY].steps()) == (0, steps(1, LONG))
    assert "repeat" not in place.waypost("upload", variables=another_user(place)).stderr
    assert comet[KEY].steps() == steps(1, LONG)


def test_what_a_killed_uploader_sent_without_a_ledger_is_not_sent_again(place, comet, disk):
    place.start(online=False).steps(1, 12_000).end()
    gates = [threading.Event(), threading.Event()]
    first, later = (Fault(stores=1, status=200, gate=gate) for gate in gates)
    # Eight batches are in doubt on disk before it fills, and the others nowhere.
    comet.fail(METRICS, *[first] * 8, *[later] * 8)
    upload = place.spawn(["waypost", "upload"], with_home_and_tmpdir_on(disk))
    wait_until(lambda: len(comet.requests_to(METRICS)) == 8)
    with disk.outage("full"):
        gates[0].set()
        wait_until(lambda: comet[KEY].point_count == 12_000)
        upload.kill()
        upload.wait()
    gates[1].set()
    comet.heal()
    place.waypost("upload")
    assert comet[KEY].steps() == steps(1, 12_000)


@pytest.mark.parametrize(("is_online", "is_home_full"), [(False, True), (True, False)])
def test_a_follower_goes_on_and_brings_its_ledger_back(place, comet, disk, is_online, is_home_full):
    variables = with_home_and_tmpdir_on(disk) if is_home_full else disk.variables()

    def claims():
        return [file.parent.name for file in place.store.glob("*/uploads/*/0*/claim.json")]

    with contextlib.ExitStack() as outage:
        with points_under_way(comet) as await_batch:
            run = place.start(variables, online=is_online).steps(1, 10)
            run.do("flush")
            if not is_online:
                watcher = place.spawn(["waypost", "upload", "--watch"], variables, **PIPES)
            await_batch()
            outage.enter_context(disk.outage("quota"))
        wait_until(lambda: not claims())
    run.steps(11, 20)
    wait_until(lambda: claims() and comet[KEY].point_count == 20)
    run.end()
    wait_until(lambda: comet[KEY].times)
    place.waypost("upload", variables=another_user(place))
    if not is_online:
        watcher.send_signal(signal.SIGINT)
        assert "repeat" not in watcher.communicate(timeout=PATIENCE)[1]
        assert watcher.returncode == 0
    assert comet[KEY].steps() == steps(1, 20)
    assert place.show(variables=another_user(place))["delivery"]["unsent"] == "nothing"


def test_a_bundle_is_uploaded_with_a_full_home_or_a_full_tmpdir(place, comet):
    disk = FaultyDisk(place.folder)
    full = {**disk.variables(), "WAYPOST_STORE": place.store}
    place.start(online=False).steps(1, LONG).checkpoint(LONG).end()
    place.waypost("bundle", "-o", "out")
    (disk.root / "waypost" / "carried").mkdir(parents=True)
    with disk.outage("quota"):
        said = place.waypost("upload", "out", variables=with_home_and_tmpdir_on(disk), status=1)
        assert "XDG_STATE_HOME or TMPDIR" in said.stderr
        said = place.waypost("upload", "out", variables=full | {"XDG_STATE_HOME": disk.root})
        assert "XDG_STATE_HOME" in said.stderr
        assert place.waypost("upload", "out", variables=full | {"TMPDIR": disk.root}).stderr == ""
    assert (comet[KEY].steps(), len(comet[KEY].assets)) == (steps(1, LONG), 1)


def test_a_power_cut_around_a_compaction_loses_no_doubt_or_acknowledgement(place, share):
    names = [f"{'layer' * 18}{index}" for index in range(80)]
    place.start(online=False).log(dict.fromkeys(names, 1), step=1).end()

    def upload(comet, folder, call):
        disk = FaultyDisk(place.folder / folder)
        shutil.copytree(place.store, disk.store)
        place.run(["sync", disk.root, disk.store], disk.variables())
        variables = disk.variables(call, errno.EIO, lasting=call > 0) | comet.variables
        place.waypost("upload", variables=variables | {"HOME": disk.root}, status=None)
        return disk

    with StandIn() as comet:
        whole = upload(comet, "whole", 0)
    (journal,) = whole.store.glob("*/uploads/*/*/*.journal")
    assert b"in_doubt" not in journal.read_bytes(), "the ledger was not compacted"
    # From the chosen call on, every call fails, so the disk is as a crash at that call leaves it.
    for call in share(range(whole.call_count - 24, whole.call_count), 6):
        with StandIn() as comet:
            disk = upload(comet, str(call), call)
            variables = comet.variables | {"WAYPOST_SETTLE_TIMEOUT": 0}
            for image in disk.stores_after_power_cut():
                # The disk did not see the experiment being written, so it takes that for unsynced.
                store = shutil.copytree(place.store, image.with_name("again"))
                shutil.copytree(image / KEY / "uploads", store / KEY / "uploads")
                place.waypost("upload", "--store", store, variables=variables)
                assert comet.points_sent() == len(names)


def test_a_killed_bundle_leaves_nothing_that_the_next_does_not_remove(place):
    run = place.start(online=False).steps(1, 3)
    (place.folder / "data").write_bytes(os.urandom(900_000))
    run.do("file", path=place.folder / "data")
    run.end()
    temporary, stick = place.folder / "tmp", place.folder / "stick"
    temporary.mkdir()
    disk = FaultyDisk(stick)
    command = ["waypost", "bundle", "--split", "1K", "-o", disk.root / "out"]
    variables = {**disk.variables(), "WAYPOST_STORE": place.store, "TMPDIR": temporary}
    bundler = place.spawn(command, variables)
    wait_until(lambda: len(list(disk.root.iterdir())) > 2)
    with disk.outage("stall"):
        # What a live one has written stays.
        place.waypost("bundle", "-o", disk.root / "other", variables={"TMPDIR": temporary})
        bundler.kill()
        bundler.wait()
    assert len(list(disk.root.glob(".waypost-*"))) > 2
    assert list(temporary.iterdir())
    place.waypost("bundle", "-o", disk.root / "other", variables={"TMPDIR": temporary})
    assert (list(disk.root.iterdir()), list(temporary.iterdir())) == ([disk.root / "other"], [])


def test_a_split_bundle_that_fails_at_any_write_or_sync_leaves_the_earlier_one(place, share):
    place.start(online=False).steps(1, 3).end()

    def replace_bundle(folder, call):
        disk = FaultyDisk(place.folder / folder)
        command = ["bundle", "--split", "8K", "-o", disk.root / "out"]
        place.waypost(*command, "--anonymize")
        variables = {**disk.variables(call, errno.EDQUOT), "WAYPOST_STORE": place.store}
        return disk, place.waypost(*command, variables=variables, status=None)

    whole, _ = replace_bundle("whole", 0)
    # The last calls publish the parts, with a rename for each and two syncs of the folder.
    publishing = len(list(whole.root.iterdir())) + 5
    for call in share(range(1, whole.call_count - publishing), 8):
        disk, _ = replace_bundle(str(call), call)
        place.waypost("import", "--dry-run", disk.root / "out", "--store", "elsewhere")
        assert not list(disk.root.glob(".waypost-*"))
