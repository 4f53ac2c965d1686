"""Has the official SDK and Waypost log the same run, each online and offline, and prints what
the stand-in then holds. It runs in a network namespace that has only loopback."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

from rigs.place import Place
from rigs.sdk import QUIET_SDK, holdings, raise_loopback
from rigs.stand_in import StandIn

PARAMETERS = {
    "lr": 0.001,
    "optimizer": "adamw é",
    "amp": True,
    "nothing": None,
    "betas": [0.9, 0.99],
    "model": {"layers": 4, "attention": {"heads": 2}, "empty": {}},
    "long": "x" * 1500,
}
# The SDK's step and epoch stick once given, so the calls without them come first.
CALLS = [
    ({"no step": 1.5}, {}),
    *[({"loss": 1 / step, "lr": step * 1e-5}, {"step": step}) for step in range(1, 1201)],
    ({"nan": float("nan"), "up": float("inf"), "down": float("-inf")}, {"step": 1200}),
    ({"损失": 0.25}, {"step": 1200, "context": "validate"}),
    ({"accuracy": 0.75}, {"step": 1201, "epoch": 2}),
]


def log_with_sdk(key, online):
    import comet_ml

    config = comet_ml.ExperimentConfig(name="first", tags=["a", "b"], offline_directory="archives")
    run = comet_ml.start(
        workspace="lab", project="lm", experiment_key=key, online=online, experiment_config=config
    )
    run.log_parameters(PARAMETERS)
    run.log_other("dataset", "plays")
    run.log_asset("config.yaml")
    run.log_image("dot.png", name="a dot", metadata={"k": 1})
    run.log_model("net", "config.yaml", file_name="net.yaml")
    run.log_remote_asset("s3://bucket/data.csv")
    run.log_html("<b>é</b>")
    run.set_model_graph("Linear(2, 1)")
    run.log_metric("phase", "warm-up")
    for metrics, position in CALLS:
        with run.context_manager(position.get("context")):
            run.log_metrics(metrics, step=position.get("step"), epoch=position.get("epoch"))
    run.end()


def log_with_waypost(place, key, online):
    run = place.start(
        key=key, online=online, workspace="lab", project="lm", name="first", tags=["a", "b"]
    )
    run.params(PARAMETERS)
    run.do("other", name="dataset", json='"plays"')
    run.do("file", path="config.yaml")
    run.do("asset", path="dot.png", name="a dot", type="image", metadata={"k": 1})
    run.do("asset", path="config.yaml", name="net.yaml", model="net")
    run.do("link", path="s3://bucket/data.csv")
    run.describe("html", "<b>é</b>").describe("graph", "Linear(2, 1)").describe("phase", "warm-up")
    for metrics, position in CALLS:
        run.log(metrics, **position)
    run.end()


def compare():
    raise_loopback()
    place = Place(Path.cwd())
    Path("config.yaml").write_text("lr: 0.001\n")
    Path("dot.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    names = ("sdk online", "sdk offline", "waypost online", "waypost offline")
    keys = {name: hashlib.sha1(name.encode()).hexdigest() for name in names}
    with StandIn() as comet:
        place.variables.update(comet.variables, **QUIET_SDK, PYTHONPATH=os.environ["PYTHONPATH"])
        for way in ("online", "offline"):
            place.run([sys.executable, "-B", __file__, keys[f"sdk {way}"], way])
            log_with_waypost(place, keys[f"waypost {way}"], way == "online")
        place.run(["comet", "upload", *Path("archives").glob("*.zip")], stdin=subprocess.DEVNULL)
        place.waypost("upload")
        shapes = {name: {} for name in names}
        for request in comet.requests:
            for name, key in keys.items():
                if key in request.target or key in request.fields.values():
                    known = shapes[name].get(request.route, [])
                    shapes[name][request.route] = sorted({*known, *request.fields})
        print(
            json.dumps(
                {
                    name: {**holdings(comet[key]), "shapes": shapes[name]}
                    for name, key in keys.items()
                }
            )
        )


if __name__ == "__main__":
    if len(sys.argv) > 1:
        log_with_sdk(sys.argv[1], sys.argv[2] == "online")
    else:
        compare()
