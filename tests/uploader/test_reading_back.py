"""`pull` gives back what was sent, and `--verify` passes when all is there."""

import shutil

import pytest

from rigs.archives import metric, upload, write_archive
from rigs.place import KEY
from rigs.stand_in import LOST_REPLY, Fault


@pytest.mark.parametrize("has_get_all", [False, True])
def test_a_series_keeps_its_name_and_context(place, comet, has_get_all):
    names = [("loss", "train"), ("train_loss", "train"), ("train_loss", ""), ("a", "my_set")]
    world = {"MASTER_ADDR": "node", "MASTER_PORT": 1, "WORLD_SIZE": 2}
    for rank in range(2):
        run = place.start({**world, "RANK": rank}, online=False)
        for value, (name, context) in enumerate(names):
            run.log({name: value}, step=1, context=context)
        run.end()
    if not has_get_all:
        comet.fail("metrics/get-all", *[Fault(status=404)] * 9)
    place.waypost("upload")
    before = [{**one, "attempt": 1} for one in place.points()]
    assert "nothing to pull" in place.waypost("pull", KEY).stdout
    assert place.waypost("upload", "--verify").stdout.count(": equal") == 8
    shutil.rmtree(place.store)
    place.waypost("pull", KEY)
    assert place.points() == before


def test_many_short_series_take_one_read(place, comet):
    place.start(online=False).log({f"m{index}": 1 for index in range(50)}, step=1).end()
    place.waypost("upload")
    assert "50 all there" in place.waypost("upload", "--verify").stdout
    assert "pulled 50 points" in place.waypost("pull", KEY, "--store", "far").stdout
    assert (len(comet.requests_to("get-all")), comet.requests_to("get-metric")) == (2, [])
    del comet[KEY].arrivals[7]
    assert "49 all there, 1 sent and now there" in place.waypost("upload", "--verify").stdout
    read = {one.fields["metricName"] for one in comet.requests_to("get-metric")}
    assert (len(read), len(comet[KEY].points)) == (1, 50)


def test_a_first_upload_that_verifies_calls_nothing_missing(place, comet):
    place.start(online=False).steps(1, 10).checkpoint(10).end()
    said = place.waypost("upload", "--verify").stdout
    assert (said.count(": equal"), "missing" in said) == (2, False)


def test_histograms_are_found_in_their_joined_asset_and_sent_once(place, comet):
    places = [(name, step) for name in ("w", "b") for step in range(3)]
    messages = [
        upload(f"{name}{step}", name, type="histogram3d", step=step) for name, step in places
    ]
    members = {f"{name}{step}": "{}" for name, step in places}
    place.waypost("import", write_archive(place.folder / "1.zip", messages, members))
    copy = shutil.copytree(place.store, place.folder / "copy")
    comet.fail("asset/upload", *[LOST_REPLY] * 4, Fault(status=403))
    place.waypost("upload", status=1)
    comet.requests.clear()
    place.waypost("upload", "--store", copy)
    assert (len(comet.requests_to("asset/upload")), len(comet[KEY].assets)) == (1, 6)
    for store in (copy, place.store):
        assert "6 all there\n" in place.waypost("upload", "--verify", "--store", store).stdout
    comet.fail("get-asset", *[Fault(status=403)] * 2)
    assert "6 unverifiable" in place.waypost("upload", "--verify").stdout
    assert len(comet.requests_to("asset/upload")) == 1


def test_the_newest_model_without_a_step_is_pulled_and_the_others_are_named(place, comet):
    for index, model in enumerate(["z", "a", "a"]):
        messages = [metric(1), upload(str(index), "w", type="model-element", groupingName=model)]
        members = {str(index): ["first", "a long second", "third"][index]}
        place.waypost("upload", write_archive(place.folder / f"{index}.zip", messages, members))
    said = place.waypost("pull", KEY).stderr
    assert ("'a' has no step" in said, "leaves 'z' on Comet" in said) == (True, True)
    assert [one.read_text() for one in place.store.rglob("w")] == ["third"]


def test_the_list_of_files_may_be_slow_and_long(place, comet):
    place.start(online=False).steps(1, 3).checkpoint(3).end()
    place.waypost("upload")
    (asset,) = comet[KEY].assets.values()
    link = {**asset, "groupingName": None, "isRemote": "True", "metadata": {"a": "x" * (65 << 20)}}
    comet[KEY].assets["link"] = link
    comet.fail("asset/list", Fault(stores=1, status=200, delay=2.5))
    hurried = {"COMET_TIMEOUT_HTTP": 1, "COMET_TIMEOUT_API": 1}
    assert "from step 3" in place.waypost("pull", KEY, "--store", "far", variables=hurried).stdout
    assert len(comet.requests_to("asset/list")) == 1


def test_reads_have_a_timeout_of_their_own(place, comet):
    place.start(online=False).end()
    place.waypost("upload")
    comet.fail("experiment/tags", Fault(stores=1, status=200, delay=3))
    place.waypost("pull", KEY, variables={"COMET_TIMEOUT_HTTP": 0.5, "COMET_TIMEOUT_API": 60})
    assert len(comet.requests_to("experiment/tags")) == 1
