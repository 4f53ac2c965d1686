"""Uploaders that share no ledger, while the run goes on."""

import shutil
import signal
import subprocess

from rigs.place import KEY, PATIENCE, steps, wait_until


def view_of(place, name):
    """A store that shows the run's journal as it grows, and has a ledger of its own."""
    folder = place.folder / name / KEY
    folder.mkdir(parents=True)
    for file in (place.store / KEY).iterdir():
        if file.is_file():
            (folder / file.name).hardlink_to(file)
    return folder.parent


def watch(place, store):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return place.spawn(["waypost", "upload", "--watch", KEY, "--store", store], **pipes)


def arrive(comet, last):
    wait_until(lambda: KEY in comet.experiments and comet[KEY].point_count >= last)


def stands_by(watcher):
    while "stands by" not in (line := watcher.stderr.readline()):
        assert line


def test_a_second_watcher_stands_by_and_takes_over(place, comet):
    run = place.start(online=False).steps(1, 10).describe("stdout", "one\n")
    other = view_of(place, "other")
    first = watch(place, place.store)
    arrive(comet, 10)
    second = watch(place, other)
    stands_by(second)
    run.steps(11, 20)
    arrive(comet, 20)
    first.send_signal(signal.SIGINT)
    assert first.wait(PATIENCE) == 0
    run.steps(21, 30).describe("stdout", "two\n")
    arrive(comet, 30)
    second.send_signal(signal.SIGINT)
    assert "repeat" not in second.communicate(timeout=PATIENCE)[1]
    assert (second.returncode, comet[KEY].steps()) == (0, steps(1, 30))
    assert comet[KEY].output == "one\ntwo\n"


def test_a_watcher_that_finds_anothers_marker_stops_sending(place, comet):
    run = place.start(online=False).steps(1, 10)
    watcher = watch(place, place.store)
    arrive(comet, 10)
    token, newest, _, time, *_ = comet[KEY].others["waypost_ledger"].split("/")
    comet[KEY].others["waypost_ledger"] = f"{token}/{newest}/-1/{time}/another"
    run.steps(11, 20)
    stands_by(watcher)
    assert comet[KEY].steps() == steps(1, 10)
    comet[KEY].others["waypost_ledger"] = f"{token}/{newest}/{newest}/{time}/another"
    run.end()
    assert (watcher.wait(PATIENCE), comet[KEY].steps()) == (0, steps(1, 20))


def test_a_successor_repeats_nothing_of_a_series_that_comet_has_thinned(place, comet):
    place.variables["WAYPOST_LIVE_RATE"] = 0
    run = place.start(online=False).steps(1, 20_000)
    other = view_of(place, "other")
    comet.latency = 0.1  # The signal comes while the last answer is on its way.
    first = watch(place, place.store)
    arrive(comet, 20_000)
    first.send_signal(signal.SIGINT)
    assert first.wait(PATIENCE) == 0
    run.steps(20_001, 20_010)
    place.waypost("upload", "--store", other)
    assert comet[KEY].steps() == steps(1, 20_010)


def test_a_copy_that_lags_looks_for_what_it_gets_later(place, comet):
    run = place.start(online=False).steps(1, 10)
    copy = shutil.copytree(place.store, place.folder / "copy")
    run.steps(11, 20)
    place.waypost("upload")
    comet.requests.clear()
    watcher = watch(place, copy)
    wait_until(lambda: comet.requests_to("get-metric"))
    run.steps(21, 30)
    (journal,) = (place.store / KEY).glob("*.journal")
    shutil.copy(journal, place.folder / "part").replace(copy / KEY / journal.name)
    arrive(comet, 30)
    watcher.send_signal(signal.SIGINT)
    assert (watcher.wait(PATIENCE), comet[KEY].steps()) == (0, steps(1, 30))


def test_an_evaluator_in_another_store_does_not_wait_for_the_watcher(place, comet):
    run = place.start(online=False).steps(1, 10)
    watcher = watch(place, place.store)
    arrive(comet, 10)
    place.waypost("log", "--key", KEY, "--step", 1, "score=1", "--store", "elsewhere")
    assert comet[KEY].steps("score") == [1]
    run.steps(11, 20).end()
    assert (watcher.wait(PATIENCE), comet[KEY].steps()) == (0, steps(1, 20))


def test_verify_does_not_call_a_doubled_series_equal(place, comet):
    place.start(online=False).steps(1, 10).steps(1, 3, name="sound").end()
    place.waypost("upload")
    held = comet[KEY]
    held.arrivals += [one for one in held.arrivals if one[1]["metricName"] == "loss"][:4]
    for status in (1, 0):
        result = place.waypost("upload", "--verify", status=status)
        assert result.stdout.splitlines()[1:-1] == [
            "  the metric 'loss': doubled (10 points; Comet has 4 repeats)",
            "  the metric 'sound': equal (3 points)",
        ]
        assert "4 points" in result.stderr
