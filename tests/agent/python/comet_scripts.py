"""Code written for Comet, which is run once with its SDK and once inside `waypost run`.

`python comet_scripts.py NAME` runs one function, which names each experiment that it makes.
"""

import argparse
import io
import json
import pickle
import sys
from pathlib import Path

import comet_ml


def key_for(name):
    """Both runs go to one server."""
    return comet_ml.get_experiment_key(f"{name} {Path.cwd()}")


def values():
    import numpy as np

    config = comet_ml.ExperimentConfig(name="values", tags=["a", "b"])
    run = comet_ml.start(
        workspace="lab",
        project="lm",
        source="a script",
        experiment_config=pickle.loads(pickle.dumps(config)),
    )
    run.log_metric("no step", 1.5)
    run.log_parameters(
        {"lr": 0.1, "amp": True, "none": None, "betas": (0.9, 0.99), "model": {"layers": 4}}
    )
    run.log_parameters(argparse.Namespace(file="a.txt"), prefix="data")
    run.log_parameter("seed", np.int64(3))
    run.log_parameters({"a": {"b": 1}}, prefix="flat/", nested_support=False)
    run.log_parameter("map", {"k": "v"})
    run.log_dataset_hash([1, 2])
    for step in range(1, 4):
        run.log_metrics({"loss": 1 / step, "grad": {"norm": np.float32(step)}}, step=step)
    run.log_metric("sticky step", np.array([2.5]))
    run.log_metrics({"nan": float("nan"), "phase": "warm", "done": True, "none": None}, prefix="p")
    run.set_epoch(2)
    with run.train():
        run.log_metric("loss", 0.3, step=4)
        with run.context_manager("inner"):
            run.log_metric("plain", 1, include_context=False)
            run.log_parameter("lr", 0.2)
    with run.validate():
        run.log_metric("loss", 0.4, epoch=2.5)
    with run.test():
        run.log_current_epoch(3)
    run.log_epoch_end(3, step=9)
    run.__internal_api__log_metrics__({"auto": 1}, framework="any")
    run.__internal_api__log_parameters__({"args": {"x": 1}}, framework="any", flatten_nested=True)
    run.__internal_api__log_parameters__({"config": {"x": 1}}, source="manual", flatten_nested=True)
    run.__internal_api__set_model_graph__("Linear(2, 1)", framework="any")
    run.set_model_graph("ignored")
    run.log_others({"count": 2, "text": "é"})
    run.log_dataset_info("plays", 2, "/data")
    run.log_optimization("search", "score", 0.5, {"depth": 3}, "maximize")
    run.add_tags(["c"])
    run.add_tag("d")
    run.log_html("old")
    run.log_html("<b>new</b>", clear=True)
    run.log_html_url("https://example.invalid/", "here", "Link")
    run.log_dependency("tokenizer", "2")
    run.log_system_info("rack", 7)
    run.set_filename("train.py")
    got = [
        run.get_name(),
        run.get_metric("loss"),
        run.get_parameter("model|layers"),
        run.get_other("count"),
    ]
    run.log_other("got", json.dumps([*got, sorted(run.get_tags()), run.project_name, run.flush()]))
    run.end()
    run.end()


def files():
    import numpy as np
    import pandas as pd

    Path("out/deep").mkdir(parents=True)
    for name in ("out/a.py", "out/deep/b.bin", "notes.ipynb", "clip.mp4", "dot.png"):
        Path(name).write_text(f'{{"of": "{name}"}}')
    run = comet_ml.start(experiment_config=comet_ml.ExperimentConfig(name="files"))
    run.log_asset("out/a.py")
    run.log_asset(io.BytesIO(b"\x00\xff"), file_name="raw.bin", metadata={"k": 1}, step=2)
    run.log_asset_data({"a": [1]}, "map.json", epoch=1)
    run.log_asset_data("first", "twice.txt")
    run.flush()
    run.log_asset_data(b"second", "twice.txt", overwrite=True)
    run.log_asset_folder("out", log_file_name=True, recursive=True)
    run.log_model("net", "out")
    run.log_model("head", "out/deep/b.bin", file_name="head.bin")
    run.log_remote_asset("s3://bucket/data.csv", step=3)
    run.log_remote_model("big", "s3://bucket/big.pt", sync_mode=False)
    run.log_code(file_name="out/a.py")
    run.log_code(code="x = 1", code_name="snippet.py")
    run.log_notebook("notes.ipynb")
    run.log_tensorflow_folder("out/deep")
    run.log_image("dot.png", name="a dot")
    run.log_video("clip.mp4")
    with run.validate():
        run.log_text("To be")
    run.log_table("rows.csv", [[1, "a,b"], [2, "c"]], headers=["n", "text"])
    run.log_table("frame.json", pd.DataFrame({"n": [1, 2]}))
    run.log_curve("roc", [0, 1], [0.0, 0.5])
    run.log_confusion_matrix(
        [0, 1, 1, 2], [[9, 0, 0], [0, 9, 0], [0, 0, 9], [0, 0, 9]], labels=["a", "b", "c"]
    )
    run.log_confusion_matrix(matrix=[[1, 2], [3, 4]], file_name="given.json")
    run.log_histogram_3d(np.array([-3.0, 0.0, 0.5, 0.5, 7e5]), name="weights")
    run.end()


def modes():
    errors = comet_ml.exceptions
    first = comet_ml.Experiment(
        project_name="lm", experiment_key=key_for("classes"), auto_log_co2=False
    )
    first.set_name("classes")
    first.log_metric("loss", 1, step=1)
    seen = [comet_ml.start() is first, comet_ml.get_running_experiment() is first]
    first.end()
    seen += [first.ended, comet_ml.get_running_experiment() is first]
    for arguments in (
        {"mode": "create", "experiment_key": key_for("classes")},
        {"mode": "get"},
        {"mode": "resume"},
        {"experiment_key": "short"},
    ):
        try:
            comet_ml.start(**arguments)
        except (errors.CometException, ValueError) as error:
            seen.append(type(error).__name__)
    again = comet_ml.ExistingExperiment(previous_experiment=key_for("classes"))
    again.log_metric("loss", 2, step=2)
    other = comet_ml.start(mode="create", experiment_config=comet_ml.ExperimentConfig(name="other"))
    seen += [again.ended, other.get_key() != again.get_key(), type(other).__name__]
    last = comet_ml.start(mode="get", experiment_key=key_for("classes"))
    last.log_metric("loss", 3, step=3)
    last.log_other("seen", json.dumps(seen))
    last.end()
    off = comet_ml.start(
        experiment_config=comet_ml.ExperimentConfig(disabled=True, name="disabled")
    )
    off.log_metric("loss", 1)


def offline():
    first = comet_ml.OfflineExperiment(
        "lm", "lab", offline_directory="own", experiment_key=key_for("offline")
    )
    first.set_name("offline")
    first.log_metric("loss", 1, step=1)
    first.end()
    again = comet_ml.ExistingOfflineExperiment(
        previous_experiment=key_for("offline"), offline_directory="own"
    )
    again.log_metric("loss", 2, step=2)
    again.end()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
