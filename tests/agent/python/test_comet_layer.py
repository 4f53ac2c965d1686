"""`import comet_ml` inside `waypost run`."""

import collections
import io
import json
import wave
from pathlib import Path

import PIL.Image
import pytest

from rigs.place import KEY
from rigs.sdk import can_isolate, run_isolated

# What only one of the two adds by itself.
EXTRAS = {"process duration", "waypost_ledger", "offline_experiment"}


def users_part(held):
    """Without what tells only how it was sent: the SDK's own messages, and the moment's step."""
    assets = [{**one, "bytes": bytes.fromhex(one["bytes"])} for one in held["assets"]]
    for one in assets:
        # The order of a chart's fields, and whether 0 is written as 0.0, make no difference.
        if one["type"] in ("curve", "histogram3d", "confusion-matrix"):
            one["bytes"] = json.loads(one["bytes"])
    parameters = {
        name: entry["parameterValue"] if name.startswith("curr_") else entry
        for name, entry in held["parameters"].items()
    }
    return {
        **{
            name: held[name]
            for name in ("place", "tags", "html", "details", "is_alive", "has_crashed")
        },
        "points": collections.Counter(
            frozenset(one.items()) for one in held["points"] if one["metricName"] not in EXTRAS
        ),
        "parameters": parameters,
        "others": {name: value for name, value in held["others"].items() if name not in EXTRAS},
        "assets": {(one["fileName"] or one["figName"], one["type"]): one for one in assets},
    }


@pytest.mark.skipif(
    not can_isolate(), reason="`unshare -rn` is not allowed, and the SDK must not see a network"
)
def test_the_stand_in_holds_the_same_after_the_sdk_and_the_layer(tmp_path):
    held = run_isolated(Path(__file__).with_name("layer_comparison.py"), tmp_path)
    assert (
        held["sdk"].keys()
        == held["layer"].keys()
        == {"values", "files", "classes", "other", "offline"}
    )
    assert (len(held["layer"]["values"]["points"]), len(held["layer"]["files"]["assets"])) == (
        17,
        24,
    )
    for name in held["sdk"]:
        ours, theirs = users_part(held["layer"][name]), users_part(held["sdk"][name])
        for part in theirs:
            assert ours[part] == theirs[part], (name, part)


def test_children_get_the_layer_and_what_frameworks_probe(place):
    probe = (
        "import comet_ml, importlib.metadata as m;"
        "print(comet_ml.__file__,"
        " m.version('comet-ml') == m.version('comet_ml') == comet_ml.__version__)"
    )
    result = place.wrapped(
        f"import subprocess, sys\nsubprocess.run([sys.executable, '-S', '-c', {probe!r}])"
    )
    assert result.stdout.endswith("dropin/comet_ml/__init__.py True\n")


def test_the_placeholder_key_is_never_sent(place, comet):
    script = """
        import comet_ml, os
        key = comet_ml.config.get_config("comet.api_key")
        assert key and key == comet_ml.get_config()["comet.api_key"]
        os.environ["COMET_API_KEY"] = key
        comet_ml.login(api_key=key)
        comet_ml.start(api_key=key).log_metric("loss", 1)
        print(key)
        """
    result = place.wrapped(script, variables={"COMET_API_KEY": None})
    assert "there is no API key" in result.stderr
    place.waypost("upload", variables={"COMET_API_KEY": result.stdout.strip()}, status=1)
    assert comet.requests == []


def test_what_cannot_be_honoured_raises(place):
    script = """
        import comet_ml
        from comet_ml import Artifact, Optimizer
        from comet_ml.api import API
        run = comet_ml.start()
        for call in (API, Artifact, Optimizer, run.log_artifact, run.get_artifact,
                     run.register_model, run.log_embedding, run.log_points_3d,
                     run.create_symlink, run.send_notification):
            try:
                call("name")
            except comet_ml.exceptions.CometRestApiException:
                pass
            except NotImplementedError as error:
                print(error)
        """
    lines = place.wrapped(script).stdout.splitlines()
    assert len(lines) == 10
    assert all("is not supported by Waypost" in line for line in lines)


def test_a_scripts_own_folder_is_its_store_and_late_metrics_join(place, comet):
    script = """
        import comet_ml, os
        os.mkdir("elsewhere")
        os.chdir("elsewhere")
        config = comet_ml.ExperimentConfig(offline_directory="own")
        run = comet_ml.start(online=False, experiment_config=config)
        run.log_metric("loss", 1, step=1)
        run.end()
        comet_ml.get_running_experiment().log_metric("loss", 1, step=2)
        """
    place.wrapped(script, variables={"WAYPOST_STORE": None})
    assert comet.experiments == {}
    place.waypost("upload", "--store", "elsewhere/own")
    (held,) = comet.experiments.values()
    assert (held.steps(), held.alive_reports[-1], held.crash) == ([1, 2], False, None)


def test_the_scripts_switches_also_hold_for_the_wrapper(place):
    script = """
        import comet_ml
        comet_ml.Experiment(log_code=False, parse_args=False,
                            log_env_details=False, auto_output_logging=False)
        print("private")
        """
    place.wrapped(script, "--key", KEY)
    shown = place.show()
    assert (shown["details"], shown["files"], "private" in place.output()) == ({}, [], False)


def test_a_resumed_experiment_reads_what_was_stored(place):
    start = "import comet_ml\nrun = comet_ml.start(experiment_key=KEY)\n"
    place.wrapped(
        start
        + "run.set_name('a'); run.add_tag('b'); run.log_other('c', 1);"
        + "run.log_parameters({'d': {'e': 2}})"
    )
    result = place.wrapped(
        start
        + "print(run.get_name(), run.get_tags(), run.get_other('c'), run.get_parameter('d|e'))"
    )
    assert result.stdout == "a ['b'] 1 2\n"


def test_arrays_become_pictures_sound_and_models(place):
    script = """
        import comet_ml, numpy as np, torch
        from comet_ml.integration.pytorch import log_model
        run = comet_ml.start(experiment_key=KEY)
        run.log_image(np.array([[[0, 5], [10, 20]]]), "grey",
                      image_channels="first", image_minmax=(0, 10))
        run.log_audio(np.array([0, 0.25, -0.5]), 8000, file_name="tone.wav")
        class Figure:
            def savefig(self, file, format):
                file.write(format.encode())
        run.log_figure("plot", Figure())
        log_model(run, torch.nn.Linear(1, 1), "net")
        """
    place.wrapped(script)
    assert PIL.Image.open(io.BytesIO(place.file("grey"))).tobytes() == bytes([0, 128, 255, 255])
    with wave.open(io.BytesIO(place.file("tone.wav"))) as sound:
        assert (sound.getframerate(), list(memoryview(sound.readframes(9)).cast("h"))) == (
            8000,
            [0, 16384, -32768],
        )
    assert place.file("plot") == b"svg"
    assert place.file("model-data/comet-torch-model.pth").startswith(b"PK")
