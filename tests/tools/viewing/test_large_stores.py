"""What a command costs beside many finished experiments, and beside many metrics."""

import hashlib
import json
import shutil
import signal
import subprocess
import urllib.request

import pytest

from rigs.opens import counting_opens
from rigs.place import KEY, OTHER_KEY, PATIENCE, steps, wait_until

# The sweeps go by the order of the keys, so they would reach these two last.
LAST, NEW = "z" * 32, "y" * 32
NO_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def multiply(place, count):
    copies = [f"{index:032}" for index in range(count)]
    for key in copies:
        shutil.copytree(place.store / KEY, place.store / key)
    return copies


class Page:
    """Polls a viewer as its page does."""

    def __init__(self, viewer):
        self._address = f"http://127.0.0.1:{viewer.port}/api/experiments?token={viewer.token}"
        self._generation = 0

    def poll(self):
        with NO_PROXY.open(f"{self._address}&since={self._generation}", timeout=PATIENCE) as reply:
            found = json.load(reply)
        self._generation, self.count = found["generation"], found["count"]
        return {one["key"]: one for one in found["changed"]}


def test_a_viewer_looks_at_few_experiments_and_shows_each_change_at_once(place, comet, serve):
    place.start(online=False).steps(1, 3).end()
    place.start(key=LAST, online=False).steps(1, 3).end()
    copies = multiply(place, 400)
    viewer = serve()
    page, other_page = Page(viewer), Page(viewer)
    assert len(page.poll()) == len(other_page.poll()) == 402
    with counting_opens(place.store) as opens:
        assert [page.poll() for _ in range(3)] == [{}] * 3
    assert sum(opens[key] for key in copies) < 200

    run = place.start(key=LAST, online=False).steps(4, 5)
    assert page.poll()[LAST]["state"] == "running"
    run.kill()
    assert page.poll()[LAST]["state"] == "dead"
    place.start(key=LAST, online=False).steps(6, 6).end()
    assert page.poll()[LAST]["state"] == "finished"
    place.waypost("upload", KEY)
    assert page.poll()[KEY]["delivery"]["acknowledged"] == "all"

    elsewhere = {"WAYPOST_STORE": place.folder / "elsewhere"}
    for key in (KEY, NEW):
        place.start(elsewhere, key=key, online=False, name="imported").end()
    place.waypost("bundle", "-o", "runs.bundle", variables=elsewhere)
    place.waypost("import", "runs.bundle")
    assert page.poll().keys() == {KEY, NEW}
    place.waypost("gc", "--delete", "--force", NEW)
    assert (page.poll(), page.count) == ({}, 402)
    assert other_page.poll().keys() == {KEY, LAST}


def test_a_viewer_reads_the_sealed_files_of_a_live_run_only_to_sum_up_its_metrics(place, serve):
    place.start().params({"lr": 1}).end()
    (sealed,) = (place.store / KEY).glob("*.sqlite")
    run = place.start()
    page = Page(serve())
    page.poll()
    page.poll()
    with counting_opens(place.store / KEY) as opens:
        for step in (1, 2, 3):
            run.steps(step, step)
            assert page.poll()[KEY]["metrics"][0]["count"] == step
    assert (opens[sealed.name], opens["experiment.json"]) == (0, 3)


def test_a_watch_looks_at_few_experiments_and_follows_one_that_resumes(place, comet):
    for key in (KEY, LAST):
        place.start(key=key, online=False).steps(1, 3).end()
    place.waypost("upload", KEY)
    copies = multiply(place, 400)
    watcher = place.spawn(["waypost", "upload", "--watch"], stdout=subprocess.PIPE, text=True)
    assert LAST in watcher.stdout.readline()
    with counting_opens(place.store) as opens:
        place.start(key=LAST, online=False).steps(4, 5).end()
        wait_until(lambda: comet[LAST].steps() == steps(1, 5))
    assert sum(opens[key] for key in copies) < 200
    # The last pass finds even what nothing announced.
    place.start(key=LAST, online=False, variables={"WAYPOST_STORE": "other"}).steps(6, 6).end()
    (file,) = (place.folder / "other" / LAST).glob("*.sqlite")
    shutil.copy(file, place.store / LAST)
    watcher.send_signal(signal.SIGINT)
    assert (watcher.wait(PATIENCE), comet[LAST].steps()) == (0, steps(1, 6))


def test_a_hint_that_cannot_be_left_harms_nothing(place):
    place.store.mkdir()
    (place.folder / "notes").write_text("mine")
    (place.store / ".waypost-changes").symlink_to(place.folder / "notes")
    assert "changes" not in place.start().steps(1, 1).end().stderr
    assert (place.folder / "notes").read_text() == "mine"


def test_any_number_of_names_cost_one_listing(place, comet):
    for key, name in ((LAST, "one"), (OTHER_KEY, "two"), (KEY, "bystander")):
        place.start(key=key, name=name, online=False).steps(1, 3).end()
    place.waypost("ls")
    for command in (
        "show one",
        "plot one two loss",
        "diff one two",
        "upload one two",
        "bundle one two -o runs.bundle",
        "log --key one loss=1",
        "gc one two",
        "gc --delete --force --dry-run one two",
    ):
        with counting_opens(place.store) as opens:
            place.waypost(*command.split())
        assert opens[KEY] == 1, command
    with counting_opens(place.store) as opens:
        place.python("import waypost; waypost.open('one'); waypost.frame(['one', 'two'])")
    assert opens[KEY] == 2


@pytest.mark.parametrize("word", ["0", "café " * 30])
def test_the_text_of_a_key_finds_its_experiment_unless_a_name_does(place, word):
    key = hashlib.sha1(word.encode()).hexdigest()
    for one in (key, KEY):
        place.start(key=one).steps(1, 1).end()
    assert place.show(key=word)["key"] == key
    assert place.python(f"import waypost; print(waypost.open({word!r}).key)").stdout == key + "\n"
    place.start(key=OTHER_KEY, name=word).end()
    assert place.show(key=word)["key"] == OTHER_KEY


def test_a_frame_of_many_metrics_opens_their_file_as_often_as_one_of_few(place):
    run = place.start()
    for step in (1, 2):
        run.log({f"layer{index}/norm": index + step for index in range(500)}, step=step)
    run.log({"loss": 1}, step=1, context="val").end()
    (file,) = (place.store / KEY).glob("*.sqlite")
    with counting_opens(place.store / KEY) as opens:
        result = place.python("""
            import waypost
            points = waypost.frame(KEY, waypost.open(KEY).metrics)
            print(len(points), *points[points.name == "layer77/norm"].value, *points.context[:1])
            """)
    assert (result.stdout, opens[file.name] < 10) == ("1001 78.0 79.0 None\n", True)
