"""Following live jobs from a login node."""

import os
import re
import signal
import subprocess

import pytest

from rigs.examples import DOCS
from rigs.place import KEY, OTHER_KEY, PATIENCE, WAYPOST, steps, wait_until
from rigs.stand_in import Fault


def watch(place, *arguments, variables=None):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return place.spawn(["waypost", "upload", "--watch", *arguments], variables, **pipes)


def arrive(comet, key, last):
    wait_until(lambda: key in comet.model.experiments and len(comet[key].steps()) >= last)


def test_jobs_are_followed_through_an_outage_a_kill_and_a_requeue(place, comet):
    run = place.start(online=False).steps(1, 10).checkpoint(10)
    watcher = watch(place, variables={"WAYPOST_GIVE_UP_TIMEOUT": 1})
    arrive(comet, KEY, 10)
    comet.choose_fault = lambda _: Fault(status=503)
    run.steps(11, 20)
    late = place.start(key=OTHER_KEY, online=False).steps(1, 5)
    while "waiting for it" not in (line := watcher.stderr.readline()):
        assert line
    comet.heal()
    arrive(comet, KEY, 20)
    arrive(comet, OTHER_KEY, 5)
    assert set(comet[KEY].alive_reports + comet[OTHER_KEY].alive_reports) == {True}

    run.kill()
    wait_until(lambda: comet[KEY].times)
    assert (comet[KEY].crash["hasCrashed"], list(comet[KEY].files())) == (True, ["step-10/state"])
    run = place.start(online=False)
    run.resume()
    run.steps(11, 30)
    arrive(comet, KEY, 30)
    assert comet[KEY].alive_reports[-1] is True

    run.end()
    late.steps(6, 9).end()
    watcher.send_signal(signal.SIGINT)
    watcher.communicate(timeout=PATIENCE)
    assert watcher.returncode == 0
    assert (comet[KEY].steps(), comet[OTHER_KEY].steps()) == (steps(1, 30), steps(1, 9))
    assert (comet[KEY].alive_reports[-1], comet[KEY].crash["hasCrashed"]) == (False, False)


def test_a_watch_of_named_jobs_ends_with_them_and_shares_with_an_upload(place, comet):
    place.store.mkdir()
    watcher = watch(place, KEY)
    assert "waiting for it to start" in watcher.stderr.readline()
    run = place.start(online=False).steps(1, 10)
    arrive(comet, KEY, 10)
    run.steps(11, 2000)
    place.waypost("upload")
    assert comet[KEY].steps() == steps(1, 2000)
    run.end()
    assert "uploaded 2,000 points" in watcher.communicate(timeout=PATIENCE)[0]
    assert (watcher.returncode, comet[KEY].steps()) == (0, steps(1, 2000))


def test_each_line_and_file_of_a_followed_job_goes_once(place, comet):
    run = place.start({"WAYPOST_TEST_JOURNAL_BYTES": 4096}, online=False).steps(1, 1)
    watcher = watch(place, KEY)
    lines = [f"line {number} {'x' * 200}\n" for number in range(900)]
    for count in (1, 2, 3):
        for line in lines[300 * (count - 1) : 300 * count]:
            run.describe("stdout", line)
        (place.folder / "sample").write_text(f"text {count}")
        run.do("file", path="sample", step=count)
        wait_until(lambda count=count: len(comet.requests_to("asset/upload")) >= count)
    run.end()
    watcher.communicate(timeout=PATIENCE)
    assert (watcher.returncode, len(comet.requests_to("asset/upload")), comet[KEY].output) == (
        0,
        3,
        "".join(lines),
    )


def test_a_watch_leaves_an_online_run_to_its_own_uploader(place, comet):
    run = place.start().steps(1, 10)
    arrive(comet, KEY, 10)
    watcher = watch(place, KEY)
    run.steps(11, 3000)
    arrive(comet, KEY, 3000)
    run.end()
    watcher.communicate(timeout=PATIENCE)
    assert (watcher.returncode, comet[KEY].steps()) == (0, steps(1, 3000))


def test_a_wrong_key_ends_a_watch(place, comet):
    place.start(online=False).steps(1, 10)
    result = place.waypost("upload", "--watch", variables={"COMET_API_KEY": "wrong"}, status=1)
    assert "does not accept the API key" in result.stderr
    assert len(comet.requests) == 4


def test_a_live_run_is_paced_and_the_rest_goes_when_it_ends(place, comet):
    run = place.start(online=False).steps(1, 30_000)
    watcher = watch(place, KEY)
    while "has to wait" not in (line := watcher.stderr.readline()):
        assert line
    assert comet.points_sent() == 12_000
    run.end()
    watcher.communicate(timeout=PATIENCE)
    assert (watcher.returncode, comet[KEY].steps()) == (0, steps(1, 30_000))
    reports = [request.fields["offline"] for request in comet.requests_to("status-report/update")]
    assert (reports[0], reports[-2:]) == (False, [True, True])


def test_a_signal_lets_the_points_that_are_under_way_be_answered(place, comet):
    place.variables["WAYPOST_LIVE_RATE"] = 0
    place.start(online=False).steps(1, 20_000).end()
    comet.latency = 0.2
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    uploader = place.spawn(["waypost", "upload"], **pipes)
    arrive(comet, KEY, 1)
    uploader.send_signal(signal.SIGINT)
    uploader.communicate(timeout=PATIENCE)
    comet.latency = 0
    place.waypost("upload")
    assert comet[KEY].steps() == steps(1, 20_000)


@pytest.mark.unsanitized("cron and systemd pass no variables on")
@pytest.mark.parametrize("file", ["crontab", "waypost-watch.service"])
def test_the_guides_commands_keep_one_watcher_with_nothing_but_a_login(place, comet, file):
    place.waypost("login", input="")
    (place.home / ".local/bin").mkdir(parents=True)
    (place.home / ".local/bin/waypost").symlink_to(WAYPOST)
    run = place.start(online=False, store=place.home / "runs").steps(1, 10)
    text = (DOCS / "examples/watch" / file).read_text().replace("%h", "$HOME")
    command = re.search(r"^(?:ExecStart=|\*/5 \* \* \* \* )(.*)", text, re.M)[1]
    bare = ["env", "-i", f"HOME={place.home}", "PATH=/usr/bin:/bin", "sh", "-c", command]
    watcher = place.spawn(bare, start_new_session=True)
    try:
        arrive(comet, KEY, 10)
        if file == "crontab":
            place.run(bare, status=1)
        run.steps(11, 20).end()
        arrive(comet, KEY, 20)
    finally:
        os.killpg(watcher.pid, signal.SIGKILL)
