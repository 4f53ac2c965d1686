"""NaN and the infinities in `waypost sql`."""

import contextlib
import json
import sqlite3
from math import inf, nan

import pytest

LOSSES = {"bad": [3, nan, nan, nan], "good": [2, 1, 1, 4], "huge": [5, inf], "wild": [inf, -inf]}
LOSS = "(SELECT e.name AS run, step, value FROM experiments e JOIN points USING (key))"


@pytest.fixture
def ask(place):
    for index, (name, losses) in enumerate(LOSSES.items()):
        run = place.start(key=f"{index}" * 32, name=name).params({"lr": 5 if index else 0.01})
        for step, loss in enumerate(losses, 1):
            run.log({"loss": loss}, step=step)
        run.end()

    def rows(query):
        result = place.waypost("sql", "--json", query.replace("LOSS", LOSS))
        return [list(row.values()) for row in json.loads(result.stdout)]

    return rows


def test_no_aggregate_counts_nan_as_a_number(ask):
    for aggregate, expected in {
        "avg(value)": ["NaN", 2, "Infinity", "NaN"],
        "SUM (value)": ["NaN", 8, "Infinity", "NaN"],
        "total(DISTINCT value)": ["NaN", 7, "Infinity", "NaN"],
        "median(value)": ["NaN", 1.5, "Infinity", "NaN"],
        "stddev(value)": ["NaN", pytest.approx(2**0.5), "NaN", "NaN"],
        "min(value)": [3, 1, 5, "-Infinity"],
        "max(value)": [3, 4, "Infinity", "Infinity"],
        "max(value) FILTER (WHERE step > 2)": ["NaN", 4, None, None],
        "avg(value) FILTER (WHERE step = 1)": [3, 2, 5, "Infinity"],
        "avg(CASE WHEN step = 3 THEN value END)": ["NaN", 1, None, None],
        "sqrt(avg(value * value) - avg(value))": ["NaN", pytest.approx(3.5**0.5), None, "NaN"],
        "sum(value > 2)": [1, 1, 2, 1],
    }.items():
        found = ask(f"SELECT {aggregate} FROM LOSS GROUP BY run ORDER BY run")
        assert [value for (value,) in found] == expected, aggregate
    assert ask("SELECT step, max(value) FROM LOSS WHERE run = 'bad'") == [[1, 3]]


def test_a_window_is_nan_only_while_it_holds_one(ask):
    values = "(SELECT key AS step, value FROM json_each('[1, \"NaN\", 2, 4, 8]'))"
    for function, expected in {
        "avg": [1, "NaN", "NaN", 3, 6],
        "sum": [1, "NaN", "NaN", 6, 12],
        "median": [1, "NaN", "NaN", 3, 6],
        "stddev": [None, "NaN", "NaN", pytest.approx(2**0.5), pytest.approx(8**0.5)],
        "max": [1, 1, 2, 4, 8],
    }.items():
        frame = "(ORDER BY step ROWS 1 PRECEDING)"
        for over in (f"{frame} FROM {values}", f"w FROM {values} WINDOW w AS {frame}"):
            assert [one for (one,) in ask(f"SELECT {function}(value) OVER {over}")] == expected


def test_what_is_computed_from_nan_is_nan(ask):
    formulas = [
        "value * 2",
        "1 - value",
        "-value",
        "(value + 1) / (step + 1)",
        "abs(value)",
        "round(value, 2)",
        "exp(value)",
        "min(value, 1)",
        "CAST(value AS REAL)",
        "printf('%.2f', value)",
        "coalesce(value, 0) + 1",
        "(" * 40 + "value" + " + 1)" * 40,
    ]
    (row,) = ask(f"SELECT {', '.join(formulas)} FROM LOSS WHERE run = 'bad' AND step = 2")
    assert row == ["NaN"] * len(formulas)
    for condition in ("value < 9", "value > 0", "0 <= value", "value * 2 >= 0", "value - 1 < 9"):
        assert ask(f"SELECT step FROM LOSS WHERE run = 'bad' AND {condition}") == [[1]], condition
    assert ask("SELECT count(*) FROM points WHERE value = 'NaN'") == [[3]]
    assert ask("SELECT count(*) FROM points WHERE value = 9e999") == [[2]]


def test_a_diverged_group_sorts_last_either_way(ask):
    query = "SELECT run, avg(value) AS value FROM LOSS WHERE run != 'wild' GROUP BY run ORDER BY"
    for order in ("2", "value", '"value"', "avg(value)"):
        assert [run for run, _ in ask(f"{query} {order}")] == ["good", "huge", "bad"]
        assert [run for run, _ in ask(f"{query} {order} DESC")] == ["huge", "good", "bad"]
    assert ask("SELECT last FROM metrics ORDER BY last DESC LIMIT 1") == [["Infinity"]]
    both = "SELECT last FROM metrics UNION SELECT value FROM params ORDER BY last DESC"
    assert [one for (one,) in ask(both)] == ["Infinity", 5, 4, 0.01, "-Infinity", "NaN"]
    assert ask("SELECT last, rank() OVER (ORDER BY last DESC) FROM metrics")[-1] == ["NaN", 4]
    by_rate = """SELECT p.value AS lr, avg(last) FROM metrics m JOIN params p USING (key)
                 WHERE p.name = 'lr' AND last NOT IN (9e999, -9e999) GROUP BY 1 ORDER BY 2"""
    assert ask(by_rate) == [[5, 4], [0.01, "NaN"]]


def test_a_query_without_nan_means_what_it_does_to_sqlite(place):
    place.start().end()
    table = "WITH t(a, b, \"c d\") AS (VALUES (1, 2.5, 'x'), (7, -1, 'Y'), (3, NULL, '12z'))"
    with contextlib.closing(sqlite3.connect(":memory:")) as plain:
        for query in (
            "SELECT a / 2, a % 2, - -a, ~a, a << 1 | 1, 1 + a * 2 - 3, .5e+1 * a, 0x1e+a FROM t",
            "SELECT t.*, [c d] || a || '+''1', +\"c d\", `c d` * 1 FROM t -- a * b",
            'SELECT count(*) * 2 /* max(a) */, sum(a), avg(b), max("c d"), total(NULL) FROM t',
            "SELECT sum(a), avg(a), max(a), total(a) FROM t WHERE 0",
            "SELECT a FROM t WHERE a IN (b + 8) OR a NOT IN (SELECT a + 2 FROM t) ORDER BY -a",
            "SELECT a FROM t WHERE (a, b) > (1, 3) AND NOT a BETWEEN 1 + 1 AND a - 1",
            "SELECT a < b < 1, a = b > 0, b ISNULL, b IS NOT NULL, a + NOT b, b > a FROM t",
            "SELECT CASE a + 1 WHEN 2 THEN -b ELSE a * 2 END + 1 x FROM t ORDER BY x DESC",
            'SELECT CAST("c d" AS INTEGER), CAST(a + 1 AS TEXT), CAST(a AS DECIMAL(5, 2)) FROM t',
            "SELECT -a AS a, b FROM t ORDER BY a DESC, 2 DESC LIMIT 1 + 1 OFFSET (SELECT 1) - 1",
            "SELECT * FROM t ORDER BY 2 DESC",
            'SELECT "c d" FROM t ORDER BY 1 COLLATE NOCASE DESC',
            "SELECT a * 2 FROM t UNION SELECT b FROM t ORDER BY a * 2 DESC",
            "SELECT * FROM t UNION ALL SELECT 7, 0, 'z' ORDER BY a DESC, [c d] LIMIT 1, 2;",
            "SELECT t.a, b FROM t EXCEPT SELECT 1 AS x, 2.5 ORDER BY b DESC NULLS FIRST, x",
            "SELECT [c d] FROM t UNION SELECT 'a' ORDER BY 1 COLLATE NOCASE DESC",
            "SELECT DISTINCT a / 4 FROM t GROUP BY a / 4 HAVING max(a) > 1 ORDER BY 1 DESC",
            "SELECT sum(a) OVER (ORDER BY a DESC RANGE BETWEEN 2 PRECEDING AND CURRENT ROW) FROM t",
            "SELECT a - lag(a) OVER (PARTITION BY a % 2 ORDER BY a) FROM t",
            "SELECT hex(x'0a'), '[4]' ->> 0 * a FROM t",
            "SELECT (SELECT max(a) FROM t u WHERE u.a < t.a) + 1, EXISTS (SELECT 1) * a FROM t",
            ", ln(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM ln WHERE n < 3) SELECT * FROM ln;",
        ):
            cursor = plain.execute(f"{table} {query}")
            headings = [column[0] for column in cursor.description]
            found = json.loads(place.waypost("sql", "--json", f"{table} {query}").stdout)
            assert found == [dict(zip(headings, row, strict=True)) for row in cursor], query
