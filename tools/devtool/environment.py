"""The private conda-forge environment that everything is built in, and running programs inside it.

An environment's folder is named after a hash of its package list, so a changed list makes a new
one. It counts as installed only once it has a file `.complete`, so an interrupted installation
starts again.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from subprocess import PIPE, STDOUT
from typing import Dict, Iterable, List, Optional, Sequence, Union

from devtool import flags

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
SPECIFICATION = ROOT / "environment.yml"
TEST_REQUIREMENTS = ROOT / "tests" / "requirements.txt"
MLFLOW_REQUIREMENTS = ROOT / "tests" / "rigs" / "mlflow.txt"
# Builds that do without ICU, which is 40 MB and needs a newer C++ runtime than RHEL 8 has. The
# uploader uses nothing of libcurl that is newer than the minimum in its CMakeLists.txt.
LEAN_LIBRARIES = {"libcurl": "libcurl=8.20", "libsqlite": "libsqlite=3.54=*_10*"}

Command = Sequence[Union[str, Path]]

# The host's Python runs this script, with py-rattler on its path.
FETCH_MICROMAMBA = """
import asyncio, pathlib, sys, rattler
async def fetch(prefix):
    records = await rattler.solve(
        ["conda-forge"], ["micromamba"], virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, cache_dir=prefix / "cache", show_progress=False)
asyncio.run(fetch(pathlib.Path(sys.argv[1])))
"""


class DevError(Exception):
    """A failure that is fully explained by its message."""


def say(message: str) -> None:
    print(f"tools/dev: {message}", file=sys.stderr, flush=True)


def run(command: Command, variables: Optional[Dict[str, str]] = None) -> None:
    """Runs a set-up or build step in the repository's root, with its output on stderr."""
    status = subprocess.call(command, env=variables, cwd=ROOT, stdout=sys.stderr)
    if status != 0:
        start = " ".join(map(str, command[:4]))
        raise DevError(f"`{start} ...` failed with status {status}; see above")


def output_of(command: Command, extra: Optional[Dict[str, str]] = None, cwd: Path = ROOT) -> str:
    """Runs a command in the environment, with `extra` variables, and returns stdout and stderr.

    If the command fails, this raises a `DevError` that ends with its output.
    """
    merged = {**variables(), **(extra or {})}
    done = subprocess.run(command, env=merged, cwd=cwd, stdout=PIPE, stderr=STDOUT)
    output = done.stdout.decode(errors="replace")
    if done.returncode != 0:
        raise DevError(f"{Path(command[0]).name} failed in {cwd}:\n{output}")
    return output


def cache_folder() -> Path:
    """Returns the folder for the environments and the compiler cache, which all clones share."""
    chosen = os.environ.get("WAYPOST_DEV_CACHE")
    if chosen:
        return Path(chosen).resolve()
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(base).resolve() / "waypost-dev"


def digest_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:12]


def prefix() -> Path:
    """Returns the folder of the main environment, whether or not it is installed."""
    return cache_folder() / f"env-{digest_of(SPECIFICATION)}"


def is_ready() -> bool:
    return (prefix() / ".complete").exists()


def sanitizer() -> Optional[str]:
    """Returns the sanitizer that the test flags choose, if any."""
    name = "WAYPOST_TEST_SANITIZER"
    chosen = flags.parse(name, os.environ.get(name) or "none")
    return None if chosen == "none" else str(chosen)


def build_folder() -> Path:
    """Returns build/, or the folder inside it for the chosen sanitizer."""
    return BUILD / (sanitizer() or "")


def variables() -> Dict[str, str]:
    """Returns our variables, with the build and then the environment first on the search paths."""
    result = {"PATH": os.defpath, **os.environ}
    for name, folders in (
        ("PATH", [build_folder() / "bin", prefix() / "bin"]),
        ("CMAKE_PREFIX_PATH", [build_folder() / "install", prefix()]),
        ("PYTHONPATH", [build_folder() / "lib" / "python"]),
    ):
        result[name] = os.pathsep.join(filter(None, [*map(str, folders), result.get(name)]))
    result["PYTHONNOUSERSITE"] = "1"
    result.pop("PYTHONHOME", None)
    return result


def fetch_micromamba() -> Path:
    """Returns the cache's own micromamba, which it first installs by way of PyPI if need be."""
    home = cache_folder() / "micromamba"
    program = home / "bin" / "micromamba"
    if program.exists():
        return program
    say("found no micromamba, mamba or conda; getting micromamba through py-rattler")
    with tempfile.TemporaryDirectory(dir=cache_folder()) as scratch:
        python = sys.executable
        if subprocess.run([python, "-m", "pip", "-V"], capture_output=True, check=False).returncode:
            run([python, "-m", "venv", Path(scratch, "venv")])
            python = str(Path(scratch, "venv", "bin", "python"))
        packages = Path(scratch, "packages")
        quiet = dict(os.environ, PIP_ROOT_USER_ACTION="ignore", PIP_QUIET="1")
        run([python, "-m", "pip", "install", "--target", packages, "py-rattler"], quiet)
        run([python, "-c", FETCH_MICROMAMBA, home], dict(os.environ, PYTHONPATH=str(packages)))
    return program


def pinned_packages() -> Dict[str, str]:
    """Returns each line of environment.yml, such as `zlib=1.3`, by the package's name."""
    lines = re.findall(r"(?m)^ *- (\S+)", SPECIFICATION.read_text().split("dependencies:")[1])
    return {line.split("=")[0]: line for line in lines}


def install(folder: Path, packages: Iterable[str], what: str) -> None:
    """Creates a conda environment unless a complete one is there. `what` is for the message."""
    if (folder / ".complete").exists():
        return
    cache_folder().mkdir(parents=True, exist_ok=True)
    found = [shutil.which(name) for name in ("micromamba", "mamba", "conda")]
    installer = next(filter(None, found), None) or fetch_micromamba()
    say(f"installing {what} into {folder}")
    shutil.rmtree(folder, ignore_errors=True)
    settings = {"MAMBA_ROOT_PREFIX": str(cache_folder() / "mamba"), **os.environ}
    options = ["--yes", "--override-channels", "--channel", "conda-forge"]
    # With `--quiet`, micromamba would not say why it failed.
    output_of([installer, "create", *options, "--prefix", folder, *packages], settings)
    (folder / ".complete").touch()


def ensure() -> None:
    """Installs the main environment, unless it is there."""
    install(prefix(), pinned_packages().values(), "the compiler and libraries (once; about 5 GB)")


def wheel_environment(packages: List[str]) -> Path:
    """Returns a conda environment with these packages, which it installs the first time."""
    digest = hashlib.sha256(" ".join(packages).encode()).hexdigest()[:12]
    folder = cache_folder() / f"wheels-{digest}"
    install(folder, packages, "what a wheel needs")
    return folder


def download_wheels(arguments: Sequence[str], folder: Path, python_version: str) -> None:
    """Downloads packages into `folder`, as wheels for that Python on RHEL 8 or later."""
    options = ["--quiet", "--only-binary=:all:", f"--python-version={python_version}"]
    options += [f"--platform=manylinux_2_{minor}_x86_64" for minor in range(5, 29)]
    options += [f"--platform=manylinux{year}_x86_64" for year in (1, 2010, 2014)]
    pip: Command = [prefix() / "bin" / "python", "-m", "pip", "download"]
    run([*pip, *options, "--dest", folder, *arguments], variables())


def side_folder(requirements: Path) -> Path:
    """Returns the folder of a `side_environment`, whether or not it is installed."""
    return Path(f"{prefix()}-{requirements.stem}-{digest_of(requirements)}")


def side_environment(requirements: Path, sees_main: bool = False, compiles: bool = True) -> Path:
    """Returns the Python of a virtual environment that has `requirements` installed.

    This is for packages that must not mix with the main ones. With `sees_main`, the virtual
    environment can also import the main environment's packages. Without `compiles`, a module is
    compiled when it is first imported, which is quicker if most never are.
    """
    folder = side_folder(requirements)
    python = folder / "bin" / "python"
    if not (folder / ".complete").exists():
        say(f"installing {requirements.name} from PyPI into {folder}")
        options = ["--clear", *(["--system-site-packages"] if sees_main else [])]
        run([prefix() / "bin" / "python", "-m", "venv", *options, folder])
        options = ["--quiet", "--compile" if compiles else "--no-compile"]
        run([python, "-m", "pip", "install", *options, "-r", requirements], variables())
        (folder / ".complete").touch()
    return python


def mlflow_environment() -> Path:
    """Returns the Python of the environment that has MLflow's server and client."""
    return side_environment(MLFLOW_REQUIREMENTS, compiles=False)


def ensure_test_packages() -> None:
    """Installs tests/requirements.txt into the main environment, unless it is there."""
    stamp = prefix() / f".tests-{digest_of(TEST_REQUIREMENTS)}"
    if not stamp.exists():
        say("installing the test dependencies from PyPI")
        pip: Command = [prefix() / "bin" / "python", "-m", "pip", "install", "--quiet"]
        run([*pip, "--root-user-action=ignore", "-r", TEST_REQUIREMENTS], variables())
        stamp.touch()
