"""Bringing an experiment from Comet into a store on the far side of the gap."""

import math
import shutil
import threading

import pytest

from rigs.place import KEY, OTHER_KEY, steps, wait_until
from rigs.stand_in import Fault, Storage

PARAMETERS = {"lr": 0.001, "amp": True, "betas": [0.9, 0.99], "model": {"kind": "gpt", "layers": 4}}


@pytest.fixture
def uploaded(place, comet):
    """On Comet, and no longer in the store."""
    (place.folder / "config.yaml").write_text("lr: 0.001\n")
    run = place.start(online=False, name="first", project="lm", tags=["a"]).params(PARAMETERS)
    run.do("file", path="config.yaml")
    run.steps(1, 100).checkpoint(100, score=0.5).steps(101, 110).describe("phase", "warm", step=1)
    run.log({"accuracy": math.inf}, step=5, epoch=0.5, context="test").end()
    place.waypost("upload")
    before = place.points(), place.show()
    shutil.move(place.store, place.folder / "first")
    comet.requests.clear()
    return before


def test_training_resumes_from_what_was_pulled_and_sends_only_its_own(place, comet, uploaded):
    assert "training resumes from step 100" in place.waypost("pull", KEY).stdout
    assert place.points() == uploaded[0]
    for part in ("name", "project", "tags", "params", "state", "files"):
        assert place.show()[part] == uploaded[1][part]
    place.waypost("doctor")
    assert "nothing to pull" in place.waypost("pull", KEY).stdout
    assert "nothing to send" in place.waypost("upload").stdout

    run = place.start(online=False, mode="get")
    assert run.do("resume") == {"step": 100, "content": "100", "shards": 1}
    run.steps(101, 120).checkpoint(120).end()
    comet.requests.clear()
    assert (
        "missing" not in place.waypost("upload").stdout + place.waypost("upload", "--verify").stdout
    )
    assert (comet.points_sent(), comet[KEY].steps()) == (10, steps(1, 120))

    # And back to where it began.
    first = ("--store", place.folder / "first")
    assert "pulled 10 points and 1 file" in place.waypost("pull", "first", *first).stdout
    assert [one["step"] for one in place.points(*first) if one["name"] == "loss"] == steps(1, 120)
    assert place.start(online=False, store=place.folder / "first").resume() == 120
    assert comet.points_sent() == 10


def test_the_ranks_of_a_sharded_checkpoint_get_their_own(place, comet):
    world = {"MASTER_ADDR": "node", "MASTER_PORT": 1, "WORLD_SIZE": 2}
    for rank in range(2):
        run = place.start({**world, "RANK": rank}, online=False).steps(1, 3)
        run.checkpoint(3, shards=2, content=f"of {rank}").end()
    place.waypost("upload")
    before = [(one["name"], one["rank"], one["step"]) for one in place.points()]
    shutil.rmtree(place.store)
    place.waypost("pull", KEY)
    assert [(one["name"], one["rank"], one["step"]) for one in place.points()] == before
    for rank in range(2):
        assert (
            place.start({**world, "RANK": rank}, online=False).do("resume")["content"]
            == f"of {rank}"
        )


def test_a_checkpoint_whose_upload_broke_off_is_passed_over(place, comet):
    (place.folder / "weights").write_bytes(b"")
    place.start(online=False).checkpoint(1, copy="weights").checkpoint(2, copy="weights").end()
    comet.choose_fault = lambda request: (
        Fault(status=403) if request.fields.get("fileName") == "step-2/weights" else None
    )
    place.waypost("upload", "--checkpoints", "all", status=1)
    shutil.rmtree(place.store)
    assert "has 1 of its 2 files" in place.waypost("pull", KEY).stderr
    assert place.start(online=False).resume() == 1


def test_a_redirect_is_followed_without_the_key(place, comet, uploaded):
    with Storage() as storage:
        storage.objects["/state"] = b"100"
        comet.fail("get-asset", Fault(status=301, headers=(("Location", storage.root + "/state"),)))
        place.waypost("pull", KEY)
        assert ["Authorization" in request.headers for request in storage.requests] == [False]


def checkpoint_asset(comet):
    return next(one for one in comet[KEY].assets.values() if one["groupingName"])


@pytest.mark.parametrize("path", ["../../../escaped", "/tmp/escaped", ""])
def test_a_path_from_the_server_leads_nowhere(place, comet, uploaded, path):
    checkpoint_asset(comet)["metadata"]["waypost"]["path"] = path
    assert "outside" in place.waypost("pull", KEY, status=1).stderr
    assert (place.keys(), list(place.folder.rglob("escaped"))) == ([], [])


def test_a_file_that_comes_damaged_leaves_the_store_as_it_was(place, comet, uploaded):
    checkpoint_asset(comet)["bytes"] = b"101"
    assert "damaged" in place.waypost("pull", KEY, status=1).stderr
    assert [path.name for path in place.store.iterdir()] == [".gitignore"]


def test_an_unknown_key_creates_no_store(place, comet):
    assert "has no experiment" in place.waypost("pull", OTHER_KEY, status=1).stderr
    assert not place.store.exists()


def test_the_same_banner_after_a_pull_is_new_output(place, comet):
    banner = "the same banner at every start, and long enough to be found again by its text\n"
    for _ in range(2):
        place.start(online=False).describe("stdout", banner).end()
        place.waypost("upload")
        shutil.rmtree(place.store)
        place.waypost("pull", KEY)
    assert comet[KEY].output == 2 * banner


def test_what_is_logged_here_during_a_pull_is_still_due(place, comet, uploaded):
    run = place.start(online=False, role="evaluator")
    gate = threading.Event()
    comet.fail("get-asset", Fault(stores=1, status=200, gate=gate))
    puller = place.spawn(["waypost", "pull", KEY])
    wait_until(lambda: comet.requests_to("get-asset"))
    run.params({"late": 1}).end()
    gate.set()
    assert puller.wait() == 0
    place.waypost("upload")
    assert "late" in comet[KEY].parameters


def test_a_run_that_was_pulled_as_it_went_is_not_ended_from_here(place, comet):
    place.start(online=False, store="cluster").log({"no step": 1})
    place.waypost("upload", "--store", "cluster")
    place.waypost("pull", KEY)
    place.waypost("log", "--key", KEY, "score=1")
    place.waypost("upload", "--verify")
    assert set(comet[KEY].alive_reports) == {True}

    # Nor does its copy hide from reading back that the original has been sent.
    shutil.rmtree(place.folder / "cluster" / KEY / "uploads")
    place.waypost("bundle", "--store", "cluster", "-o", "out")
    place.waypost("import", "out")
    place.waypost("upload")
    assert comet[KEY].steps("no step") == [None]


def test_a_doubt_travels_by_upload_pull_bundle_and_archive_until_it_is_settled(place, comet):
    place.start(online=False).steps(1, 5).end(state="unknown", reason="cut short?")
    place.waypost("bundle", "-o", "run.bundle")
    place.waypost("export", KEY, "--format", "comet", "-o", "run.zip")
    place.waypost("upload")
    held = comet[KEY]
    assert held.crash == {"error": "cut short?", "hasCrashed": False}
    assert (held.others["waypost_state"], held.alive_reports[-1]) == ("unknown", False)
    for command in (["import", "run.bundle"], ["import", "run.zip"], ["pull", KEY]):
        shutil.rmtree(place.store)
        place.waypost(*command)
        assert place.show()["state"] == "unknown"
    place.start(online=False).steps(6, 9).end()
    place.waypost("upload")
    assert (held.others["waypost_state"], held.crash["error"]) == ("finished", None)
