"""Real frameworks, unmodified: each is killed after a checkpoint, resumed by key, and uploaded."""

import shutil
from pathlib import Path

import pytest

from rigs.place import KEY, PYTHON, WAYPOST, WITH_PACKAGE, steps, wait_until

JOBS = [PYTHON, "-B", Path(__file__).with_name("framework_jobs.py")]
OFFLINE = {
    "COMET_API_KEY": None,
    "HF_HUB_OFFLINE": 1,
    "OMP_NUM_THREADS": 1,
    "GLOO_SOCKET_IFNAME": "lo",
}


def kill_and_resume(place, command, step, between=lambda: None):
    options = {"variables": {**OFFLINE, **WITH_PACKAGE}, "start_new_session": True, "timeout": 600}
    place.run([*command, step], status=-9, **options)
    wait_until(lambda: place.only()["state"] == "dead")
    between()
    result = place.run(command, **options)
    place.waypost("upload", "--verify")
    assert place.only()["state"] == "finished"
    return result


@pytest.mark.parametrize("report_to", ["comet_ml", pytest.param("all", marks=pytest.mark.slow)])
def test_transformers_reporting_to_comet(place, comet, report_to):
    wrapper = [WAYPOST, "run", "--key", KEY, "--project", "lm", "--"]
    kill_and_resume(place, [*wrapper, *JOBS, "transformers", report_to], 9)
    (held,) = comet.experiments.values()
    assert (held.steps("train/loss"), held.steps("eval/loss")) == (steps(1, 12), [12])
    assert (held.project, held.others["Name"]) == ("lm", "tiny")
    assert held.parameters["config|n_embd"]["parameterValue"] == 8
    assert "GPT2LMHeadModel" in held.details["graph"]["graph"]


def test_transformers_with_our_callback_resumes_from_the_store(place, comet):
    lose_output = lambda: shutil.rmtree(place.folder / "out")  # noqa: E731
    kill_and_resume(place, [*JOBS, "transformers", "native"], 9, lose_output)
    assert (comet[KEY].steps("train/loss"), comet[KEY].steps("eval/loss")) == (steps(1, 12), [12])
    attempts = [point["attempt"] for point in place.points() if point["name"] == "train/loss"]
    assert attempts == [1] * 5 + [2] * 7
    assert [one["step"] for one in place.show()["checkpoints"]] == [10, 12]


@pytest.mark.parametrize(
    "logger",
    [
        "comet",
        "native",
        *(pytest.param(one, marks=pytest.mark.slow) for one in ("comet-spawn", "native-spawn")),
    ],
)
def test_lightning(place, comet, logger):
    is_native = logger.startswith("native")
    wrapper = [] if is_native else [WAYPOST, "run", "--"]
    between = lambda: is_native and shutil.rmtree(place.folder / "out")  # noqa: E731
    result = kill_and_resume(place, [*wrapper, *JOBS, "lightning", logger], 6, between)
    (held,) = comet.experiments.values()
    assert (held.project, held.steps("loss"), held.steps("val_epoch")) == (
        "lm",
        steps(0, 11),
        [3, 7, 11],
    )
    # These count from 0 again after the resume.
    assert held.steps("val_step") == [0, 0, 1, 1, 2, 3]
    assert held.steps("test") == ([] if "spawn" in logger else [12])
    assert held.parameters["width"]["parameterValue"] == 2
    assert ("it is recorded anyway" in result.stderr) != is_native
    assert "may still be training" not in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(("wrapper", "logger"), [([WAYPOST, "run", "--"], "comet"), ([], "native")])
def test_lightning_answers_sigterm_with_status_0_and_is_preempted(place, wrapper, logger):
    variables = {**OFFLINE, **WITH_PACKAGE, "SIGNAL": "SIGTERM"}
    place.run([*wrapper, *JOBS, "lightning", logger, 6], variables, start_new_session=True)
    assert place.only()["state"] == "preempted"
