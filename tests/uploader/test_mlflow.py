"""Runs mlflow_*cases.py in one process, so that their tests share two slow-starting servers.

That process is in MLflow's environment, and in a network namespace that has only loopback.
`WAYPOST_MLFLOW_CASES` chooses among the tests, as pytest's `-k` does.
"""

import os
import subprocess
from pathlib import Path

import pytest

from devtool.environment import MLFLOW_REQUIREMENTS, side_folder
from rigs.flags import FLAGS
from rigs.place import KEY, ROOT
from rigs.real_mlflow import QUIET_MLFLOW
from rigs.sdk import ISOLATE, can_isolate


def test_against_the_real_server(tmp_path):
    if not can_isolate():
        pytest.skip("`unshare -rn` is not allowed here, and MLflow must not see a network")
    environment = side_folder(MLFLOW_REQUIREMENTS)
    if not (environment / ".complete").exists():
        missing = "MLflow is not installed: `tools/dev test tests/uploader/test_mlflow.py`"
        (pytest.fail if FLAGS["CI"] else pytest.skip)(missing)
    command = [*ISOLATE, environment / "bin" / "python", "-m", "pytest", "-q", "--tb=short"]
    command += ["-p", "no:cacheprovider", "-o", "addopts=", "-o", "filterwarnings=ignore"]
    command += [
        "-k",
        os.environ.get("WAYPOST_MLFLOW_CASES", ""),
        f"--basetemp={tmp_path / 'cases'}",
    ]
    variables = {name: v for name, v in os.environ.items() if name.startswith("WAYPOST_TEST_")}
    variables |= {"PATH": os.environ["PATH"], "HOME": tmp_path}
    done = subprocess.run(
        [
            *command,
            "-p",
            "rigs.mlflow_site",
            *sorted(Path(__file__).parent.glob("mlflow_*cases.py")),
        ],
        cwd=ROOT,
        env=variables | QUIET_MLFLOW,
        capture_output=True,
        text=True,
        timeout=1200,
    )
    if done.returncode != 0:
        pytest.fail(done.stdout + done.stderr, pytrace=False)


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"MLFLOW_TRACKING_URI": None}, "MLflow's address is not set"),
        ({"MLFLOW_TRACKING_URI": "sqlite:///mlflow.db"}, "start `mlflow server` on it"),
        (
            {"MLFLOW_TRACKING_URI": "postgresql://ada:hunter2@db/runs"},
            "not the address of a server",
        ),
        ({"MLFLOW_TRACKING_TOKEN": "hunter2\nHost: other"}, "has a control character"),
        ({"MLFLOW_TRACKING_AWS_SIGV4": "true"}, "cannot log in"),
        ({"WAYPOST_DESTINATION": "wandb"}, "use comet or mlflow"),
        ({}, "there is no network"),
    ],
)
def test_bad_settings_are_named(place, no_network, variables, message):
    place.start(online=False).steps(1, 2).end()
    usual = {
        "WAYPOST_DESTINATION": "mlflow",
        "MLFLOW_TRACKING_URI": no_network["COMET_URL_OVERRIDE"],
    }
    errors = place.waypost("upload", variables=usual | variables, status=1).stderr
    assert message in errors
    assert "hunter2" not in errors
    place.waypost("ls", variables=usual | variables)


def test_a_run_that_cannot_reach_mlflow_says_how_to_upload_it(place, no_network):
    away = {
        "WAYPOST_DESTINATION": "mlflow",
        "MLFLOW_TRACKING_URI": no_network["COMET_URL_OVERRIDE"],
    }
    assert f"waypost upload {KEY} --to mlflow" in place.start(away).steps(1, 2).end().stderr
    run = place.start({"WAYPOST_DESTINATION": "mlflow"}).steps(1, 2).end()
    assert "there is no MLFLOW_TRACKING_URI" in run.stderr
    assert "--to mlflow" in run.stderr
    assert "would send 2 points" in place.waypost("upload", "--to", "mlflow", "--dry-run").stdout
