"""What `bundle --anonymize` masks, and what it leaves alone."""

import json

from agent.python.test_gate import job
from rigs.bundles import read_bundle
from rigs.place import KEY, files_in


def test_an_anonymized_bundle_names_nobody(place, comet):
    job(
        place,
        "data = '/home/mayak/data'",
        "run.log({'mayak/loss': 1, 'loss': 2}, 1); run.log_params({'mayak': {'a': data}})",
        "with run.checkpoint(1) as folder:",
        "    (folder / 'config.json').write_text(json.dumps({'data': data}))",
        "    (folder / 'mayak.bin').write_bytes(bytes(9))",
        "    (folder / 'model.ckpt').write_bytes(bytes(2**20) + data.encode())",
        variables={"USER": "mayak"},
    )
    place.waypost("upload", "--checkpoints", "none")
    said = place.waypost("bundle", "--anonymize", "-o", "out", status=1).stderr
    assert "'step-1/model.ckpt' is left out" in said
    assert b"mayak" not in (place.folder / "out").read_bytes()
    members = read_bundle(place.folder / "out")[KEY]
    (config,) = [data for path, data in members.items() if path.endswith("config.json")]
    assert json.loads(config) == {"data": "/home/***/data"}

    copy = {"WAYPOST_STORE": place.folder / "copy"}
    place.waypost("import", "out", variables=copy)
    place.waypost("doctor", variables=copy)
    assert {one["name"] for one in place.points(variables=copy)} == {"***/loss", "loss"}
    before = files_in(place.store)
    assert "anonymized" in place.waypost("import", "out", status=1).stderr
    assert files_in(place.store) == before


def test_anonymizing_leaves_a_vocabulary_alone(place):
    vocabulary = '{"mark": 1, "Ġmark": 2}'
    job(
        place,
        "with run.checkpoint(1) as folder:",
        f"    (folder / 'vocab.json').write_bytes({vocabulary.encode()!r})",
        variables={"USER": "mark"},
    )
    place.waypost("bundle", "--anonymize", "-o", "out")
    assert vocabulary.encode() in read_bundle(place.folder / "out")[KEY].values()
