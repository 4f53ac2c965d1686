"""`waypost gc` and `waypost doctor`."""

import shutil

import pytest

from rigs.flags import IS_FULL
from rigs.place import KEY, OTHER_KEY, files_in, flip_bit, steps


def test_gc_seals_the_dead_and_never_touches_the_live(place):
    live = place.start().steps(1, 10)
    place.start(role="evaluator").steps(1, 10, name="accuracy").kill()
    before = files_in(place.store)
    assert "would seal 000002" in place.waypost("gc", "--dry-run").stdout
    assert files_in(place.store) == before
    place.waypost("gc")
    assert [file.name[:6] for file in place.store.glob("*/*.journal")] == ["000001"]
    live.steps(11, 20).end()
    assert (place.read()["steps"], place.read(name="accuracy")["steps"]) == (
        steps(1, 20),
        steps(1, 10),
    )


def test_gc_deletes_only_what_is_named_and_over(place):
    live = place.start()
    place.start(key=OTHER_KEY).end()
    assert "stop it first" in place.waypost("gc", "--delete", "--force", KEY, status=1).stderr
    live.end()
    place.waypost("gc", KEY)
    place.waypost("gc", "--delete", "--force", "--dry-run", KEY)
    assert len(place.keys()) == 2
    place.waypost("gc", "--delete", "--force", KEY)
    assert place.keys() == [OTHER_KEY]


@pytest.mark.parametrize("lacking", ["checkpoints", "000001*.sqlite", "*.sqlite"])
def test_a_copy_that_lacks_a_part_passes_neither_doctor_nor_upload(place, comet, lacking):
    place.start(online=False).steps(1, 10).checkpoint(10).end()
    place.start(online=False).steps(11, 20).end()
    copy = shutil.copytree(
        place.store, place.folder / "copy", ignore=shutil.ignore_patterns(lacking)
    )
    assert "copy it again" in place.waypost("doctor", "--store", copy, status=1).stdout
    assert "copy it again" in place.waypost("upload", "--store", copy, status=1).stderr
    shutil.copytree(place.store, copy, dirs_exist_ok=True)
    place.waypost("upload", "--store", copy)
    assert (comet[KEY].steps(), len(comet[KEY].assets)) == (steps(1, 20), 1)
    shutil.rmtree(copy / KEY / "checkpoints")
    assert "nothing to send" in place.waypost("upload", "--store", copy).stdout


def test_many_log_calls_take_few_files_after_gc(place):
    count = 10_000 if IS_FULL else 120
    for step in steps(1, count):
        place.waypost("log", "--key", KEY, "--step", step, f"loss={step}")
    place.waypost("gc")
    assert len(list(place.store.rglob("*"))) < 10
    assert place.read()["values"] == steps(1, count)
    place.waypost("log", "--key", KEY, "--step", 1, "loss=0")
    assert [one["attempt"] for one in place.points() if one["value"] == 0] == [count + 1]


@pytest.mark.parametrize(
    "pattern", ["experiment.json", "*.journal", "*.sqlite", "files/*", "checkpoints/*/state"]
)
def test_doctor_finds_a_flipped_bit_in_any_file(place, pattern):
    (place.folder / "large.bin").write_bytes(bytes(300_000))
    run = place.start().steps(1, 10).checkpoint(10)
    run.do("file", path="large.bin")
    run.end()
    place.start().steps(11, 20).kill()
    healthy = place.waypost("doctor").stdout
    assert all(words in healthy for words in ("filesystem", "free space", "all is well"))
    file = next((place.store / KEY).glob(pattern))
    flip_bit(file, file.stat().st_size // 2)
    assert f"{file} is damaged" in place.waypost("doctor", status=1).stdout
