"""What the uploader keeps outside a store is for its owner alone."""

import threading

import pytest

from rigs.place import KEY, PATIENCE, wait_until
from rigs.stand_in import METRICS, Fault


def mode_of(path):
    return path.stat().st_mode & 0o777


@pytest.fixture
def state(place):
    place.start(online=False).steps(1, 3).checkpoint(3).end()
    return place.home / ".local" / "state" / "waypost"


def test_the_records_of_a_bundle_are_kept_privately(place, comet, state):
    place.waypost("bundle", "-o", "out")
    place.waypost("upload", "out", umask=0o022)
    assert (mode_of(state), mode_of(state / "carried")) == (0o700, 0o700)
    assert [mode_of(file) for file in state.rglob("*.sqlite")] == [0o600]


def test_folders_that_are_open_to_others_are_closed(place, comet, state):
    folders = [state, state / "ledgers", state / "carried"]
    for folder in folders:
        folder.mkdir(parents=True)
        folder.chmod(0o755)
    place.waypost("upload")
    assert [mode_of(folder) for folder in folders] == [0o700] * 3


def test_an_archive_is_unpacked_privately(place, comet, state):
    # Only a large file is sent from where it was unpacked, and so is still there during the upload.
    (place.folder / "large").write_bytes(bytes(2_000_000))
    run = place.start(online=False)
    run.do("file", path=place.folder / "large")
    run.end()
    place.waypost("export", KEY, "--format", "comet", "-o", "out.zip")
    temporary = place.folder / "tmp"
    temporary.mkdir()
    gate = threading.Event()
    comet.fail(METRICS, Fault(stores=1, status=200, gate=gate))
    upload = place.spawn(["waypost", "upload", "out.zip"], {"TMPDIR": temporary}, umask=0)
    wait_until(lambda: comet.requests_to(METRICS))
    modes = {mode_of(path) for path in temporary.iterdir()}
    gate.set()
    assert (upload.wait(PATIENCE), modes) == (0, {0o700})
