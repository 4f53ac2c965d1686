"""Times the viewer in Chromium on a large sweep: its first chart, and regrouping."""

import importlib
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.large_sweep import FILTER, GROUPED_RUNS, RUNS, record_sweep
from rigs.sdk import enter_private_network

ROUNDS = 3
# This holds once the first `charts` charts each have `lines` lines.
HAVE_LINES = """([charts, lines]) => {
    const plots = [...document.querySelectorAll(".chart .plot")].slice(0, charts);
    const count = (plot) => plot.data?.filter((one) => one.meta === "values").length;
    return plots.length === charts && plots.every((plot) => count(plot) === lines);
}"""


def seconds_until_drawn(page: Any, act: Callable[[], object], charts: int, lines: int) -> float:
    began = time.perf_counter()
    act()
    page.wait_for_function(HAVE_LINES, arg=[charts, lines])
    return time.perf_counter() - began


def measure(browser: Any, url: str) -> dict[str, float]:
    page = browser.new_page(viewport={"width": 1400, "height": 900})
    page.set_default_timeout(120_000)
    began = time.perf_counter()
    first = seconds_until_drawn(page, lambda: page.goto(url, wait_until="commit"), 1, 6)
    page.get_by_text(f"{RUNS:,} experiments").wait_for()
    times = {"the first chart (goal 1 s)": first, "all runs listed": time.perf_counter() - began}
    page.get_by_placeholder("Filter").fill(FILTER)
    seeds = page.get_by_role("button", name="Group seeds")
    times[f"the first grouping of {GROUPED_RUNS} runs"] = seconds_until_drawn(
        page, seeds.click, 3, 2
    )
    page.locator("summary:visible", has_text="Group by").click()
    by_seed = page.locator(".menu").get_by_label("seed")
    time.sleep(2)
    times["regrouping them (goal 0.5 s)"] = seconds_until_drawn(
        page, lambda: by_seed.dispatch_event("click"), 3, 4
    )
    page.close()
    return times


def main(folder: Path) -> None:
    record_sweep(folder / "store")
    variables = {**os.environ, "XDG_CACHE_HOME": str(folder / "cache")}
    store = f"--store={folder / 'store'}"
    subprocess.run(["waypost", "ls", store], env=variables, stdout=subprocess.DEVNULL, check=True)
    rounds = []
    with importlib.import_module("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for _ in range(ROUNDS):
            command = ["waypost", "ui", "--json", "--port=0", store]
            pipes: Any = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            with subprocess.Popen(command, env=variables, **pipes) as viewer:
                try:
                    rounds.append(
                        measure(browser, json.loads(next(iter(viewer.stdout or ())))["url"])
                    )
                finally:
                    viewer.terminate()
    for what in rounds[0]:
        print(f"{what}: {statistics.median(one[what] for one in rounds):.2f} s")


if __name__ == "__main__":
    enter_private_network()
    with tempfile.TemporaryDirectory() as name:
        main(Path(name).resolve())
