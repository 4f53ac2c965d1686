"""Everything besides numbers: text, output, details and the kinds of files."""

import os
import shutil
import socket

import pytest

from rigs.place import KEY, flip_bit, steps
from rigs.stand_in import OUTPUT, Fault, Storage

MEBIBYTE = 1024 * 1024
IN_PARTS = {"COMET_S3_MULTIPART_SIZE_THRESHOLD": MEBIBYTE}


def test_text_values_are_points_like_any_other(place, comet):
    run = place.start(online=False).log({"phase": 1.0}, step=1).checkpoint(1)
    run.describe("phase", "warm-up", step=2).describe("phase", '=1+"é"', step=3).kill()
    place.waypost("upload")
    run = place.start(online=False)
    run.resume()
    run.describe("phase", "warm-up", step=2).describe("phase", "cool", step=3).end()
    assert [one["value"] for one in place.points()] == [1, "warm-up", "cool"]
    assert place.read(name="phase")["values"] == [1]
    assert "'=1+" in place.waypost("export", KEY, "--all", "--format", "csv").stdout
    assert "overlap of 1 point" in place.waypost("upload", "--verify").stderr
    assert [one["metricValue"] for one in comet[KEY].points] == [1, "warm-up", '=1+"é"', "cool"]


def test_details_arrive_and_a_token_in_the_remote_does_not(place, comet):
    run = place.start(variables={"USER": "maya"}, online=False)
    run.describe("git", "https://maya:secret@example.com/lm.git").describe("graph", "Linear(2, 1)")
    run.describe("html", "<p>gone</p>").describe("html", "é" * 600_000, replaces=True).end()
    comet.fail("experiment/html", Fault(stores=1))
    place.waypost("upload")
    place.start(online=False, role="evaluator").describe("html", "<hr>").end()
    place.waypost("upload")
    held = comet[KEY]
    assert held.html == "é" * 600_000 + "<hr>"
    assert held.details["graph"] == {"graph": "Linear(2, 1)"}
    assert held.details["git/metadata"]["origin"] == "https://example.com/lm.git"
    system = held.details["system"]
    assert (system["hostname"], system["user"]) == (socket.gethostname(), "maya")


def test_the_host_stays_private_if_asked(place, comet):
    place.start(variables={"COMET_AUTO_LOG_ENV_DETAILS": "0"}, online=False).end()
    place.waypost("upload")
    assert comet[KEY].details == {}


@pytest.mark.parametrize("fault", [Fault(stores=1), Fault(), Fault(stores=1, status=500)])
def test_output_arrives_once_and_in_order_even_if_every_line_is_the_same(place, comet, fault):
    run = place.start(online=False).describe("stderr", "€" * 50_000)
    for _ in range(1100):
        run.describe("stdout", "a step is done\n")
    run.end()
    comet.fail(OUTPUT, None, fault)
    said = place.waypost("upload").stderr
    assert comet[KEY].output == "€" * 50_000 + "a step is done\n" * 1100
    assert ("a repeat is possible for 500 pieces" in said) == (fault.stores == 0)


def test_a_second_copy_sends_only_the_output_that_is_new(place, comet):
    run = place.start(online=False)
    for turn in range(3):
        for line in range(10):
            run.describe("stdout", f"line {line} of turn {turn}\n")
        place.waypost(
            "upload",
            "--store",
            shutil.copytree(
                place.store, place.folder / f"copy{turn}", ignore=shutil.ignore_patterns("uploads")
            ),
        )
    assert comet[KEY].output.splitlines() == [
        f"line {n} of turn {t}" for t in range(3) for n in range(10)
    ]


def test_one_rejected_record_of_any_kind_holds_up_no_other(place, comet):
    run = place.start(online=False).params({f"p{index}": index for index in range(20)})
    run.steps(1, 3000).steps(1, 3000, name="unwelcome").steps(1, 10, name="zeal")
    for line in range(9):
        run.describe("stdout", f"{line}\n")
    run.end()
    comet.model.rejects = lambda one: (
        (one.get("metricName"), one.get("step")) == ("loss", 1234)
        or one.get("metricName") == "unwelcome"
        or one.get("parameterName") == "p7"
        or one.get("output") == "4\n"
    )
    result = place.waypost("upload", status=1)
    assert "left to send: 3,001 points, 1 piece of output and 1 detail" in result.stdout
    for cause in ("points of 'loss'", "points of 'unwelcome'", "'p7'", "console output"):
        assert cause in result.stderr
    held = comet[KEY]
    assert held.steps() == [step for step in steps(1, 3000) if step != 1234]
    assert (len(held.steps("zeal")), len(held.parameters), held.output.split()) == (
        10,
        19,
        list("01235678"),
    )
    assert len(comet.requests) < 500
    comet.model.rejects = lambda _: False
    place.waypost("upload")
    assert (held.steps(), held.steps("unwelcome")) == (steps(1, 3000), steps(1, 3000))


def test_only_the_last_of_files_that_overwrite_each_other_stays(place, comet):
    run = place.start(online=False)
    for turn, content in enumerate(("a", "b", "a", "c")):
        (place.folder / "best.txt").write_text(content)
        run.do("asset", path="best.txt", overwrites=True)
        if turn != 1:
            place.waypost("upload")
            assert list(comet[KEY].files().values()) == [content.encode()]


@pytest.fixture
def storage(place, comet):
    with Storage() as server:
        comet.model.storage = server
        place.variables.update(IN_PARTS)
        yield server


@pytest.fixture
def weights(place):
    content = os.urandom(11 * MEBIBYTE)
    (place.folder / "weights").write_bytes(content)
    place.start(online=False).checkpoint(1, copy="weights").end()
    return content


@pytest.mark.parametrize("source", ["store", "split bundle"])
def test_a_large_file_goes_to_s3_in_parts_without_the_key(place, comet, storage, weights, source):
    arguments = []
    if source != "store":
        place.waypost("bundle", "-o", "out", "--split", "3M")
        arguments = ["out"]
    storage.fail("", Fault(status=503), Fault(stores=1))
    comet.fail("upload-complete", Fault(stores=1))
    gateway = {"COMET_ALLOW_HEADER_NAME": "X-Gate", "COMET_ALLOW_HEADER_VALUE": "gate-secret"}
    assert place.waypost("upload", *arguments, variables=gateway).stderr == ""
    assert comet[KEY].files()["step-1/weights"] == weights
    assert sorted(size for size, _ in storage.parts.values()) == [
        MEBIBYTE,
        5 * MEBIBYTE,
        5 * MEBIBYTE,
    ]
    assert len(comet.requests_to("asset/upload")) == 1
    assert all(request.headers["X-Gate"] == "gate-secret" for request in comet.requests)
    for request in storage.requests:
        assert set(request.headers) == {
            "Host",
            "User-Agent",
            "Accept",
            "Accept-Encoding",
            "Content-Length",
        }


@pytest.mark.parametrize("status", [401, 403])
def test_where_s3_is_barred_the_file_goes_through_comet(place, comet, storage, weights, status):
    storage.fail("", *[Fault(status=status)] * 9)
    assert "goes through Comet" in place.waypost("upload").stderr
    assert comet[KEY].files()["step-1/weights"] == weights
    assert comet.requests_to("upload-complete")[0].fields["succeed"] is False


def test_a_damaged_large_file_does_not_leave(place, comet, storage, weights):
    flip_bit(next(place.store.glob("*/checkpoints/*/weights")), len(weights) - 1)
    assert "is damaged" in place.waypost("upload", status=1).stderr
    assert (list(comet[KEY].files()), storage.requests) == (["step-1/state"], [])
