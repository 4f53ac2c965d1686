"""A file survives a slow server, and carries on from its last part."""

import os
import threading

import pytest

from rigs.archives import upload, write_archive
from rigs.place import KEY, files_in, flip_bit, wait_until
from rigs.stand_in import Fault, Storage

COMPLETE = "upload-complete"


@pytest.fixture
def storage(place, comet):
    with Storage() as server:
        comet.model.storage = server
        place.variables["COMET_S3_MULTIPART_SIZE_THRESHOLD"] = 1000
        yield server


@pytest.fixture
def weights(place):
    """A checkpoint's file of three parts."""
    content = os.urandom(11 << 20)
    (place.folder / "weights").write_bytes(content)
    place.start(online=False).checkpoint(1, copy="weights").end()
    return content


def assert_arrived_in_parts(place, comet, weights, starts=1):
    assert comet[KEY].files()["step-1/weights"] == weights
    assert (len(comet.requests_to("upload-start")), len(comet.requests_to("asset/upload"))) == (
        starts,
        1,
    )
    assert list(place.home.glob(".local/state/waypost/parts/*")) == []


@pytest.mark.parametrize("route", ["asset/upload", "upload-start", COMPLETE])
def test_a_slow_reply_is_waited_for(place, comet, storage, weights, route):
    comet.fail(route, Fault(stores=1, status=200, delay=1.5))
    hurried = {"COMET_TIMEOUT_HTTP": 1, "COMET_TIMEOUT_API": 60}
    assert place.waypost("upload", variables=hurried).stderr == ""
    assert_arrived_in_parts(place, comet, weights)
    assert (len(comet.requests_to(COMPLETE)), comet.requests_to("asset/list")) == (1, [])


def test_a_completion_with_no_answer_is_watched_for_and_not_repeated(
    place, comet, storage, weights
):
    def choose(request):
        if len(comet.requests_to("asset/list")) == 3 and request.route.endswith("asset/list"):
            comet.answer(comet.requests_to(COMPLETE)[0], 1)
        return Fault(status=504) if request.route.endswith(COMPLETE) else None

    comet.choose_fault = choose
    assert place.waypost("upload").stderr == ""
    assert_arrived_in_parts(place, comet, weights)
    assert len(comet.requests_to(COMPLETE)) == 1


@pytest.mark.parametrize("fault", [Fault(), Fault(status=503)])
def test_a_completion_that_did_not_arrive_is_sent_again(place, comet, storage, weights, fault):
    comet.fail(COMPLETE, fault)
    assert place.waypost("upload", variables={"WAYPOST_GIVE_UP_TIMEOUT": 0.25}).stderr == ""
    assert_arrived_in_parts(place, comet, weights)
    assert len(storage.requests) == 3


@pytest.mark.parametrize("faults", [[Fault(delay=0.4)] * 2, [Fault(status=503)] * 3])
def test_a_part_that_outlasts_the_patience_costs_no_other(place, comet, storage, weights, faults):
    storage.fail("/2", *faults)
    assert "through Comet" not in (
        place.waypost("upload", variables={"WAYPOST_GIVE_UP_TIMEOUT": 0.1}).stderr
    )
    assert_arrived_in_parts(place, comet, weights)
    assert len(storage.requests) == 3 + len(faults)


def kill_after_two_parts(place, storage):
    gate = threading.Event()
    storage.fail("/3", Fault(gate=gate))
    uploader = place.spawn(["waypost", "upload"])
    journals = place.home / ".local/state/waypost/parts"
    wait_until(lambda: sum(one.read_text().count("etag") for one in journals.glob("*")) == 2)
    wait_until(lambda: storage.requests_to("/3"))
    uploader.kill()
    uploader.wait()
    gate.set()
    storage.requests.clear()
    return journals


def test_a_killed_upload_carries_on_from_its_parts(place, comet, storage, weights):
    journals = kill_after_two_parts(place, storage)
    # The signed addresses are as good as a key.
    assert journals.stat().st_mode & 0o777 == 0o700
    assert not any(b"signed=" in content for content in files_in(place.store).values())
    assert place.waypost("upload").stderr == ""
    assert comet[KEY].files()["step-1/weights"] == weights
    assert ([one.route[-2:] for one in storage.requests], list(journals.iterdir())) == (["/3"], [])


def test_addresses_that_have_expired_are_replaced(place, comet, storage, weights):
    kill_after_two_parts(place, storage)
    storage.fail("/3", Fault(status=403))
    assert place.waypost("upload").stderr == ""
    assert comet[KEY].files()["step-1/weights"] == weights
    assert len(comet.requests_to("upload-start")) == 2


def test_an_upload_whose_line_went_down_carries_on_from_its_parts(place, comet, storage, weights):
    def break_line(request):
        if not request.route.endswith("/3"):
            return None
        comet.choose_fault = lambda _: Fault()
        return Fault()

    storage.choose_fault = break_line
    place.waypost("upload", variables={"WAYPOST_GIVE_UP_TIMEOUT": 0.2}, status=1)
    for server in (comet, storage):
        server.heal()
    storage.requests.clear()
    place.waypost("upload")
    assert comet[KEY].files()["step-1/weights"] == weights
    assert [one.route[-2:] for one in storage.requests] == ["/3"]


def test_a_large_file_goes_from_where_it_lies_in_an_archive(place, comet, storage):
    members = {"a": os.urandom(6 << 20), "b": os.urandom(300_000)}
    messages = [upload(member, f"{member}.bin") for member in members]
    archive = write_archive(place.folder / "1.zip", messages, members)
    scratch = place.folder / "scratch"
    scratch.mkdir()
    copied = []
    storage.choose_fault = lambda _: copied.append(sum(map(len, files_in(scratch).values())))
    place.waypost("upload", archive, variables={"TMPDIR": scratch})
    assert comet[KEY].files() == {"a.bin": members["a"], "b.bin": members["b"]}
    assert max(copied) < 300_000
    place.waypost("import", archive)
    assert place.waypost("export", KEY, "--file", "b.bin", text=False).stdout == members["b"]
    flip_bit(archive, 3 << 20)
    assert "damaged" in place.waypost("upload", archive, status=1).stderr
