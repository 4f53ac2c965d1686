"""The private conda-forge environment. Needs only the Python that runs `tools/dev`."""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Dict, List, Optional, Sequence, Union

from devtool import flags

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
SPECIFICATION = ROOT / "environment.yml"
TEST_REQUIREMENTS = ROOT / "tests" / "requirements.txt"

Command = Sequence[Union[str, Path]]

# Run by the host's Python, with py-rattler on its path.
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


def run(command: Command, variables: Optional[Dict[str, str]] = None, cwd: Path = ROOT) -> None:
    """Runs a set-up or build step, with its output on stderr."""
    words = [str(word) for word in command]
    status = subprocess.call(words, env=variables, cwd=str(cwd), stdout=sys.stderr)
    if status != 0:
        raise DevError(f"`{' '.join(words[:4])} ...` failed with status {status}; see above")


def cache_folder() -> Path:
    """Holds the environment and the compiler cache, which all clones share."""
    chosen = os.environ.get("WAYPOST_DEV_CACHE")
    if chosen:
        return Path(chosen).resolve()
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(base).resolve() / "waypost-dev"


def digest_of(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:12]


def prefix() -> Path:
    return cache_folder() / f"env-{digest_of(SPECIFICATION)}"


def is_ready() -> bool:
    return (prefix() / ".complete").exists()


def sanitizer() -> Optional[str]:
    name = "WAYPOST_TEST_SANITIZER"
    chosen = flags.parse(name, os.environ.get(name) or "none")
    return None if chosen == "none" else str(chosen)


def build_folder() -> Path:
    return BUILD / (sanitizer() or "")


def variables() -> Dict[str, str]:
    """The caller's variables, with what was built, and then the environment, first on the paths."""
    result = dict(os.environ)
    folders = [
        str(build_folder() / "bin"),
        str(prefix() / "bin"),
        result.get("PATH", os.defpath),
    ]
    result["PATH"] = os.pathsep.join(folders)
    packages = [
        str(build_folder() / "install"),
        str(prefix()),
        result.get("CMAKE_PREFIX_PATH", ""),
    ]
    result["CMAKE_PREFIX_PATH"] = os.pathsep.join(filter(None, packages))
    modules = [str(build_folder() / "lib" / "python"), result.get("PYTHONPATH", "")]
    result["PYTHONPATH"] = os.pathsep.join(filter(None, modules))
    result["PYTHONNOUSERSITE"] = "1"
    result.pop("PYTHONHOME", None)
    return result


def fetch_micromamba() -> Path:
    home = cache_folder() / "micromamba"
    program = home / "bin" / "micromamba"
    if program.exists():
        return program
    say("found no micromamba, mamba or conda; getting micromamba through py-rattler")
    with tempfile.TemporaryDirectory(dir=str(cache_folder())) as scratch:
        python = sys.executable
        if subprocess.run([python, "-m", "pip", "-V"], capture_output=True, check=False).returncode:
            run([python, "-m", "venv", Path(scratch, "venv")])
            python = str(Path(scratch, "venv", "bin", "python"))
        packages = Path(scratch, "packages")
        quiet = dict(os.environ, PIP_ROOT_USER_ACTION="ignore", PIP_QUIET="1")
        run([python, "-m", "pip", "install", "--target", packages, "py-rattler"], quiet)
        run(
            [python, "-c", FETCH_MICROMAMBA, home],
            dict(os.environ, PYTHONPATH=str(packages)),
        )
    return program


def package_specifications() -> List[str]:
    lines = SPECIFICATION.read_text().split("dependencies:")[1].splitlines()
    return [line.strip()[2:] for line in lines if line.strip().startswith("- ")]


def install(folder: Path, packages: Sequence[str], what: str) -> None:
    """Creates a conda environment unless a complete one is there."""
    if (folder / ".complete").exists():
        return
    cache_folder().mkdir(parents=True, exist_ok=True)
    found = [shutil.which(name) for name in ("micromamba", "mamba", "conda")]
    installer = next(filter(None, found), None) or fetch_micromamba()
    say(f"installing {what} into {folder}")
    shutil.rmtree(str(folder), ignore_errors=True)
    settings = {"MAMBA_ROOT_PREFIX": str(cache_folder() / "mamba"), **os.environ}
    options = ["--yes", "--override-channels", "--channel", "conda-forge"]
    # With `--quiet`, micromamba would not say why it failed.
    done = subprocess.run(
        [str(installer), "create", *options, "--prefix", str(folder), *packages],
        env=settings,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if done.returncode != 0:
        said = "\n".join(done.stdout.decode(errors="replace").splitlines()[-40:])
        raise DevError(f"{Path(installer).name} could not install {what}:\n{said}")
    (folder / ".complete").touch()


def ensure() -> None:
    install(prefix(), package_specifications(), "the compiler and libraries (once; about 5 GB)")


def side_environment(requirements: Path, sees_main: bool = False) -> Path:
    """The Python of a virtual environment, for packages that must not mix with the main ones."""
    folder = Path(f"{prefix()}-{requirements.stem}-{digest_of(requirements)}")
    python = folder / "bin" / "python"
    if not (folder / ".complete").exists():
        say(f"installing {requirements.name} from PyPI into {folder}")
        options = ["--clear", *(["--system-site-packages"] if sees_main else [])]
        run([prefix() / "bin" / "python", "-m", "venv", *options, folder])
        run([python, "-m", "pip", "install", "--quiet", "-r", requirements], variables())
        (folder / ".complete").touch()
    return python


def ensure_test_packages() -> None:
    stamp = prefix() / f".tests-{digest_of(TEST_REQUIREMENTS)}"
    if not stamp.exists():
        say("installing the test dependencies from PyPI")
        pip: Command = [prefix() / "bin" / "python", "-m", "pip", "install", "--quiet"]
        run([*pip, "--root-user-action=ignore", "-r", TEST_REQUIREMENTS], variables())
        stamp.touch()
