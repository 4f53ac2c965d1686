"""The code blocks of the manual's pages, and what their examples need in order to run."""

import re
import shutil

from rigs.comet_model import API_KEY
from rigs.place import ROOT, WITH_PACKAGE

DOCS = ROOT / "docs"
PAGES = {str(file.relative_to(DOCS)): file for file in sorted(DOCS.rglob("*.md"))}
PAGES["README.md"] = ROOT / "README.md"
# A paragraph that links to an example's file, and the code block that follows it.
SHOWN_FILE = re.compile(
    r"\]\(([^)]*examples/[^)]*)\)(?:[^\n]|\n(?!\n))*\n\n```\w+\n(.*?)^```", re.M | re.S
)
# What builds or installs, would not end, or needs a framework. Other tests do the same things.
ELSEWHERE = (
    r"^tools/dev |^pip |^hf |waypost (ui|pull)|--watch|doctor --comet|^sbatch|^scancel"
    r"|^(python|sh) with_|from_pretrained|shards="
)
# As sitecustomize.py, this interrupts an unchanged PyTorch script once, after an optimizer's step.
INTERRUPTER = """
import itertools, os, signal, subprocess, time
from torch.optim.optimizer import register_optimizer_step_post_hook

def kill():
    os.kill(os.getpid(), signal.SIGKILL)

def warn_through_slurm():
    handled = []
    handler = signal.signal(signal.SIGUSR1, lambda *given: handled.append(handler(*given)))
    subprocess.check_call(["scancel", "--signal=USR1", os.environ["SLURM_JOB_ID"]])
    while not handled:
        time.sleep(0.02)

def count(*_, steps=itertools.count(1)):
    if next(steps) == {step} and not os.path.exists("interrupted"):
        open("interrupted", "w").close()
        {action}()

register_optimizer_step_post_hook(count)
"""


def blocks(page, language):
    """Returns the page's code blocks in that language, without those that show a file."""
    text = SHOWN_FILE.sub("", PAGES[page].read_text())
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def copy_example(place, name):
    """Puts the files of docs/examples/NAME into `place`, and gives it a user's settings."""
    shutil.copytree(DOCS / "examples" / name, place.folder, dirs_exist_ok=True)
    place.variables.update(WITH_PACKAGE, WAYPOST_STORE=None, OMP_NUM_THREADS=1, HF_HUB_OFFLINE=1)


def interrupt(place, step, action):
    """Makes the next training in `place` call `action`, a function of `INTERRUPTER`, at `step`."""
    folder = place.folder / "interrupter"
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(INTERRUPTER.format(step=step, action=action))
    place.variables["PYTHONPATH"] = f"{place.variables['PYTHONPATH']}:{folder}"


def commands_of(page):
    """Returns the page's shell commands as one script, without those that are tested elsewhere."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").replace(" && ", "\n").splitlines()
    script = "\n".join(line for line in lines if not re.search(ELSEWHERE, line))
    return script.replace("/media/stick", "stick")


def run_commands(place, page):
    script = commands_of(page)
    assert re.search("^waypost ", script, re.M)
    return place.run(["bash", "-eux", "-o", "pipefail", "-c", script], input=API_KEY)
