"""A file that Comet refuses as immutable counts as delivered only if Comet lists it."""

import pytest

from rigs.place import KEY
from rigs.stand_in import LOST_REPLY, Fault, Storage


def log_versions(place, *versions):
    run = place.start(online=False)
    for version in versions:
        (place.folder / "preds.json").write_bytes(version)
        run.do("file", path="preds.json")
    run.end()


@pytest.mark.parametrize("in_parts", [False, True])
def test_each_version_of_a_name_arrives_under_a_name_of_its_own(place, comet, in_parts):
    comet.model.refuses_equal_names = True
    versions = [digit * 300_000 for digit in (b"1", b"2", b"3")]
    log_versions(place, *versions)
    with Storage() as storage:
        comet.model.storage = storage if in_parts else None
        result = place.waypost("upload", variables={"COMET_S3_MULTIPART_SIZE_THRESHOLD": 1000})
    files = comet[KEY].files()
    assert (sorted(files.values()), bool(storage.parts)) == (versions, in_parts)
    for name in files.keys() - {"preds.json"}:
        assert name.endswith(".json")
        assert f"another file named 'preds.json', so this one went as '{name}'" in result.stderr
    assert place.waypost("upload", "--verify").stdout.count(": equal") == 3


def test_a_checkpoint_that_is_saved_again_at_its_step_can_be_pulled(place, comet):
    comet.model.refuses_equal_names = True
    for weights in ("old", "new"):
        (place.folder / "weights").write_text(weights)
        place.start(online=False).checkpoint(5, copy="weights").end()
        place.waypost("upload")
    place.waypost("pull", KEY, "--store", "far")
    assert [one.read_text() for one in (place.folder / "far").rglob("weights")] == ["new"]


@pytest.mark.parametrize("refuses_equal_names", [False, True])
def test_a_file_whose_reply_was_lost_is_not_sent_again(place, comet, refuses_equal_names):
    comet.model.refuses_equal_names = refuses_equal_names
    log_versions(place, b"1")
    comet.fail("asset/upload", LOST_REPLY)
    assert place.waypost("upload").stderr == ""
    assert comet[KEY].files() == {"preds.json": b"1"}


def test_a_file_that_is_listed_with_another_size_goes_again(place, comet):
    log_versions(place, b"whole")

    def cut_first_try_short(request):
        if not request.route.endswith("asset/upload") or comet[KEY].assets:
            return None
        request.fields["file"] = b"who"
        return LOST_REPLY

    comet.choose_fault = cut_first_try_short
    place.waypost("upload")
    assert [asset["bytes"] for asset in comet[KEY].assets.values()] == [b"who", b"whole"]


def test_a_refusal_that_the_list_cannot_confirm_is_a_failure(place, comet):
    log_versions(place, b"1")
    lost = [LOST_REPLY]

    def choose(request):
        if request.route.endswith("asset/list"):
            return Fault(status=403)
        return lost.pop() if lost and request.route.endswith("asset/upload") else None

    comet.choose_fault = choose
    assert "did not take the file 'preds.json'" in place.waypost("upload", status=1).stderr
    comet.heal()
    place.waypost("upload")
    assert len(comet[KEY].assets) == 1
