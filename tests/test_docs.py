"""The examples of the README and the docs, run as they stand."""

import json
import re

import pytest

from rigs.archives import metric, write_archive
from rigs.comet_model import API_KEY
from rigs.event_files import scalar, write_events
from rigs.place import ROOT, WITH_PACKAGE
from rigs.training import QUIET_MACHINE, write_text

pytestmark = pytest.mark.unsanitized("the examples need the trainer")

PAGES = {file.name: file for file in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
# What builds or installs, would not end, or needs a framework. Other tests do the same things.
ELSEWHERE = (
    r"^tools/dev (package|test|demo|build)|^pip |waypost (ui|pull)|--watch|doctor --comet"
    r"|Trainer\(|from_pretrained"
)
# The first four are read by the tests of their subjects. The others only build and measure.
PAGES_ELSEWHERE = ["clusters.md", "cpp-api.md", "store-format.md", "trainer-library.md"]
PAGES_ELSEWHERE += ["benchmarks.md", "development.md", "install.md"]
TRAIN = """
    import comet_ml
    comet_ml.start().log_metric("train/loss", 1, step=1)
    """
CHECKPOINTING = """
    import sys, waypost
    run = waypost.start(name=sys.argv[1], key=waypost.key(sys.argv[1]), tags="sweep", online=False)
    run.log_params({"lr": 0.1})
    run.resume()
    run.log({"train/loss": 2, "val/loss": 3}, step=80)
    with run.checkpoint(80) as folder:
        (folder / "state").touch()
    """


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


def lay_out_trainer(place, tiny):
    """The recipes are cut short, and the models are tiny."""
    recipes = place.folder / "trainer" / "recipes"
    recipes.mkdir(parents=True)
    for file in (ROOT / "trainer" / "recipes").iterdir():
        (recipes / file.name).write_text(re.sub(r"\nsteps: \w+", "\nsteps: 2", file.read_text()))
    tiny.save_model(place.folder / "distilgpt2", "gpt2")
    tiny.save_model(place.folder / "SmolLM2-135M", "llama")
    write_text(place.folder / "book.txt")
    pair = json.dumps({"prompt": "to be", "completion": "or not"})
    (place.folder / "pairs.jsonl").write_text(f"{pair}\n" * 100)


def lay_out(place, page):
    for folder in ("stick", "lightning_logs", ".cometml-runs"):
        (place.folder / folder).mkdir()
    write_events(place.folder / "runs" / "first" / "events", [scalar("loss", 1, 2)])
    write_archive(place.folder / ".cometml-runs" / "old.zip", [metric(1)])
    for name, value in (("results.csv", 1), ("lightning_logs/metrics.csv", 2)):
        (place.folder / name).write_text(f"step,loss\n1,{value}\n")
    (place.folder / "evaluate").write_text("""#!/bin/sh\necho '{"step": 2, "score": 1}'\n""")
    (place.folder / "evaluate").chmod(0o755)
    place.script(TRAIN)
    earlier = ["my-run"] if page == "repeating.md" else ["baseline", "warmup"]
    for name in earlier:
        place.run([*place.script(CHECKPOINTING, "earlier.py"), name], WITH_PACKAGE)


@pytest.mark.parametrize(
    "page", sorted(page for page in PAGES if blocks(page, "sh") and page not in PAGES_ELSEWHERE)
)
def test_the_commands(place, comet, page, request):
    place.variables.update(QUIET_MACHINE, WAYPOST_STORE=None)
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    script = "\n".join(line for line in lines if not re.search(ELSEWHERE, line))
    for theirs, ours in (
        ("/media/stick", "stick"),
        (" KEY", " baseline"),
        ("tools/dev exec ", ""),
        (" && ", "\n"),
    ):
        script = script.replace(theirs, ours)
    assert re.search("^waypost ", script, re.M)
    lay_out(place, page)
    if "waypost train" in script:
        lay_out_trainer(place, request.getfixturevalue("tiny"))
    place.run(["bash", "-eux", "-o", "pipefail", "-c", script], input=API_KEY)


def python_of(page):
    return "".join(block for block in blocks(page, "python") if not re.search(ELSEWHERE, block))


@pytest.mark.parametrize("page", sorted(filter(python_of, PAGES)))
def test_the_python(place, page):
    place.python(f"{python_of(page)}assert len(steps) == len(values) > 0")


def test_each_link_leads_somewhere():
    for file in PAGES.values():
        prose = re.sub(r"```.*?```|`[^`]*`", "", file.read_text(), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
            target = file.parent / path if path else file
            assert target.exists(), f"{file.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                slugs = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
                assert anchor in slugs, f"{file.name}: {path}#{anchor}"
