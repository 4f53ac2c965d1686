"""The uploader beside a run."""

import threading

from rigs.comet_model import API_KEY
from rigs.place import KEY, files_in, steps, wait_until
from rigs.stand_in import METRICS, Fault


def arrived(comet):
    return comet[KEY].steps() if KEY in comet.model.experiments else []


def test_points_arrive_while_the_run_goes_on(place, comet):
    run = place.start().steps(1, 10).checkpoint(10)
    wait_until(lambda: arrived(comet) == steps(1, 10))
    assert (set(comet[KEY].alive_reports), comet[KEY].assets) == ({True}, {})
    run.steps(11, 20).end()
    assert arrived(comet) == steps(1, 20)
    assert (comet[KEY].offline, comet[KEY].alive_reports[-1]) == (False, False)
    assert comet[KEY].files() == {"step-10/state": b"10"}
    assert "uploaded 20 points" in run.stderr
    assert "nothing to send" in place.waypost("upload").stdout
    assert not any(API_KEY.encode() in data for data in files_in(place.store).values())


def test_a_killed_run_is_delivered_and_marked(place, comet):
    place.start().steps(1, 10).kill()
    wait_until(lambda: arrived(comet) and comet[KEY].times)
    assert (arrived(comet), comet[KEY].crash["hasCrashed"]) == (steps(1, 10), True)
    place.start().steps(11, 12).end()
    assert (arrived(comet), comet[KEY].crash["hasCrashed"]) == (steps(1, 12), False)


def test_a_server_that_hangs_holds_up_only_the_end_and_only_so_long(place, comet):
    gate = threading.Event()
    comet.choose_fault = lambda _: Fault(gate=gate)
    run = place.start({"WAYPOST_UPLOAD_TIMEOUT": 1, "COMET_TIMEOUT_HTTP": 600})
    wait_until(lambda: comet.requests)
    run.steps(1, 1000).end()
    gate.set()
    assert "left to send: 1,000 points" in run.stderr
    assert f"waypost upload {KEY} --store {place.store}" in run.stderr
    comet.heal()
    place.waypost("upload")
    assert arrived(comet) == steps(1, 1000)


def test_a_batch_cut_off_by_the_end_is_not_doubled_later(place, comet):
    gate = threading.Event()
    comet.fail(METRICS, Fault(stores=1, gate=gate))
    run = place.start({"WAYPOST_UPLOAD_TIMEOUT": 0, "COMET_TIMEOUT_HTTP": 600}).steps(1, 10)
    wait_until(lambda: arrived(comet))
    run.end()
    gate.set()
    place.waypost("upload")
    assert arrived(comet) == steps(1, 10)


def test_with_no_network_the_run_is_the_same(place, no_network):
    run = place.start(no_network).steps(1, 10).end()
    assert "no network" in run.stderr
    assert f"waypost upload {KEY} --store {place.store}" in run.stderr
    assert place.read()["steps"] == steps(1, 10)
    assert not (place.store / KEY / "uploads").exists()


def test_with_no_key_one_line_says_how_to_upload(place):
    lines = place.start().steps(1, 10).end().stderr.splitlines()
    assert [line for line in lines if "upload" in line] == [
        "waypost: saved, and there is no API key; "
        f"to upload later: waypost upload {KEY} --store {place.store}"
    ]


def test_offline_makes_no_request(place, comet):
    place.start(online=False).steps(1, 10).end()
    place.start({"COMET_START_ONLINE": 0}).end()
    assert comet.requests == []


def test_the_rank_that_ends_last_sends_the_rest(place, comet):
    ranks = [place.start({"MASTER_ADDR": "node1", "RANK": rank}) for rank in (0, 1)]
    ranks[0].steps(1, 5).end()
    assert False not in comet[KEY].alive_reports
    ranks[1].steps(1, 5).end()
    assert comet[KEY].steps() == comet[KEY].steps("rank1/loss") == steps(1, 5)
    assert comet[KEY].alive_reports[-1] is False
