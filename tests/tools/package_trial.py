"""Installs what `tools/dev package` made, and uses it as a user would.

test_packages.py calls `try_wheel` for the one wheel that CI makes, and runs this module as a
program to try every package. The program needs a network namespace that has only loopback. It runs
each command as a user without privileges, to whom the checkout and the environments are empty
folders, and prints the steps that the stand-in received for each experiment.
"""

import json
import shutil
import signal
import sys
from pathlib import Path

from rigs.place import BUILD, ROOT, Place, steps
from rigs.sdk import raise_loopback
from rigs.stand_in import StandIn
from rigs.training import QUIET_MACHINE

ENVIRONMENTS = Path(sys.prefix).parent
HIDE = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && '
HIDE += 'exec unshare --map-user=1000 --map-group=1000 "$@"'
ELSEWHERE = ["unshare", "-m", "sh", "-c", HIDE, "sh", ENVIRONMENTS, ROOT]
# The first launch is killed at step 7, and the second resumes from the checkpoint of step 5.
TRAIN = """
import os, signal, sys, waypost
run = waypost.start(key=sys.argv[1], mode="get_or_create", online=False)
last = run.resume()
weight = int((last.path / "weight").read_text()) if last else 0
for step in range(last.step + 1 if last else 1, 11):
    weight += 1
    run.log({"loss": weight}, step)
    if step == 5:
        with run.checkpoint(step) as folder:
            (folder / "weight").write_text(str(weight))
    if step == 7 and not last:
        os.kill(os.getpid(), signal.SIGKILL)
print("resumed after step", last.step, "and reached", weight)
"""
ONLINE = "import waypost\nwaypost.start().log({'loss': 11}, 11)"
INTERRUPT = """
import os, signal, time, waypost
waypost.start(online=False, store="aside")
os.kill(os.getpid(), signal.SIGINT)
time.sleep(9)
"""


def layer_script(name, step):
    """Returns a script that is written for Comet's SDK. Run it only through `waypost run`."""
    calls = f"run.set_name({name!r})\nrun.log_metric('loss', {step}, {step})"
    return f"import comet_ml\nrun = comet_ml.start()\n{calls}"


def plain_python(original, version):
    """Copies an interpreter, its standard library and pip, without the libraries beside them."""
    copy = Path(f"python {version}").resolve()
    (copy / "bin").mkdir(parents=True)
    shutil.copy(original / "bin" / f"python{version}", copy / "bin" / "python")
    library = Path("lib", f"python{version}")
    shutil.copytree(original / library, copy / library, ignore=lambda *_: ["site-packages"])
    shutil.copytree(original / library / "site-packages/pip", copy / library / "site-packages/pip")
    # pip cannot do without these two, and a system may have them in another version.
    for file in (*original.glob("lib/libexpat.so.*"), *original.glob("lib/libffi.so.*")):
        shutil.copy(file, copy / "lib")
    return copy / "bin" / "python"


def try_wheel(place, comet, python, name, wrapper=()):
    """Installs a wheel from the folder `stick` for `python`, and records an experiment `name`.

    `wrapper` goes before each command.
    """

    def run(*command, **options):
        return place.run([*wrapper, *command], **options).stdout.strip()

    run(python, "-m", "pip", "install", "--no-index", "--find-links=stick", "waypost")
    waypost = python.with_name("waypost")
    key = run(waypost, "key", name)
    run(python, "-c", TRAIN, key, status=-signal.SIGKILL)
    assert run(python, "-c", TRAIN, key) == "resumed after step 5 and reached 10"
    assert key not in comet.experiments
    for _ in range(2):
        run(waypost, "upload")
        assert comet[key].steps() == steps(1, 10)
    # An online run must find the uploader inside the package.
    run(python, "-c", ONLINE, variables={"COMET_EXPERIMENT_KEY": key})
    assert comet[key].steps() == steps(1, 11)
    run(waypost, "run", "--offline", "--key", key, "--", python, "-c", layer_script(name, 12))
    run(waypost, "upload", "--verify")
    assert comet[key].steps() == steps(1, 12)
    run(python, "-c", INTERRUPT, status=-signal.SIGINT)
    run(waypost, "export", key, "-o", "report.html")
    assert "plotly.js v" in (place.folder / "report.html").read_text()
    (place.folder / "report.html").unlink()


def try_archive(place, python):
    """Unpacks and moves the archive, and uses its command, its trainer and its CMake package."""
    place.run(["tar", "-xf", *Path("stick").glob("waypost-*.tar.gz")])
    tree = next(Path().glob("waypost-*")).rename("moved here").resolve()
    waypost = tree / "bin" / "waypost"
    script = layer_script("archive layer", 1)
    place.run([*ELSEWHERE, waypost, "run", "--", python, "-c", script])
    recipe = tree / "share" / "waypost" / "recipes" / "char_lm.yaml"
    settings = [
        f"data.path={tree}/share/waypost/README.md",
        "steps=3",
        "log_every=1",
        "tracking.name=archive trainer",
    ]
    two_ranks = [tree / "bin" / "mpirun", "-n", 2]
    place.run([*ELSEWHERE, *two_ranks, waypost, "train", recipe, *settings], QUIET_MACHINE)
    # CMake comes from the environment, so only the program runs without it.
    compiler = ["-DCMAKE_CXX_COMPILER=/usr/bin/c++"] if Path("/usr/bin/c++").exists() else []
    own = {"PATH": f"/usr/bin:/bin:{sys.prefix}/bin"}
    examples = tree / "share" / "waypost" / "examples"
    for source in (ROOT / "tests" / "agent" / "consumer", examples / "classifier"):
        folders = [f"-DCMAKE_PREFIX_PATH={tree}", "-S", source, "-B", source.name]
        place.run(["cmake", "-GNinja", *compiler, *folders], own)
        place.run(["cmake", "--build", source.name], own)
    aside = {"WAYPOST_STORE": "aside", "COMET_START_ONLINE": "false"}
    assert "test accuracy" in place.run([*ELSEWHERE, "classifier/classifier"], aside).stdout
    place.run([*ELSEWHERE, "consumer/consumer"], {"COMET_START_EXPERIMENT_NAME": "archive C++"})


if __name__ == "__main__":
    raise_loopback()
    place = Place(Path.cwd())
    shutil.copytree(BUILD / "dist", "stick")
    with StandIn() as comet:
        place.variables.update(comet.variables, PATH="/usr/bin:/bin")
        pythons = {"3.13": plain_python(Path(sys.prefix), "3.13")}
        for version in ("3.10", "3.11"):
            original = next(ENVIRONMENTS.glob(f"wheels-*/bin/python{version}")).parents[1]
            pythons[version] = plain_python(original, version)
        try_archive(place, pythons["3.10"])
        for version, python in pythons.items():
            try_wheel(place, comet, python, f"wheel {version}", ELSEWHERE)
        uploaded = comet.experiments.values()
        print(
            json.dumps(
                {one.others["Name"]: one.steps() or one.steps("train/loss") for one in uploaded}
            )
        )
