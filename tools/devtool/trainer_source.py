"""Makes the trainer's source package, which pip builds against a user's own PyTorch.

That PyTorch is often on a cluster without a network or root, so the package holds the headers and
the built libraries that the trainer needs, in its folder `libraries`. The top CMakeLists.txt looks
there first. They are copied from conda-forge's packages, with their licences.
"""

import re
import shutil
import tarfile
import tempfile
from pathlib import Path
from typing import Iterable, Set

from devtool import environment
from devtool.bundling import check_glibc, copy_licences, libraries_of, packages_with
from devtool.environment import ROOT, output_of

# pip keeps the wheel that it builds from a file whose name has a version, and would install that
# wheel again after PyTorch has changed.
FILE_NAME = "waypost_train.tar.gz"
SOURCES = (
    *("CMakeLists.txt", "LICENSE", "agent", "kernels", "store", "trainer"),
    *("tools/prerequisites.cmake", "tools/gpu_check", "tools/bench/trainer", "tests/kernels"),
)
PACKAGES = (
    *("libboost-headers", "libhwy", "libsqlite", "libutf8proc", "nlohmann_json", "pcre2"),
    *("rapidjson", "xxhash", "yaml-cpp", "zlib", "zstd"),
)
LINKED = ("hwy", "pcre2-8", "sqlite3", "utf8proc", "yaml-cpp", "z", "zstd")
# What pip needs to build it without an index. The last three are only for Python 3.10.
BUILD_TOOLS = (
    "scikit-build-core",
    "cmake",
    "ninja",
    "exceptiongroup",
    "tomli",
    "typing-extensions",
)


def boost_headers(include: Path, sources: Iterable[Path]) -> Set[Path]:
    """Returns the headers of Boost that `sources` may include, directly or not. It has 15,000."""
    found: Set[Path] = set()
    pending = list(sources)
    while pending:
        names = re.findall(r'[<"](boost/[\w/]+\.\w+)[>"]', pending.pop().read_text("latin-1"))
        new = {include / name for name in names if (include / name).exists()} - found
        found |= new
        pending += new
    return found


def add_libraries(tree: Path, prefix: Path) -> None:
    """Fills `libraries` from the environment `prefix`. Only its `runtime` gets installed."""
    folder = tree / "libraries"
    linked = [prefix / "lib" / f"lib{name}.so" for name in LINKED]
    files = {
        prefix / name
        for package in packages_with([*linked, *(one.resolve() for one in linked)])
        for name in package["files"]
        if re.match(r"lib/(cmake/|lib.*\.so)", name)
    }
    files |= set(prefix.glob("share/cmake/*/*"))
    files |= {
        one for one in prefix.glob("include/**/*") if "boost" not in one.relative_to(prefix).parts
    }
    files |= boost_headers(prefix / "include", tree.rglob("*.[ch]pp"))
    for file in files:
        if not file.is_dir():
            copy = folder / file.relative_to(prefix)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, copy, follow_symlinks=False)
    # This includes the newest C++ runtime, which serves LibTorch and any compiler's code as well.
    loaded = libraries_of(linked)
    loaded |= {
        one.with_name(output_of(["patchelf", "--print-soname", one]).strip()) for one in linked
    }
    (folder / "runtime").mkdir()
    for library in loaded:
        check_glibc(library)
        output_of(["strip", "--strip-debug", library, "-o", folder / "runtime" / library.name])
    copy_licences(files | loaded, folder / "licenses")


def make_trainer_source(folder: Path) -> Path:
    """Writes the package into `folder`, with the wheels of its tools, and returns its path."""
    pinned = environment.pinned_packages()
    prefix = environment.wheel_environment(
        [environment.LEAN_LIBRARIES.get(name, pinned[name]) for name in PACKAGES]
    )
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch)
        for name in SOURCES:
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, tree / name, ignore=lambda *_: ["__pycache__"])
            else:
                (tree / name).parent.mkdir(exist_ok=True)
                shutil.copy2(ROOT / name, tree / name)
        settings = (tree / "trainer" / "pyproject.toml").read_text()
        (tree / "pyproject.toml").write_text(settings.replace('"../', '"./'))
        add_libraries(tree, prefix)
        with tarfile.open(folder / FILE_NAME, "w:gz", compresslevel=4) as archive:
            archive.add(tree, "waypost_train")
    environment.download_wheels(BUILD_TOOLS, folder, "3.10")
    return folder / FILE_NAME
