"""Each point once and every possible repeat reported, when the server does not behave."""

import random
import shutil
import threading

import pytest

from rigs.comet_model import API_KEY
from rigs.place import KEY, OTHER_KEY, files_in, steps, wait_until
from rigs.stand_in import FAULTS, LOST_REPLY, METRICS, Fault, fault_by_chance


@pytest.fixture
def recorded(place):
    return place.start(online=False, mode="create").steps(1, 10_000).checkpoint(10_000).end()


def test_no_key(place, recorded):
    before = files_in(place.store)
    assert "no API key" in place.waypost("upload", status=1).stderr
    assert files_in(place.store) == before


def test_no_network(place, recorded, no_network):
    before = files_in(place.store)
    result = place.waypost("upload", variables=no_network, status=1)
    assert "no network" in result.stderr
    assert "left to send: 10,000 points, 1 file" in result.stdout
    assert files_in(place.store) == before


def test_a_wrong_key_stops_after_four_tries_and_is_not_shown(place, comet, recorded):
    result = place.waypost("upload", variables={"COMET_API_KEY": "wrong-secret"}, status=1)
    assert "does not accept the API key" in result.stderr
    assert "wrong-secret" not in result.stdout + result.stderr
    assert len(comet.requests) == 4


@pytest.mark.parametrize("fault", FAULTS)
def test_faulty_batches_arrive_once(place, comet, recorded, fault):
    comet.fail(METRICS, FAULTS[fault], None, None, FAULTS[fault], None, FAULTS[fault])
    said = place.waypost("upload").stderr
    assert comet[KEY].steps() == steps(1, 10_000)
    assert ("a repeat is possible" in said) == (fault in ("lost request", "503", "half stored"))


@pytest.mark.parametrize("route", ["add/run", "log-other", "asset/upload", "status-report/update"])
def test_any_other_reply_may_be_lost(place, comet, recorded, route):
    comet.fail(route, LOST_REPLY)
    place.waypost("upload")
    assert (comet[KEY].steps(), len(comet[KEY].assets)) == (steps(1, 10_000), 1)
    assert comet[KEY].times[0] is not None


def test_reading_back_waits_for_a_server_that_lags(place, comet, recorded):
    comet.model.read_lag = 1
    comet.fail(METRICS, LOST_REPLY)
    assert place.waypost("upload", variables={"WAYPOST_SETTLE_TIMEOUT": 60}).stderr == ""
    assert comet[KEY].steps() == steps(1, 10_000)


def test_where_reading_cannot_settle_it_the_repeats_are_reported(place, comet):
    place.start(online=False).steps(1, 30_000).end()
    comet.fail(METRICS, LOST_REPLY, *[None] * 20, LOST_REPLY)
    said = place.waypost("upload").stderr
    held = comet[KEY].steps()
    # The first doubt was settled while the series was still short.
    assert held[:15_001] == steps(1, 15_001)
    assert set(held) == set(steps(1, 30_000))
    assert f"possible for {len(held) - 30_000} points" in said
    assert place.waypost("upload").stderr == said


def test_a_refused_batch_is_not_called_uploaded(place, comet, recorded):
    comet.fail(METRICS, Fault(status=403, message=f"\x1b[2J bad batch from {API_KEY}"))
    result = place.waypost("upload", status=1)
    assert "left to send: 1,000 points" in result.stdout
    assert r"\x1b[2J bad batch from [API key]" in result.stderr
    place.waypost("upload")
    assert comet[KEY].steps() == steps(1, 10_000)


def test_a_server_that_fails_every_batch_is_given_up_on(place, comet):
    place.start(online=False).steps(1, 10).end()
    comet.fail(METRICS, *[FAULTS["503"]] * 100)
    assert "keeps failing" in place.waypost("upload", status=1).stderr


@pytest.mark.parametrize(
    "fault", [Fault(status=503), Fault(gate=threading.Event())], ids=["503", "hang"]
)
def test_a_server_that_stays_away_is_given_up_on(place, comet, recorded, fault):
    comet.choose_fault = lambda _: fault if len(comet.requests) > 12 else None
    hurried = {"WAYPOST_GIVE_UP_TIMEOUT": 1, "COMET_TIMEOUT_HTTP": 1}
    assert "keeps failing" in place.waypost("upload", variables=hurried, status=1).stderr
    comet.heal()
    place.waypost("upload")
    assert comet[KEY].steps() == steps(1, 10_000)


def test_a_file_that_always_fails_holds_up_nothing_else(place, comet, recorded):
    place.start(key=OTHER_KEY, online=False).steps(1, 10).end()
    comet.fail("asset/upload", *[Fault(status=502)] * 100)
    assert "step-10000/state" in place.waypost("upload", status=1).stderr
    assert (comet[KEY].alive_reports[-1], comet[OTHER_KEY].steps()) == (False, steps(1, 10))


def test_a_wrong_address_is_named(place, comet, recorded):
    wrong = {"COMET_URL_OVERRIDE": comet.url.removesuffix("clientlib/")}
    assert "check COMET_URL_OVERRIDE" in place.waypost("upload", variables=wrong, status=1).stderr


def test_a_redirect_is_not_followed(place, comet, recorded):
    comet.fail("add/run", Fault(status=307, headers=(("Location", comet.url + "elsewhere"),)))
    assert "redirect" in place.waypost("upload", status=1).stderr
    assert comet.requests_to("elsewhere") == []


@pytest.mark.parametrize("stop", ["kill", "terminate"])
def test_an_interrupted_upload_carries_on(place, comet, recorded, stop):
    gate = threading.Event()
    comet.fail(METRICS, None, *[Fault(stores=1, status=200, gate=gate)] * 8)
    uploader = place.spawn(["waypost", "upload"])
    wait_until(lambda: len(comet.requests_to(METRICS)) == 9)
    getattr(uploader, stop)()
    assert uploader.wait() != 0
    gate.set()
    place.waypost("upload")
    assert comet[KEY].steps() == steps(1, 10_000)


def test_random_faults_on_every_route(place, comet, share):
    for seed in share(range(30), quick=3):
        key = f"{seed:032}"
        run = place.start(key=key, online=False, mode="create", name="n").params({"a": 1})
        run.steps(1, 4000).steps(1, 1500, name="other").checkpoint(1).end()
        comet.choose_fault = fault_by_chance(random.Random(seed))
        place.waypost("upload", key)
        held = comet[key]
        assert (held.steps(), held.steps("other")) == (steps(1, 4000), steps(1, 1500)), (
            f"seed {seed}"
        )
        assert (len(held.assets), list(held.parameters), held.others["Name"]) == (1, ["a"], "n")


def test_a_copy_taken_in_the_middle_of_an_upload_sends_nothing_twice(place, comet, recorded):
    gate = threading.Event()
    comet.fail("status-report/update", Fault(stores=1, status=200, gate=gate))
    uploader = place.spawn(["waypost", "upload"])
    wait_until(lambda: comet.requests_to("status-report/update"))
    copy = shutil.copytree(place.store, place.folder / "copy")
    gate.set()
    assert uploader.wait() == 0
    place.waypost("upload", "--store", copy)
    assert comet[KEY].steps() == steps(1, 10_000)


def test_a_series_that_cannot_be_read_back_is_sent_again_and_reported(place, comet, recorded):
    lost = [LOST_REPLY]
    comet.choose_fault = lambda request: (
        Fault(status=500)
        if request.route.endswith("get-metric")
        else (lost.pop() if lost and request.route.endswith(METRICS) else None)
    )
    assert "possible for 1,000 points" in place.waypost("upload").stderr
    assert len(comet[KEY].steps()) == 11_000


def test_a_refused_series_of_a_running_job_does_not_use_up_the_pace(place, comet):
    place.start(online=False).steps(1, 5000).steps(1, 5000, name="unwelcome")
    comet.model.rejects = lambda one: one.get("metricName") == "unwelcome"
    assert "left to send: 5,000 points" in place.waypost("upload", status=1).stdout


def test_nothing_is_sent_without_the_marker(place, comet, recorded):
    comet.fail("write/experiment/log-other", Fault(status=403))
    assert "waypost_ledger" in place.waypost("upload", status=1).stderr
    assert comet.points_sent() == 0
