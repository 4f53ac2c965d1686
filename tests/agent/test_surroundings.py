"""What a run needs of its machine, and what it leaves there."""

import contextlib
import os
import shutil
import stat
import tempfile

import pytest

from rigs.place import BUILD, KEY, ROOT, files_in, steps


def test_a_run_writes_nothing_outside_the_store(place, comet):
    place.home.chmod(0o555)
    (place.folder / "large.bin").write_bytes(bytes(300_000))
    run = place.driver({"TMPDIR": place.folder / "deleted"})
    before = set(place.folder.iterdir())
    run.start(key=KEY).steps(1, 20, padding=1000).checkpoint(20).do("file", path="large.bin")
    run.end()
    assert comet[KEY].steps() == steps(1, 20)
    assert set(place.folder.iterdir()) - before == {place.store}
    assert list(place.home.iterdir()) == []


def test_start_up_prints_the_absolute_path(place):
    assert f"in {place.folder}/.waypost\n" in place.start({"WAYPOST_STORE": None}).stderr


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="there is no tmpfs at /dev/shm")
def test_a_store_on_tmpfs_gets_a_warning(place):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        assert "is on tmpfs" in place.start(store=folder).end().stderr


@pytest.mark.parametrize("umask", [0o007, 0o077])
def test_files_respect_the_umask_and_a_shared_group(place, comet, umask):
    place.store.mkdir()
    for other_group in (*os.getgroups(), 12345):
        with contextlib.suppress(OSError):  # Only root may choose a group that it is not in.
            os.chown(place.store, -1, other_group)
    group = place.store.stat().st_gid
    place.store.chmod(0o2770)
    place.driver(umask=umask).start(key=KEY).steps(1, 3).checkpoint(3).end()
    place.driver(umask=umask).start(key=KEY, online=False).kill()
    for path in place.store.rglob("*"):
        wanted = (0o2777 if path.is_dir() else 0o666) & ~umask
        assert (stat.S_IMODE(path.stat().st_mode), path.stat().st_gid) == (wanted, group), path


def test_reading_writes_nothing(place):
    place.start().steps(1, 3).end()
    place.start().steps(4, 6).kill()
    before = files_in(place.store)
    for command in (["ls"], ["show", KEY], ["export", KEY], ["gc", "--dry-run"], ["doctor"]):
        place.waypost(*command)
    assert files_in(place.store) == before


def test_a_small_program_builds_against_the_installed_package(place, comet):
    package = shutil.copytree(BUILD / "install", place.folder / "package", symlinks=True)
    source = ROOT / "tests" / "agent" / "consumer"
    place.run(
        ["cmake", "-GNinja", f"-DCMAKE_PREFIX_PATH={package}", "-S", source, "-B", "consumer"]
    )
    place.run(["cmake", "--build", "consumer"])
    linked = place.run(["ldd", "consumer/consumer"]).stdout
    libraries = " ".join(line.split()[0] for line in linked.splitlines())
    assert "libwaypost" in libraries
    assert not any(name in libraries for name in ("curl", "torch", "c10"))
    for _ in range(2):
        place.run([place.folder / "consumer" / "consumer"], {"PATH": "/nowhere"})
        assert place.read()["steps"] == steps(1, 100)
    assert set(comet[KEY].steps()) == set(steps(1, 100))
    _, program = (source / "main.cpp").read_text().split("\n", 1)
    assert program in (ROOT / "docs" / "how-to" / "cpp.md").read_text()
