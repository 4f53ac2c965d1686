"""One table of cases, which every reader must answer in the same way."""

import json
import re
from dataclasses import dataclass, field
from math import inf, nan
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from rigs.place import KEY, RefusedError, wait_until


def point(value, step=None, name="loss", rank=0, **position):
    return rank, {name: value}, position if step is None else {"step": step, **position}


def as_json(value):
    return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}.get(repr(value), value)


@dataclass
class Answer:
    """`asked` means the series `name`, which has these `steps` and `values`."""

    logged: list
    steps: list
    values: list
    best: float
    asked: str = "loss"
    name: str = "loss"
    rank: int = 0
    axis: str = "step"
    epochs: list = field(default_factory=list)

    def __post_init__(self):
        numbers = [value for value in self.values if repr(value) != "nan"] or [nan]
        self.values = list(map(as_json, self.values))
        self.summary = [self.values[-1], as_json(min(numbers)), as_json(max(numbers))]
        self.best = as_json(self.best)

    def drawn(self, column):
        pairs = zip(column, self.values, strict=True)
        return [one for one, value in pairs if not isinstance(value, str)]


CONTEXTS = [point(1, 1, context="train"), point(3, 1, context="val")]
CLASH = [point(1, 1, name="val/loss"), point(2, 1, context="val")]
RANKS = [point(1, 1, context="val"), point(5, 1, context="val", rank=1)]
ANSWERS = {
    "out of order": Answer(
        [point(3, 300), point(1, 100), point(2, 200)], [100, 200, 300], [1, 2, 3], best=1
    ),
    "one step twice": Answer(
        [point(5, 2), point(7, 1), point(4, 2, epoch=1), point(6, 2)], [1, 2, 2, 2], [7, 5, 4, 6], 4
    ),
    "diverged": Answer([point(2, 1), point(1e22, 2), point(nan, 3)], [1, 2, 3], [2, 1e22, nan], 2),
    "only NaN": Answer([point(nan, 1)], [1], [nan], nan),
    "infinities": Answer(
        [point(-inf, 1), point(1, 2), point(inf, 3)], [1, 2, 3], [-inf, 1, inf], -inf
    ),
    "no steps": Answer([point(3), point(1), point(2)], [0, 1, 2], [3, 1, 2], 1, axis="point"),
    "some steps": Answer(
        [point(3, 20), point(2), point(1, 10), point(4)], [10, 10, 20, 20], [1, 4, 3, 2], 1
    ),
    "only epochs": Answer(
        [point(3, epoch=7), point(1, epoch=2.5), point(2, epoch=5)],
        [0, 1, 2],
        [1, 2, 3],
        best=1,
        axis="epoch",
        epochs=[2.5, 5, 7],
    ),
    "a context": Answer(CONTEXTS, [1], [3], 3, "val/loss", "val/loss"),
    "a slash in the name": Answer(CLASH[:1], [1], [1], 1, "val/loss", "val/loss"),
    "the only context": Answer(CONTEXTS[1:], [1], [3], 3, "loss", "val/loss"),
    "no context beside others": Answer([*CONTEXTS, point(9, 1)], [1], [9], 9),
    "a clash, by its context": Answer(CLASH, [1], [2], 2, "loss@val", "loss@val"),
    "a clash, by having none": Answer(CLASH, [1], [1], 1, "val/loss@", "val/loss@"),
    "the lowest rank": Answer(RANKS, [1], [1], 1, "val/loss", "val/loss"),
    "another rank": Answer(RANKS, [1], [5], 5, "rank1/val/loss", "val/loss", rank=1),
    "no rank 0": Answer(RANKS[1:], [1], [5], 5, "val/loss", "val/loss", rank=1),
    "a negated error": Answer(
        [point(-1, 1, name="neg_mse"), point(-4, 2, name="neg_mse")],
        [1, 2],
        [-1, -4],
        best=-1,
        asked="neg_mse",
        name="neg_mse",
    ),
}
# What was logged, the name that is asked for, and the names that the error must offer.
REFUSALS = {
    "mistyped": ([point(1, 1), point(1, 1, name="accuracy")], "los", ["loss"]),
    "a wrong context": (CONTEXTS[1:], "vall/loss", ["val/loss"]),
    "two contexts": (CONTEXTS, "loss", ["train/loss", "val/loss"]),
    "a clash": (CLASH, "val/loss", ["loss@val", "val/loss@"]),
}
each_answer = pytest.mark.parametrize("case", ANSWERS.values(), ids=ANSWERS)
each_refusal = pytest.mark.parametrize(
    ("logged", "asked", "offered"), REFUSALS.values(), ids=REFUSALS
)


def record(place, logged):
    for rank in sorted({rank for rank, _, _ in logged}):
        run = place.start({"RANK": rank}, name="run", role="evaluator")
        for _, metrics, position in (one for one in logged if one[0] == rank):
            run.log(metrics, **position)
        run.end()


def printed(place, *words):
    return json.loads(place.waypost(*words, "--json").stdout)


def rounded(value):
    return value if isinstance(value, str) else f"{value:g}"


@each_answer
def test_the_commands_agree(place, case):
    record(place, case.logged)
    columns = [f"{kind}{case.asked}" for kind in ("last:", "min:", "max:", "best:", "")]
    (listed,) = printed(place, "ls", "--columns", ",".join(columns))
    assert list(listed["columns"].values()) == [*case.summary, case.best, case.values[-1]]

    metrics = place.show()["metrics"]
    (shown,) = (one for one in metrics if (one["metric"], one["rank"]) == (case.name, case.rank))
    assert [shown[name] for name in ("last", "min", "max", "best")] == [*case.summary, case.best]
    cells = " +".join(re.escape(rounded(value)) for value in case.summary)
    assert re.search(f"^{case.name} .* {cells} ", place.waypost("show", KEY).stdout, re.M)

    (trace,) = printed(place, "plot", KEY, "-m", case.asked)
    assert (trace["metric"], trace["rank"], trace["last"]) == (
        case.name,
        case.rank,
        case.values[-1],
    )
    assert (trace["step"], trace["value"]) == (case.drawn(case.steps), case.drawn(case.values))
    assert trace.get("epoch", []) == case.epochs
    chart = place.waypost("plot", KEY, "-m", case.asked).stdout
    assert chart.startswith(f"{case.name}\n")
    assert "last {}  min {}  max {}".format(*map(rounded, case.summary)) in chart
    first = (case.epochs or case.steps)[0]
    assert re.search(f"^ +{case.axis} +{first}", chart, re.M)

    where = f"WHERE name = '{case.name}' AND rank = {case.rank}"
    (indexed,) = printed(place, "sql", f"SELECT last, min, max FROM metrics {where}")
    (extremes,) = printed(place, "sql", f"SELECT min(value), max(value) FROM points {where}")
    assert (list(indexed.values()), list(extremes.values())) == (case.summary, case.summary[1:])
    points = printed(place, "sql", f"SELECT value FROM points {where}")
    assert [one["value"] for one in points] == case.values

    identity = ("name", "context", "rank")
    exported = [one for one in place.points() if all(one[part] == shown[part] for part in identity)]
    assert [one["value"] for one in exported] == case.values

    place.start(key="f" * 32, name="empty").end()
    differences = printed(place, "diff", "run", "empty")["differences"]
    last_values = {one["name"]: one["values"][0] for one in differences}
    assert (
        last_values[case.asked if case.asked.startswith("rank") else case.name] == case.values[-1]
    )


@each_answer
def test_the_libraries_agree(place, case):
    record(place, case.logged)
    read = place.read(name=case.asked, strict=True)
    assert (read["steps"], read["values"]) == (case.steps, case.values)
    result = place.python(
        """
        import json, sys, waypost
        (experiment,) = waypost.experiments()
        steps, values = waypost.open("run").series(sys.argv[1])
        table = waypost.frame(metrics=sys.argv[1])
        columns = (steps, values, table["value"], table["name"].unique(), table["rank"].unique())
        print(json.dumps([experiment.metrics, *(one.tolist() for one in columns)]))
        """,
        case.asked,
    )
    metrics, *columns = json.loads(result.stdout, parse_constant=str)
    assert columns == [case.steps, case.values, case.values, [case.name], [case.rank]]
    assert metrics == sorted({one["metric"] for one in place.show()["metrics"]})


@each_answer
def test_the_page_agrees(place, page, serve, case):
    record(place, case.logged)
    place.waypost("export", KEY, "-o", "report.html")
    for address in (serve().url, (place.folder / "report.html").as_uri()):
        page.goto(f"{address}#{urlencode({'ranks': 1, 'metrics': case.name})}")
        card = page.locator(".chart", has=page.get_by_role("heading", name=case.name, exact=True))
        entry = card.locator(".entry").nth(-1 if case.rank else 0)
        expect(entry.locator(".number")).to_have_text(rounded(case.values[-1]))
        lines, title = card.locator(".plot").evaluate("""(plot) => [
            plot.data.filter((one) => one.meta === "values").map((one) => [[...one.x], [...one.y]]),
            plot.layout.xaxis.title.text]""")
        drawn = [case.drawn(case.epochs or case.steps), case.drawn(case.values)]
        line = (lines or [[[], []]])[-1 if case.rank else 0]
        if len(case.values) == 1:  # It is a bar, which has no position.
            assert (line[1], title) == (drawn[1], "")
        else:
            assert (line, title) == (drawn, case.axis)
        kinds = ("", "min:", "max:", "best:")
        values = zip(kinds, [*case.summary, case.best], strict=True)
        page.get_by_placeholder("Filter").fill(f"{case.asked}!={case.values[-1]}")
        expect(page.locator("aside .run")).to_have_count(0)
        page.get_by_placeholder("Filter").fill(
            " ".join(f"{kind}{case.asked}={value}" for kind, value in values)
        )
        expect(page.locator("aside .run")).to_have_count(1)


@each_refusal
def test_every_reader_refuses_a_doubtful_name(place, logged, asked, offered):
    record(place, logged)
    results = [
        place.waypost("ls", "--sort", asked, "--limit", "1", "--json", status=2),
        place.waypost("ls", "--sort", f"min:{asked}", status=2),
        place.waypost("ls", "--columns", f"+{asked}", status=2),
        place.waypost("ls", "--metric", f"{asked}<9", status=2),
        place.waypost("plot", KEY, "-m", asked, status=1),
        place.waypost("sql", f"SELECT avg(value) FROM points WHERE name = '{asked}'", status=1),
        place.waypost("sql", f"SELECT avg(last) FROM metrics WHERE name = '{asked}'", status=1),
    ]
    assert {result.stdout for result in results} == {""}
    with pytest.raises(RefusedError) as refusal:
        place.read(name=asked, strict=True)
    raised = place.python(
        """
        import sys, waypost
        for read in (waypost.open(KEY).series, lambda name: waypost.frame(KEY, name)):
            try:
                read(sys.argv[1])
            except (waypost.NotFoundError, waypost.InvalidError) as error:
                print(error)
        """,
        asked,
    )
    in_series, in_frame = raised.stdout.splitlines()
    for message in (*(one.stderr for one in results), str(refusal.value), in_series, in_frame):
        assert " or ".join(f"'{name}'" for name in offered) in message


@each_refusal
def test_the_page_refuses_a_doubtful_name(place, page, serve, logged, asked, offered):
    record(place, logged)
    address = serve().url
    for view, count in (({"filter": f"{asked}<9"}, 0), ({"sort": asked}, 1)):
        page.goto(f"{address}#{urlencode(view)}")
        wait_until(lambda count=count: page.locator("aside .run").count() == count)
        expect(page.locator("aside .problem")).to_contain_text(
            " or ".join(f"“{name}”" for name in offered)
        )


# A condition, and the experiments that meet it.
CONDITIONS = {
    "lr<0.01": "low",
    "lr>=0.1": "high blown",
    "lr=1e-3": "low",
    "amp=True": "low high blown killed",
    "optimizer.name=adam?": "low high",
    "optimizer.name!=*d*w": "blown killed",
    "optimizer.name=s.d": "",
    "version=1.10": "label",
    "version=1.1": "",
    "shard=7": "",
    "shard<=7": "label",
    "min:loss<2": "low high",
    "run:state=dead": "killed",
    "run:name=*l?w*": "low blown",
    "run:tags=a,b": "label",
    "run:step>1": "low high blown",
    "run:attempts=1": "low high blown killed label",
    "run:job=70?": "low high blown killed",
    "run:host=?*": "low high blown killed label",
    "run:error=out*memory": "blown",
    "run:state=dead,failed": "blown killed",
    "run:tags!=b": "low high blown killed",
    "run:health=diverged": "blown",
    "run:archived=true": "",
    "run:unsent=all": "low high blown killed label",
}


def test_ls_and_the_page_filter_alike(place, sweep, page, serve):
    place.start(name="label", tags=["a", "b"]).params({"version": "1.10", "shard": "007"}).end()
    for condition, names in CONDITIONS.items():
        found = printed(place, "ls", "--param", condition)
        assert [one["name"] for one in found] == names.split(), condition
    place.waypost("export", *sweep, "label", "-o", "report.html")
    for address in (serve().url, (place.folder / "report.html").as_uri()):
        page.goto(f"{address}#sort=created&runs=none")
        expect(page.locator("aside .run")).to_have_count(5)
        for condition, names in CONDITIONS.items():
            page.get_by_placeholder("Filter").fill(condition)
            expect(page.locator("aside .run .name"), condition).to_have_text(names.split())
