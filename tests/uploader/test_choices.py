"""`--verify`, `--dry-run`, `--thin`, and sending only what is new."""

import math

from rigs.place import KEY, files_in, steps
from rigs.stand_in import METRICS, Fault

DROPPED = Fault(status=200)


def test_after_a_million_points_and_a_hundred_more_a_hundred_are_sent(place, comet):
    comet.model.keeps_points = comet.keeps_requests = False
    place.start(online=False).steps(1, 1_000_000).end()
    place.waypost("upload")
    place.start(online=False).steps(1_000_001, 1_000_100).end()
    assert "uploaded 100 points" in place.waypost("upload").stdout
    assert comet[KEY].point_count == 1_000_100


def test_verify_finds_what_was_answered_200_and_dropped(place, comet):
    (place.folder / "notes").write_text("notes")
    run = place.start(online=False, tags=["t"]).params({"lr": 1}).steps(1, 5000)
    run.steps(1, 20_000, name="long").steps(1, 5, name="short").checkpoint(1)
    run.do("file", path="notes")
    run.end()
    comet.choose_fault = lambda request: (
        DROPPED
        if request.fields.get("fileName") == "notes"
        or request.route.endswith(("parameter", "add-tags-to-experiment"))
        or any(
            (one.get("metricName"), one["step"]) == ("loss", 2500)
            for one in request.fields.get("values", ())
        )
        else None
    )
    place.waypost("upload")
    comet.heal()
    comet.requests.clear()
    lines = place.waypost("upload", "--verify").stdout.splitlines()
    assert lines[1:] == [
        "  the metric 'long': unverifiable (20,000 points; "
        "Comet thins a series past 15,000 points)",
        "  the metric 'loss': missing 1,000 points, sent, now equal (5,000 points)",
        "  the metric 'short': equal (5 points)",
        "  the file 'notes': missing, sent, now equal (5 B)",
        "  the file 'step-1/state': equal (1 B)",
        "checked 1 experiment: all complete; "
        "metrics and files: 2 all there, 2 sent and now there, 1 unverifiable",
    ]
    held = comet[KEY]
    assert (comet.points_sent(), held.steps()) == (1000, steps(1, 5000))
    assert (len(held.assets), list(held.parameters), held.tags) == (2, ["lr"], {"t"})
    assert "missing" not in place.waypost("upload", "--verify").stdout
    assert (comet.points_sent(), held.alive_reports[-1]) == (1000, False)


def test_verify_fails_if_the_points_are_dropped_again(place, comet):
    place.start(online=False).steps(1, 10).end()
    comet.fail(METRICS, *[DROPPED] * 9)
    result = place.waypost("upload", "--verify", status=1)
    assert "does not show all of the metric 'loss'" in result.stderr
    assert result.stdout.endswith("1 incomplete; metrics and files: 0 all there, 1 still missing\n")


def test_verify_waits_for_a_server_that_lags(place, comet):
    place.start(online=False).steps(1, 10).end()
    comet.model.read_lag = 1.5
    place.waypost("upload")
    place.waypost("upload", "--verify", variables={"WAYPOST_SETTLE_TIMEOUT": 60})
    assert comet[KEY].steps() == steps(1, 10)


def test_verify_knows_a_step_that_was_trained_again_to_the_same_value(place, comet):
    for _ in range(2):
        place.start(online=False).steps(1, 10).end()
        place.waypost("upload")
    assert "'loss': equal (10 points)" in place.waypost("upload", "--verify").stdout
    assert comet[KEY].steps() == steps(1, 10)


def test_verify_replaces_a_file_that_is_cut_short(place, comet):
    place.start(online=False).checkpoint(100).end()
    place.waypost("upload")
    next(iter(comet[KEY].assets.values()))["bytes"] = b"1"
    place.waypost("upload", "--verify")
    assert [asset["bytes"] for asset in comet[KEY].assets.values()] == [b"1", b"100"]


def test_verify_sends_anew_what_was_deleted_on_comet(place, comet):
    place.start(online=False, mode="create", name="n").steps(1, 10).checkpoint(10).end()
    place.waypost("upload")
    comet.model.experiments.clear()
    place.waypost("upload", "--verify")
    held = comet[KEY]
    assert (held.steps(), held.others["Name"], len(held.assets)) == (steps(1, 10), "n", 1)
    assert held.alive_reports[-1] is False


def test_a_dry_run_needs_no_key_and_changes_nothing(place, comet):
    place.start(online=False).params({"lr": 0.5}).steps(1, 2500).checkpoint(2500).end()
    place.waypost("bundle", "-o", "out")
    before = files_in(place.folder)
    for source in ([], ["out"]):
        said = place.waypost(
            "upload", "--dry-run", *source, variables={"COMET_API_KEY": None}
        ).stdout
        for line in (
            "'loss': 2,500 points",
            "'step-2500/state': 4 B",
            "'lr': 0.5",
            "state: finished",
        ):
            assert line in said
    assert (files_in(place.folder), comet.requests) == (before, [])
    for source in ([], ["out"]):
        place.waypost("upload", *source)
        assert "in all, nothing would go" in place.waypost("upload", "--dry-run", *source).stdout


def test_thinning_keeps_the_extremes_and_adds_only_to_the_end(place, comet):
    run = place.start(online=False).steps(1, 20_000)
    for step, value in ((20_001, 1e9), (20_002, math.nan), (20_003, -1e9)):
        run.log({"loss": value}, step=step)
    run.steps(20_004, 50_000).steps(1, 100, name="short").end()
    assert "--thin leaves out" in place.waypost("upload", "--thin").stderr
    first = comet[KEY].steps()
    assert 14_990 <= len(first) <= 15_000
    assert {1, 20_001, 20_002, 20_003, 50_000} <= set(first)
    assert comet[KEY].steps("short") == steps(1, 100)
    assert "nothing to send" in place.waypost("upload", "--thin").stdout
    assert "'loss': equal" in place.waypost("upload", "--thin", "--verify").stdout

    place.start(online=False).steps(50_001, 70_000).end()
    place.waypost("upload", "--thin")
    assert min(set(comet[KEY].steps()) - set(first)) > 50_000
    place.waypost("upload")
    assert comet[KEY].steps() == steps(1, 70_000)


def test_another_workspace_can_be_chosen_at_upload(place, comet):
    place.start(online=False, workspace="typo", project="lm").end()
    place.waypost("upload", KEY, "--workspace", "lab")
    assert (comet[KEY].workspace, comet[KEY].project) == ("lab", "lm")


def test_verify_sends_a_step_whose_first_value_was_dropped_and_then_trained_again(place, comet):
    comet.fail(METRICS, DROPPED)
    for _ in range(2):
        place.start(online=False).steps(1, 10).end()
        place.waypost("upload")
    place.waypost("upload", "--verify")
    assert comet[KEY].steps() == steps(1, 10)
