"""An experiment's health, `waypost alerts`, and the flag for a scheduler's warning."""

import json
import signal
import subprocess

import pytest

from rigs.place import KEY, OTHER_KEY, PATIENCE, WAYPOST, wait_until


def alerts(place, *arguments, **options):
    printed = place.waypost("alerts", "--json", *arguments, **options).stdout
    return [json.loads(line) for line in printed.splitlines()]


@pytest.mark.parametrize(
    ("logged", "health"),
    [
        ({"loss": [2, 1, float("nan")]}, "diverged"),
        ({"loss": [float("nan")] * 3}, "diverged"),
        ({"train/loss": [2, 1, 1e9]}, "diverged"),
        ({"loss": [2, float("inf"), 1]}, "ok"),
        ({"lm_loss": [2, 1], "loss_scale": [1, 2.0**21]}, "ok"),
        ({"scale_loss": [2, float("nan")]}, "diverged"),
        ({"loss": [2, 1], "aux_loss": [1, float("nan")], "accuracy": [1, float("nan")]}, "ok"),
    ],
)
def test_a_run_that_has_diverged_keeps_its_state(place, logged, health):
    run = place.start()
    for name, values in logged.items():
        for step, value in enumerate(values):
            run.log({name: value}, step=step)
    run.end()
    for _ in ("from the files", "from the index"):
        (listed,) = json.loads(place.waypost("ls", "--json").stdout)
        assert (listed["state"], listed["health"]) == ("finished", health)
    assert place.show()["health"] == health
    assert health in place.waypost("ls").stdout.split()
    assert [one["kind"] for one in alerts(place)] == [health][: health != "ok"]


def test_a_resume_that_recovers_is_healthy(place):
    place.start().steps(1, 5).checkpoint(5).log({"loss": float("nan")}, step=6).end()
    assert place.show()["health"] == "diverged"
    run = place.start()
    run.resume()
    run.steps(6, 8).end()
    assert place.show()["health"] == "ok"


def test_a_crash_for_lack_of_space_is_named(place):
    place.python(
        "import waypost\nwaypost.start(key=KEY)\nopen('/dev/full', 'wb', 0).write(b'x')", status=1
    )
    assert [one["kind"] for one in alerts(place)] == ["disk_full", "failed"]


def test_each_alert_is_reported_once_and_again_for_a_later_launch(place):
    crash = """
        import waypost
        run = waypost.start(key=KEY, name="a", tags="sweep")
        run.log({"loss": 1}, step=1)
        run.alert("Low accuracy", "\\x1b[31monly 3%")
        raise ValueError("bad batch")
        """
    place.python(crash, status=1)
    place.start(key=OTHER_KEY).steps(1, 2).kill()
    assert [one["key"] for one in alerts(place, "--all", "--where", "tag=sweep")] == [KEY, KEY]
    first = alerts(place)
    assert [(one["kind"], one["title"], one["key"]) for one in first] == [
        ("user", "Low accuracy", KEY),
        ("failed", "ValueError: bad batch", KEY),
        ("dead", "it stopped without recording an end", OTHER_KEY),
    ]
    assert "Traceback" in first[1]["text"]
    place.waypost("edit", "a", "--name", "b")
    place.waypost("gc")
    assert alerts(place) == []
    assert "\x1b" not in place.waypost("alerts", "--all").stdout + place.waypost("show", "b").stdout
    place.python(crash, status=1)
    assert [one["kind"] for one in alerts(place)] == ["user", "failed"]


def test_an_alert_stays_due_until_its_command_succeeds(place):
    place.variables["MY_TOKEN"] = "hunter2-hunter2-hunter2"
    script = "import waypost\nwaypost.start().alert('$(touch owned)', 'hunter2-hunter2-hunter2')"
    place.python(script, variables={"MY_TOKEN": None})
    command = "test -e ready && cat >> heard"
    assert "stays due" in place.waypost("alerts", "--exec", command, status=1).stderr
    assert len(alerts(place)) == 1
    (place.folder / "ready").touch()
    racing = [place.spawn([WAYPOST, "alerts", "--exec", command]) for _ in range(4)]
    assert [one.wait(PATIENCE) for one in racing] == [0] * 4
    heard = json.loads((place.folder / "heard").read_text())
    assert heard["title"] == "$(touch owned)"
    assert "hunter2" not in heard["text"]
    assert not (place.folder / "owned").exists()


def test_following_hears_of_a_death_after_the_old_alerts_are_skipped(place):
    place.start(key=OTHER_KEY).kill()
    command = "cat >> heard"
    assert place.waypost("alerts", "--skip", "--exec", command).stdout == ""
    run = place.start().steps(1, 3)
    place.spawn([WAYPOST, "alerts", "--follow", "--exec", command], stdout=subprocess.DEVNULL)
    run.kill()
    heard = place.folder / "heard"
    wait_until(lambda: heard.exists() and heard.read_text())
    assert json.loads(heard.read_text())["key"] == KEY


@pytest.mark.usefixtures("each_python")
@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM, 0])
def test_a_loop_can_save_at_the_warning_and_end_as_preempted(place, number):
    script = f"""
        import multiprocessing, os, time, waypost
        warned = waypost.preemption_flag()
        run = waypost.start(key=KEY)
        worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=[{PATIENCE}])
        worker.start(); time.sleep(0.1); worker.terminate(); worker.join()
        for step in range(1, 10):
            run.log(dict(loss=1), step=step)
            if step == 4: os.kill(os.getpid(), {int(number)})
            if warned:
                with run.checkpoint(step) as folder: (folder / "state").touch()
                break
        """
    place.python(script)
    shown = place.show()
    saved = [one["step"] for one in shown["checkpoints"]]
    assert (shown["state"], saved) == (("preempted", [4]) if number else ("finished", []))


def test_a_misspelt_health_is_refused(place):
    place.start(online=False).steps(1, 2).end()
    assert "is no health" in place.waypost("ls", "--where", "health=diverge", status=2).stderr
