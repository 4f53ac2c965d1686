"""How runs end under libraries that call the training and catch what it raises."""

import textwrap

import pytest

from rigs.trials import TRIAL, assert_one_crash, run_script, states


def test_a_command_line_library_may_exit_by_an_exception(place):
    pytest.importorskip("click")
    run_script(place, "import click\nclick.command()(lambda: trial(1))()")
    assert states(place) == {"lr1": "finished"}


def test_joblib_kills_its_workers_after_their_runs_have_ended(place):
    pytest.importorskip("joblib")
    body = """
        import joblib
        with joblib.Parallel(2) as parallel:
            for lrs in ((1, 2), (0,)): parallel(joblib.delayed(trial)(lr) for lr in lrs)
        """
    run_script(place, body, status=1)
    assert_one_crash(place)


@pytest.mark.parametrize(
    ("imports", "body"),
    [
        ("", "trial(config.lr)"),
        (
            "import comet_ml",
            "run = comet_ml.start(); run.set_name(f'lr{config.lr}'); "
            "run.log_metric('x', 1 / config.lr)",
        ),
    ],
)
def test_each_job_of_a_hydra_multirun_has_its_own_state(place, imports, body):
    pytest.importorskip("hydra")
    script = f"""
        {imports}
        import hydra
        sys.argv[1:] = ["-m", "+lr=1,2,0"]
        @hydra.main(version_base=None)
        def main(config): {body}
        main()
        """
    (place.wrapped if imports else place.python)(TRIAL + textwrap.dedent(script), status=1)
    assert_one_crash(place)


def test_the_layer_says_that_it_reuses_the_running_experiment(place):
    result = place.wrapped("import comet_ml\nassert comet_ml.start() is comet_ml.start()")
    assert result.stderr.count("will be reused") == 1
