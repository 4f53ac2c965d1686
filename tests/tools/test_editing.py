"""`waypost edit`, and choosing experiments with `--where`."""

import json
import shutil

import pytest

from rigs.faulty_disk import FaultyDisk
from rigs.place import KEY, OTHER_KEY


def labels(place, *arguments):
    shown = place.show(*arguments)
    return tuple(shown[field] for field in ("name", "tags", "note", "project", "archived"))


def names(place, *arguments):
    return [one["name"] for one in json.loads(place.waypost("ls", "--json", *arguments).stdout)]


def test_an_edit_changes_the_labels_and_nothing_else(place):
    place.start(name="old", tags=["papre"], project="a").params({"lr": 1}).steps(1, 3).end()
    before = place.show()
    edit = ["edit", "old", "--name", "new", "--tag", "paper", "--untag", "papre", "--project", "b"]
    assert "would be named 'new'" in place.waypost(*edit, "--dry-run").stdout
    assert place.show() == before
    place.waypost(*edit, "--note", "two\nlines")
    assert labels(place) == ("new", ["paper"], "two\nlines", "b", False)
    after = place.show()
    for field in ("state", "attempts", "last_seen", "params", "metrics"):
        assert after[field] == before[field]
    assert "unchanged" in place.waypost("edit", "new", "--tag", "paper").stdout
    assert "edit --name" in place.waypost("rename", "a", "b", status=2).stderr


def test_a_requeue_does_not_undo_an_edit_and_a_new_name_does(place):
    run = place.start(name="old", tags=["papre"]).steps(1, 3)
    place.waypost("edit", KEY, "--name", "new", "--untag", "papre")
    assert place.show()["state"] == "running"
    run.checkpoint(3).kill()
    run = place.start(name="old", tags=["papre"])
    assert run.resume() == 3
    run.steps(4, 5).end()
    assert labels(place)[:2] == ("new", [])
    shown = place.show()
    assert [(one["attempt"], one["launch"]) for one in shown["attempts"]] == [(1, 1), (2, 2)]
    place.waypost("log", "--key", KEY, "--name", "newest")
    assert labels(place)[0] == "newest"


def test_edits_of_two_stores_merge_alike_in_either_order(place):
    place.start(name="old").steps(1, 3).end()
    shutil.copytree(place.store, place.folder / "other")
    place.waypost("edit", KEY, "--name", "first", "--tag", "a")
    place.waypost("edit", KEY, "--name", "second", "--archive")
    place.waypost("edit", KEY, "--name", "late", "--tag", "b", "--store", "other")
    place.waypost("bundle", "-o", "ours")
    place.waypost("bundle", "-o", "theirs", "--store", "other")
    place.waypost("import", "theirs")
    place.waypost("import", "ours", "--store", "other")
    place.waypost("gc")
    assert labels(place) == labels(place, "--store", "other")
    assert labels(place) == ("second", ["a", "b"], None, None, True)


def test_an_edit_is_whole_or_absent_wherever_the_disk_fails(place):
    place.start(name="old").steps(1, 3).end()
    for call in range(1, 100):
        disk = FaultyDisk(place.folder / f"call{call}")
        shutil.copytree(place.store, disk.store)
        variables = disk.variables(call=call, error=28, lasting=True)
        edit = ["edit", KEY, "--name", "new", "--tag", "a"]
        result = place.waypost(*edit, variables=variables, status=None)
        found = labels(place, "--store", disk.store)[:2]
        assert found == ("new", ["a"]) or (found == ("old", []) and result.returncode == 1)
        if not disk.has_fired:
            break
    assert 2 < call < 99


def test_edits_reach_comet(place, comet):
    place.start(name="old", tags=["x"], project="a", online=False).steps(1, 3).end()
    place.waypost("edit", KEY, "--project", "b")
    for edit, tags in (("--tag", {"x"}), ("--untag", set()), ("--tag", {"x"}), ("--untag", set())):
        place.waypost("edit", KEY, edit, "x")
        place.waypost("upload")
        assert comet[KEY].tags == tags
    moved = place.waypost(
        "edit", KEY, "--name", "new", "--note", "n", "--archive", "--project", "c"
    )
    assert "move it on the server's page" in moved.stderr
    assert names(place, "--unsent", "--archived") == ["new"]
    place.waypost("upload", "--verify")
    wanted = {"Name": "new", "Note": "n", "waypost_archived": "true", "waypost_project": "c"}
    assert {name: str(comet[KEY].others[name]).lower() for name in wanted} == wanted
    assert comet[KEY].project == "b"
    assert names(place, "--unsent", "--archived") == []


def test_a_secret_or_a_users_name_in_a_note_does_not_leave(place):
    place.variables.update(USER="adalovelace", COMET_API_KEY="k3y-0f-twenty-characters")
    place.start(online=False).steps(1, 3).end()
    place.waypost("edit", KEY, "--note", "adalovelace used k3y-0f-twenty-characters")
    assert "k3y-0f" not in labels(place)[2]
    place.waypost("bundle", "--anonymize", "-o", "out")
    place.waypost("import", "out", "--store", "other")
    note = labels(place, "--store", "other")[2]
    assert "used" in note
    assert "adalovelace" not in note


@pytest.fixture
def sweep(place):
    for name, lr, tags, state in (
        ("g low", 0.001, ["sweep", "best"], "finished"),
        ("g high", 0.1, ["sweep"], "finished"),
        ("it's blown", 0.005, ["sweep"], "failed"),
        ("other", 0.001, [], "finished"),
    ):
        run = place.driver().start(name=name, tags=tags).params({"lr": lr})
        run.steps(1, 3).end(state=state)


FILTERS = {
    "state=finished lr<0.01 tag=sweep": ["g low"],
    " state = finished,failed   lr >= 5e-3 ": ["g high", "it's blown"],
    "tag=sweep tag!=best": ["g high", "it's blown"],
    'name="g *" min:loss<9': ["g low", "g high"],
    "name=it's*": ["it's blown"],
    "health!=ok": [],
    "size>100 unsent=all lr=0.1,0.005": ["g high", "it's blown"],
}


@pytest.mark.usefixtures("sweep")
def test_one_filter_chooses_alike_everywhere(place):
    for where, wanted in FILTERS.items():
        assert names(place, "--where", where) == wanted
        measured = place.waypost("du", "--json", "--where", where, status=0 if wanted else 1).stdout
        found = json.loads(measured)["experiments"] if wanted else []
        assert sorted(one["name"] for one in found) == sorted(wanted)
    script = f"""
        import waypost
        for where, wanted in {FILTERS!r}.items():
            assert [one.name for one in waypost.experiments(where=where)] == wanted
        assert len(waypost.experiments(tags=["sweep"])) == 3
        assert set(waypost.frame(where="tag=best").experiment) == {{"g low"}}
        assert len(waypost.edit(where="state=failed", archive=True, note="bad")) == 1
        assert len(waypost.experiments()) == 3
        assert [one.note for one in waypost.experiments(where="archived=true")] == ["bad"]
        try: waypost.experiments(where="lrr<1")
        except waypost.InvalidError as error: print(error)
        """
    assert "'lr'" in place.python(script).stdout
    assert names(place, "--tag", "sweep") == ["g low", "g high"]
    assert len(names(place, "--archived")) == 4
    for chosen in (
        ["--tag", "sweep", "loss"],
        ["g*"],
        ["g low", "g high", "other", "--tag", "sweep"],
    ):
        drawn = json.loads(place.waypost("plot", *chosen, "--json").stdout)
        assert len({one["key"] for one in drawn}) == 2
    assert (
        json.loads(place.waypost("show", "--json", "--where", "tag=best").stdout)["name"] == "g low"
    )
    place.waypost("bundle", "--where", "tag=best", "-o", "out")
    place.waypost("import", "out", "--store", "second")
    assert names(place, "--store", "second") == ["g low"]


@pytest.mark.usefixtures("sweep")
def test_a_filter_that_chooses_nothing_never_means_everything(place):
    for where, status, words in (
        ("lr>9", 1, "no experiment meets"),
        ("", 2, "is empty"),
        ("sweep", 2, "is no condition"),
        ("state=finished and lr<1", 2, "is no condition"),
        ("tag=", 2, "is no condition"),
        ("state=done", 2, "finished"),
        ("lrr!=1", 2, "'lr'"),
        ("name='a", 2, "closing quote"),
    ):
        result = place.waypost("gc", "--delete", "--force", "--where", where, status=status)
        assert words in result.stderr
    place.waypost("gc", "--delete", "--force", "g*", status=1)
    place.waypost("edit", "--archive", status=2)
    place.waypost("edit", "g*", "--name", "same", status=2)
    place.waypost("show", "--tag", "sweep", status=2)
    assert len(names(place)) == 4
    place.waypost("gc", "--delete", "--force", "--where", "state=failed")
    assert len(names(place)) == 3


def test_a_parameter_keeps_the_name_of_a_new_column(place):
    place.start(name="a").params({"size": 7}).end()
    place.start(key=OTHER_KEY, name="b").end()
    listed = json.loads(place.waypost("ls", "--json", "--columns", "size,run:size").stdout)
    assert [one["columns"]["size"] for one in listed] == [7, None]
    assert all(one["columns"]["run:size"] > 1000 for one in listed)
