"""A recipe takes its inputs as artifacts, and registers what it has made."""

import json

from rigs.place import KEY
from rigs.training import QUIET_MACHINE, char_lm, write_text


def test_the_lineage_of_a_trained_model_names_its_data(place):
    place.variables.update(QUIET_MACHINE)
    write_text(place.folder / "book.txt")
    place.waypost("artifact", "add", "book.txt", "--name", "book", "--alias", "clean")
    settings = ["steps=3", "tracking.online=false", "data.path=book:clean", "tracking.artifact=lm"]
    for _ in range(2):
        place.waypost(*char_lm(*settings))
    (maker,) = json.loads(place.waypost("artifact", "lineage", "lm", "--json").stdout)["made_by"]
    (used,) = maker["inputs"]
    assert (maker["key"], maker["state"], used["name"]) == (KEY, "finished", "book")
    assert f"book:{used['digest']}" in place.waypost("repro", KEY).stdout
    place.waypost("artifact", "get", "lm", "-o", "got")
    place.waypost("checkpoint", KEY, "--best", "-o", "best")
    assert {one.name for one in (place.folder / "got").iterdir()} == {
        one.name for one in (place.folder / "best").iterdir()
    }
    refusal = place.waypost(*char_lm("data.path=book:dirty", key="e" * 32), status=2)
    assert "there is no artifact" in refusal.stderr
