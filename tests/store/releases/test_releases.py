"""What each release stored opens whole in this one. `make.py` wrote the folders."""

import json
import re
import shutil
from pathlib import Path

import pytest

from rigs.place import KEY, OTHER_KEY, ROOT, files_in, steps
from store.releases.make import PORT, contents

RELEASES = sorted(Path(__file__).parent.glob("version-*"))


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, place):
    place.variables["COMET_URL_OVERRIDE"] = f"http://127.0.0.1:{PORT}/clientlib/"
    return request.param


def assert_whole(place, release):
    for key, expected in json.loads((release / "expected.json").read_text()).items():
        assert contents(place, key) == expected
    place.waypost("doctor")
    assert re.search("SEED=3 .* -- echo 'a b'", place.waypost("repro", OTHER_KEY).stdout)


def acknowledged(place):
    listed = json.loads(place.waypost("ls", "--json").stdout)
    return {one["key"]: one["unsent_points"] == 0 for one in listed}


def test_the_current_version_is_among_them():
    limits = (ROOT / "store" / "base" / "limits.hpp").read_text()
    version = re.search(r"format_version = (\d+)", limits)[1]
    assert f"version-{version}" in [folder.name for folder in RELEASES]


def test_its_store_is_read_unchanged_and_resumed(place, release):
    shutil.copytree(release / "store", place.store)
    before = files_in(place.store)
    assert_whole(place, release)
    assert acknowledged(place) == {KEY: False, OTHER_KEY: True}
    assert files_in(place.store) == before
    run = place.start()
    assert run.do("resume")["content"] == "9"
    run.steps(10, 14).end()
    place.waypost("gc")
    assert place.read()["values"] == steps(1, 14)


def test_its_bundle_and_its_receipt_are_taken(place, release):
    place.waypost("import", release / "runs.bundle")
    assert_whole(place, release)
    assert acknowledged(place) == {KEY: False, OTHER_KEY: False}
    place.waypost("import", release / "runs.receipt")
    assert acknowledged(place) == {KEY: True, OTHER_KEY: True}


def test_its_bundle_is_uploaded(place, release, comet):
    place.waypost("upload", release / "runs.bundle", "--verify")
    assert (comet[KEY].steps(), comet[OTHER_KEY].steps()) == (steps(1, 11), steps(1, 50))


def version_of(file):
    data = file.read_bytes()
    if file.suffix == ".sqlite":
        return int.from_bytes(data[60:64], "big")
    return (
        json.loads(data)["format"]
        if data.startswith(b"{")
        else int.from_bytes(data[8:12], "little")
    )


@pytest.mark.parametrize(("is_edited", "newest"), [(False, 1), (True, 3)])
def test_what_travels_is_of_the_first_version_unless_it_uses_more(place, comet, is_edited, newest):
    run = place.start(online=False).steps(1, 5).checkpoint(5)
    for line in range(50):
        run.describe("stdout", f"{line:2000}\n")
    run.end()
    assert [version_of(file) for file in place.store.glob("*/*.sqlite")] == [3]
    if is_edited:
        place.waypost("edit", KEY, "--tag", "paper")
    place.waypost("bundle", "-o", "out")
    place.waypost("upload", "out", "--receipt", "receipt")
    place.waypost("import", "out", "--store", "other")
    carried = [
        file for kind in ("json", "sqlite") for file in place.folder.glob(f"other/**/*.{kind}")
    ]
    assert max(map(version_of, carried)) == newest
    assert version_of(place.folder / "out") == version_of(place.folder / "receipt") == 1
    assert len(comet[KEY].output.splitlines()) == 50


@pytest.mark.parametrize("filesystem", ["local", "network"])
@pytest.mark.parametrize(("more", "newest"), [("", 1), ("run.alert('hot')", 3)])
def test_a_killed_and_uploaded_run_is_of_the_first_version_unless_it_uses_more(
    place, comet, filesystem, more, newest
):
    script = f"""
        import os, waypost
        run = waypost.start(key=KEY, online=False)
        run.log({{"loss": 1}}, step=1)
        with run.checkpoint(1, score=0.5) as folder:
            (folder / "state").touch()
        {more}
        run.flush()
        os.kill(os.getpid(), 9)
        """
    place.python(script, variables={"WAYPOST_FILESYSTEM": filesystem}, status=-9)
    assert [version_of(file) for file in place.store.glob("*/*.journal")] == [newest]
    place.waypost("upload")
    assert comet[KEY].steps() == [1]
    assert {version_of(file) for file in place.store.glob("*/uploads/**/*.journal")} == {1}
