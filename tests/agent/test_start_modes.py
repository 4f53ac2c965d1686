"""Every cell of the table of start modes."""

import re

import pytest

from rigs.comet_model import Experiment
from rigs.place import KEY, OTHER_KEY, RefusedError


@pytest.mark.parametrize("mode", ["get_or_create", "create"])
def test_no_key_makes_a_new_random_one(place, mode):
    keys = {place.start(key="", mode=mode).end().key for _ in range(2)}
    assert len(keys) == 2
    assert all(re.fullmatch("[0-9a-f]{32}", key) for key in keys)


def test_get_needs_a_key(place):
    with pytest.raises(RefusedError, match="needs a key"):
        place.start(key="", mode="get")
    assert not place.store.exists()


@pytest.mark.parametrize("mode", ["get_or_create", "get"])
def test_a_key_in_the_store_is_resumed(place, mode):
    assert not place.start().steps(1, 1).end().started["resumed"]
    assert place.start(mode=mode).steps(2, 2).end().started["resumed"]
    assert place.read()["steps"] == [1, 2]


def test_create_refuses_a_key_in_the_store(place):
    place.start(mode="create").end()
    with pytest.raises(RefusedError, match="get_or_create"):
        place.start(mode="create")


def test_get_or_create_joins_comets_experiment_at_upload(place, comet):
    comet.model.experiments[KEY] = Experiment(project="theirs")
    place.start(online=False).steps(1, 3).end()
    place.waypost("upload")
    assert (comet[KEY].project, comet[KEY].steps()) == ("theirs", [1, 2, 3])
    assert comet[KEY].times[0] is None


def test_create_is_refused_at_upload_if_the_key_is_someone_elses(place, comet):
    comet.model.experiments[KEY] = Experiment()
    place.start(mode="create", online=False).steps(1, 3).end()
    for _ in range(2):
        assert "another experiment on Comet has its key" in place.waypost("upload", status=1).stderr
    (place.store / KEY).rename(place.store / OTHER_KEY)
    place.waypost("upload")
    assert (comet[KEY], comet[OTHER_KEY].steps()) == (Experiment(), [1, 2, 3])


def test_get_looks_for_a_new_key_on_comet(place, comet):
    with pytest.raises(RefusedError, match="Comet does not have it either"):
        place.start(mode="get")
    assert not place.store.exists()
    comet.model.experiments[KEY] = Experiment()
    place.start(mode="get").steps(1, 3).end()
    assert comet[KEY].steps() == [1, 2, 3]


def test_get_of_a_new_key_names_the_store_when_comet_cannot_be_asked(place, no_network):
    cases = [
        ({}, True, "without an API key"),
        (no_network, False, "offline"),
        (no_network, True, "no network"),
    ]
    for variables, online, reason in cases:
        with pytest.raises(RefusedError, match=f"{re.escape(str(place.store))}.*{reason}"):
            place.start(variables, mode="get", online=online)


@pytest.mark.parametrize(
    ("variables", "options"), [({}, {"remote": True}), ({"WAYPOST_REMOTE": 1}, {})]
)
def test_remote_puts_the_check_off_until_upload(place, comet, variables, options):
    place.start(variables, mode="get", online=False, **options).steps(1, 3).end()
    assert comet.requests == []
    assert "started with mode get" in place.waypost("upload", status=1).stderr
    assert comet.model.experiments == {}
    comet.model.experiments[KEY] = Experiment()
    place.waypost("upload")
    assert comet[KEY].steps() == [1, 2, 3]


@pytest.mark.parametrize("key", ["short", "a" * 51, "../" + "a" * 32, "é" * 32])
def test_a_malformed_key_is_refused(place, key):
    with pytest.raises(RefusedError, match="32 to 50 letters and digits"):
        place.start(key=key)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_comets_settings_fill_in_what_the_code_leaves_open(place, encoding):
    config = "[comet]\r\nproject_name =\xa0café\r\n[comet_start]\r\nexperiment_tags = a, b\r\n"
    (place.home / ".comet.config").write_bytes(config.encode(encoding))
    (place.folder / ".env").write_bytes(f'export COMET_EXPERIMENT_KEY="{KEY}"'.encode(encoding))
    variables = {"WAYPOST_STORE": None, "COMET_OFFLINE_DIRECTORY": place.store}
    place.start({**variables, "COMET_START_EXPERIMENT_NAME": "first"}, key="").end()
    shown = place.show()
    assert (shown["project"], shown["name"], shown["tags"]) == ("café", "first", ["a", "b"])
    with pytest.raises(RefusedError, match="is already in"):
        place.start({"COMET_START_MODE": "create"})
