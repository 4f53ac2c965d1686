"""A wait that the server asks for is no failure, and neither is a passing 401."""

import subprocess

import pytest

from rigs.place import KEY, PATIENCE, steps, wait_until
from rigs.stand_in import METRICS, OUTPUT, Fault, slow_down

STAMP = "waypost_ledger"
FILES = "asset/upload"
PARAMETERS = "experiment/parameter"


def log_everything(run):
    return run.params({"a": 1}).steps(1, 10).describe("stdout", "hello\n").checkpoint(10)


def kinds_held(comet):
    if (held := comet.experiments.get(KEY)) is None:
        return set()
    parts = {PARAMETERS: held.parameters, METRICS: held.points, OUTPUT: held.output}
    return {kind for kind, part in {**parts, FILES: held.assets}.items() if part}


@pytest.mark.parametrize("route", [METRICS, "add/run", "log-other", "status-report/update"])
def test_a_wait_that_outlasts_the_patience_is_waited_out(place, comet, route):
    log_everything(place.start(online=False)).end()
    comet.fail(route, slow_down(1))
    said = place.waypost("upload", variables={"WAYPOST_GIVE_UP_TIMEOUT": 0.5}).stderr
    assert said == f"waypost: {comet.root} asks to slow down, so some requests wait 1 s\n"
    assert (len(kinds_held(comet)), comet[KEY].steps()) == (4, steps(1, 10))
    assert comet[KEY].alive_reports[-1] is False


@pytest.mark.parametrize("route", [PARAMETERS, METRICS, OUTPUT, FILES])
def test_one_kind_waits_and_the_others_go_and_a_kill_leaves_no_doubt(place, comet, route):
    log_everything(place.start(online=False)).end()
    comet.fail(route, slow_down(3600))
    uploader = place.spawn(["waypost", "upload"], stderr=subprocess.PIPE)
    assert b"wait 3600 s" in uploader.stderr.readline()
    wait_until(lambda: len(kinds_held(comet)) == 3)
    assert (route in kinds_held(comet), comet[KEY].alive_reports) == (False, [True])
    uploader.kill()
    uploader.wait()
    assert place.waypost("upload").stderr == ""
    assert (len(kinds_held(comet)), comet[KEY].steps()) == (4, steps(1, 10))


def test_a_run_is_ended_while_its_points_wait_and_its_mark_is_cleared_later(place, comet):
    def throttle(request):
        if not request.route.endswith(METRICS):
            return None
        comet[KEY].throttle_message = "too fast"
        return slow_down(3600)

    comet.choose_fault = throttle
    run = log_everything(place.start({"WAYPOST_UPLOAD_TIMEOUT": 3}))
    wait_until(lambda: comet.requests_to(METRICS))
    said = run.end().stderr
    assert (comet[KEY].alive_reports[-1], kinds_held(comet)) == (False, {PARAMETERS, OUTPUT, FILES})
    assert ("the time for the upload ran out" in said, "signal" in said) == (True, False)
    comet.heal()
    assert place.waypost("upload").stderr == ""
    assert (comet[KEY].steps(), comet[KEY].throttle_message) == (steps(1, 10), None)


def test_a_run_is_ended_while_its_stamp_waits(place, comet):
    run = place.start({"WAYPOST_UPLOAD_TIMEOUT": 3}).steps(1, 10)
    wait_until(lambda: METRICS in kinds_held(comet))
    comet.fail("write/experiment/log-other", slow_down(3600))
    run.steps(11, 20).end()
    assert (comet[KEY].steps(), comet[KEY].alive_reports[-1]) == (steps(1, 20), False)


def test_the_end_of_a_run_waits_for_its_points(place, comet):
    comet.fail(METRICS, slow_down(1), slow_down(1))
    place.start().steps(1, 10).end()
    assert (comet[KEY].steps(), comet[KEY].alive_reports[-1]) == (steps(1, 10), False)


def test_a_mark_of_throttling_that_may_mean_loss_is_passed_on(place, comet):
    def throttle(request):
        if request.route.endswith(METRICS):
            comet[KEY].throttle_message = "too many metrics"

    place.start(online=False).steps(1, 10).end()
    comet.choose_fault = throttle
    assert "(too many metrics); `waypost upload --verify`" in place.waypost("upload").stderr
    # A later 429 that is made good says nothing about the earlier loss.
    place.start(online=False).steps(11, 20).end()
    comet.fail(METRICS, slow_down(0.05))
    for command in (["upload"], ["upload", "--verify"], ["pull", KEY]):
        assert "too many metrics" in place.waypost(*command).stderr


@pytest.mark.parametrize("route", ["experiment/metadata", METRICS, FILES])
def test_a_401_is_tried_again(place, comet, route):
    log_everything(place.start(online=False)).end()
    comet.fail(route, Fault(status=401))
    assert place.waypost("upload").stderr == ""
    assert (len(kinds_held(comet)), comet[KEY].steps()) == (4, steps(1, 10))


@pytest.mark.parametrize("is_online", [False, True])
def test_a_key_that_has_worked_is_tried_until_it_works_again(place, comet, is_online):
    run = place.start(online=is_online).steps(1, 10)
    watcher = None if is_online else place.spawn(["waypost", "upload", "--watch", KEY])
    wait_until(lambda: METRICS in kinds_held(comet))
    comet.fail("", *[Fault(status=401)] * 5)
    run.steps(11, 20)
    wait_until(lambda: len(comet[KEY].steps()) == 20)
    run.end()
    assert is_online or watcher.wait(PATIENCE) == 0
    assert comet[KEY].steps() == steps(1, 20)


def test_heartbeats_come_as_often_as_the_server_wants(place, comet):
    """The next renewal of the stamp, after 10 s, is the clock."""
    comet.model.heartbeat_ms = 500
    run = place.start().steps(1, 3)
    wait_until(lambda: KEY in comet.experiments and len(comet[KEY].alive_reports) >= 4)
    stamps = [one for one in comet.requests_to("log-other") if one.fields.get("key") == STAMP]
    assert len(stamps) < 3
    run.end()
