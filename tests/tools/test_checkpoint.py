"""`waypost checkpoint`."""

from rigs.place import KEY, files_in, flip_bit


def taken(place, name, *arguments):
    place.waypost("checkpoint", KEY, "-o", name, *arguments)
    folder = place.folder / name
    return {str(path.relative_to(folder)): data for path, data in files_in(folder).items()}


def test_it_takes_the_newest_the_best_or_that_of_a_step(place):
    run = place.start().checkpoint(1, score=0.1, higher_is_better=False).checkpoint(2)
    run.checkpoint(3, score=0.2, higher_is_better=False).end()
    (place.folder / "empty").mkdir()
    assert taken(place, "empty/") == {"state": b"3"}
    assert taken(place, "a/new one", "--best") == {"state": b"1"}
    assert taken(place, "b", "--step", 2) == {"state": b"2"}
    said = place.waypost("checkpoint", KEY, "-o", "c", "--step", 9, status=1).stderr
    assert "only at 1, 2, 3" in said


def test_it_overwrites_nothing_and_hands_out_no_damage(place):
    place.start().checkpoint(1).checkpoint(2).end()
    assert taken(place, "out") == {"state": b"2"}
    assert "already exists" in place.waypost("checkpoint", KEY, "-o", "out", status=1).stderr
    assert "has a score" in place.waypost("checkpoint", KEY, "-o", "x", "--best", status=1).stderr
    flip_bit(next(place.store.rglob("*.step2.*/state")), 0)
    place.waypost("checkpoint", KEY, "-o", "x", "--step", 2, status=1)
    assert not (place.folder / "x").exists()
    result = place.waypost("checkpoint", KEY, "-o", "x")
    assert "skipping the checkpoint at step 2" in result.stderr
    assert (place.folder / "x" / "state").read_text() == "1"


def test_each_rank_s_shard_gets_a_folder(place):
    ranks = [place.start({"RANK": rank, "MASTER_ADDR": "localhost"}) for rank in (0, 1)]
    for rank, driver in enumerate(ranks):
        driver.checkpoint(5, shards=2, content=f"of {rank}").end()
    assert taken(place, "out") == {"rank0/state": b"of 0", "rank1/state": b"of 1"}
