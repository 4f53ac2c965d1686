"""Real frameworks, unmodified: each is killed after a checkpoint, resumed by key, and uploaded."""

import json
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


@pytest.mark.parametrize(
    "logger",
    [
        "comet",
        *(
            pytest.param(one, marks=pytest.mark.slow)
            for one in ("native", "comet-spawn", "native-spawn")
        ),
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


def run_trials(place, name, launcher=(PYTHON, "-B"), **options):
    """Returns each experiment's state by its name."""
    command = [*launcher, Path(__file__).with_name("framework_trials.py"), name]
    place.run(command, {**OFFLINE, **WITH_PACKAGE}, timeout=600, **options)
    return {one["name"]: one["state"] for one in json.loads(place.waypost("ls", "--json").stdout)}


def assert_best_is_step_2(place, name):
    kept = {one["step"] for one in place.show(key=name)["checkpoints"]}
    assert kept == {2, 4, 5}
    copied = place.waypost("checkpoint", name, "--best", "-o", f"copy of {name}")
    assert "step 2" in copied.stdout + copied.stderr


def test_lightning_passes_on_its_verdict_and_its_score(place):
    assert run_trials(place, "lightning_trials") == {
        **dict.fromkeys(("raised", "exited"), "failed"),
        **dict.fromkeys(("retried", "best first", "best second", "went on"), "finished"),
        "stopped": "preempted",
    }
    assert "ValueError: bad batch" in place.show(key="raised")["error"]
    assert_best_is_step_2(place, "best first")
    assert_best_is_step_2(place, "best second")


@pytest.mark.slow
def test_lightnings_logger_for_comet_passes_on_its_verdict(place):
    states = run_trials(place, "lightning_comet_trials", [WAYPOST, "run", "--", PYTHON, "-B"])
    assert states == {"raised": "failed", "sound": "finished"}


def test_transformers_passes_on_its_score_and_each_training_has_its_own_state(place):
    assert run_trials(place, "transformers_trials") == {
        **dict.fromkeys(("raised", "exited"), "failed"),
        **dict.fromkeys(("first", "second", "best", "went on"), "finished"),
        "stopped": "preempted",
    }
    assert "MemoryError: bad batch" in place.show(key="raised")["error"]
    for name, rate in (("first", 0.1), ("second", 0.2)):
        script = f"import waypost; print(waypost.open({name!r}).params['args.learning_rate'])"
        assert float(place.python(script).stdout) == rate
    assert_best_is_step_2(place, "best")


TORCHRUN = [PYTHON, "-B", "-m", "torch.distributed.run", "--nproc-per-node", 2]
ON_LOOPBACK = [
    "--rdzv-backend",
    "c10d",
    "--rdzv-endpoint",
    "127.0.0.1:0",
    "--local-addr",
    "127.0.0.1",
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "launcher"),
    [("lightning_ranks", [PYTHON, "-B"]), ("transformers_ranks", [*TORCHRUN, *ON_LOOPBACK])],
)
def test_a_crash_on_a_rank_with_no_run_is_recorded(place, name, launcher):
    assert list(run_trials(place, name, launcher, status=None).values()) == ["failed"]
    shown = place.only()
    assert any("ValueError: bad batch" in (one["error"] or "") for one in shown["attempts"])
    logs = place.waypost("logs", shown["key"]).stdout
    assert "last words\n" in logs
    assert "ValueError: bad batch" in logs
