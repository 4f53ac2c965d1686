"""The examples of the README and the manual, run as they stand.

The guides that need a cluster or a framework are in test_guides.py.
"""

import json
import os
import re
import subprocess

import pytest

from rigs.archives import metric, write_archive
from rigs.event_files import scalar, write_events
from rigs.examples import (
    DOCS,
    ELSEWHERE,
    PAGES,
    SHOWN_FILE,
    blocks,
    commands_of,
    copy_example,
    run_commands,
)
from rigs.place import WITH_PACKAGE
from rigs.stand_in import StandIn
from rigs.training import QUIET_MACHINE, write_text

pytestmark = pytest.mark.unsanitized("the examples need the trainer")

# The commands of these pages have tests of their own,
PAGES_ELSEWHERE = ["tutorial.md", "internals/store-format.md"]
PAGES_ELSEWHERE += [f"how-to/{name}.md" for name in ("slurm", "torchrun", "sweep", "frameworks")]
PAGES_ELSEWHERE += [f"how-to/{name}.md" for name in ("air-gap", "cpp", "trainer-library", "mlflow")]
# and those of these only build, install and measure.
PAGES_ELSEWHERE += ["how-to/install.md", "internals/benchmarks.md", "internals/development.md"]
# This one needs a GPU.
PAGES_ELSEWHERE += ["how-to/gpu.md"]
CHECKPOINTING = """
    import sys, waypost
    run = waypost.start(name=sys.argv[1], key=waypost.key(sys.argv[1]), tags="sweep", online=False)
    run.log_params({"lr": 0.1})
    run.resume()
    run.log({"train/loss": 2, "val/loss": 3}, step=80)
    with run.checkpoint(80) as folder:
        (folder / "state").touch()
    """


def lay_out_trainer(place, tiny):
    """The recipe is cut short, and the model is tiny."""
    copy_example(place, "fine-tune")
    with open(place.folder / "chat.yaml", "a") as recipe:
        recipe.write("steps: 10\n")
    model = place.folder / "SmolLM2-135M-Instruct"
    tiny.save_model(model, "llama", max_position_embeddings=512)
    (model / "chat_template.jinja").write_text(tiny.CHAT_TEMPLATE)
    write_text(place.folder / "book.txt")


def lay_out(place, page):
    for folder in ("stick", "lightning_logs", ".cometml-runs"):
        (place.folder / folder).mkdir()
    write_events(place.folder / "runs" / "first" / "events", [scalar("loss", 1, 2)])
    write_archive(place.folder / ".cometml-runs" / "old.zip", [metric(1)])
    for name, value in (("results.csv", 1), ("lightning_logs/metrics.csv", 2)):
        (place.folder / name).write_text(f"step,loss\n1,{value}\n")
    (place.folder / "evaluate").write_text("""#!/bin/sh\necho '{"step": 2, "score": 1}'\n""")
    (place.folder / "evaluate").chmod(0o755)
    copy_example(place, "figure" if page == "how-to/figure.md" else "move-from-comet")
    earlier = ["my-run"] if page in ("README.md", "how-to/repeat.md") else ["baseline", "warmup"]
    for name in earlier:
        place.run([*place.script(CHECKPOINTING, "earlier.py"), name])


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands_of(page) and page not in PAGES_ELSEWHERE]
)
def test_the_commands(place, comet, page, request):
    lay_out(place, page)
    place.variables.update(QUIET_MACHINE)
    if "waypost train" in commands_of(page):
        lay_out_trainer(place, request.getfixturevalue("tiny"))
    run_commands(place, page)
    if page == "how-to/artifacts.md":
        assert "not logged" not in place.python("".join(blocks(page, "python"))).stderr
        assert "for vocabulary:" in place.waypost("artifact", "lineage", "corpus").stdout
    if page == "how-to/figure.md":
        place.python(blocks(page, "python")[-1])
        assert (place.folder / "results.tex").read_text().count(r"$\pm$") == 8
        assert len(list(place.folder.glob("*.pdf"))) == 2
    if page == "how-to/fine-tune.md":
        assert "Quito" in place.python("".join(blocks(page, "python"))).stdout
        assert comet[place.show(key="chat")["key"]].steps("val/loss") == [10]


def python_of(page):
    return "".join(block for block in blocks(page, "python") if not re.search(ELSEWHERE, block))


@pytest.mark.parametrize("page", ["README.md", "how-to/compare.md"])
def test_the_python(place, page):
    place.run([*place.script(CHECKPOINTING, "earlier.py"), "baseline"], WITH_PACKAGE)
    place.python(f"{python_of(page)}assert len(steps) == len(values) > 0")


def test_the_loop_that_heeds_a_warning(place):
    place.python(python_of("how-to/alerts.md"))
    assert place.only()["state"] == "finished"


def test_the_guide_to_rich_data(place):
    assert "not logged" not in place.python(python_of("how-to/rich-data.md")).stderr
    assert place.waypost("export", "rich", "--file", "answers.csv").stdout.count("\n") == 65


def test_the_air_gap_is_crossed_twice_and_nothing_is_sent_twice(place, comet):
    copy_example(place, "air-gap")
    (place.folder / "stick").mkdir()
    for trips, name in enumerate(["baseline", "warmup"], 1):
        place.run([*place.script(CHECKPOINTING, "earlier.py"), name])
        run_commands(place, "how-to/air-gap.md")
        assert [held.steps("val/loss") for held in comet.experiments.values()] == [[80]] * trips
        assert json.loads(place.waypost("ls", "--unsent", "--json").stdout) == []
    carried = place.waypost("import", "stick/runs.bundle", "--store", "second", "--json").stdout
    assert [json.loads(line)["key"] for line in carried.splitlines()] == [
        place.show(key="warmup")["key"]
    ]


def without_what_varies(transcript):
    """Returns the lines without times, sizes, the host's name and random ids.

    They are sorted, since an upload reports its experiments in the order in which they finish.
    """
    for pattern in (
        r"\S+(?= +\d+ to \d+ )",
        r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d",
        r"\b[\d.]+ ?(s|B|KiB|MiB)\b",
        r"checkpoints/\S+",
    ):
        transcript = re.sub(pattern, "*", transcript)
    return sorted(re.sub(" +", " ", transcript).splitlines())


def test_the_tutorial_prints_what_it_shows(place):
    def transcript_of(command):
        streams = {"capture_output": False, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        status = -9 if "--kill-at" in command else 0
        printed = place.run(["bash", "-c", f"exec {command}"], status=status, **streams).stdout
        printed = printed.replace(str(place.folder), "/home/you/tutorial")
        printed = re.sub(r"127\.0\.0\.1:\d+", "127.0.0.1:8800", printed)
        return f"$ {command}\n{printed}" + ("Killed\n" if status else "")

    def run_block(block):
        if "$ waypost upload" in block[1]:
            place.variables.update(comet.variables)
        return "".join(map(transcript_of, re.findall(r"^\$ (.*)", block[1], re.M)))

    copy_example(place, "tutorial")
    page = PAGES["tutorial.md"]
    with StandIn() as comet:
        real = re.sub(r"(?s)(?<=```console\n)(.*?)(?=```)", run_block, page.read_text())
        assert [len(held.steps("loss")) for held in comet.experiments.values()] == [200, 200]
    if os.environ.get("WAYPOST_UPDATE_DOCS"):
        page.write_text(real)
    assert without_what_varies(real) == without_what_varies(page.read_text())


def test_each_example_is_shown_as_it_is():
    shown = set()
    for page in PAGES.values():
        for path, text in SHOWN_FILE.findall(page.read_text()):
            shown.add(file := (page.parent / path).resolve())
            assert text == file.read_text(), f"{page} differs from {file}"
    assert set((DOCS / "examples").glob("*/*.*")) <= shown


def test_each_link_leads_somewhere():
    for file in PAGES.values():
        prose = re.sub(r"```.*?```|`[^`]*`", "", file.read_text(), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
            target = file.parent / path if path else file
            assert target.exists(), f"{file}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                slugs = [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]
                assert anchor in slugs, f"{file}: {path}#{anchor}"
