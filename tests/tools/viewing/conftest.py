"""Fixtures for the tests of viewing."""

import json
import math
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from rigs.flags import FLAGS
from rigs.place import PATIENCE, WAYPOST

# Chromium would call its makers. With these it resolves no name, and goes through no proxy.
LOOPBACK_ONLY = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
expect.set_options(timeout=PATIENCE * 1000 / 4)


@pytest.fixture
def page():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if FLAGS["WAYPOST_TEST_NEEDS_BROWSER"] else pytest.skip)(
            "Chromium is not installed"
        )
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=LOOPBACK_ONLY)
        opened = browser.new_context(viewport={"width": 1400, "height": 900}).new_page()
        opened.set_default_timeout(PATIENCE * 1000 / 2)
        errors, opened.addresses = [], []
        opened.on("pageerror", lambda error: errors.append(error))
        opened.on("request", lambda request: opened.addresses.append(request.url))
        yield opened
        browser.close()
    assert errors == []


@pytest.fixture
def sweep(place):
    """Four runs, as their keys by name. The best loss of `high` is not its last."""
    keys = {}
    for index, (name, lr, losses, state) in enumerate(
        [
            ("low", 0.001, [3.0, 2.0, 1.5], "finished"),
            ("high", 0.1, [3.0, 1.0, 2.5], "finished"),
            ("blown", 1, [3.0, 9.0, math.nan], "failed"),
            ("killed", 0.01, [3.0], None),
        ]
    ):
        keys[name] = f"{index}" * 32
        job = {"SLURM_JOB_ID": f"70{index}", "SLURM_CLUSTER_NAME": "c"}
        tags = ["sweep"] if state else []
        run = place.start(job, key=keys[name], name=name, project="lm", tags=tags)
        run.params({"lr": lr, "optimizer": {"name": "adamw" if index < 2 else "sgd"}, "amp": True})
        for step, loss in enumerate(losses, 1):
            run.log({"loss": loss, "lr": 0.0}, step=step)
            run.log({"accuracy": 1 / loss}, step=step, context="val")
        run.end(state=state, reason="out of memory" * (state == "failed")) if state else run.kill()
    return keys


@pytest.fixture
def spike(place):
    """A million points, with one far above the rest and one far below."""
    place.python("""
        import waypost
        with waypost.start(key=KEY, name="long", capture=False) as run:
            odd = {300_001: 50.0, 700_001: -30.0}
            for step in range(1_000_000):
                run.log({"loss": odd.get(step, 1.0 + step % 7 / 100)}, step=step)
        """)


@pytest.fixture
def serve(place):
    def start(*options):
        process = place.spawn(
            [WAYPOST, "ui", "--json", "--port", "0", *options], stdout=subprocess.PIPE
        )
        return SimpleNamespace(process=process, **json.loads(process.stdout.readline()))

    return start
