"""The official SDK is the judge: the stand-in must hold the same after it as after Waypost."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rigs.place import ROOT

# What only one of the two adds by itself.
SDK_EXTRAS = {"process duration", "curr_step", "curr_epoch"}
OUR_EXTRAS = {"waypost_ledger"}


def users_part(held):
    points = [point for point in held["points"] if point["metricName"] not in SDK_EXTRAS]
    return {
        **held,
        "points": sorted(points, key=lambda point: (point["metricName"], point["step"])),
        "parameters": {k: v for k, v in held["parameters"].items() if k not in SDK_EXTRAS},
        "others": {k: v for k, v in held["others"].items() if k not in OUR_EXTRAS},
        "shapes": None,
    }


def test_the_stand_in_holds_the_same_after_both(tmp_path):
    isolate = ["unshare", "-rn"]
    if not shutil.which("unshare") or subprocess.run([*isolate, "true"]).returncode != 0:
        pytest.skip("`unshare -rn` is not allowed here, and the SDK must not see a network")
    result = subprocess.run(
        [*isolate, sys.executable, "-B", Path(__file__).with_name("sdk_comparison.py")],
        cwd=tmp_path,
        env={"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT / "tests")},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    held = json.loads(result.stdout)
    sdk_shapes = {**held["sdk online"]["shapes"], **held["sdk offline"]["shapes"]}
    for way in ("online", "offline"):
        ours = held[f"waypost {way}"]
        assert len(ours["points"]) == 2406
        assert users_part(ours) == users_part(held[f"sdk {way}"])
        assert ours["shapes"] == {route: sdk_shapes.get(route) for route in ours["shapes"]}
