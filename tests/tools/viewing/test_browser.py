"""The viewer and the exported page, in headless Chromium."""

import base64

import pytest
from playwright.sync_api import expect

from rigs.place import KEY, wait_until

MARKUP = "<img src=x onerror=window.hit=1></script><b>@@style@@<a href=//x>"
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
)


def plot_of(page, title):
    return page.locator(".chart", has=page.get_by_role("heading", name=title, exact=True)).locator(
        ".plot"
    )


def drawn(page, title, kind="values", column="y"):
    """Of each line that is on the chart now."""
    script = """(plot, [kind, column]) =>
        (plot.data ?? []).filter((one) => one.meta === kind).map((one) => [...one[column]])"""
    return plot_of(page, title).evaluate(script, [kind, column])


def await_drawn(page, expected, *arguments):
    wait_until(lambda: drawn(page, *arguments) == expected)


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()


def at_share(plot, share):
    frame = plot.locator(".nsewdrag").first.bounding_box()
    return frame["x"] + share * frame["width"], frame["y"] + frame["height"] / 2


def test_choosing_filtering_sorting_comparing_and_sharing(page, sweep, serve):
    page.goto(serve().url)
    await_drawn(page, [[3], [3, 9], [3, 1, 2.5], [3, 2, 1.5]], "loss")
    assert drawn(page, "loss", "nan", "x") == [[3]]
    page.locator("aside").get_by_role("checkbox", name="killed").uncheck()
    page.locator("aside").get_by_role("checkbox", name="blown").uncheck()
    await_drawn(page, [[3, 1, 2.5], [3, 2, 1.5]], "loss")
    page.mouse.move(*at_share(plot_of(page, "loss"), 0.5))
    expect(page.locator("#tooltip .entry")).to_have_text(["low2step 2", "high1step 2"])

    open_tab(page, "Parameters")
    expect(page.locator("tbody tr:visible")).to_have_text(["lr0.10.001"])
    open_tab(page, "Table")
    names = page.locator("tbody td:nth-child(2):visible")
    page.get_by_role("button", name="loss", exact=True).click()
    expect(names).to_have_text(["low", "high", "killed", "blown"])
    page.get_by_role("button", name="Lowest").click()
    page.get_by_role("button", name="loss", exact=True).click()
    page.get_by_placeholder("Filter").fill("job=700,703 optimizer.name=*s*d attempts=1")
    expect(names).to_have_text(["killed"])
    page.get_by_placeholder("Filter").fill("rl<1")
    expect(page.locator("aside .problem")).to_contain_text("No experiment has “rl”")
    page.get_by_placeholder("Filter").fill("sweep lr < 0.5")
    expect(names).to_have_text(["high", "low"])

    open_tab(page, "Charts")
    page.get_by_role("button", name="Log scale").click()
    page.get_by_role("button", name="Dark").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(14, 17, 23)")
    page.get_by_role("button", name="Copy link").click()
    other = page.context.browser.new_page()
    other.goto(page.url)
    await_drawn(other, [[3, 1, 2.5], [3, 2, 1.5]], "loss")
    assert plot_of(other, "loss").evaluate("(plot) => plot.layout.yaxis.type") == "log"
    expect(other.get_by_placeholder("Filter")).to_have_value("sweep lr < 0.5")
    expect(other.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")
    page.go_back()
    expect(names).to_have_text(["high", "low"])


def test_a_running_job_is_followed_through_a_kill_and_a_resume(page, place, serve):
    run = place.start(name="job").steps(1, 4).checkpoint(2).describe("stdout", "begun\n")
    viewer = serve()
    page.goto(viewer.url)
    await_drawn(page, [[1, 2, 3, 4]], "loss")
    run.kill()
    expect(page.locator("aside .badge")).to_have_text("dead")
    run = place.start()
    run.steps(run.resume() + 1, 5, base=10.0)
    await_drawn(page, [[1, 2, 13, 14, 15]], "loss")
    assert (drawn(page, "loss", "resume", "x"), drawn(page, "loss", "checkpoint", "x")) == (
        [[3, 3, None]],
        [[2]],
    )
    assert drawn(page, "loss", "replaced") == []
    page.get_by_role("button", name="Replaced").click()
    await_drawn(page, [[3, 4]], "loss", "replaced")
    times = [one["time"] for one in place.points()]
    page.get_by_role("button", name="Elapsed").click()
    created = place.show()["created"]
    await_drawn(page, [[(time - created) / 1000 for time in times]], "loss", "values", "x")
    open_tab(page, "Console")
    run.describe("stderr", "resumed\n")
    expect(page.locator(".console span")).to_have_text(["begun", "resumed"])
    open_tab(page, "Details")
    expect(page.locator(".panel", has_text="Attempts").locator(".badge")).to_have_text(
        ["dead", "running"]
    )
    viewer.process.kill()
    expect(page.locator("#status")).to_have_text("Disconnected")


@pytest.mark.parametrize("way", ["served", "exported"])
def test_a_spike_survives_every_scale_and_zoom_finds_its_step(page, place, spike, serve, way):
    place.waypost("export", "long", "-o", "report.html")
    page.goto(serve().url if way == "served" else (place.folder / "report.html").as_uri())
    (values,) = wait_until(lambda: drawn(page, "loss"))
    assert (min(values), max(values), len(values) <= 6000) == (-30, 50, True)
    page.get_by_role("slider", name="Smoothing").fill("0.9")
    (smooth,) = wait_until(lambda: drawn(page, "loss", "smoothed"))
    assert (max(smooth) < 1.1, max(drawn(page, "loss")[0])) == (True, 50)
    plot = plot_of(page, "loss")
    for axis in ("Step", "Clock"):
        page.get_by_role("button", name=axis, exact=True).click()
        wait_until(
            lambda axis=axis: (drawn(page, "loss", "values", "x")[0][0] > 1e12) == (axis == "Clock")
        )
        places, values = drawn(page, "loss", "values", "x")[0], drawn(page, "loss")[0]
        share = (places[values.index(50)] - places[0]) / (places[-1] - places[0])
        page.mouse.move(*at_share(plot, share - 0.02))
        page.mouse.down()
        page.mouse.move(*at_share(plot, share + 0.02), steps=4)
        page.mouse.up()
        wait_until(lambda: min(drawn(page, "loss")[0]) == 1)
        assert drawn(page, "loss")[0].count(50) == 1
        assert (len(drawn(page, "loss")[0]) > 2000) == (way == "served") or axis == "Clock"
        page.mouse.dblclick(*at_share(plot, 0.5))
        wait_until(lambda: min(drawn(page, "loss")[0]) == -30)
    assert "zoom" not in page.url


@pytest.mark.parametrize("way", ["served", "exported"])
def test_users_text_and_files_never_run(page, place, sweep, serve, way):
    script = "<script>top.hit = 1; document.body.textContent = 'ran'</script>"
    namespace = 'xmlns="http://www.w3.org/2000/svg"'
    files = {
        "pixel.png": base64.b64decode(PIXEL),
        "drawing.svg": f'<svg {namespace} width="7" height="7">{script}</svg>'.encode(),
        "page.html": f"<p>inert</p>{script}<img src='http://127.0.0.1:9/leak'>".encode(),
    }
    run = place.start(name=MARKUP, project=MARKUP, tags=[MARKUP]).params(
        {MARKUP: MARKUP, "__proto__": 2**60 + 1}
    )
    run.log({MARKUP: 1.0}, step=1).describe("stdout", MARKUP)
    for name, content in files.items():
        (place.folder / name).write_bytes(content)
        run.do("file", path=place.folder / name)
    run.do("link", path="javascript:window.hit=1", name=MARKUP)
    run.end(state="failed", reason=MARKUP)
    place.waypost("export", KEY, "low", "--format", "html", "-o", "report")
    address = (
        serve().url
        if way == "served"
        else (place.folder / "report").rename(place.folder / "r.html").as_uri()
    )
    page.goto(address)
    plot_of(page, MARKUP).scroll_into_view_if_needed()
    await_drawn(page, [[1]], MARKUP)
    page.mouse.move(*at_share(plot_of(page, MARKUP), 0.5))
    expect(page.locator("#tooltip .name")).to_have_text(MARKUP)
    for tab in ("Table", "Parameters", "Console", "Details", "Files"):
        open_tab(page, tab)
        expect(page.locator(".tab:visible .scroll")).to_contain_text(MARKUP)
        if tab == "Parameters":
            expect(page.locator(".tab:visible")).to_contain_text(str(2**60 + 1))
    images = page.locator(".albums img")
    wait_until(lambda: images.evaluate_all("(all) => all.map((one) => one.naturalWidth)") == [7, 1])
    if way == "served":
        page.get_by_role("button", name="page.html").click()
        expect(page.frame_locator("iframe").locator("body")).to_have_text("inert")
        with page.expect_download():
            page.evaluate("(address) => { location = address; }", images.first.get_attribute("src"))
    else:
        assert [one for one in page.addresses if not one.startswith("data:")] == [address]
    assert page.evaluate(
        "[window.hit, document.querySelectorAll('b, [onerror], [href^=javascript]').length]"
    ) == [None, 0]


def test_a_parameter_is_found_inside_a_list(page, place, serve):
    place.start(name="linear").params({"enc": ["linear", {"d": 3}]}).end()
    place.start(key="f" * 32, name="conv").params({"enc": ["conv"]}).end()
    page.goto(serve().url)
    page.get_by_placeholder("Filter").fill("enc.0=linear enc.1.d>2")
    expect(page.locator("aside .run .name")).to_have_text(["linear"])
