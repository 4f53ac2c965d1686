"""One store that two hosts use at once, and stores that are copied while runs write to them.

Two bindfs mounts of one folder stand in for two clients of a network filesystem.
"""

import json
import shutil
import subprocess

import pytest

from rigs.flags import FLAGS
from rigs.place import KEY, PATIENCE, WAYPOST, steps, wait_until
from rigs.second_reader import rewrite_journal


def require_program(name):
    """Skips the test without the program. Under CI it fails, since `.ci/run` installs them all."""
    if not shutil.which(name):
        (pytest.fail if FLAGS["CI"] else pytest.skip)(f"{name} is not installed")


@pytest.fixture
def mounts(place):
    """Two mounts of the store, with caches and locks of their own, as two NFS clients have."""
    require_program("bindfs")
    place.store.mkdir()
    mounted = []
    try:
        for name in ("first", "second"):
            folder = place.folder / name
            folder.mkdir()
            command = ["bindfs", "--no-allow-other", place.store, folder]
            result = subprocess.run(command, capture_output=True, text=True)
            if result.returncode != 0:
                # Many containers do not allow FUSE, and no package can change that.
                pytest.skip(f"bindfs cannot mount here: {result.stderr.strip()}")
            mounted.append(folder)
        yield mounted
    finally:
        place.close()
        for folder in mounted:
            unmount = shutil.which("fusermount3") or "fusermount"
            subprocess.run([unmount, "-uz", folder], check=True)


def test_two_hosts_write_while_one_reads_and_cleans(place, mounts):
    launch = {"MASTER_ADDR": "node1", "WORLD_SIZE": 2}
    ranks = [place.driver({**launch, "RANK": rank}) for rank in (0, 1)]
    for rank, mount in zip(ranks, mounts, strict=True):
        rank.send("start", key=KEY, mode="create", store=mount)
    assert [rank.receive()["rank"] for rank in ranks] == [0, 1]
    for first in range(1, 1500, 300):
        for rank in ranks:
            rank.send("steps", first=first, last=first + 299, padding=15, flush_every=100)
        during = place.read(store=mounts[1])
        assert during["steps"] == steps(1, len(during["steps"]))
        assert [rank.receive() for rank in ranks] == [{"refused": 0}] * 2
        place.waypost("gc", "--store", mounts[1])
    for rank in ranks:
        rank.end()
    for store in (place.store, *mounts):
        wait_until(lambda store=store: place.read(store=store)["state"] == "finished")
        counts = [one["count"] for one in place.show("--store", store)["metrics"]]
        assert counts == [1500] * 2 * 16


def test_one_host_wins_a_key(place, mounts):
    for number in range(5):
        peers = [place.driver() for _ in range(6)]
        for index, peer in enumerate(peers):
            peer.send("start", key=f"{number:032}", mode="create", store=mounts[index % 2])
        errors = [peer.receive().get("error") for peer in peers]
        assert errors.count(None) == 1
        assert all("is already in" in error for error in filter(None, errors))


def test_a_zero_filled_tail_means_not_yet(place):
    run = place.start().steps(1, 10)
    journal = next((place.store / KEY).glob("*.journal"))
    with journal.open("ab") as file:
        file.write(bytes(8192))
    assert place.read() == {**place.read(), "steps": steps(1, 10), "problems": []}
    run.steps(11, 20)
    assert place.read() == {**place.read(), "steps": steps(1, 20), "problems": []}


def test_a_folder_copied_in_mid_run_and_again_later(place):
    require_program("rsync")
    copy = place.folder / "copy"

    def copy_store():
        command = ["rsync", "-a", f"{place.store}/", copy]
        assert place.run(command, status=None).returncode in (0, 24)  # 24: a file vanished.
        return place.read(store=copy)

    run = place.start().steps(1, 10)
    run.send("steps", first=11, last=2000, padding=30, checkpoint_every=500)
    for _ in range(3):
        curve = copy_store()
        assert curve["steps"] == curve["values"] == sorted(set(curve["steps"]))
        assert curve["steps"] == steps(1, len(curve["steps"])) or curve["problems"]
    run.receive()
    run.end()
    assert copy_store() == place.read()
    place.waypost("gc", "--store", copy)
    assert place.read(store=copy) == place.read()
    assert len(list((copy / KEY / "checkpoints").iterdir())) == 2
    place.waypost("doctor", "--store", copy)


def test_a_missing_range_is_reported_until_it_is_filled(place):
    run = place.start().steps(1, 20, padding=1000)
    database = wait_until(lambda: next((place.store / KEY).glob("*.sqlite"), None))
    run.steps(21, 22).end()
    aside = database.rename(place.folder / "aside")
    assert "is missing" in place.waypost("export", KEY, status=1).stderr
    aside.rename(database)
    assert place.read() == {**place.read(), "steps": steps(1, 22), "problems": []}


def test_copies_that_were_trained_apart_merge_as_a_fork(place):
    place.start().steps(1, 10).checkpoint(10).end()
    copy = shutil.copytree(place.store, place.folder / "copy")
    for store, base in ((place.store, 100), (copy, 200)):
        run = place.start(store=store)
        run.resume()
        run.steps(11, 12, base=base).end()
    shutil.copytree(copy, place.store, dirs_exist_ok=True)
    assert place.read()["values"] == [*steps(1, 10), 211, 212]
    assert len(place.show()["forks"]) == 1


def test_a_writer_that_is_judged_dead_and_met_by_gc_loses_nothing(place):
    run = place.start().steps(1, 100)
    run.do("flush")
    journal = next((place.store / KEY).glob("*.journal"))
    with run.stopped():
        # To a reader, the writer then looks like a process on another host, silent for an hour.
        rewrite_journal(journal, older_by_ms=3_600_000, machine="elsewhere")
        assert "dead, last seen at" in place.waypost("show", KEY).stdout
        place.waypost("gc")
        assert "--force" in place.waypost("gc", "--delete", KEY, status=1).stderr
        place.start(role="evaluator").end()
        assert journal.exists()
    run.steps(101, 200)
    assert place.read()["state"] == "running"
    run.end()
    assert place.read() == {**place.read(), "steps": steps(1, 200), "state": "finished"}


def test_edits_that_race_from_two_hosts_all_count(place, mounts):
    run = place.start({"WAYPOST_STORE": mounts[0]}).steps(1, 3)
    commands = [
        [WAYPOST, "edit", KEY, "--tag", f"t{n}", "--note", n, "--store", mounts[n % 2]]
        for n in range(8)
    ]
    assert [one.wait(PATIENCE) for one in list(map(place.spawn, commands))] == [0] * 8
    run.steps(4, 5).end()
    shown = place.show()
    assert (shown["tags"], shown["state"]) == ([f"t{n}" for n in range(8)], "finished")
    assert shown["problems"] == []


def test_versions_that_race_from_two_hosts_are_all_whole(place, mounts):
    for n in range(4):
        (place.folder / f"data{n}").write_text(str(n))
    commands = [
        [WAYPOST, "artifact", "add", f"data{n}", "--name", "data", "--store", mounts[n % 2]]
        for n in range(4)
    ]
    assert [one.wait(PATIENCE) for one in list(map(place.spawn, commands))] == [0] * 4
    listed = json.loads(place.waypost("artifact", "ls", "--json").stdout)
    assert sorted(one["aliases"] for one in listed) == [[], [], [], ["latest"]]
    place.waypost("doctor", listed[0]["made_by"][0])
