"""Running Comet's own SDK, which must see no network but loopback."""

import fcntl
import json
import os
import shutil
import socket
import struct
import subprocess
import sys

from rigs.place import WITH_RIGS

# The SDK reports errors to its makers and probes cloud metadata unless it is told not to.
QUIET_SDK = {
    "COMET_ERROR_TRACKING_ENABLE": "false",
    "COMET_AUTO_LOG_ENV_DETAILS": "false",
    "COMET_AUTO_LOG_CODE": "false",
    "COMET_AUTO_LOG_GIT_METADATA": "false",
    "COMET_AUTO_LOG_GIT_PATCH": "false",
    "COMET_AUTO_LOG_CLI_ARGUMENTS": "false",
    "COMET_AUTO_LOG_OUTPUT_LOGGER": "false",
}
ISOLATE = ["unshare", "-rn"]


def can_isolate():
    return bool(shutil.which("unshare")) and subprocess.run([*ISOLATE, "true"]).returncode == 0


def run_isolated(script, folder):
    """Runs it in a network namespace of its own, and returns the JSON that it prints."""
    result = subprocess.run(
        [*ISOLATE, sys.executable, "-B", script],
        cwd=folder,
        env={"PATH": os.environ["PATH"], **WITH_RIGS},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def raise_loopback():
    """For the script, which must call it first."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this is not a private network"
    set_flags, up = 0x8914, 1
    with socket.socket() as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))


def enter_private_network():
    """For a benchmark: starts this program again in a namespace of its own, and returns there."""
    if os.environ.pop("WAYPOST_TEST_ISOLATED", None) is None:
        if not can_isolate():
            sys.exit("`unshare -rn` is not allowed here, and other trackers must not see a network")
        variables = {**os.environ, "WAYPOST_TEST_ISOLATED": "1"}
        os.execvpe(ISOLATE[0], [*ISOLATE, sys.executable, "-B", *sys.argv], variables)
    raise_loopback()


def holdings(held):
    """All that the stand-in has of an experiment, as JSON that does not depend on its order."""

    def timeless(entry):
        return {name: value for name, value in entry.items() if name != "timestamp"}

    def in_order(items):
        return sorted(items, key=lambda item: json.dumps(item, sort_keys=True))

    return {
        "place": [held.workspace, held.project],
        "offline": held.offline,
        "points": sorted(
            map(timeless, held.points), key=lambda one: (one["metricName"], one["step"] or 0)
        ),
        "parameters": {name: timeless(entry) for name, entry in held.parameters.items()},
        "others": held.others,
        "tags": sorted(held.tags),
        "assets": in_order({**one, "bytes": one["bytes"].hex()} for one in held.assets.values()),
        "stdout": "".join(line["output"] for line in held.output_lines if not line["stderr"]),
        "stderr": "".join(line["output"] for line in held.output_lines if line["stderr"]),
        "html": held.html,
        "details": json.loads(json.dumps(held.details, default=bytes.hex)),
        "is_alive": held.alive_reports[-1],
        "has_crashed": bool(held.crash and held.crash["hasCrashed"]),
    }
