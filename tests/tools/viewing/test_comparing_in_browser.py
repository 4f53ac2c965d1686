"""From a sweep to a figure in the page, with clicks and keys, both served and exported."""

import csv
import io
import xml.etree.ElementTree as ET

import pytest
from playwright.sync_api import expect

from rigs.place import KEY, files_in, wait_until
from tools.viewing.test_browser import MARKUP, await_drawn, drawn, open_tab, plot_of

SWEEP = """
    import itertools, math, waypost
    for lr, seed in itertools.product([0.01, 0.1, 5], [0, 1]):
        with waypost.start(name=f"lr{lr}-s{seed}", capture=False) as run:
            run.log_params({"lr": lr, "seed": seed, "batch": 8})
            losses = [1, 1e22, math.nan] if (lr, seed) == (5, 1) else [8, 2 + seed * 2, 6 + lr]
            for step, loss in enumerate(losses, 1):
                run.log({"val/loss": loss, "val/accuracy": step / 4, "tokens": step * 100}, step)
            run.log({"score": seed}, step=3 + seed)
    """
RICH = """
    import numpy as np, waypost
    for name, steps in ("short", [1, 2]), ("long", [1, 2, 3]):
        with waypost.start(name=name, capture=False) as run:
            for step in steps:
                for size in step, step + 10:
                    run.log_image(np.zeros((size, size), np.uint8), "a-sample", step)
                run.log_histogram([step - 0.5, step + 0.5], "weights", step)
                run.log_text(f"{MARKUP} {step}", name="b-said", step=step)
            run.log_confusion_matrix([0, 1, 1], [0, 0, 1], "matrix", labels=[MARKUP, "b"])
            run.log_image(np.linspace(0, 1, 3072).reshape(4, 3, 16, 16), "batch")
            run.log_curve([0, 1], [2, 3], "roc")
            run.log_table({"a": ['x,"y"\\nz'], "b": [""]}, "answers")
            run.log_audio(np.zeros(4000), "tone", sample_rate=8000)
            run.alert("hot", "very")
            run.log_artifact(__file__, "code") if name == "short" else run.use_artifact("code")
    """


@pytest.fixture(params=["served", "exported"])
def visit(request, place, page, serve):
    def open_page(script):
        place.python(f"    MARKUP = {MARKUP!r}" + script)
        place.waypost("export", "--where", "archived=false", "-o", "report.html")
        is_served = request.param == "served"
        page.goto(serve().url if is_served else (place.folder / "report.html").as_uri())

    return open_page


def card_of(page, title):
    return page.locator(".card:visible", has=page.get_by_role("heading", name=title, exact=True))


def downloaded(page, card, kind):
    with page.expect_download() as download:
        card.get_by_role("button", name=kind).click()
    return download.value.path().read_bytes()


def heights_of(page, title):
    return plot_of(page, title).evaluate("(plot) => plot.layout.yaxis.range")


def test_seeds_are_grouped_drawn_against_tokens_and_downloaded(page, visit):
    visit(SWEEP)
    page.get_by_role("button", name="Group seeds").click()
    await_drawn(page, [[8, 3, 6.01], [8, 3, 6.1], [4.5, 5e21, None]], "val/loss")
    await_drawn(page, [[0.5]] * 3, "score")
    assert plot_of(page, "score").evaluate("(plot) => plot.data[0].type") == "bar"
    card = card_of(page, "val/loss")
    expect(card.locator(".legend .entry").last).to_have_text("lr=5NaNn=21 diverged")
    assert heights_of(page, "val/loss")[1] < 10
    card.get_by_label("y max").fill("20")
    page.keyboard.press("Enter")
    wait_until(lambda: heights_of(page, "val/loss")[1] == 20)

    page.get_by_label("Another x axis").select_option("metric:tokens")
    await_drawn(page, [[100, 200, 300]] * 3, "val/loss", "values", "x")
    page.get_by_role("button", name="Range").click()
    wait_until(lambda: drawn(page, "val/loss", "band")[0][1] == 4)
    rows = list(csv.reader(io.StringIO(downloaded(page, card, "CSV").decode())))
    assert rows[0::2][:2] == [
        ["line", "tokens", "val/loss", "low", "high", "runs"],
        ["lr=0.01", "200", "3", "2", "4", "2"],
    ]
    assert "lr=0.1 (n=2)" in ET.fromstring(downloaded(page, card, "SVG")).itertext()
    assert downloaded(page, card, "PNG").startswith(b"\x89PNG")

    open_tab(page, "Table")
    page.get_by_label("At the step where").select_option("val/loss")
    cells = page.locator("tbody tr:visible").first.locator("td")
    expect(cells).to_have_text(["", "0.01", "2", "3 ± 1.4", "\N{EN DASH}", "200 ± 0", "0.5 ± 0"])
    page.get_by_role("button", name="val/loss", exact=True).click()
    expect(page.locator("tbody tr:visible").last).to_contain_text("1 diverged")


def test_metrics_are_found_pinned_and_kept_in_a_named_view_by_keyboard(page, visit):
    visit(SWEEP)
    titles = page.locator(".chart h3")
    expect(titles).to_have_text(["score", "tokens", "val/loss", "val/accuracy"])
    expect(page.locator(".section summary")).to_have_text("val 2")
    card_of(page, "val/accuracy").get_by_role("button", name="Pin").press("Enter")
    page.get_by_placeholder("Find metrics").fill("v*")
    expect(titles).to_have_text(["val/accuracy", "val/loss"])
    page.locator("summary:visible", has_text="Group by").press("Enter")
    page.locator(".menu").get_by_label("lr").press("Space")
    wait_until(lambda: len(drawn(page, "val/loss")) == 3)
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    expect(page.locator(".picker summary:visible").last).to_have_text("By lr, seed")
    page.keyboard.press("Escape")
    page.locator("summary", has_text="Views").press("Enter")
    page.get_by_label("Name this view").fill("mine")
    page.keyboard.press("Enter")
    page.goto(page.url.split("#")[0])
    expect(titles).to_have_count(4)
    page.locator("summary", has_text="Views").press("Enter")
    page.get_by_role("link", name="mine").press("Enter")
    expect(titles).to_have_text(["val/accuracy", "val/loss"])


def test_a_brush_chooses_runs_and_never_a_diverged_one(page, visit):
    visit(SWEEP)
    open_tab(page, "Table")
    expect(page.locator("th:visible", has_text="batch")).to_have_count(0)
    open_tab(page, "Sweep")
    scatter = card_of(page, "lr").locator(".plot")
    script = "(plot) => plot.data?.map((one) => one.x.toSorted())"
    wait_until(lambda: scatter.evaluate(script) == [[0.01, 0.01, 0.1, 0.1, 5], [5]])
    frame = page.get_by_label("Brush best:val/loss").bounding_box()
    page.mouse.move(frame["x"] + 9, frame["y"] + frame["height"] / 2)
    page.mouse.down()
    page.mouse.move(frame["x"] + 9, frame["y"] + frame["height"], steps=3)
    page.mouse.up()
    expect(page.locator(".toolbar:visible")).to_contain_text("3 of 6 runs")
    page.get_by_label("Brush lr").press("ArrowDown")
    assert downloaded(page, card_of(page, "Parallel coordinates"), "PNG").startswith(b"\x89PNG")
    page.get_by_role("button", name="Chart these").click()
    await_drawn(page, [[8, 2, 6.1], [8, 2, 6.01]], "val/loss")


def test_all_that_is_logged_is_drawn(page, visit):
    page.set_viewport_size({"width": 1400, "height": 3000})
    visit(RICH)
    open_tab(page, "Files")

    def section(title):
        return page.locator(".logged-name", has=page.get_by_role("heading", name=title))

    def data_of(title, column):
        plot = section(title).locator(".plot").first
        return wait_until(lambda: plot.evaluate(f"(plot) => plot.data?.[0].{column}"))

    sizes = "(all) => all.map((one) => one.naturalWidth)"
    wait_until(lambda: section("a-sample").locator("img").evaluate_all(sizes) == [3, 13, 2, 12])
    page.get_by_label("Step of a-sample").fill("0")
    wait_until(lambda: section("a-sample").locator("img").evaluate_all(sizes) == [1, 11, 1, 11])
    expect(section("batch").locator("img")).to_have_count(8)
    expect(section("b-said").locator("pre")).to_have_text([f"{MARKUP} 3", f"{MARKUP} 2"])
    expect(section("answers").locator("td")).to_have_text(['x,"y" z', ""] * 2)
    expect(section("matrix").locator(".ytick text").first).to_have_text(MARKUP)
    assert (data_of("matrix", "z"), data_of("roc", "y")) == ([[1, 0], [1, 1]], [2, 3])
    middles = data_of("weights", "y")
    means = [sum(map(float.__mul__, middles, shares)) for shares in data_of("weights", "z")]
    assert means == pytest.approx([1, 2, 3], rel=0.05)
    wait_until(lambda: page.locator("audio").first.evaluate("(one) => one.duration") == 0.5)
    assert page.evaluate("window.hit") is None

    open_tab(page, "Details")
    expect(page.locator(".panel", has_text="Alerts")).to_contain_text("hotvery")
    page.locator(".panel", has_text="Artifacts").get_by_role("button", name="short").click()
    expect(page.locator(".panel", has_text="Artifacts").locator("td").first).to_have_text("made")


def test_the_page_edits_only_if_it_was_started_to(page, place, serve):
    place.start(name="old", tags=["papre", "kept"]).steps(1, 2).end()
    before = files_in(place.store)
    for options in ([], ["--edit"]):
        viewer = serve(*options)
        address = f"http://127.0.0.1:{viewer.port}/api/edit?key={KEY}&change=" + '{"name":"x"}'
        refused = [
            page.request.post(address),
            page.request.get(f"{address}&token={viewer.token}"),
            page.request.post(
                f"{address}&token={viewer.token}", headers={"Origin": "http://a.test"}
            ),
            page.request.post(f"{address}&token={viewer.token}", headers={"Host": "a.test"}),
        ]
        if not options:
            refused.append(page.request.post(f"{address}&token={viewer.token}"))
        assert {one.status for one in refused} <= {403, 405}
        page.goto(viewer.url + "#tab=details")
        expect(page.locator(".panel").first).to_contain_text(KEY)
        expect(page.get_by_role("button", name="Edit")).to_have_count(len(options))
    assert files_in(place.store) == before
    page.get_by_role("button", name="Edit").click()
    dialog = page.get_by_role("dialog")
    for label, text in (("Name", "new"), ("Tags", "kept, paper"), ("Note", "a & b")):
        dialog.get_by_label(label).fill(text)
    dialog.get_by_label("Archived").check()
    dialog.get_by_role("button", name="Save").click()
    expect(page.locator("aside .run")).to_have_count(0)
    shown = place.show()
    assert [shown[field] for field in ("name", "tags", "note", "archived")] == [
        "new",
        ["kept", "paper"],
        "a & b",
        True,
    ]
