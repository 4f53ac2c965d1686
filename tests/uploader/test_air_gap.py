"""Bundles out, receipts in, and laptops in between."""

import itertools
import os
import shutil
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from rigs.archives import START, message, metric, write_archive
from rigs.place import KEY, OTHER_KEY, WAYPOST, files_in, steps, wait_until
from rigs.stand_in import METRICS, Fault


def on_laptop(place, name="laptop", **variables):
    """Options for a command on a machine with a home of its own, and no store."""
    return {
        "variables": {
            "HOME": place.folder / name,
            "WAYPOST_STORE": place.folder / "none",
            **variables,
        }
    }


def test_after_a_receipt_a_bundle_holds_only_what_is_new(place, comet):
    (place.folder / "large").write_bytes(os.urandom(300_000))
    place.start(key=OTHER_KEY, online=False).steps(1, 10).checkpoint(5).checkpoint(10).end()
    run = place.start(online=False).params({"lr": 1}).steps(1, 5000).describe("stdout", "old\n")
    run.do("file", path="large")
    place.waypost("bundle", "--unsent", "-o", "first")
    place.waypost("upload", "first", "--receipt", "receipt", **on_laptop(place))
    assert comet[KEY].alive_reports == [True]
    receipt = place.folder / "receipt"
    receipt.write_bytes(receipt.read_text().replace("\n", "\r\n").encode("utf-16"))
    place.waypost("import", receipt)

    run.steps(5001, 5100).describe("stdout", "new\n").end()
    assert "1 experiment" in place.waypost("bundle", "--unsent", "-o", "second").stdout
    assert (place.folder / "second").stat().st_size < 30_000
    place.waypost("import", "second", "--store", "far")
    assert [one["step"] for one in place.points("--store", "far", status=1)] == steps(5001, 5100)
    comet.requests.clear()
    # A laptop that has seen nothing needs no reading back, since the bundle has the ledger.
    assert (
        place.waypost(
            "upload", "second", "--receipt", receipt, **on_laptop(place, "other")
        ).stderr.count("\n")
        == 1
    )
    assert (comet.points_sent(), comet.requests_to("get-metric")) == (100, [])
    held = comet[KEY]
    assert (held.steps(), held.output, held.alive_reports[-1]) == (
        steps(1, 5100),
        "old\nnew\n",
        False,
    )

    place.waypost("import", receipt)
    assert "0 experiments" in place.waypost("bundle", "--unsent", "-o", "third").stdout
    assert place.waypost("upload").stdout.count("nothing to send") == 2
    place.waypost("import", "first", "--store", "far")
    assert place.points("--store", "far") == place.points()


def test_a_receipt_says_only_what_was_acknowledged(place, comet):
    place.start(online=False).steps(1, 3000).end()
    place.waypost("bundle", "-o", "first")
    comet.fail(METRICS, None, Fault(status=403))
    place.waypost("upload", "first", "--receipt", "receipt", status=1, **on_laptop(place))
    place.waypost("import", "receipt")
    place.waypost("bundle", "--unsent", "-o", "second")
    assert "1,000 points" in place.waypost("upload", "second", **on_laptop(place, "other")).stdout
    assert comet[KEY].steps() == steps(1, 3000)
    receipt = place.folder / "receipt"
    receipt.write_text(receipt.read_text().replace('"acknowledged"', '"unsent"'))
    assert "damaged" in place.waypost("import", receipt, status=1).stderr


@pytest.mark.parametrize("base", [0, 0.5])
def test_a_rewind_holds_in_a_bundle_that_leaves_out_what_caused_it(place, comet, base):
    def carry(laptop):
        place.waypost("bundle", "--unsent", "-o", "out")
        said = place.waypost(
            "upload", "out", "--receipt", "receipt", **on_laptop(place, laptop)
        ).stderr
        place.waypost("import", "receipt")
        return said

    run = place.start(online=False).steps(1, 10).checkpoint(10).steps(11, 15)
    carry("a")
    run.steps(16, 18).kill()
    run = place.start(online=False)
    run.resume()
    run.steps(11, 15, base=base).steps(20, 21)
    carry("b")
    run.steps(22, 25).end()
    assert ("overlap of 5 points" in carry("c")) == bool(base)
    assert comet[KEY].steps() == sorted(
        steps(1, 15) + steps(20, 25) + (steps(11, 15) if base else [])
    )


def test_a_bundle_of_what_one_server_lacks_does_not_pass_for_whole_at_another(place, comet):
    run = place.start(online=False).steps(1, 10)
    place.waypost("upload")
    run.steps(11, 20).end()
    place.waypost("bundle", "--unsent", "-o", "out")
    other = {"COMET_URL_OVERRIDE": comet.url.replace("127.0.0.1", "localhost")}
    assert "without --unsent" in place.waypost("upload", "out", variables=other, status=1).stderr


def four_bundles(place):
    files = []
    for attempt in range(4):
        run = place.start(online=False, mode="get" if attempt else "create").params(
            {"attempt": attempt}
        )
        run.resume()
        last = 30 * attempt + 30
        run.steps(last - 29, last).checkpoint(last)
        run.end() if attempt == 3 else run.kill()
        files.append(place.folder / f"bundle{attempt}")
        place.waypost("bundle", "-o", files[-1])
    return files


def four_archives(place):
    def archive(attempt):
        start = START + 1000 * attempt
        given = {"paramName": "attempt", "paramValue": attempt, "step": None}
        points = [
            metric(step, time=start + step) for step in steps(30 * attempt + 1, 30 * attempt + 30)
        ]
        messages = [message("parameter_msg", local_timestamp=start, param=given), *points]
        return write_archive(
            place.folder / f"{attempt}.zip", messages, start_time=start, stop_time=start + 999
        )

    return [archive(attempt) for attempt in range(4)]


@pytest.mark.parametrize("laptops", [1, 2])
@pytest.mark.parametrize("make_files", [four_bundles, four_archives])
def test_four_attempts_in_all_orders_and_each_twice(place, comet, make_files, laptops):
    files = make_files(place)
    for number, order in enumerate(itertools.permutations(files)):
        comet.model.experiments.clear()
        # With two, each file goes once through each of them.
        for turn, file in enumerate([*order, *reversed(order)]):
            laptop = on_laptop(place, f"laptop{number}-{turn % laptops}", WAYPOST_SETTLE_TIMEOUT=0)
            said = place.waypost("upload", file, **laptop).stderr
            assert laptops == 2 or "repeat" not in said
        held = comet[KEY]
        assert (list(comet.model.experiments), held.steps()) == ([KEY], steps(1, 120))
        assert held.parameters["attempt"]["parameterValue"] == 3
        assert held.alive_reports[-1] is False
        assert not held.crash or not held.crash["hasCrashed"]


@pytest.mark.parametrize("laptops", [1, 2])
def test_a_later_attempt_that_replaces_delivered_points_is_reported(place, comet, laptops):
    first = write_archive(place.folder / "1.zip", [metric(step) for step in steps(1, 20)])
    later = START + 200_000
    again = [metric(step, step + (step > 15), time=later + step) for step in steps(11, 25)]
    second = write_archive(place.folder / "2.zip", again, start_time=later, stop_time=later + 99)
    place.waypost("upload", first, **on_laptop(place, "laptop0"))
    said = place.waypost("upload", second, **on_laptop(place, f"laptop{laptops - 1}")).stderr
    assert "overlap of 5 points" in said
    assert "from 16 to 20" in comet[KEY].others["waypost_overlap"]
    assert comet[KEY].steps() == sorted(steps(1, 25) + steps(16, 20))


def test_two_uploads_of_one_bundle_at_once_send_nothing_twice(place, comet):
    place.start(online=False).steps(1, 20_000).end()
    place.waypost("bundle", "-o", "out")
    assert [
        one.wait() for one in [place.spawn(["waypost", "upload", "out"]) for _ in range(3)]
    ] == [0] * 3
    assert comet[KEY].steps() == steps(1, 20_000)


@pytest.fixture
def stick():
    """A folder that others can read, which pytest's own is not."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)
        subprocess.run(["chmod", "-R", "u+w", folder], check=True)


@pytest.mark.parametrize("has_home", [True, False])
def test_a_read_only_stick_as_another_user(place, comet, stick, has_home):
    place.start(online=False).steps(1, 10).checkpoint(10).end()
    media = stick / "media"
    media.mkdir()
    place.waypost("bundle", "-o", media / "runs", umask=0o022)
    shutil.copytree(place.store, media / "store")
    subprocess.run(["chmod", "-R", "a+rX,a-w", media], check=True)
    (stick / "home").mkdir()
    (stick / "home").chmod(0o777 if has_home else 0o555)
    # Root may write anywhere. This user may only read anywhere, which it needs for the program.
    caps = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    become = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", *caps] * (
        os.geteuid() == 0
    )
    if place.run([*become, WAYPOST, "--version"], status=None).returncode != 0:
        pytest.skip("root cannot become another user here")
    before = files_in(media)
    sources = [["runs"], ["runs"], ["--store", "store"]] if has_home else [["runs"], ["runs"]]
    for source in sources:
        said = place.run(
            [*become, WAYPOST, "upload", *source], {"HOME": stick / "home"}, cwd=media
        ).stderr
        assert ("XDG_STATE_HOME" in said) != has_home
    assert (comet[KEY].steps(), len(comet[KEY].assets)) == (steps(1, 10), 1)
    assert files_in(media) == before
    if has_home:
        assert (stick / "home/.local/state/waypost/ledgers").stat().st_mode & 0o777 == 0o700


def test_a_second_laptop_reports_what_a_slow_server_may_have_twice(place, comet):
    place.start(online=False).steps(1, 10).describe("stdout", "hello\n").end()
    place.waypost("bundle", "-o", "out")
    comet.model.read_lag = 1000
    place.waypost("upload", "out", **on_laptop(place, "a"))
    assert (
        "possible for 10 points" in place.waypost("upload", "out", **on_laptop(place, "b")).stderr
    )


def test_of_two_laptops_that_join_at_once_one_goes_first(place, comet):
    place.start(online=False).end()
    place.waypost("upload")
    place.start(online=False).steps(1, 3000).end()
    place.waypost("bundle", "-o", "out")
    # The first has left its marker, and is held up while the second does everything.
    gate = threading.Event()
    comet.fail("status-report/update", Fault(stores=1, status=200, gate=gate))
    comet.requests.clear()
    first = place.spawn(["waypost", "upload", "out"], **on_laptop(place, "a"))
    wait_until(lambda: comet.requests_to("status-report/update"))
    place.waypost("upload", "out", **on_laptop(place, "b"))
    gate.set()
    assert (first.wait(), comet[KEY].steps()) == (0, steps(1, 3000))


def test_a_receipt_in_the_bundle_does_not_undo_what_verify_took_back(place, comet):
    place.start(online=False).steps(1, 10).end()
    place.waypost("upload")
    place.waypost("bundle", "-o", "out")
    comet[KEY].arrivals.clear()
    comet.fail(METRICS, Fault(status=403))
    place.waypost("upload", "out", "--verify", status=1)
    place.waypost("upload", "out")
    assert comet[KEY].steps() == steps(1, 10)


def test_the_tail_of_an_experiment_is_not_verified_as_the_whole(place, comet):
    run = place.start(online=False).steps(1, 10)
    place.waypost("upload")
    run.steps(11, 20).end()
    place.waypost("bundle", "--unsent", "-o", "out")
    assert (
        "delivered before: unverifiable (10 records"
        in place.waypost("upload", "out", "--verify").stdout
    )
    comet.model.experiments.clear()
    assert "a whole copy" in place.waypost("upload", "out", "--verify", status=1).stderr


def test_an_evaluator_elsewhere_neither_ends_the_training_nor_hides_its_end(place, comet):
    run = place.start(online=False).steps(1, 10)
    place.waypost("upload")
    run.end(state="failed", reason="out of memory")
    place.waypost("log", "--key", KEY, "score=1", "--store", "elsewhere")
    assert comet[KEY].alive_reports == [True]
    place.waypost("upload")
    assert comet[KEY].crash["error"] == "out of memory"


def test_a_checkpoint_that_is_not_all_there_is_a_failure_on_both_sides(place, comet):
    (place.folder / "weights").write_text("w")
    place.start(online=False).checkpoint(1).checkpoint(2, copy="weights").end()
    last = next(place.store.glob("*/checkpoints/*.step2.*"))
    (last / "weights").write_text("x")
    place.waypost("bundle", "-o", "out", status=1)
    assert "Comet lacks 1 file" in place.waypost("upload", "out", status=1).stderr
    (last / ".waypost-manifest.json").unlink()
    for command in (["bundle", "-o", "out"], ["bundle", "--unsent", "-o", "out"], ["upload"]):
        assert "is incomplete" in place.waypost(*command, status=1).stderr


def test_an_anonymized_bundle_sends_no_name_from_a_plain_one_before_it(place, comet):
    place.start({"USER": "mayak"}, online=False, workspace="mayak", name="mayak-2").steps(
        1, 3
    ).end()
    place.waypost("bundle", "-o", "plain")
    place.waypost("bundle", "--anonymize", "-o", "clean")
    place.waypost("upload", "plain", variables={"COMET_API_KEY": "wrong"}, status=1)
    place.waypost("upload", "clean")
    assert (comet[KEY].others["Name"], comet[KEY].steps()) == ("***-2", [1, 2, 3])
    assert "mayak" not in str(comet.requests)


def test_a_receipt_overwrites_only_a_receipt(place, comet):
    place.start(online=False).end()
    place.waypost("bundle", "-o", "out")
    assert "is not a receipt" in place.waypost("upload", "--receipt", "out", status=2).stderr
    place.waypost("upload", "out")
