"""The stored format is what docs/internals/store-format.md says, and carries its version."""

import contextlib
import json
import random
import re
import sqlite3
import struct
from collections import Counter

import pytest

from rigs import second_reader
from rigs.place import KEY, OTHER_KEY, ROOT, RefusedError, files_in


def test_a_second_reader_gets_the_same_points(place):
    chance = random.Random(1)
    for has_end in (True, False):
        run = place.start(role="evaluator").steps(1, 5000, base=0.5)
        for _ in range(200):
            single = struct.unpack("f", struct.pack("f", chance.random()))[0]
            run.log({"é": chance.random(), "b": single}, step=chance.randrange(-(2**63), 2**63))
        run.log({"no step": 1.5}, context="test")
        run.end() if has_end else run.kill()
    fields = ("name", "context", "step", "value", "time")
    exported = Counter(tuple(point[field] for field in fields) for point in place.points("--all"))
    assert exported.total() == 2 * 5401
    assert Counter(second_reader.all_points(place.store / KEY)) == exported


def test_the_queries_in_the_docs_work_in_stock_sqlite(place):
    place.start().params({"optimizer": {"lr": 0.5}}).steps(1, 5000).end()
    queries = re.findall(
        r'"(SELECT .*)"', (ROOT / "docs" / "internals" / "store-format.md").read_text()
    )
    with contextlib.closing(sqlite3.connect(next(place.store.glob("*/*.sqlite")))) as database:
        results = [database.execute(query).fetchall() for query in queries]
    assert results == [[("optimizer.lr", 0.5)], [("loss", 5000, 1.0, 5000.0)]]


def make_document_newer(folder):
    file = folder / "experiment.json"
    body = json.loads(file.read_text())
    del body["checksum"]
    file.write_text(second_reader.encode_document({**body, "format": 4}))


def make_journal_newer(folder):
    (folder / "000009-t0-000000000000.0001.journal").write_bytes(second_reader.journal_header(4))


def make_database_newer(folder):
    file = next(folder.glob("*.sqlite"))
    with contextlib.closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version=4")
    file.rename(folder / second_reader.database_name("000001-t0-000000000000", file.read_bytes()))


@pytest.mark.parametrize(
    "make_newer", [make_document_newer, make_journal_newer, make_database_newer]
)
def test_a_newer_format_is_refused_and_left_alone(place, make_newer):
    for key in (KEY, OTHER_KEY):
        place.start(key=key).steps(1, 3).end()
    make_newer(place.store / KEY)
    before = files_in(place.store)
    for command in (["show", KEY], ["gc"], ["doctor"], ["ls"]):
        result = place.waypost(*command, status=1)
        assert "format version 4" in result.stderr
        assert "upgrade Waypost" in result.stderr
    assert OTHER_KEY in result.stdout
    with pytest.raises(RefusedError, match="upgrade Waypost"):
        place.start()
    assert files_in(place.store) == before


def test_an_experiment_holds_no_absolute_path(place):
    (place.folder / "notes.txt").write_text("notes")
    run = place.start().steps(1, 3).checkpoint(3)
    run.do("file", path=place.folder / "notes.txt")
    run.end()
    assert not any(bytes(place.folder) in data for data in files_in(place.store).values())
    moved = place.store.rename(place.folder / "a b?#%20'")
    assert place.start(store=moved).resume() == 3
