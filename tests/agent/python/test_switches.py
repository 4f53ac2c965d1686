"""A program that switches tracking or a capture off, or names its store, is obeyed."""

import os
import signal

import pytest

from agent.python.test_gate import sent
from rigs.place import KEY, files_in


@pytest.mark.parametrize(
    ("start", "variables"),
    [
        ("comet_ml.Experiment(disabled=True)", {}),
        ("comet_ml.start(experiment_config=comet_ml.ExperimentConfig(disabled=True))", {}),
        ("comet_ml.Experiment()", {"COMET_AUTO_LOG_DISABLE": 1}),
    ],
)
def test_a_program_that_switches_tracking_off_leaves_nothing(place, comet, start, variables):
    result = place.wrapped(
        f"import comet_ml; print('before'); {start}; print('private')", variables=variables
    )
    assert result.stdout == "before\nprivate\n"
    assert (place.keys(), comet.requests) == ([], [])


def test_nothing_leaves_if_its_wrapper_is_killed_either(place, comet):
    process = place.spawn_wrapped(
        "import comet_ml; print('private'); comet_ml.Experiment(disabled=True); print(); input()"
    )
    assert process.stdout.readline() + process.stdout.readline() == b"private\n\n"
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    place.waypost("upload")
    assert "0 experiments" in place.waypost("bundle", "-o", "out").stdout
    assert comet.experiments == {}
    assert not any(b"private" in data for data in files_in(place.store).values())


def test_a_run_after_a_disabled_start_is_tracked(place):
    place.wrapped("""
        import comet_ml
        print("private")
        comet_ml.Experiment(disabled=True)
        comet_ml.Experiment(experiment_key=KEY).log_metric("loss", 1, step=1)
        print("public")
        """)
    assert ("private" in place.output(), "public" in place.output()) == (False, True)
    assert place.keys() == [KEY]


def test_a_switch_that_is_off_removes_what_the_wrapper_had_recorded(place, comet):
    place.wrapped("""
        import comet_ml, time
        print("pri" + "vate")
        time.sleep(0.3)
        comet_ml.Experiment(auto_output_logging=False).log_metric("loss", 1, step=1)
        """)
    assert comet[place.only()["key"]].steps() == [1]
    assert b"private" not in sent(comet) + b"".join(files_in(place.store).values())


@pytest.mark.parametrize(("named", "used"), [(None, "keep"), ("store", "store")])
def test_the_offline_directory_is_the_store_unless_another_is_named(place, named, used):
    place.wrapped(
        """
        import comet_ml
        print("hello")
        comet_ml.OfflineExperiment(offline_directory="keep", experiment_key=KEY).log_metric("a", 1)
        """,
        variables={"WAYPOST_STORE": named},
    )
    place.variables["WAYPOST_STORE"] = str(place.folder / used)
    assert place.keys() == [KEY]
    assert "hello" in place.output()
    assert list(place.folder.glob(".waypost/*/experiment.json")) == []
