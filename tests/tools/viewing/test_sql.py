"""`waypost sql`."""

import contextlib
import json
import re
import sqlite3

import pytest

from rigs.place import KEY, OTHER_KEY, files_in, flip_bit


def rows(place, query, **options):
    return [
        list(row.values())
        for row in json.loads(place.waypost("sql", "--json", query, **options).stdout)
    ]


def test_the_tables_join(place, sweep):
    best = """SELECT e.name, p.value, min(x.value) FROM experiments e JOIN params p USING (key)
              JOIN points x USING (key) WHERE p.name = 'lr' AND x.name = 'loss' AND 'sweep' IN
              (SELECT value FROM json_each(e.tags)) GROUP BY key ORDER BY 3"""
    assert rows(place, best) == [["high", 0.1, 1], ["low", 0.001, 1.5], ["blown", 1, 3]]
    assert rows(place, "SELECT job, last_step FROM attempts WHERE state = 'dead'") == [["703", 1]]
    beside = f"""SELECT a.value, b.value FROM points a JOIN points b USING (key, step)
                 WHERE key = '{sweep["high"]}' AND a.name = 'loss'
                 AND b.context = 'val' AND step > 1"""
    assert rows(place, beside) == [[1, 1], [2.5, 0.4]]


def test_the_help_lists_the_columns_that_there_are(place, sweep):
    tables = re.findall(r"^  (\w+) +(key .*)$", place.waypost("sql", "--help").stdout, re.M)
    assert len(tables) == 5
    for table, columns in tables:
        assert (
            place.waypost("sql", "--csv", f"SELECT * FROM {table} LIMIT 0")
            .stdout.split()[0]
            .split(",")
            == columns.split()
        )


def test_it_answers_as_sqlite_does_over_the_exported_file(place):
    run = place.start().steps(1, 20).log({"Loss": float("nan"), "10": 2.0}, step=5, epoch=1.5)
    run.log({"loss": 3.0}, context="test").end()
    place.waypost("export", KEY, "-o", "whole.sqlite")
    with contextlib.closing(sqlite3.connect(place.folder / "whole.sqlite")) as whole:
        for condition in (
            "1",
            "name = 'LOSS' COLLATE NOCASE",
            "name LIKE 'lo%' AND step < 6.5 AND step >= '4'",
            "name GLOB 'L*' OR step = 20",
            "name IN ('loss', 10) AND step IN (5, 7)",
            "step IS NULL",
            "step > NULL",
            f"key = '{KEY}' AND step <= 0",
            "key IN ('../home', 'absent')",
        ):
            query = f"SELECT * FROM points WHERE {condition} ORDER BY name, step, context"
            # The file has NULL for a NaN.
            answer = [
                [None if cell == "NaN" else cell for cell in row] for row in rows(place, query)
            ]
            assert answer == [list(row) for row in whole.execute(query)], condition


def test_filters_reach_the_chunks(place):
    """A chunk that is damaged shows whether it was read."""
    place.start().steps(1, 9000, base=0.1).steps(1, 2, name="other").end()
    place.start(key=OTHER_KEY).steps(1, 2).end()
    (file,) = (place.store / KEY).glob("*.sqlite")
    with contextlib.closing(sqlite3.connect(f"file:{file}?immutable=1", uri=True)) as database:
        (values,) = database.execute(
            "SELECT data FROM frames JOIN blobs ON blobs.id = first_blob + 4 WHERE step_min = 4097"
        ).fetchone()
    flip_bit(file, file.read_bytes().rindex(values[-16:]))
    for condition, count in {
        f"key = '{OTHER_KEY}'": 2,
        "name = 'other'": 2,
        "name LIKE 'o%'": 2,
        "step <= 10": 14,
        "step > 8990": 10,
    }.items():
        assert rows(place, f"SELECT count(*) FROM points WHERE {condition}") == [[count]]
    result = place.waypost("sql", "SELECT count(*) FROM points", status=1)
    assert ("damaged" in result.stderr, result.stdout.split()[1]) == (True, str(9004 - 4096))


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("DELETE FROM params", "only be read"),
        ("DROP TABLE points", "only be read"),
        ("INSERT INTO points (key) VALUES ('a')", "may not be modified"),
        ("ATTACH 'made.db' AS made", "only be read"),
        ("VACUUM INTO 'made.db'", "only be read"),
        ("SELECT 1; DELETE FROM params", "several statements"),
        ("SELECT load_extension('made')", "the query failed"),
        ("SELECT * FROM runs", "the tables are"),
        ('SELECT * FROM points WHERE name = "loss"', "single quotes"),
        (" -- nothing", "empty"),
    ],
)
def test_what_is_no_single_query_is_refused(place, query, cause):
    place.start().params({"a": 1}).end()
    before = files_in(place.store)
    result = place.waypost("sql", query, status=1)
    assert (result.stdout, cause in result.stderr) == ("", True), result.stderr
    assert (files_in(place.store), list(place.folder.glob("made*"))) == (before, [])


def test_formulas_stay_text_in_csv(place):
    place.start().log({"=1+1": -2.5}, step=1).end()
    assert (
        place.waypost("sql", "--csv", 'SELECT name AS "@x", value, NULL FROM points').stdout
        == '"\'@x",value,NULL\n"\'=1+1",-2.5,\n'
    )


def test_a_point_that_both_sides_of_an_or_find_counts_once(place):
    place.start().steps(1, 9).steps(1, 9, name="other").end()
    for query, count in (
        ("FROM points WHERE step = 3 OR step > 7 OR name = 'other'", 12),
        (f"FROM points WHERE key = '{KEY}' AND (name = 'loss' OR step = 2)", 10),
        ("FROM (SELECT 3 AS at) RIGHT JOIN points ON step = at", 18),
    ):
        result = place.waypost("sql", "--json", f"SELECT count(*) AS n {query}")
        assert json.loads(result.stdout) == [{"n": count}]


def test_a_name_that_no_experiment_has_is_an_error(place, sweep):
    for query, offered in {
        "SELECT * FROM points WHERE name = 'accuracy' AND context = 'val'": "val/accuracy",
        "SELECT * FROM metrics m WHERE m.name IN ('loss', 'accuracy')": "val/accuracy",
        "SELECT * FROM points WHERE step = 1 AND name IN ('los')": "loss",
        "SELECT count(*) FROM params WHERE name = 'lrr'": "lr",
    }.items():
        result = place.waypost("sql", query, status=1)
        assert (result.stdout, f"did you mean '{offered}'?" in result.stderr) == ("", True), query
    both = "SELECT name FROM params UNION ALL SELECT name FROM metrics"
    assert rows(place, f"SELECT count(*) FROM ({both}) WHERE name = 'amp'") == [[4]]
    assert rows(place, "SELECT count(*) FROM experiments WHERE name IN ('absent')") == [[0]]
