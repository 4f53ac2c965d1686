"""A reader gives all that it was asked for, or fails."""

import contextlib
import json
import resource
import shutil
import sqlite3

import pytest
from playwright.sync_api import expect

from rigs.place import KEY, OTHER_KEY, RefusedError, flip_bit

ATTEMPT = """
        import waypost
        def attempt(read):
            try:
                print(read())
            except waypost.Error as error:
                print(type(error).__name__)
        """


def descriptors(count):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (count, count))}


def damage_a_chunk(place):
    """Leaves 4,904 of 9,000 points."""
    place.start(project="lm").steps(1, 9000, base=0.1).end()
    (file,) = (place.store / KEY).glob("*.sqlite")
    with contextlib.closing(sqlite3.connect(f"file:{file}?immutable=1", uri=True)) as database:
        (values,) = database.execute(
            "SELECT data FROM frames JOIN blobs ON blobs.id = first_blob + 4 WHERE step_min = 4097"
        ).fetchone()
    flip_bit(file, file.read_bytes().rindex(values[-16:]))


def test_a_large_store_is_read_whole_with_few_descriptors(place):
    for launch in range(40):
        place.start(project="long").steps(launch, launch).end()
    place.start(key=OTHER_KEY, project="short").steps(1, 1).end()
    copies = [f"{index:032}" for index in range(300)]
    for key in copies:
        shutil.copytree(place.store / OTHER_KEY, place.store / key)
    result = place.python(
        """
        import os, pandas, waypost
        before = len(os.listdir("/proc/self/fd"))
        held = waypost.experiments()
        print(len(held), sum(len(one.series("loss")[0]) for one in held))
        print(len(waypost.frame(metrics="loss", project="short")))
        print(len(os.listdir("/proc/self/fd")) - before)
        """,
        **descriptors(24),
    )
    assert (result.stdout.split(), result.stderr) == (["302", "341", "301", "0"], "")

    def printed(*words):
        return json.loads(place.waypost(*words, "--json", **descriptors(24)).stdout)

    assert len(printed("ls")) == 302
    assert printed("sql", "SELECT count(*) AS n FROM points") == [{"n": 341}]
    assert sum(one["count"] for one in printed("plot", KEY, *copies[:40])) == 80
    assert len(printed("diff", KEY, *copies[:40])["sides"]) == 41


def test_a_lack_of_descriptors_is_not_taken_for_damage(place):
    place.start(name="run").steps(1, 3).end()
    result = place.python(
        f"""{ATTEMPT}
        import contextlib, numpy, os
        experiment = waypost.open(KEY, partial=True)
        held = []
        with contextlib.suppress(OSError):
            while True:
                held.append(os.open(".", os.O_RDONLY))
        attempt(lambda: experiment.series("loss"))
        attempt(lambda: waypost.experiments(partial=True))
        os.close(held.pop())
        print(experiment.series("loss")[0].tolist(), experiment.problems)
        """,
        **descriptors(64),
    )
    assert (result.stdout, result.stderr) == ("DiskError\nDiskError\n[1, 2, 3] []\n", "")


def test_a_damaged_series_is_an_error_unless_a_part_is_accepted(place):
    damage_a_chunk(place)
    result = place.python(f"""{ATTEMPT}
        for partial in (False, True):
            attempt(lambda: len(waypost.open(KEY, partial=partial).series("loss")[0]))
            attempt(lambda: len(waypost.frame(project="lm", partial=partial)))
        """)
    assert result.stdout.split() == ["DamagedError", "DamagedError", "4904", "4904"]
    assert "damaged" in result.stderr
    with pytest.raises(RefusedError, match="only a part"):
        place.read(strict=True)
    assert len(place.read()["steps"]) == 4904
    for command in ("show", "plot", "export"):
        assert "damaged" in place.waypost(command, KEY, status=1).stderr


def test_an_experiment_that_cannot_be_read_fails_a_list_that_may_hold_it(place):
    place.start(project="lm").steps(1, 3).end()
    place.start(key=OTHER_KEY, project="other").steps(1, 3).end()
    next((place.store / OTHER_KEY).glob("*.sqlite")).write_bytes(b"x" * 5000)
    result = place.python(f"""{ATTEMPT}
        attempt(lambda: len(waypost.experiments()))
        attempt(lambda: len(waypost.frame(metrics="loss")))
        attempt(lambda: len(waypost.experiments("lm")))
        attempt(lambda: len(waypost.experiments(partial=True)))
        """)
    assert result.stdout.split() == ["DamagedError", "DamagedError", "1", "2"]


def test_the_unsent_tail_of_an_experiment_does_not_pass_for_the_whole(place, comet):
    run = place.start(online=False).steps(1, 10)
    place.waypost("upload")
    run.steps(11, 20).end()
    place.waypost("bundle", "--unsent", "-o", "tail")
    place.waypost("import", "tail", "--store", "far")
    with pytest.raises(RefusedError, match="lacks 10 records"):
        place.read(store="far", strict=True)
    for words in (
        ["show", KEY],
        ["plot", KEY],
        ["export", KEY],
        ["ls"],
        ["sql", "SELECT * FROM points"],
    ):
        assert "lacks 10 records" in place.waypost(*words, "--store", "far", status=1).stderr


def test_the_page_names_an_experiment_that_is_only_partly_read(place, page, serve):
    place.start(name="hurt").steps(1, 3).end()
    flip_bit(place.store / KEY / "experiment.json", 30)
    page.goto(serve().url)
    expect(page.locator("aside .problem")).to_contain_text("Only a part of hurt can be read")


@pytest.mark.parametrize("name", ["a.png", "a.pdf", "a.parquet", "a.tsv", "a.json", "a.csv.gz"])
def test_export_refuses_an_ending_that_names_no_format(place, name):
    place.start().steps(1, 1).end()
    assert ".jsonl, .csv, .sqlite" in place.waypost("export", KEY, "-o", name, status=2).stderr
    assert not (place.folder / name).exists()
    place.waypost("export", KEY, "-o", name, "--format", "jsonl")
    assert json.loads((place.folder / name).read_text())["value"] == 1


def test_a_logged_file_may_be_exported_under_any_ending(place):
    (place.folder / "figure").write_text("drawn")
    run = place.start()
    run.do("file", path="figure")
    run.end()
    place.waypost("export", KEY, "--file", "figure", "-o", "figure.png")
    assert (place.folder / "figure.png").read_text() == "drawn"
