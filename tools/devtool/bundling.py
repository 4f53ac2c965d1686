"""Finding the libraries that a program needs from the environment, and their licences."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from typing import Iterable, Set

from devtool import environment
from devtool.environment import DevError

GLIBC_MAX = (2, 28)


def output_of(*command: object) -> str:
    words = [str(word) for word in command]
    return subprocess.check_output(words, env=environment.variables(), text=True)


def libraries_of(programs: Iterable[Path]) -> Set[Path]:
    """Under the names that they are asked for by. The system's own are left to the system."""
    listing = "".join(output_of("ldd", program) for program in programs)
    for name in re.findall(r"(\S+) => not found", listing):
        raise DevError(f"cannot bundle {name}, which is not installed")
    found = {Path(path) for path in re.findall(r"=> (/.*) \(0x", listing)}
    return {path for path in found if not re.match(r"(/usr)?/lib(64)?/", str(path))}


def check_glibc(file: Path) -> None:
    versions = re.findall(r"Name: GLIBC_(\d+)\.(\d+)", output_of("readelf", "--version-info", file))
    needed = max(((int(major), int(minor)) for major, minor in versions), default=GLIBC_MAX)
    if needed > GLIBC_MAX:
        raise DevError(f"{file.name} needs glibc {needed[0]}.{needed[1]}, which RHEL 8 lacks")


def copy_licences(
    prefix: Path, libraries: Iterable[Path], compiled_in: Iterable[str], folder: Path
) -> None:
    """Those of the conda packages that hold these libraries, and of the ones that are named."""
    files = {f"lib/{library.name}" for library in libraries}
    names = set(compiled_in)
    for record in sorted((prefix / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        if package["name"] not in names and files.isdisjoint(package["files"]):
            continue
        target = folder / package["name"]
        texts = Path(
            package.get("extracted_package_dir") or package["link"]["source"], "info", "licenses"
        )
        if texts.is_dir():
            shutil.copytree(str(texts), str(target))
        target.mkdir(parents=True, exist_ok=True)
        about = f"{package['name']} {package['version']}, from conda-forge: {package['license']}\n"
        (target / "ABOUT").write_text(about)
