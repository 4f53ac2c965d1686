"""Comet's own offline archives, in and out."""

import json
import zipfile

import pytest

from rigs.archives import START, message, metric, upload, write_archive, write_every_kind
from rigs.place import KEY, OTHER_KEY, files_in, flip_bit, steps

TEN = [metric(step) for step in steps(1, 10)]


def test_an_import_is_an_experiment_like_any_other_and_is_safe_to_repeat(place):
    archive = write_every_kind(place.folder / "any name")
    assert place.waypost("import", archive).stderr == ""
    before = files_in(place.store)
    place.waypost("import", archive)
    assert files_in(place.store) == before
    shown = place.show()
    assert (shown["name"], shown["project"], shown["state"], shown["tags"]) == (
        "every kind",
        "demo",
        "finished",
        ["x", "y"],
    )
    assert shown["params"] == {
        "lr": 0.2,
        "train_lr": 0.5,
        "net.depth": 2,
        "layers": [8, 4],
        "old": "yes",
    }
    values = {one["name"]: one["value"] for one in place.points()}
    assert (values["nan"], values["text"], values["no step"], values["old"]) == (
        "NaN",
        "Text",
        2.5,
        1.5,
    )
    assert place.waypost("export", KEY, "--file", "notes.txt").stdout == "notes"
    place.waypost("doctor")
    run = place.start(online=False)
    assert (run.resume(), "training starts over" in run.stderr) == (None, True)


def test_a_resumed_archive_joins_its_first_in_either_order(place, comet):
    own = {"user_provided_experiment_key": True, "comet_start_sourced": True}
    first = write_archive(place.folder / "1.zip", TEN, resume_strategy="create", **own)
    later = {"start_time": START + 200_000, "stop_time": START + 300_000}
    second = write_archive(
        place.folder / "2.zip", [metric(11)], resume_strategy="get", **own, **later
    )
    assert "mode get" in place.waypost("upload", second, status=1).stderr
    place.waypost("import", second, first)
    assert place.waypost("show", KEY).stderr == ""
    assert [one["attempt"] for one in place.show()["attempts"]] == [1, 2]
    for source in ([], [second, first]):
        place.waypost("upload", *source)
        assert comet[KEY].steps() == steps(1, 11)


def test_an_upload_that_the_sdk_broke_off_is_carried_on(place, comet):
    own = {"resume_strategy": "create", "user_provided_experiment_key": True}
    archive = write_archive(place.folder / "1.zip", TEN, **own)
    place.waypost("upload", archive, variables={"HOME": place.folder / "elsewhere"})
    del comet[KEY].others["waypost_ledger"], comet[KEY].arrivals[4:]
    assert "--join" in place.waypost("upload", archive, status=1).stderr
    place.waypost("upload", archive, "--join")
    assert comet[KEY].steps() == steps(1, 10)


def test_a_torn_last_line_is_named_and_is_no_failure(place, comet):
    archive = write_archive(place.folder / "1.zip", TEN, ending=json.dumps(metric(11))[:40])
    assert "last line is incomplete" in place.waypost("upload", archive).stderr
    assert comet[KEY].steps() == steps(1, 10)


@pytest.mark.parametrize("command", ["upload", "import"])
def test_the_empty_zip_of_a_killed_run_holds_up_no_other(place, comet, command):
    zipfile.ZipFile(place.folder / "empty.zip", "w").close()
    write_archive(place.folder / "full.zip", TEN)
    for names in (["empty.zip", "full.zip"], ["."]):
        result = place.waypost(command, *names, status=1)
        assert len(result.stderr.splitlines()) == 1
        assert "empty.zip is empty" in result.stderr
        assert "killed" in result.stderr
    assert len(comet[KEY].points if command == "upload" else place.points()) == 10


BAD_MESSAGES = {
    "not JSON": "{oops",
    "cannot deliver": message("register_model", model_name="m"),
    "malformed": message("metric_msg", metric=7),
    "nested deeper": "[" * 100_000,
    "limit of 16 MiB": json.dumps(message("graph", graph="x" * 17_000_000)),
    "metric name": metric(1, name=""),
    "not in the archive": upload("../../../etc/passwd", "passwd"),
}


@pytest.mark.parametrize("cause", BAD_MESSAGES)
def test_a_bad_message_is_named_and_costs_no_other(place, comet, cause):
    archive = write_archive(place.folder / "1.zip", [*TEN[:5], BAD_MESSAGES[cause], *TEN[5:]])
    said = place.waypost("upload", archive, status=1).stderr
    assert "line 6" in said
    assert cause in said
    assert (comet[KEY].steps(), comet[KEY].assets) == (steps(1, 10), {})


def test_names_in_an_archive_are_never_paths(place):
    messages = [upload("../escaped", "../../escaped")]
    place.waypost(
        "import", write_archive(place.folder / "1.zip", messages, {"../escaped": "x" * 300_000})
    )
    bad_key = write_archive(place.folder / "2.zip", TEN, offline_id="../" + KEY)
    assert "a key is" in place.waypost("import", bad_key, status=1).stderr
    assert (place.keys(), list(place.folder.parent.glob("**/escaped"))) == ([KEY], [])


def test_an_archive_that_is_cut_off_altered_or_a_bomb_is_refused_whole(place, comet):
    cut = write_archive(place.folder / "cut.zip", TEN)
    cut.write_bytes(cut.read_bytes()[:-30])
    altered = write_archive(place.folder / "altered.zip", TEN)
    flip_bit(altered, altered.read_bytes().index(b'"step": 7') + 8)
    bomb = write_archive(
        place.folder / "bomb.zip", TEN, {"a": bytes(300 << 20)}, compression=zipfile.ZIP_DEFLATED
    )
    for archive, cause in ((cut, "cut off"), (altered, "damaged"), (bomb, "limits")):
        assert cause in place.waypost("upload", archive, status=1).stderr
    assert comet.requests == []


def test_an_archive_that_was_unpacked_and_zipped_again_is_the_same_attempt(place):
    first = write_archive(place.folder / "1.zip", [*TEN, upload("a", "notes")], {"a": "notes"})
    with (
        zipfile.ZipFile(first) as old,
        zipfile.ZipFile(place.folder / "2.zip", "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            new.writestr(f"run/{name}", old.read(name))
    assert "already" in place.waypost("import", first, "2.zip").stdout


def test_a_crash_and_a_fractional_step_are_told(place, comet):
    crash = {"customer_error_reported": True, "customer_error_message": "boom"}
    archive = write_archive(place.folder / "1.zip", [metric(1.5)], offline_id=OTHER_KEY, **crash)
    assert "not a whole number" in place.waypost("upload", archive).stderr
    assert (comet[OTHER_KEY].steps(), comet[OTHER_KEY].crash) == (
        [1],
        {"error": "boom", "hasCrashed": True},
    )


def test_an_export_of_what_was_uploaded_adds_nothing(place, comet):
    place.start(online=False).params({"a": {"b": 1}}).steps(1, 100).checkpoint(100).end()
    place.waypost("upload")
    place.waypost("export", KEY, "--format", "comet", "-o", "out")
    place.waypost("upload", "out")
    assert (comet[KEY].steps(), len(comet[KEY].assets)) == (steps(1, 100), 1)


def test_archives_that_logged_the_same_steps_side_by_side_are_told_of(place, comet):
    archives = [
        write_archive(place.folder / f"{rank}.zip", TEN, start_time=START + rank)
        for rank in range(2)
    ]
    said = place.waypost("upload", *archives).stderr
    assert "10 points of an earlier one will not be sent" in said
    assert "a fork" in said
