"""What arrives, when the server behaves."""

import os
import pty
import shutil
import subprocess
import threading

import pytest

from rigs.place import KEY, OTHER_KEY, flip_bit, steps, wait_until
from rigs.second_reader import rewrite_journal
from rigs.stand_in import METRICS, Fault


def test_everything_arrives_with_its_original_times(place, comet):
    large = os.urandom(300_000)
    (place.folder / "a b&c.bin").write_bytes(large)
    run = place.start(online=False, project="lm", workspace="lab", name="first", tags=["x", "é"])
    run.params({"model": {"layers": 4}}).steps(1, 2500).checkpoint(2000).checkpoint(2500)
    run.do("file", path="a b&c.bin")
    run.end()
    result = place.waypost("upload")
    assert "uploaded 2,500 points, 2 files" in result.stdout
    assert result.stderr == ""
    held = comet[KEY]
    assert (held.project, held.workspace, held.offline, held.tags) == (
        "lm",
        "lab",
        True,
        {"x", "é"},
    )
    assert held.others["Name"] == "first"
    assert held.parameters["model|layers"]["parameterValue"] == 4
    assert held.files() == {"a b&c.bin": large, "step-2500/state": b"2500"}
    assert sorted((one["step"], one["metricValue"], one["timestamp"]) for one in held.points) == [
        (one["step"], one["value"], one["time"]) for one in place.points()
    ]
    assert held.times == (place.show()["created"], place.show()["last_seen"])
    assert held.alive_reports == [True, False]
    batches = comet.requests_to(METRICS)
    assert [batch.headers["Content-Encoding"] for batch in batches] == ["gzip"] * 3
    assert all(request.headers["User-Agent"].startswith("waypost/") for request in comet.requests)


def test_only_what_is_new_is_sent(place, comet):
    place.start(online=False).params({"a": 1}).steps(1, 3000).end()
    place.waypost("upload")
    comet.requests.clear()
    place.waypost("gc")
    assert "nothing to send" in place.waypost("upload").stdout
    assert comet.requests == []
    place.start(online=False).params({"a": 1}).steps(3001, 3100).end()
    assert "uploaded 100 points" in place.waypost("upload").stdout
    assert comet[KEY].steps() == steps(1, 3100)
    assert comet.requests_to("parameter") == comet.requests_to("get-metric") == []


def test_several_requests_are_in_flight_and_eight_at_most(place, comet):
    place.start(online=False).steps(1, 20_000).end()
    gate = threading.Event()
    comet.fail(METRICS, *[Fault(stores=1, status=200, gate=gate)] * 20)
    uploader = place.spawn(["waypost", "upload"])
    wait_until(lambda: len(comet.requests_to(METRICS)) >= 8)
    assert len(comet.requests_to(METRICS)) == 8
    gate.set()
    assert uploader.wait() == 0
    assert comet[KEY].steps() == steps(1, 20_000)


@pytest.mark.parametrize(("base", "overlap"), [(0, []), (0.5, steps(11, 15))])
def test_a_step_trained_again_is_sent_only_if_it_differs(place, comet, base, overlap):
    place.start(online=False).steps(1, 10).checkpoint(10).steps(11, 15).kill()
    place.waypost("upload")
    run = place.start(online=False)
    run.resume()
    run.steps(11, 20, base=base).end()
    said = place.waypost("upload").stderr
    assert comet[KEY].steps() == sorted(steps(1, 20) + overlap)
    assert ("an overlap of 5 points" in said) == bool(overlap)
    assert ("from 11 to 15" in comet[KEY].others.get("waypost_overlap", "")) == bool(overlap)
    assert "nothing to send" in place.waypost("upload").stdout


def test_delivered_steps_that_are_never_trained_again_are_an_overlap(place, comet):
    place.start(online=False).steps(1, 10).checkpoint(10).steps(11, 20).kill()
    place.waypost("upload")
    for last, note in ((12, "8 points at steps from 13 to 20"), (20, "none")):
        run = place.start(online=False)
        run.resume()
        run.steps(11, last).end()
        assert ("overlap" in place.waypost("upload").stderr) == (note != "none")
        assert comet[KEY].others["waypost_overlap"].startswith(note)
    assert comet[KEY].steps() == steps(1, 20)


def test_a_second_copy_waits_for_what_the_first_has_just_sent(place, comet):
    place.start(online=False).steps(1, 100).end()
    copy = shutil.copytree(place.store, place.folder / "copy")
    comet.model.read_lag = 2
    for store in (place.store, copy):
        place.waypost("upload", "--store", store, variables={"WAYPOST_SETTLE_TIMEOUT": 60})
    assert comet[KEY].steps() == steps(1, 100)


def test_repeats_within_one_call_or_launch_all_arrive(place, comet):
    run = place.start(online=False).steps(1, 999)
    run.log([("loss", 1.0), ("loss", 1.0), ("loss", 2.0)], step=999).end()
    comet.fail(METRICS, Fault(stores=1), Fault(stores=1))
    place.waypost("upload")
    assert comet[KEY].steps() == [*steps(1, 999), 999, 999, 999]


def test_a_running_or_merely_silent_experiment_is_not_ended(place, comet):
    run = place.start(online=False).steps(1, 10).checkpoint(10)
    assert "step 10 is held back" in place.waypost("upload").stderr
    assert (comet[KEY].offline, comet[KEY].assets) == (False, {})
    with run.stopped():
        rewrite_journal(next(place.store.glob("*/*.journal")), 3_600_000, "elsewhere")
        place.waypost("upload")
    assert comet[KEY].files() == {"step-10/state": b"10"}
    assert (set(comet[KEY].alive_reports), comet[KEY].crash) == ({True}, None)


def test_a_failure_is_reported_as_a_crash(place, comet):
    place.start(online=False).end(state="failed", reason="out of memory")
    place.waypost("upload")
    assert comet[KEY].crash == {"error": "out of memory", "hasCrashed": True}


@pytest.mark.parametrize(
    ("choice", "sent"), [("none", []), ("last", [3]), ("best", [1]), ("all", [1, 2, 3])]
)
def test_checkpoints_go_as_chosen(place, comet, choice, sent):
    run = place.start(online=False)
    for step in (1, 2, 3):
        run.checkpoint(step, score=step, higher_is_better=False)
    run.end()
    place.waypost("upload", "--checkpoints", choice)
    assert sorted(comet[KEY].files()) == [f"step-{step}/state" for step in sent]


def test_copies_with_ledgers_of_their_own_send_nothing_twice(place, comet):
    run = place.start(online=False, mode="create")
    for turn in range(4):
        run.steps(10 * turn + 1, 10 * turn + 10).log({"loss": 0.5}, step=turn, context="test")
        laptop = shutil.copytree(
            place.store, place.folder / f"laptop{turn % 2}", dirs_exist_ok=True
        )
        place.waypost("upload", "--store", laptop)
    assert comet[KEY].steps() == sorted(steps(1, 40) + steps(0, 3))


def test_a_damaged_ledger_causes_no_repeat(place, comet):
    run = place.start(online=False).steps(1, 10)
    place.waypost("upload")
    ledger = next(place.store.glob("*/uploads/*/*/*.journal"))
    flip_bit(ledger, ledger.read_bytes().index(b'"acknowledged"'))
    run.steps(11, 20).end()
    place.waypost("upload")
    assert comet[KEY].steps() == steps(1, 20)


def test_two_uploaders_at_once_send_nothing_twice(place, comet):
    place.start(online=False).steps(1, 20_000).end()
    assert [one.wait() for one in [place.spawn(["waypost", "upload"]) for _ in range(3)]] == [0] * 3
    assert comet[KEY].steps() == steps(1, 20_000)


def test_damage_is_named_and_holds_up_nothing_else(place, comet):
    for key in (KEY, OTHER_KEY):
        place.start(key=key, online=False).steps(1, 10).checkpoint(10).end()
    flip_bit(next((place.store / KEY).glob("checkpoints/*/state")), 0)
    assert "is damaged" in place.waypost("upload", status=1).stderr
    assert (comet[KEY].steps(), comet[KEY].assets) == (steps(1, 10), {})
    assert comet[OTHER_KEY].files() == {"step-10/state": b"10"}


def test_a_terminal_gets_a_progress_bar(place, comet):
    place.start(online=False).steps(1, 5000).end()
    ours, theirs = pty.openpty()
    place.waypost("upload", capture_output=False, stdout=subprocess.PIPE, stderr=theirs)
    shown = os.read(ours, 65536)
    os.close(ours)
    os.close(theirs)
    assert b"/5000 points" in shown
    assert b"%" in shown
