"""A recipe takes its inputs as artifacts, and registers what it has made."""

import json
import shutil

from rigs.place import KEY
from rigs.training import QUIET_MACHINE, char_lm, finetune, write_text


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
    clash = place.waypost(*char_lm("data.path=book", "tracking.artifact=book"), status=2)
    assert "which is no model" in clash.stderr


def test_a_resumed_training_keeps_its_data_when_the_alias_moves(place):
    place.variables.update(QUIET_MACHINE)
    book = place.folder / "book.txt"
    write_text(book)
    digests = []
    for steps in (3, 6):
        added = place.waypost("artifact", "add", book, "--name", "book", "--json")
        digests.append(json.loads(added.stdout)["digest"])
        place.waypost(*char_lm(f"steps={steps}", "tracking.online=false", "data.path=book"))
        book.write_text(book.read_text()[100:])
    used = [one["digest"] for one in place.show()["artifacts"] if one["action"] == "used"]
    assert used == digests[:1]
    repeat = place.waypost("repro", KEY)
    assert f"data.path=book:{digests[0]}" in repeat.stdout
    assert "hash of the data" not in repeat.stdout + repeat.stderr


def test_an_adapter_finds_its_base_in_another_store(place, tiny):
    place.variables.update(QUIET_MACHINE)
    write_text(place.folder / "text.txt")
    tiny.save_model(place.folder / "model", "llama")
    place.waypost("artifact", "add", "model", "--name", "base", "--type", "model")
    place.waypost(*finetune("model.path=base", "lora.rank=2", "steps=1", "tracking.online=false"))
    sample = ["generate", KEY, "--prompt", "a", "--temperature=0"]
    before = place.waypost(*sample).stdout
    place.waypost("bundle", "-o", "out")
    shutil.rmtree(place.store)
    place.waypost("import", "out", "--store", "other")
    assert place.waypost(*sample, "--store", "other").stdout == before
