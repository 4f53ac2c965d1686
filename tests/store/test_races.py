"""Many processes and threads at once."""

import pytest

from rigs.flags import FILESYSTEMS
from rigs.place import KEY, steps

CROWD = 64


def release_crowd(place, options_of):
    """The store does not exist until they are released."""
    crowd = [place.driver() for _ in range(CROWD)]
    for index, one in enumerate(crowd):
        one.send("start", **options_of(index))
    replies = [one.receive() for one in crowd]
    admitted = [one for one, reply in zip(crowd, replies, strict=True) if "error" not in reply]
    for index, one in enumerate(admitted):
        one.steps(index, index).end()
    return [reply["error"] for reply in replies if "error" in reply]


def test_distinct_keys_give_an_experiment_each(place):
    assert release_crowd(place, lambda index: {"key": f"{index:032}"}) == []
    assert sorted(place.keys()) == [f"{index:032}" for index in range(CROWD)]


def test_one_key_with_get_or_create_gives_one_experiment(place):
    assert release_crowd(place, lambda _: {"key": KEY}) == []
    assert place.keys() == [KEY]
    assert sorted(place.read()["steps"]) == steps(0, CROWD - 1)


def test_one_key_with_create_has_one_winner(place):
    errors = release_crowd(place, lambda _: {"key": KEY, "mode": "create"})
    assert len(errors) == CROWD - 1
    assert all("is already in" in error for error in errors)
    assert len(place.show()["attempts"]) == 1
    assert {path.name for path in place.store.iterdir()} == {KEY, ".gitignore", ".waypost-changes"}


@pytest.mark.parametrize("filesystem", FILESYSTEMS)
def test_eight_threads_share_one_run(place, filesystem):
    run = place.start({"WAYPOST_FILESYSTEM": filesystem})
    run.do("threads", count=8, first=1, last=5000, padding=1, flush_every=1000)
    run.end()
    for thread in range(8):
        curve = place.read(name=f"thread{thread}")
        assert curve["steps"] == curve["values"] == steps(1, 5000)


@pytest.mark.parametrize("filesystem", FILESYSTEMS)
@pytest.mark.parametrize(
    "leaving", [[], [{"do": "end"}], [{"do": "exit", "status": 0}]], ids=["_exit", "end", "exit"]
)
def test_a_forked_child_neither_ends_nor_harms_its_parent(place, filesystem, leaving):
    # A child abandons what it has inherited, since the threads that own it are not there.
    run = place.start({"WAYPOST_FILESYSTEM": filesystem, "LSAN_OPTIONS": "detect_leaks=0"})
    run.steps(1, 100)
    logging = [{"do": "steps", "name": "loader", "first": 1, "last": 3}]
    for child in (leaving, logging + leaving):
        assert run.do("fork", then=child)["status"] == 0
        assert place.read()["state"] == "running"
    run.steps(101, 200).end()
    assert place.read() == {
        **place.read(),
        "steps": steps(1, 200),
        "state": "finished",
        "problems": [],
    }
    assert place.read(name="loader")["steps"] == [1, 2, 3]


def test_several_gc_at_once_succeed_and_lose_nothing(place):
    for step in range(1, 41):
        run = place.start(role="evaluator").steps(step, step)
        run.end() if step % 2 else run.kill()
    cleaners = [place.spawn(["waypost", "gc"]) for _ in range(4)]
    assert [cleaner.wait() for cleaner in cleaners] == [0] * 4
    assert not [*place.store.glob("*/*.journal"), *place.store.glob("*/*.tmp")]
    assert place.read() == {**place.read(), "steps": steps(1, 40), "problems": []}
