"""Writing bundles, and merging them into a store."""

import itertools
import os
import shutil
import signal
import socket
import subprocess

import pytest

from rigs.bundles import read_bundle, write_bundle
from rigs.place import KEY, OTHER_KEY, files_in, flip_bit, steps


@pytest.fixture
def bundle(place):
    (place.folder / "large").write_bytes(os.urandom(300_000))
    run = place.start(online=False, name="first").params({"lr": 0.5}).steps(1, 5000)
    run.do("file", path="large")
    run.checkpoint(2500).checkpoint(5000).end()
    place.waypost("bundle", "-o", "out")
    return place.folder / "out"


def view_of(place, store):
    shown = place.show("--store", store)
    for checkpoint in shown["checkpoints"]:
        del checkpoint["path"]
    return shown, place.points("--all", "--store", store)


def test_overlapping_bundles_of_a_running_job_give_the_union_in_any_order(place):
    run = place.start(online=False).params({"lr": 1}).steps(1, 100).checkpoint(100)
    place.waypost("bundle", "-o", "a")
    run.steps(101, 6000).kill()
    place.waypost("bundle", "-o", "b")
    run = place.start(online=False).params({"lr": 2})
    run.resume()
    run.steps(101, 200, base=0.5).checkpoint(150).checkpoint(200).end()
    place.waypost("gc")
    place.waypost("bundle", "-o", "c")
    for order in itertools.permutations("abc"):
        store = place.folder / "".join(order)
        place.waypost("import", *order, "--store", store)
        before = files_in(store)
        assert place.waypost("import", *order, "--store", store).stdout.count("already") == 3
        assert files_in(store) == before
        assert view_of(place, store) == view_of(place, place.store)
        place.waypost("gc", "--store", store)
        place.waypost("doctor", "--store", store)
        assert view_of(place, store) == view_of(place, place.store)


def test_an_import_into_the_store_of_a_live_job_harms_nothing(place):
    run = place.start(online=False).steps(1, 10)
    place.waypost("bundle", "-o", "out")
    place.waypost("import", "out")
    run.steps(11, 20).end()
    assert [one["step"] for one in place.points()] == steps(1, 20)


def test_an_import_repairs_what_is_damaged(place, bundle):
    for pattern in ("*/*.sqlite", "*/files/*", "*/checkpoints/*/state"):
        flip_bit(next(place.store.glob(pattern)), 1)
    place.waypost("doctor", status=1)
    place.waypost("import", bundle)
    place.waypost("doctor")


def test_a_cut_or_a_flipped_bit_anywhere_is_refused_before_anything_is_sent(
    place, comet, bundle, share
):
    whole = bundle.read_bytes()
    places = {*range(50), *range(0, len(whole), 997), *range(len(whole) - 400, len(whole))}
    elsewhere = ("--store", place.folder / "elsewhere")
    for offset in share(sorted(places), quick=25):
        flipped = whole[:offset] + bytes([whole[offset] ^ 4]) + whole[offset + 1 :]
        for altered in (whole[:offset], flipped, whole + b"\0"):
            bundle.write_bytes(altered)
            assert "out " in place.waypost("upload", "out", status=1).stderr
            place.waypost("import", "out", *elsewhere, status=1)
    assert (comet.requests, elsewhere[1].exists()) == ([], False)


def test_a_split_bundle_works_by_any_of_its_names_and_only_whole(place, comet, bundle):
    place.waypost("bundle", "-o", "split", "--split", "100K")
    parts = sorted(place.folder.glob("split*"))
    assert [part.stat().st_size for part in parts[:-1]] == [100 * 1024] * 3
    (place.folder / "joined").write_bytes(b"".join(part.read_bytes() for part in parts))
    for index, names in enumerate(([parts[2]], parts, ["joined"])):
        said = place.waypost("import", *names, "--store", f"copy{index}").stdout
        assert len(said.splitlines()) == 1
        assert view_of(place, f"copy{index}") == view_of(place, place.store)
    place.waypost("upload", "split")
    assert comet[KEY].files()["large"] == (place.folder / "large").read_bytes()
    place.waypost("bundle", "-o", "split", "--split", "200K")
    assert sorted(place.folder.glob("split*")) == parts[:2]
    parts[1].unlink()
    assert "split.002 is missing" in place.waypost("upload", "split", status=1).stderr
    assert "not a size" in place.waypost("bundle", "-o", "x", "--split", "big", status=2).stderr


def test_checkpoints_can_be_left_out_and_come_later(place, comet, bundle):
    place.waypost("bundle", "-o", "light", "--checkpoints", "none")
    assert not any("checkpoints" in path for path in read_bundle(place.folder / "light")[KEY])
    assert "step 5000 was left out" in place.waypost("upload", "light").stderr
    place.waypost("import", "light", "--store", "far")
    place.waypost("doctor", "--store", "far")
    place.waypost("import", bundle, "--store", "far")
    assert place.start(online=False, store="far").resume() == 5000
    assert "uploaded 1 file" in place.waypost("upload", bundle).stdout


def test_names_are_stripped_and_a_dry_run_shows_what_is_left(place, comet):
    host = socket.gethostname()
    (place.folder / "notes").write_text("by mayak")
    job = {"USER": "mayak", "SLURM_JOB_ID": 7, "SLURM_CLUSTER_NAME": "bigiron"}
    run = place.start(job, online=False).params({"data": "/home/mayak/book", "who": "mayakovsky"})
    run.describe("stdout", f"on {host}\n").describe("git", "git@example.com:mayak/lm").steps(1, 3)
    run.do("file", path="notes")
    run.kill()
    before = files_in(place.folder)
    assert "mayak/book" in place.waypost("bundle", "--dry-run").stdout
    listed = place.waypost("bundle", "--dry-run", "--anonymize")
    assert files_in(place.folder) == before
    assert "/home/***/book" in listed.stdout
    place.waypost("bundle", "--anonymize", "-o", "out")
    rest = (place.folder / "out").read_bytes().replace(b"mayakovsky", b"")
    assert [
        name for name in ("mayak", "bigiron", f'"{host}', f"on {host}") if name.encode() in rest
    ] == []

    # The proof of death travels, though the process is no longer named.
    place.waypost("upload", "out", "--receipt", "receipt")
    assert (comet[KEY].steps(), comet[KEY].crash["hasCrashed"]) == ([1, 2, 3], True)
    place.waypost("import", "receipt")
    assert (
        "0 experiments" in place.waypost("bundle", "--anonymize", "--unsent", "-o", "next").stdout
    )


def test_damage_is_named_and_keeps_nothing_else_out_of_a_bundle(place, bundle):
    place.start(key=OTHER_KEY, online=False).steps(1, 3).end()
    flip_bit(next(place.store.glob("*/files/*")), 0)
    assert "is damaged" in place.waypost("bundle", "-o", "out", "--split", "64K", status=1).stderr
    place.waypost("import", "out", "--store", "far")
    assert len(place.points("--store", "far")) == 5000
    assert len(place.points("--store", "far", key=OTHER_KEY)) == 3


@pytest.mark.parametrize(
    "path",
    [
        "../escaped",
        "/tmp/escaped",
        "checkpoints/../../escaped",
        "files/escaped",
        "checkpoints/a//b",
        "escaped",
        "uploads/a/1/claim.json",
    ],
)
def test_a_member_cannot_go_anywhere_else(place, bundle, path):
    experiments = read_bundle(bundle)
    experiments[KEY][path] = b"x"
    result = place.waypost("import", write_bundle(bundle, experiments), "--store", "far", status=1)
    assert "which no experiment has" in result.stderr
    assert not (place.folder / "far").exists()


def test_a_bad_key_a_newer_version_and_a_forged_database_are_refused(place, bundle):
    members = read_bundle(bundle)[KEY]
    before = files_in(place.store)
    forged = {**members, "000009-t0-000000000000.00.sqlite": b"SQLite format 3\0" * 100}
    for experiments, version, cause in (
        ({"../" + KEY: members}, 1, "bad key"),
        ({KEY: members}, 4, "upgrade Waypost"),
        ({KEY: forged}, 1, "00.sqlite"),
    ):
        write_bundle(bundle, experiments, version)
        assert cause in place.waypost("import", bundle, status=1).stderr
    assert files_in(place.store) == before


def test_a_failed_bundle_leaves_the_earlier_one(place, bundle):
    before = bundle.read_bytes()
    limited = ["sh", "-c", 'trap "" XFSZ; ulimit -f 200; exec "$@"', "sh", "waypost"]
    assert "limits the size" in place.run([*limited, "bundle", "-o", "out"], status=1).stderr
    assert (bundle.read_bytes(), list(place.folder.glob(".waypost-*"))) == (before, [])
    shutil.rmtree(place.store)
    assert "no store" in place.waypost("bundle", "-o", "out", status=1).stderr


def test_ctrl_c_leaves_no_scratch_files(place):
    # A full pipe holds the dry run up in the middle of its work.
    place.start(key=OTHER_KEY, online=False).params({f"p{n}": "x" * 1000 for n in range(300)}).end()
    place.start(key="f" * 40, online=False).steps(1, 3).end()
    (place.folder / "tmp").mkdir()
    command = ["waypost", "bundle", "--dry-run"]
    bundler = place.spawn(command, {"TMPDIR": place.folder / "tmp"}, stdout=subprocess.PIPE)
    while b"p100" not in (line := bundler.stdout.readline()):
        assert line
    assert list(place.folder.glob("tmp/*"))
    bundler.send_signal(signal.SIGINT)
    assert b"would bundle" not in bundler.stdout.read()
    assert bundler.wait() == 130
    assert list(place.folder.glob("tmp/*")) == []
