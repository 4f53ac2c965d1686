"""Groups, tables and figures: in the terminal, in Python, on the server and in a report."""

import csv
import io
import json
import math
import random
import re
import time
import xml.etree.ElementTree as ET

import numpy as np
import pandas as pd
import pytest

from rigs.place import KEY

ODD = "a_b & $x$ <i>|50%"
ASK_THE_PAGE = """async ([name, groupBy, options, columns]) => {
    const { source } = await import("waypost/source.js");
    const runs = new Map((await source.changes(0)).changed.map((run) => [run.key, run]));
    const { groups } = await source.table([...runs.keys()], groupBy, columns);
    const members = groups.map((group) => group.keys.map((key) => runs.get(key)));
    return [groups, await source.curves(members, name, options)];
}"""


def record(place, runs):
    """Takes each run's parameters, and its rows as a step, an epoch and the metrics."""
    (place.folder / "runs.json").write_text(json.dumps(runs))
    place.python("""
        import json, waypost
        for index, (params, rows) in enumerate(json.load(open("runs.json"))):
            with waypost.start(key=f"{index:032}", name=f"r{index}", capture=False) as run:
                run.log_params(params)
                for step, epoch, metrics in rows:
                    run.log(metrics, step=step, epoch=epoch)
        """)


def answer(place, command, *arguments):
    return json.loads(place.waypost(command, *arguments, "--json").stdout)


@pytest.fixture
def ragged(place):
    """Returns the points of runs that differ in their steps and their lengths."""
    chance = random.Random(0)
    runs, points = [], []
    for lr in (0.1, 0.01):
        for seed, stride in enumerate((2, 3, 5, 5)):
            rows = []
            for step in range(stride, chance.randint(40, 90), stride):
                metrics = {"loss": chance.random() + lr, "acc": chance.random()}
                metrics["tokens"] = step * (seed + 1)
                rows.append((step, step // 10, metrics))
                points.append(
                    {"lr": lr, "seed": seed, "step": step, "epoch": step // 10, **metrics}
                )
            runs.append(({"lr": lr, "seed": seed, "output_dir": f"out/{lr}-{seed}", "bs": 8}, rows))
    record(place, runs)
    return pd.DataFrame(points)


@pytest.fixture
def pages(place, page, serve):
    """Returns a function that asks the served page and the report the same question."""

    def ask(*question):
        place.waypost("export", "--where", "archived=false", "-o", "report.html")
        for address in (serve().url, (place.folder / "report.html").as_uri()):
            page.goto(address)
            yield page.evaluate(ASK_THE_PAGE, question)

    return ask


def assert_curve(curve, points, x, center, band):
    wide = points.pivot_table(index=x, columns="seed", values="loss")
    wide = wide.interpolate(method="index", limit_area="inside")
    middle = wide.agg(center, axis=1)
    spread = wide.agg(band, axis=1).fillna(0) if band != "range" else None
    low = wide.min(axis=1) if spread is None else middle - spread
    high = wide.max(axis=1) if spread is None else middle + spread
    assert (curve["x"], curve["runs"]) == (list(wide.index), list(wide.count(axis=1)))
    for column, expected in (("value", middle), ("low", low), ("high", high)):
        assert curve[column] == pytest.approx(list(expected))


@pytest.mark.parametrize(
    ("x", "center", "band"),
    [("step", "mean", "std"), ("tokens", "median", "range"), ("epoch", "mean", "sem")],
)
def test_every_reader_s_groups_are_those_of_pandas(place, ragged, pages, x, center, band):
    columns = ["best:loss", "acc@best:loss"]
    grouping = ["--where", "bs=8", "--group-by", "all-but-seed"]
    looks = ["-m", "loss", "--x", x, "--center", center, "--band", band]
    answers = [
        (
            answer(place, "table", *grouping, "--sort", "lr", "--columns", ",".join(columns)),
            answer(place, "plot", *grouping, *looks),
        ),
        *pages(
            "loss",
            ["all-but-seed"],
            {"x": x, "center": center, "band": band, "buckets": 999},
            columns,
        ),
    ]
    bests = ragged.loc[ragged.groupby(["lr", "seed"])["loss"].idxmin()]
    for groups, curves in answers:
        assert sorted(one["group"]["lr"] for one in groups) == [0.01, 0.1]
        for group, curve in zip(groups, curves, strict=True):
            (lr,) = group["group"].values()
            assert group["count"] == curve["count"] == 4
            for column, name in zip(columns, ("loss", "acc"), strict=True):
                values, cell = bests[bests.lr == lr][name], group["columns"][column]
                assert (cell["mean"], cell["std"]) == pytest.approx((values.mean(), values.std()))
            assert_curve(curve, ragged[ragged.lr == lr], x, center, band)


def test_long_runs_are_averaged_in_buckets_of_a_power_of_two(place, pages):
    values = np.random.default_rng(0).normal(size=(3, 4096))
    rows = [
        [(step, None, {"loss": one}) for step, one in enumerate(own)] for own in values.tolist()
    ]
    record(place, [({"seed": seed}, own) for seed, own in enumerate(rows)])
    means = values.reshape(3, -1, 64).mean(axis=2)
    curves = answer(place, "plot", "r*", "--group-by", "all-but-seed", "--width", 100)
    options = {"x": "step", "center": "mean", "band": "std", "buckets": 100}
    curves += [found[1][0] for found in pages("loss", ["all-but-seed"], options, [])]
    for curve in curves:
        assert curve["x"] == [31.5 + 64 * bucket for bucket in range(64)]
        assert curve["high"] == pytest.approx(means.mean(axis=0) + means.std(axis=0, ddof=1))


def losses(*values):
    return [(step, None, {"loss": value}) for step, value in enumerate(values, 1)]


@pytest.fixture
def blown(place):
    """The rate with the lowest loss has a seed that diverges after it."""
    record(
        place,
        [
            ({"lr": 0.1, "note": ODD}, losses(2, 1, 0.5)),
            ({"lr": 0.1, "note": ODD}, losses(2, 1, 0.7)),
            ({"lr": 5, "note": "=1+1"}, losses(2, 0.1, 0.1)),
            ({"lr": 5, "note": "=1+1"}, losses(0.1, 1e22, math.nan)),
        ],
    )


def test_a_group_with_a_diverged_seed_says_so_and_comes_last(place, blown):
    sound, other = answer(place, "table", "--group-by", "lr", "--columns", "best:loss,loss")
    figures = {"mean": pytest.approx(0.6), "std": pytest.approx(0.02**0.5)}
    assert sound == {
        "group": {"lr": 0.1},
        "count": 2,
        "columns": {"best:loss": figures, "loss": figures},
    }
    assert (other["diverged"], other["columns"]["loss"]["mean"]) == (1, "NaN")
    text = place.waypost("plot", "r*", "--group-by", "lr").stdout
    assert float(text.splitlines()[1].split()[0]) == 2
    assert "1 diverged  off the scale" in text
    limited = place.waypost("plot", "r0", "r3", "--y-min", -1, "--y-max", 9).stdout.splitlines()
    assert (limited[1].split()[0], limited[17].split()[0]) == ("9", "-1")


def test_the_command_and_both_pages_rank_alike(place, pages):
    def rows(*values):
        return [(step, None, {"val/error": one, "step": 1}) for step, one in enumerate(values)]

    ends = {1: (0.1, math.nan), 2: (0.1, 32768), 3: (0.6, 0.5), 4: (0.4, 0.3)}
    runs = [
        ({"step": step, "seed": seed}, rows(1, *ends[step])) for step in ends for seed in (0, 1)
    ]
    record(place, runs)
    answers = [answer(place, "table", "--group-by", "all-but-seed", "--columns", "best:val/error")]
    options = {"x": "step", "buckets": 99}
    answers += [one[0] for one in pages("val/error", ["all-but-seed"], options, ["best:val/error"])]
    for groups in answers:
        ranked = [(one["group"]["param:step"], one.get("diverged", 0)) for one in groups]
        assert ranked == [(4, 0), (3, 0), (1, 2), (2, 2)]
    for grouping in ([], ["--group-by", "param:step"]):
        chart = place.waypost("plot", "r*", "-m", "val/error", *grouping).stdout
        assert chart.splitlines()[1].split()[0] == "1"


def test_a_range_changes_no_value(place, ragged):
    words = ["--where", "lr=0.1", "--group-by", "lr", "-m", "loss"]
    (whole,) = answer(place, "plot", *words)
    (part,) = answer(place, "plot", *words, "--from", 7, "--to", 9)
    first = whole["x"].index(8)
    assert (part["x"], part["runs"]) == ([8, 9], [4, 4])
    assert part["value"] == pytest.approx(whole["value"][first : first + 2])


def test_epochs_are_never_averaged_with_steps(place):
    by_epoch = [(None, epoch, {"loss": 1}) for epoch in (1, 2)]
    by_both = [(100 * epoch, epoch, {"loss": 3}) for epoch in (1, 2)]
    record(place, [({"seed": 0}, by_epoch), ({"seed": 1}, by_both)])
    (line,) = answer(place, "plot", "r*", "--group-by", "all-but-seed")
    assert (line["x_name"], line["x"], line["value"]) == ("epoch", [1, 2], [2, 2])
    assert "x axis 'epoch'" in place.waypost("plot", "r*", "-o", "a.png", status=1).stderr


def test_each_format_keeps_users_text_as_text(place, blown):
    def table(kind):
        words = ["--group-by", "note", "--columns", "best:loss", "--format", kind]
        return place.waypost("table", *words).stdout

    assert table("markdown").splitlines()[2] == r"| a\_b \& \$x\$ \<i\>\|50% | 0.60 ± 0.14 | 2 |  |"
    assert table("latex").splitlines()[4] == (
        r"a\_b \& \$x\$ \textless{}i\textgreater{}\textbar{}50\% & 0.60 $\pm$ 0.14 & 2 &  \\"
    )
    rows = list(csv.DictReader(io.StringIO(table("csv"))))
    assert [(one["note"], one["diverged"]) for one in rows] == [(ODD, "0"), ("'=1+1", "1")]
    listed = place.waypost("ls", "--csv", "--columns", "name,note,loss").stdout
    assert list(csv.reader(io.StringIO(listed)))[1::3] == [
        ["r0", ODD, "0.5"],
        ["r3", "'=1+1", "NaN"],
    ]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("table --group-by lrr", "did you mean 'lr'"),
        ("table --group-by loss", "no parameter 'loss'"),
        ("table --columns note", "group by it instead"),
        ("table --columns loss --sort lr", "no column 'lr'"),
        ("table --columns loss@best:lsos_error", "no metric 'lsos_error'"),
        ("plot r0 -m loss --x tokens", "no metric 'tokens'"),
        ("plot r0 -m loss --x epoch", "has a position on the axis"),
        ("plot r0 -o figure.docx", "must end in .pdf"),
        ("export r0 r1 -o both.sqlite", "take several"),
    ],
)
def test_a_mistake_gives_no_figure(place, blown, command, words):
    result = place.waypost(*command.split(), status=None)
    assert (result.returncode > 0, result.stdout, words in result.stderr) == (True, "", True)


def test_all_but_the_seed_merges_no_runs_that_differ_in_a_setting(place):
    settings = [{"run_name": name, "trainer": {"dataSeed": 1}, "amp": True} for name in "ab"]
    settings.append({"run_name": "c", "trainer": {"dataSeed": 2}, "amp": False})
    record(place, [(params, losses(1)) for params in settings])
    groups = [one["group"] for one in answer(place, "table", "--group-by", "all-but-seed")]
    assert groups[0] == {"amp": False, "run_name": "c"}
    assert len(groups) == 3


def test_running_time_leaves_out_the_wait_between_launches(place):
    place.start().log({"loss": 1}, step=1).end()
    time.sleep(1)
    place.start().log({"loss": 2}, step=2).end()
    (curve,) = answer(place, "plot", KEY, "-m", "loss", "--x", "time")
    first, second = place.show()["attempts"]
    times = [one["time"] - first["started"] for one in place.points()]
    waited = second["started"] - first["last_seen"]
    assert curve["x"][-1] == (times[1] - waited) / 1000


def test_a_figure_is_written_by_the_command_and_returned_by_python(place, blown):
    for name, start in (("a.pdf", b"%PDF"), ("a.png", b"\x89PNG"), ("a.svg", b"<?xml")):
        place.waypost("plot", "r*", "--group-by", "note", "-o", name)
        assert (place.folder / name).read_bytes().startswith(start)
    ET.parse(place.folder / "a.svg")
    printed = place.python("""
        import json, math, waypost
        figure = waypost.plot(metrics="loss", group_by="note")
        (axes,), (legend,) = figure.axes, figure.legends
        figure.savefig("b.pdf")
        assert b"Type3" not in open("b.pdf", "rb").read()
        last = waypost.table(columns="loss", group_by="lr")[-1]
        assert math.isnan(last["columns"]["loss"]["mean"])
        texts = [one.get_text() for one in legend.get_texts()]
        print(json.dumps([list(axes.lines[0].get_ydata()), bool(axes.get_ylim()[1] < 3), texts]))
        """).stdout
    texts = ["note=" + ODD.replace("$", r"\$") + " (n=2)", "note==1+1 (n=2, 1 diverged)"]
    assert json.loads(printed) == [pytest.approx([2, 1, 0.6]), True, texts]
    (place.folder / "matplotlib.py").write_text("raise ImportError")
    lacking = {"PYTHONPATH": place.folder}
    result = place.waypost("plot", "r0", "-o", "c.pdf", variables=lacking, status=1)
    assert "pip install matplotlib" in result.stderr
    assert not list(place.folder.glob("*c.pdf*"))


def test_several_runs_are_exported_to_one_file(place, blown):
    place.waypost("export", "r0", "r2", "-o", "two.csv")
    points = pd.read_csv(place.folder / "two.csv")
    assert points.groupby("experiment")["value"].last().to_dict() == {"r0": 0.5, "r2": 0.1}
    lines = place.waypost("export", "r0", "r2").stdout.splitlines()
    assert [json.loads(line)["key"][-1] for line in lines] == list("000222")


def test_an_anonymized_report_names_no_user_and_no_folder(place):
    user = {"USER": "mcurie", "SLURM_JOB_ID": "7654321"}
    script = """
        import waypost
        run = waypost.start(key=KEY, name="by mcurie", online=False)
        run.log_params({"data": "/home/mcurie/data", "mcurie": 1})
        run.log({"mcurie/loss": 1}, step=1)
        run.log_text("hello mcurie", name="said")
        print("mcurie", __file__, "https://a.test/b/c 1/2/3 /lab/v1/a.bin /lab/v2/a.bin")
        with run.checkpoint(1) as folder:
            (folder / "state").touch()
        """
    place.python(script, variables=user)
    found = []
    for options in ([], ["--anonymize"]):
        place.waypost("export", KEY, "-o", "report.html", *options, variables=user)
        data = (
            (place.folder / "report.html").read_text().split('id="data">')[1].split("</script>")[0]
        )
        hello = "aGVsbG8gbWN1cmll"  # The text, in base 64.
        found.append(
            [word in data for word in ("mcurie", str(place.folder), "7654321", "bin/python", hello)]
        )
    assert found == [[True] * 5, [False] * 5]
    assert re.search(r"https://a.test/b/c 1/2/3 /folder(\d)/a.bin /folder(?!\1)\d/a.bin", data)


def test_a_sparkline_of_noise_is_flat(place):
    noise = np.random.default_rng(1).normal(size=5000).tolist()
    record(place, [({}, losses(*noise))])
    (row,) = (
        line for line in place.waypost("show", "r0").stdout.splitlines() if line[:4] == "loss"
    )
    assert set(row.split()[-1]) <= set("▄▅")
