"""Has `comet upload` and Waypost each send the same archive, and `comet upload` one that Waypost
wrote, and prints what the stand-ins then hold."""

import json
import subprocess
from pathlib import Path

from rigs.archives import write_every_kind
from rigs.place import KEY, Place
from rigs.sdk import QUIET_SDK, holdings, raise_loopback
from rigs.stand_in import StandIn, Storage

# Makes the one large file of the archive go to S3.
IN_PARTS = {"COMET_S3_MULTIPART_SIZE_THRESHOLD": "300000"}


def held_after(place, command):
    with StandIn() as comet, Storage() as storage:
        comet.model.storage = storage
        place.run(command, {**comet.variables, **QUIET_SDK, **IN_PARTS}, stdin=subprocess.DEVNULL)
        shapes = {}
        for request in comet.requests:
            shapes.setdefault(request.route, set()).update(request.fields)
        return {
            **holdings(comet[KEY]),
            "times": sorted(point["timestamp"] for point in comet[KEY].points),
            "parts": len(storage.parts),
            "shapes": {route: sorted(names) for route, names in shapes.items()},
        }


def compare():
    raise_loopback()
    place = Place(Path.cwd())
    archive = write_every_kind(Path("every.zip"))
    place.waypost("import", archive)
    place.waypost("export", KEY, "-o", "exported.zip")
    commands = {
        "sdk": ["comet", "upload", archive],
        "waypost": ["waypost", "upload", archive],
        "exported": ["comet", "upload", "exported.zip"],
    }
    print(json.dumps({name: held_after(place, command) for name, command in commands.items()}))


if __name__ == "__main__":
    compare()
