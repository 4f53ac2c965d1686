"""`tools/dev package`: wheels and an archive that need nothing but glibc 2.28 where they are used.

pip builds a wheel through pyproject.toml, and auditwheel copies its libraries into it. The archive
is the installed build with its libraries beside it. bundling.py finds the libraries and licences,
and trainer_source.py makes the package that builds the trainer against a user's own PyTorch.
"""

import re
import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import List, Optional, Set

from devtool import environment
from devtool.build import build, build_variables
from devtool.bundling import build_inputs, check_glibc, copy_licences, libraries_of, packages_with
from devtool.environment import (
    BUILD,
    LEAN_LIBRARIES,
    ROOT,
    Command,
    output_of,
    run,
    say,
    wheel_environment,
)
from devtool.trainer_source import make_trainer_source

DIST = BUILD / "dist"
# Each of these needs a wheel of its own. The environment's Python makes the one for 3.12 and later.
OLD_PYTHONS = ("3.10", "3.11")
# MKL picks among these by the CPU, at run time, where `ldd` does not see it.
MKL_KERNELS = r"libmkl_(core|def|mc\d?|avx\w*|vml_\w+|intel_lp64|intel_thread|gnu_thread)\.so\.\d+"
UCX_TRANSPORTS = ("cma", "ib", "ib_mlx5", "rdmacm")


def compile_wheel(python: Path, work: Path) -> None:
    """Builds in `work`, and leaves a wheel there that still needs the environment's libraries.

    The compiler, the headers and the flags are those of the main build, so that ccache has nearly
    every object already.
    """
    variables = build_variables()
    del variables["PYTHONPATH"]
    # The C++ runtime that Python or PyTorch has loaded may be too old for us.
    variables["LDFLAGS"] = "-static-libstdc++"
    # This comes from the main environment, since that plotly does not install on Python 3.10.
    script = next(environment.prefix().glob("lib/python*/*/plotly/package_data/plotly.min.js"))
    variables["SKBUILD_CMAKE_DEFINE"] = f"WAYPOST_PLOTLY_JS={script};WAYPOST_WARNINGS_AS_ERRORS=ON"
    options = ["--quiet", "--no-deps", "--no-build-isolation", f"-Cbuild-dir={work}"]
    run([python, "-m", "pip", "wheel", *options, "--wheel-dir", work, ROOT], variables)


def use_lean_libraries(programs: List[Path]) -> None:
    """Points the programs at an environment with only what they link, in its lean builds."""
    needed = output_of(["patchelf", "--print-needed", *programs]).split()
    packages = packages_with(environment.prefix() / "lib" / name for name in needed)
    lean = [LEAN_LIBRARIES.get(one["name"], "{name}={version}".format(**one)) for one in packages]
    folder = wheel_environment(lean) / "lib"
    output_of(["patchelf", "--force-rpath", "--set-rpath", folder, *programs])


def python_prefix(old_python: Optional[str]) -> Path:
    """Returns the environment that builds the wheel for one of `OLD_PYTHONS`, or the main one."""
    if not old_python:
        return environment.prefix()
    tools = [environment.pinned_packages()[name] for name in ("nanobind", "scikit-build-core")]
    # The tests run programs under coverage.py, whose tracer must be built for this version.
    return wheel_environment([f"python={old_python}", "pip", "coverage=7", *tools])


def make_wheel(old_python: Optional[str] = None, folder: Path = DIST) -> None:
    """Adds to `folder` the wheel for one of `OLD_PYTHONS`, or else the one for all later ones."""
    prefix = python_prefix(old_python)
    packer = environment.side_environment(ROOT / "tools" / "devtool" / "packaging.txt")
    # ccache compares relative paths, so this folder must lie beside build/ to share its objects.
    with tempfile.TemporaryDirectory(prefix="build-wheel-", dir=ROOT) as name:
        work = Path(name)
        compile_wheel(prefix / "bin" / "python", work)
        (wheel,) = work.glob("*.whl")
        output_of([packer, "-m", "wheel", "unpack", "--dest", work / "unpacked", wheel])
        (metadata,) = work.glob("unpacked/*/*.dist-info")
        package = metadata.with_name("waypost")
        programs = [package / "bin" / "waypost", *package.glob("_native*.so")]
        use_lean_libraries(programs)
        copy_licences(build_inputs(work) | libraries_of(programs), metadata / "licenses")
        output_of([packer, "-m", "wheel", "pack", "--dest-dir", work, metadata.parent])
        # This bundles the libraries under names of their own, and checks what they need of glibc.
        repair: Command = [packer, "-m", "auditwheel", "repair", "--only-plat", wheel]
        output_of([*repair, "--plat", "manylinux_2_28_x86_64", "--wheel-dir", folder])


def install_for_tests(old_python: str) -> None:
    """Makes build/pythonVERSION a virtual environment that has this version's wheel."""
    folder = BUILD / f"python{old_python}"
    python = python_prefix(old_python) / "bin" / "python"
    output_of([python, "-m", "venv", "--clear", "--without-pip", folder])
    (wheel,) = DIST.glob(f"waypost-*-cp{old_python.replace('.', '')}-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "lib" / f"python{old_python}" / "site-packages")


def libraries_for(programs: List[Path]) -> Set[Path]:
    """Returns the libraries that the archive must add to its lib/ for these programs."""
    libraries = libraries_of(programs)
    for folder in {one.parent for one in libraries if one.name.startswith("libmkl")}:
        libraries |= {one for one in folder.iterdir() if re.fullmatch(MKL_KERNELS, one.name)}
    return {one for one in libraries if not one.name.startswith(("libwaypost", "libuct_"))}


def add_python_package(tree: Path) -> None:
    """Unpacks every wheel into the archive, so that `waypost run` works with any Python."""
    folder = tree / "lib" / "python"
    shutil.rmtree(folder)
    for wheel in DIST.glob("waypost-*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)
    (folder / "waypost" / "bin" / "waypost").chmod(0o755)


def add_mpi(tree: Path) -> List[Path]:
    """Copies `mpirun`, and the transports that UCX loads at run time. Returns the transports."""
    prefix = environment.prefix()
    for name in ("mpirun", "hydra_pmi_proxy"):
        shutil.copy(prefix / "bin" / name, tree / "bin")
    transports = [prefix / "lib" / "ucx" / f"libuct_{name}.so.0" for name in UCX_TRANSPORTS]
    (tree / "lib" / "ucx").mkdir()
    for file in transports:
        shutil.copyfile(file, tree / "lib" / "ucx" / file.name)
    return transports


def make_archive() -> None:
    """Adds the archive to build/dist, where the wheels must already be."""
    build()
    version = next(DIST.glob("waypost-*.whl")).name.split("-")[1]
    tree = BUILD / f"waypost-{version}"
    shutil.rmtree(tree, ignore_errors=True)
    variables = build_variables()
    run(["cmake", "--install", BUILD, "--prefix", tree, "--strip"], variables)
    ours = [*(tree / "bin").iterdir(), *(tree / "lib").glob(f"libwaypost*.so.{version}")]
    ours.append(tree / "lib" / "libwaypost_mpi.so")
    libraries = libraries_for([*ours, *add_mpi(tree)])
    for part in ("ATen", "c10", "torch"):
        headers = environment.prefix() / "include" / part
        shutil.copytree(headers, tree / "include" / "libtorch" / part)
    for file in [*ours, *libraries]:
        check_glibc(file)
    for library in libraries:
        shutil.copyfile(library, tree / "lib" / library.name)
    # LibTorch asks for its one OpenMP runtime by two names, and `ldd` lists only the first. Without
    # this link, the system's runtime would be loaded as well.
    (tree / "lib" / "libgomp.so.1").symlink_to("libomp.so")
    for file in ours:
        # Unlike a RUNPATH, this also holds for what the libraries need, and outranks a module's
        # LD_LIBRARY_PATH.
        run(["patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", file], variables)
    add_python_package(tree)
    shared = tree / "share" / "waypost"
    copy_licences(build_inputs(BUILD) | libraries, shared / "licenses")
    shutil.copytree(ROOT / "docs", shared / "docs")
    for name in ("LICENSE", "README.md"):
        shutil.copyfile(ROOT / name, shared / name)
    file = DIST / f"{tree.name}-linux-x86_64.tar.gz"
    with tarfile.open(file, "w:gz", compresslevel=4) as archive:
        archive.add(tree, tree.name)
    shutil.rmtree(tree)


def package(makes_archive: bool) -> None:
    """Replaces build/dist with all the packages, or with all but the archive."""
    environment.ensure()
    shutil.rmtree(DIST, ignore_errors=True)
    for old_python in (*OLD_PYTHONS, None):
        make_wheel(old_python)
    make_trainer_source(DIST)
    if makes_archive:
        make_archive()
    for file in sorted(DIST.iterdir()):
        say(f"made {file} ({file.stat().st_size / 1e6:,.0f} MB)")
