"""Summaries, charts and SQL take short cuts. Each must agree with the export, which takes none."""

import json
import math
import random
import shutil

import pytest

from rigs.place import KEY


def make_history(place, chance):
    """Launches that resume, overlap, mix layouts, and leave a journal beside its database."""
    for launch in range(chance.randint(1, 4)):
        run = place.start()
        first = chance.choice([1, chance.randint(1, 9000)])
        if chance.random() < 0.5:
            run.do("rewind", step=first - 1)
        for _ in range(chance.randint(1, 3)):
            last = first + chance.choice([3, 5000, 9000])
            run.steps(first, last, base=chance.uniform(-20_000, 0))
            odd = chance.choice([math.nan, math.inf, 1e9 + launch, -1e9 - launch])
            run.log({"other": 1.0, "loss": odd}, step=chance.randint(1, last + 1))
            first = last + 1
        ending = chance.choice(["end", "kill", "both"])
        if ending == "both":
            shutil.copytree(place.store, place.folder / f"copy{launch}")
        run.kill() if ending == "kill" else run.end()
        if ending == "both":
            shutil.copytree(place.folder / f"copy{launch}", place.store, dirs_exist_ok=True)
    if chance.random() < 0.3:
        place.waypost("gc")


@pytest.mark.parametrize("seed", range(10))
def test_the_views_agree_with_the_export(place, seed):
    chance = random.Random(seed)
    make_history(place, chance)
    every = [one for one in place.points("--all") if one["name"] == "loss"]
    shown = [one for one in every if not one["hidden"]]
    numbers = [float(one["value"]) for one in shown if one["value"] != "NaN"]
    last = max(reversed(shown), key=lambda one: one["step"])

    def ask(query, *options):
        return json.loads(place.waypost("sql", "--json", query, *options).stdout)

    (indexed,) = ask("SELECT * FROM metrics WHERE name = 'loss'")
    for summary in (indexed, place.show()["metrics"][0]):
        assert (summary["count"], summary["last_step"], summary["last"]) == (
            len(shown),
            last["step"],
            last["value"],
        )
        assert (float(summary["min"]), float(summary["max"])) == (min(numbers), max(numbers))

    low = chance.randint(1, last["step"])
    high = low + chance.choice([0, 50, 20_000])
    query = f"SELECT step, value FROM points WHERE name = 'loss' AND step BETWEEN {low} AND {high}"
    in_order = sorted(shown, key=lambda one: one["step"])
    assert place.read(strict=True)["values"] == [one["value"] for one in in_order]
    for options, source in ((["--all"], every), ([], in_order)):
        inside = [(one["step"], one["value"]) for one in source if low <= one["step"] <= high]
        assert [tuple(row.values()) for row in ask(query, *options)] == inside

    words = ["-m", "loss", "--json", "--width", "40", "--from", low, "--to", high]
    (trace,) = json.loads(place.waypost("plot", KEY, *words).stdout)
    finite = [point for point in inside if not isinstance(point[1], str)]
    kept = list(zip(trace["step"], trace["value"], strict=True))
    assert (trace["count"], trace["non_finite"]["count"]) == (
        len(finite),
        len(inside) - len(finite),
    )
    assert set(kept) <= set(finite)
    assert len(kept) <= 4 * 40
    assert trace["step"] == sorted(trace["step"])
    for pick in (min, max):
        assert pick(trace["value"], default=0) == pick((value for _, value in finite), default=0)
        assert pick(trace["step"], default=0) == pick((step for step, _ in finite), default=0)
