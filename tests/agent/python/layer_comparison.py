"""Runs comet_scripts.py with the official SDK and with the layer, and prints what the stand-in
then holds. It runs in a network namespace that has only loopback."""

import json
import subprocess
import sys
from pathlib import Path

from rigs.place import PYTHON, WAYPOST, Place
from rigs.sdk import QUIET_SDK, holdings, raise_loopback
from rigs.stand_in import StandIn

SCRIPTS = Path(__file__).with_name("comet_scripts.py")


def held_after(side):
    Path(side).mkdir()
    place = Place(Path(side).resolve())
    wrapper = [WAYPOST, "run", "--"] if side == "layer" else []
    with StandIn() as comet:
        place.variables.update(comet.variables, **QUIET_SDK)
        for name in ("values", "files", "modes", "offline"):
            place.run([*wrapper, PYTHON if wrapper else sys.executable, "-B", SCRIPTS, name])
        if side == "layer":
            place.waypost("upload")
        for archive in sorted(
            place.folder.glob("own/*.zip"), key=lambda one: one.stat().st_mtime_ns
        ):
            place.run(["comet", "upload", archive], stdin=subprocess.DEVNULL)
        # The SDK registers even a disabled experiment, and then sends nothing.
        begun = [held for held in comet.experiments.values() if held.alive_reports]
        return {held.others.get("Name"): holdings(held) for held in begun}


if __name__ == "__main__":
    raise_loopback()
    print(json.dumps({side: held_after(side) for side in ("sdk", "layer")}))
