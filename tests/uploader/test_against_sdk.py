"""The official SDK is the judge: the stand-in must hold the same after it as after Waypost."""

from pathlib import Path

import pytest

from rigs.sdk import can_isolate, run_isolated

pytestmark = pytest.mark.skipif(
    not can_isolate(),
    reason="`unshare -rn` is not allowed here, and the SDK must not see a network",
)

# What only one of the two adds by itself.
SDK_EXTRAS = {"process duration", "curr_step", "curr_epoch"}
OUR_EXTRAS = {"waypost_ledger"}


def users_part(held):
    return {
        **held,
        "points": [point for point in held["points"] if point["metricName"] not in SDK_EXTRAS],
        "parameters": {k: v for k, v in held["parameters"].items() if k not in SDK_EXTRAS},
        "others": {k: v for k, v in held["others"].items() if k not in OUR_EXTRAS},
        "shapes": None,
    }


def assert_same_fields(ours, theirs):
    """The SDK does not read back, so only what is written can be compared."""
    for route, names in ours.items():
        # Older SDKs repeat the key when they start and complete an upload in parts.
        spare = {"apiKey"} if "upload-" in route else set()
        assert route.startswith("GET") or set(names) - spare == set(theirs[route]), route


def test_the_stand_in_holds_the_same_after_both(tmp_path):
    held = run_isolated(Path(__file__).with_name("sdk_comparison.py"), tmp_path)
    sdk_shapes = {**held["sdk online"]["shapes"], **held["sdk offline"]["shapes"]}
    for way in ("online", "offline"):
        ours, theirs = held[f"waypost {way}"], held[f"sdk {way}"]
        assert (len(ours["points"]), len(ours["assets"])) == (2407, 4)
        # Online, the SDK sends its own messages as output.
        silent = {"stdout": "", "stderr": ""}
        assert users_part(ours) == users_part({**theirs, **silent})
        assert_same_fields(ours["shapes"], sdk_shapes)


def test_an_archive_arrives_as_with_comet_upload_and_so_does_its_export(tmp_path):
    held = run_isolated(Path(__file__).with_name("archive_comparison.py"), tmp_path)
    theirs = held["sdk"]
    assert (len(theirs["points"]), len(theirs["assets"]), theirs["parts"]) == (12, 6, 1)
    assert users_part(held["waypost"]) == users_part(theirs)
    assert users_part(held["exported"]) == users_part(theirs)
    assert_same_fields(held["waypost"]["shapes"], theirs["shapes"])
