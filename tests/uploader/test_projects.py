"""A run goes only to the project and workspace that its owner meant."""

import json
import shutil
import signal
import subprocess

import pytest

from rigs.archives import metric, write_archive
from rigs.place import KEY, OTHER_KEY, PATIENCE, steps, wait_until

LOOSE_KEY = "c" * 32
FIELDS = ["project", "workspace"]


def record_three(place, field="project"):
    place.start(online=False, **{field: "public"}).steps(1, 3).end()
    place.start(key=OTHER_KEY, online=False, **{field: "private"}).steps(1, 3).end()
    place.start(key=LOOSE_KEY, online=False).steps(1, 3).end()


def placed(comet, field="project"):
    return {key: getattr(held, field) for key, held in comet.experiments.items()}


@pytest.mark.parametrize("field", FIELDS)
@pytest.mark.parametrize("source", ["store", "bundle", "archives"])
def test_the_option_selects_its_own_runs_and_those_with_none(place, comet, source, field):
    record_three(place, field)
    files = {"store": [], "bundle": ["out"], "archives": ["0.zip", "1.zip", "2.zip"]}[source]
    place.waypost("bundle", "-o", "out")
    for number, key in enumerate((KEY, OTHER_KEY, LOOSE_KEY)):
        place.waypost("export", key, "--format", "comet", "-o", f"{number}.zip")
    for dry in (["--dry-run"], []):
        result = place.waypost("upload", *files, *dry, f"--{field}", "public")
        lines = [line for line in result.stdout.splitlines() if line[8:10] == ": "]
        assert sorted(line[:8] for line in lines if f"{field} 'public'" in line) == [
            KEY[:8],
            LOOSE_KEY[:8],
        ]
        assert OTHER_KEY[:8] not in result.stdout
        assert "left out 1 experiment" in result.stderr
    assert placed(comet, field) == {KEY: "public", LOOSE_KEY: "public"}

    result = place.waypost("upload", *files, f"--{field}", "private")
    assert placed(comet, field) == {KEY: "public", LOOSE_KEY: "public", OTHER_KEY: "private"}
    assert "up to date" not in result.stdout
    assert f"{LOOSE_KEY[:8]}: it is left out" in result.stderr


def test_a_watch_selects_among_runs_that_start_later_too(place, comet):
    place.store.mkdir()
    watcher = place.spawn(
        ["waypost", "upload", "--watch", "--project", "public"], stdout=subprocess.PIPE, text=True
    )
    record_three(place)
    place.start(key="d" * 32, online=False, project="private").steps(1, 3)
    wait_until(lambda: len(comet.experiments) >= 2)
    watcher.send_signal(signal.SIGINT)
    assert watcher.communicate(timeout=PATIENCE)[0].count("the project 'public'") == 2
    assert (watcher.returncode, placed(comet)) == (0, {KEY: "public", LOOSE_KEY: "public"})


def test_only_a_run_that_is_named_is_moved(place, comet):
    record_three(place)
    place.waypost("bundle", KEY, "-o", "out")
    place.waypost("upload", OTHER_KEY, "out", "--project", "third")
    assert placed(comet) == {OTHER_KEY: "third"}
    assert "nothing to send to the project 'third'" in place.waypost("upload", OTHER_KEY).stdout


def test_an_option_that_selects_nothing_is_an_error(place, comet):
    place.start(online=False, project="lm").end()
    for dry in (["--dry-run"], []):
        said = place.waypost("upload", *dry, "--project", "typo", status=1).stderr
        assert "nothing is selected" in said
    assert comet.requests == []


@pytest.mark.parametrize("field", FIELDS)
@pytest.mark.parametrize("first", ["private", None])
@pytest.mark.parametrize("has_ledger", [True, False])
def test_a_run_that_comet_has_elsewhere_cannot_be_moved(place, comet, field, first, has_ledger):
    place.start(online=False, **({field: first} if first else {})).steps(1, 3).end()
    place.waypost("upload")
    if not has_ledger:
        shutil.rmtree(place.store / KEY / "uploads")
    for dry in [[], ["--dry-run"]] if has_ledger else [[]]:
        result = place.waypost("upload", KEY, *dry, f"--{field}", "public", status=1)
        assert "up to date" not in result.stdout
        assert "cannot move it" in result.stderr
    place.start(online=False).steps(4, 6).end()
    place.waypost("upload", KEY, "--watch", f"--{field}", "public", status=1)
    assert comet[KEY].steps() == steps(1, 3)


def test_a_run_that_was_moved_on_comet_is_found_there(place, comet):
    place.start(online=False, project="old").steps(1, 3).end()
    place.waypost("upload")
    comet[KEY].project = "my-model"
    assert "up to date" in place.waypost("upload", KEY, "--project", "My Model").stdout
    comet.requests.clear()
    assert "the project 'my-model'" in place.waypost("upload").stdout
    assert comet.requests == []


@pytest.mark.parametrize("source", ["environment", ".env", "home/.comet.config"])
def test_the_settings_place_only_a_run_that_names_no_place(place, comet, source):
    place.start(online=False, project="private", workspace="mine").end()
    place.start(key=LOOSE_KEY, online=False).end()
    variables = {"COMET_PROJECT_NAME": "public", "COMET_WORKSPACE": "lab"}
    if source != "environment":
        (place.folder / source).write_text(
            "COMET_PROJECT_NAME=public\nCOMET_WORKSPACE=lab\n"
            if source == ".env"
            else "[comet]\nproject_name = public\nworkspace = lab\n"
        )
        variables = {}
    place.waypost("upload", variables=variables)
    assert placed(comet) == {KEY: "private", LOOSE_KEY: "public"}
    assert placed(comet, "workspace") == {KEY: "mine", LOOSE_KEY: "lab"}


def test_a_project_that_only_a_later_launch_names_counts(place, comet):
    place.start(online=False).end()
    place.start(online=False, project="private").steps(1, 3).end()
    place.waypost("upload", "--project", "public", status=1)
    place.waypost("upload")
    assert placed(comet) == {KEY: "private"}


def test_a_run_does_not_join_another_projects_run_with_its_key(place, comet):
    place.waypost("upload", write_archive(place.folder / "a.zip", [metric(1)]))
    comet[KEY].project = "public"
    place.start(online=False, project="private").steps(2, 3).end()
    said = place.waypost("upload", status=1).stderr
    assert "meant for the project 'private', but Comet has its key in the project 'public'" in said
    assert comet[KEY].steps() == [1]
    assert "to the project 'public'" in place.waypost("upload", "--join").stdout
    assert comet[KEY].steps() == steps(1, 3)


def test_a_receipt_says_where_a_run_went_and_a_bundle_does_not(place, comet):
    place.start(online=False).steps(1, 3).end()
    place.waypost("bundle", "-o", "out")
    place.waypost("upload", "out", "--workspace", "mayak", "--receipt", "receipt")
    place.waypost("import", "receipt")
    assert "the workspace 'mayak'" in place.waypost("upload").stdout
    place.waypost("bundle", "--anonymize", "-o", "clean")
    place.waypost("import", "clean", "--store", "far")
    (receipt,) = (place.folder / "far").rglob("receipt.*")
    assert "mayak" not in str(json.loads(receipt.read_text()))


def test_a_watch_waits_for_the_first_record_of_a_new_experiment(place, comet):
    place.start(online=False).kill()
    next((place.store / KEY).glob("*.journal")).unlink()
    place.start(key="d" * 32, online=False).steps(1, 3).end()
    watcher = place.spawn(["waypost", "upload", "--watch"], stderr=subprocess.PIPE, text=True)
    wait_until(lambda: comet.experiments)
    place.start(online=False).steps(1, 3).end()
    wait_until(lambda: len(comet.experiments) == 2)
    watcher.send_signal(signal.SIGINT)
    assert "no records" not in watcher.communicate(timeout=PATIENCE)[1]
