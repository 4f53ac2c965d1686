"""Uses what `tools/dev package` made, and prints the steps that the stand-in got of each use.

It runs in a network namespace that has only loopback. Each use runs as a user without privileges,
to whom the checkout and the environments that built it are empty folders.
"""

import json
import shutil
import sys
from pathlib import Path

from rigs.place import BUILD, ROOT, Place
from rigs.sdk import raise_loopback
from rigs.stand_in import StandIn
from rigs.training import QUIET_MACHINE

ENVIRONMENTS = Path(sys.prefix).parent
HIDE = 'mount -t tmpfs none "$1" && mount -t tmpfs none "$2" && shift 2 && '
HIDE += 'exec unshare --map-user=1000 --map-group=1000 "$@"'
ELSEWHERE = ["unshare", "-m", "sh", "-c", HIDE, "sh", ENVIRONMENTS, ROOT]
NATIVE = (
    "import waypost\nrun = waypost.start(name=NAME)\nfor step in (1, 2): run.log({'loss': 1}, step)"
)
LAYER = "import comet_ml\nrun = comet_ml.start()\nrun.set_name(NAME)\nrun.log_metric('loss', 1, 3)"


def plain_python(version):
    """A copy of the interpreter and its standard library, without the libraries beside them."""
    original = next(ENVIRONMENTS.glob(f"wheels-*/bin/python{version}")).parents[1]
    copy = Path(f"python {version}").resolve()
    (copy / "bin").mkdir(parents=True)
    shutil.copy(original / "bin" / f"python{version}", copy / "bin" / "python")
    shutil.copytree(original / "lib" / f"python{version}", copy / "lib" / f"python{version}")
    # The two that pip cannot do without, and that a system may have in another version.
    for library in (*original.glob("lib/libexpat.so.*"), *original.glob("lib/libffi.so.*")):
        shutil.copy(library, copy / "lib")
    return copy / "bin" / "python"


def try_wheel(place, python, name):
    place.run(
        [*ELSEWHERE, python, "-m", "pip", "install", "--no-index", "--find-links=stick", "waypost"]
    )
    waypost = python.with_name("waypost")
    interrupt = "import os, time, waypost; waypost.start(online=False, store='aside'); "
    place.run(
        [*ELSEWHERE, python, "-c", interrupt + "os.kill(os.getpid(), 2); time.sleep(9)"], status=-2
    )
    key = place.run([*ELSEWHERE, waypost, "key", name]).stdout.strip()
    # The first is uploaded by the run itself, and the second afterwards.
    place.run(
        [*ELSEWHERE, python, "-c", f"NAME = {name!r}\n{NATIVE}"], {"COMET_EXPERIMENT_KEY": key}
    )
    place.run(
        [
            *ELSEWHERE,
            waypost,
            "run",
            "--offline",
            "--key",
            key,
            "--",
            python,
            "-c",
            f"NAME = {name!r}\n{LAYER}",
        ]
    )
    place.run([*ELSEWHERE, waypost, "upload", "--verify"])
    place.run([*ELSEWHERE, waypost, "export", key, "-o", f"{name}.html"])
    assert "plotly.js v" in Path(f"{name}.html").read_text()


def try_archive(place, python):
    place.run(["tar", "-xf", *Path("stick").glob("*.tar.gz")])
    tree = next(Path().glob("waypost-*")).rename("moved here").resolve()
    waypost = tree / "bin" / "waypost"
    script = f"NAME = 'archive layer'\n{LAYER.replace('3)', '1)')}"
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
        pythons = {version: plain_python(version) for version in ("3.10", "3.11", "3.13")}
        try_archive(place, pythons["3.10"])
        for version, python in pythons.items():
            try_wheel(place, python, f"wheel {version}")
        uploaded = comet.experiments.values()
        print(
            json.dumps(
                {one.others["Name"]: one.steps() or one.steps("train/loss") for one in uploaded}
            )
        )
