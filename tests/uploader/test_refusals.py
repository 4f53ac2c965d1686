"""What a server will never take is reported once, stays here, and holds up nothing else."""

import json

import pytest

from rigs.archives import metric, upload, write_archive
from rigs.place import KEY, OTHER_KEY, steps
from rigs.stand_in import METRICS, Fault


def import_files(place, names, content="x", **parameters):
    """Makes an experiment with a point, and a file for each name."""
    messages = [upload(str(index), name, **parameters) for index, name in enumerate(names)]
    members = dict.fromkeys(map(str, range(len(names))), content)
    place.waypost("import", write_archive(place.folder / "1.zip", [metric(1), *messages], members))


def assert_kept_here(place, comet, what):
    comet.requests.clear()
    assert f"Comet will not take it: {what}" in place.waypost("upload").stderr
    assert comet.requests == []
    assert json.loads(place.waypost("ls", "--unsent", "--json").stdout) == []
    assert f"will not take it: {what}" in place.waypost("show", KEY).stdout
    assert "will not take" in place.waypost("gc", "--delete", KEY, status=1).stderr


@pytest.mark.parametrize("status", [400, 429])
def test_600_texts_hold_up_neither_the_checkpoint_nor_the_end(place, comet, status):
    comet.model.hard_limit_status = status
    import_files(place, ["text"] * 600, type="text-sample")
    place.start(online=False).checkpoint(1).end()
    place.start(key=OTHER_KEY, online=False).steps(1, 3).end()
    assert "so 100 may have to stay here" in place.waypost("upload", "--dry-run").stderr
    assert place.waypost("upload", status=1).stderr.count("code 7000012") == 1
    assert (len(comet[KEY].assets), comet[KEY].files()["step-1/state"]) == (501, b"1")
    assert (comet[KEY].alive_reports[-1], comet[OTHER_KEY].steps()) == (False, steps(1, 3))
    assert len(comet.requests_to("asset/upload")) <= 501 + 8
    assert_kept_here(place, comet, "100 files")
    assert "503 all there, 100 kept here" in place.waypost("upload", "--verify").stdout

    comet.model.hard_limits.clear()
    assert place.waypost("upload", "--verify").stderr == ""
    assert len(comet[KEY].assets) == 601


def test_the_checkpoint_goes_before_the_models_that_use_up_the_limit(place, comet):
    comet.model.hard_limits["model-element"] = (10, 7000014)
    messages = [upload(str(n), "w", type="model-element", groupingName=f"m{n}") for n in range(30)]
    members = dict.fromkeys(map(str, range(30)), "x")
    place.waypost("import", write_archive(place.folder / "1.zip", messages, members))
    place.start(online=False).checkpoint(1).end()
    place.waypost("upload", status=1)
    assert "step-1/state" in comet[KEY].files()
    assert_kept_here(place, comet, "21 files")


def test_a_video_over_the_servers_size_is_never_sent(place, comet):
    comet.model.handshake = {"uploadVideoMaxSizeMB": 1}
    import_files(place, ["long.mp4"], "x" * 1_100_000, type="video")
    assert "'long.mp4' is larger than Comet's limit" in place.waypost("upload", status=1).stderr
    assert comet.requests_to("asset/upload") == []
    assert_kept_here(place, comet, "1 file")


@pytest.mark.parametrize("kind", ["asset", "visualization"])
def test_long_names_are_cut_and_stay_distinct(place, comet, kind):
    limit = "assetNameMaxLength" if kind == "asset" else "imageNameMaxLength"
    comet.model.handshake = {limit: 30, "msg": "down on Friday\x1b[2J"}
    import_files(place, [f"{'é' * 40}{end}.png" for end in "ab"] + ["é" * 30], kind=kind)
    said = place.waypost("upload").stderr
    assert (said.count("is too long for Comet"), r"says: down on Friday\x1b" in said) == (2, True)
    assert sorted(name[-4:] for name in comet[KEY].files()) == [".png", ".png", "éééé"]
    assert "4 all there\n" in place.waypost("upload", "--verify").stdout


def record_unwelcome(place, comet):
    run = place.start(online=False).params({"good": 1, "bad": 2}).steps(1, 20).checkpoint(1)
    run.describe("stdout", "bad\n").describe("stdout", "good\n").end()
    comet.model.rejects = lambda one: (
        one.get("step") == 7 or "bad" in (one.get("parameterName"), one.get("output", "").strip())
    )
    comet.fail("asset/upload", *[Fault(status=413)] * 9)


def test_what_is_refused_twice_for_its_content_stays_here(place, comet):
    record_unwelcome(place, comet)
    kept = "1 point, 1 file (1 B), 1 piece of output and 1 detail"
    assert f"left to send: {kept}" in place.waypost("upload", status=1).stdout
    assert "did not take" not in place.waypost("upload").stderr
    assert_kept_here(place, comet, kept)
    assert "'loss': kept here" in place.waypost("upload", "--verify").stdout
    assert_kept_here(place, comet, kept)

    place.start(online=False).params({"bad": 3}).steps(21, 21).end()
    comet.model.rejects = lambda _: False
    comet.heal()
    place.waypost("upload")
    assert comet[KEY].parameters["bad"]["parameterValue"] == 3
    assert place.waypost("upload", "--verify").stderr == ""
    held = comet[KEY]
    assert (held.steps(), held.output, len(held.assets)) == (steps(1, 21), "good\nbad\n", 1)


def test_a_receipt_says_what_was_refused(place, comet):
    record_unwelcome(place, comet)
    place.waypost("bundle", "-o", "out")
    for status in (1, 0):
        place.waypost("upload", "out", "--receipt", "receipt", status=status)
    place.waypost("import", "receipt")
    assert json.loads(place.waypost("ls", "--unsent", "--json").stdout) == []


def test_a_refusal_that_is_not_about_the_content_is_never_final(place, comet):
    place.start(online=False).steps(1, 20).end()
    comet.fail(METRICS, *[Fault(status=403)] * 9)
    for _ in range(3):
        assert "left to send: 20 points" in place.waypost("upload", status=1).stdout
