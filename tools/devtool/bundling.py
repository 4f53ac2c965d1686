"""Finds what a package must carry from the conda environments: libraries, and their licences.

Nothing here lists dependencies by name. The libraries come from what the programs link, and the
licences from the files that the build read, so a new dependency needs no change in this module or
in package.py.
"""

import json
import os
import re
import shutil
from pathlib import Path
from typing import Any, Dict, Iterable, Iterator, Set

from devtool.environment import DevError, output_of

GLIBC_MAX = (2, 28)


def libraries_of(programs: Iterable[Path]) -> Set[Path]:
    """Returns the shared libraries that `programs` load, directly or not, but not the system's.

    Each path ends in the name by which the loader asks for the library, which is often a link.
    """
    listing = "".join(output_of(["ldd", program]) for program in programs)
    for name in re.findall(r"(\S+) => not found", listing):
        raise DevError(f"cannot bundle {name}, which is not installed")
    found = {Path(path) for path in re.findall(r"=> (/.*) \(0x", listing)}
    return {path for path in found if not re.match(r"(/usr)?/lib(64)?/", str(path))}


def check_glibc(file: Path) -> None:
    """Raises if a program or library needs a newer glibc than RHEL 8 has."""
    versions = re.findall(r"Name: GLIBC_(\d+)\.(\d+)", output_of(["readelf", "-V", file]))
    needed = max(((int(major), int(minor)) for major, minor in versions), default=GLIBC_MAX)
    if needed > GLIBC_MAX:
        raise DevError(f"{file.name} needs glibc {needed[0]}.{needed[1]}, which RHEL 8 lacks")


def build_inputs(build: Path) -> Set[Path]:
    """Returns the files that went into the product in a finished Ninja build, headers included.

    The sysroot is left out: its headers describe the system's glibc, which no package carries.
    """
    names = output_of(["ninja", "-C", build, "-t", "inputs", "-E", "all"]).splitlines()
    objects = [name for name in names if name.endswith(".o")]
    names += re.findall(r"(?m)^ +(.+)", output_of(["ninja", "-C", build, "-t", "deps", *objects]))
    return {build / name for name in names if "/sysroot/" not in name}


def packages_with(files: Iterable[Path]) -> Iterator[Dict[str, Any]]:
    """Yields conda's record of each package that installed one of `files`, in any environment."""
    paths = {Path(os.path.normpath(file)) for file in files}
    for prefix in sorted({parent for path in paths for parent in path.parents}):
        for record in sorted(prefix.glob("conda-meta/*.json")):
            package = json.loads(record.read_text())
            if not paths.isdisjoint(prefix / name for name in package["files"]):
                yield package


def copy_licences(files: Iterable[Path], folder: Path) -> None:
    """Writes `folder/PACKAGE/` for each package that one of `files` is from.

    It holds the package's licence texts, if there are any, and a file ABOUT that names the licence.
    """
    # A wheel can have a package's headers from one version, and its library from another.
    notice = "{name} {version}, from conda-forge: {license}\n"
    for line, package in {notice.format(**one): one for one in packages_with(files)}.items():
        target = folder / package["name"]
        unpacked = package.get("extracted_package_dir") or package["link"]["source"]
        texts = Path(unpacked, "info", "licenses")
        if texts.is_dir() and not target.exists():
            shutil.copytree(texts, target)
        target.mkdir(parents=True, exist_ok=True)
        with (target / "ABOUT").open("a") as about:
            about.write(line)
