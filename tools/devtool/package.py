"""Wheels and an archive that need nothing but glibc 2.28 where they are carried."""

import hashlib
import itertools
import os
import re
import shutil
import tarfile
import zipfile
from pathlib import Path
from typing import List, Set

from devtool import environment
from devtool.build import build, build_variables, job_count
from devtool.bundling import check_glibc, copy_licences, libraries_of
from devtool.environment import BUILD, ROOT, Command, run, say

DIST = BUILD / "dist"
WORK = BUILD / "package"
# The last one's wheel is for 3.12 and all later versions, which share an ABI.
PYTHONS = ("3.10", "3.11", "3.13")
# Builds that do without ICU, which is 40 MB and needs a newer C++ runtime than RHEL 8 has.
LEAN_LIBRARIES = {"libcurl": "libcurl=8.20", "libsqlite": "libsqlite=3.54=*_10*"}
COMPILED_IN = ("cli11", "fmt", "libboost-headers", "libstdcxx", "nlohmann_json", "xxhash")
# MKL picks among these by the CPU, at run time, where `ldd` does not see it.
MKL_KERNELS = r"libmkl_(core|def|mc\d?|avx\w*|vml_\w+|intel_lp64|intel_thread|gnu_thread)\.so\.\d+"
UCX_TRANSPORTS = ("cma", "ib", "ib_mlx5", "rdmacm")


def wheel_environment(*python: str) -> Path:
    """With a version, that Python and its build tools. Else the compiler and the libraries."""
    pinned = {one.split("=")[0]: one for one in environment.package_specifications()}
    tools = ["nanobind", "scikit-build-core"]
    if python:
        packages = [f"python={python[0]}", "pip", *(pinned[name] for name in tools)]
    else:
        names = itertools.takewhile(lambda name: name not in tools, pinned)
        # These want the newest libcurl, and the main environment's serve as well.
        borrowed = ("ccache", "cmake", "ninja")
        packages = [LEAN_LIBRARIES.get(one, pinned[one]) for one in names if one not in borrowed]
        packages.append("libiconv")
    digest = hashlib.sha256(" ".join(packages).encode()).hexdigest()[:12]
    folder = environment.cache_folder() / f"wheels-{digest}"
    environment.install(folder, packages, "what the wheels are built with")
    return folder


def make_wheel(name: str, packer: Path) -> None:
    libraries = wheel_environment()
    python = wheel_environment(name) / "bin" / "python"
    work = WORK / name
    shutil.rmtree(str(work / "wheel"), ignore_errors=True)
    variables = build_variables()
    del variables["PYTHONPATH"]
    variables["CMAKE_BUILD_PARALLEL_LEVEL"] = str(job_count())
    variables["CMAKE_CXX_COMPILER_LAUNCHER"] = "ccache"
    variables["CXX"] = str(libraries / "bin" / "g++")
    variables["CMAKE_PREFIX_PATH"] = str(libraries)
    variables["PATH"] = os.pathsep.join([str(libraries / "bin"), variables["PATH"]])
    # The C++ runtime that Python or PyTorch has loaded may be too old for us.
    variables["LDFLAGS"] = "-static-libstdc++"
    settings = [f"--config-settings=build-dir={work / 'build'}", "--no-build-isolation"]
    # From the main environment, since that release of plotly does not install on Python 3.10.
    script = next(environment.prefix().glob("lib/python*/*/plotly/package_data/plotly.min.js"))
    settings.append(f"--config-settings=cmake.define.WAYPOST_PLOTLY_JS={script}")
    pip: Command = [python, "-m", "pip", "wheel", "--quiet", "--no-deps", *settings]
    run([*pip, "--wheel-dir", work / "wheel", ROOT], variables)

    wheel: Command = [packer, "-m", "wheel"]
    run([*wheel, "unpack", "--dest", work / "wheel", *(work / "wheel").glob("*.whl")])
    (metadata,) = (work / "wheel").glob("*/*.dist-info")
    programs = [work / "build" / "bin" / "waypost", *(work / "build").glob("lib/**/_native*.so")]
    copy_licences(libraries, libraries_of(programs), COMPILED_IN, metadata / "licenses")
    copy_licences(python.parents[1], (), ["nanobind"], metadata / "licenses")
    copy_licences(environment.prefix(), (), ["plotly"], metadata / "licenses")
    run([*wheel, "pack", "--dest-dir", work / "wheel", metadata.parent])
    # This bundles the libraries under names of their own, and checks what they need of the system.
    repair: Command = [
        packer,
        "-m",
        "auditwheel",
        "repair",
        "--plat",
        "manylinux_2_28_x86_64",
        "--only-plat",
    ]
    run([*repair, "--wheel-dir", DIST, *(work / "wheel").glob("*.whl")], variables)


def libraries_for(programs: List[Path]) -> Set[Path]:
    libraries = libraries_of(programs)
    for folder in {one.parent for one in libraries if one.name.startswith("libmkl")}:
        libraries |= {one for one in folder.iterdir() if re.fullmatch(MKL_KERNELS, one.name)}
    return {one for one in libraries if not one.name.startswith(("libwaypost", "libuct_"))}


def add_python_package(tree: Path) -> None:
    """From the wheels, so that `waypost run` has its layer for every Python."""
    folder = tree / "lib" / "python"
    shutil.rmtree(str(folder))
    for wheel in DIST.glob("*.whl"):
        with zipfile.ZipFile(str(wheel)) as archive:
            archive.extractall(str(folder))
    (folder / "waypost" / "bin" / "waypost").chmod(0o755)


def add_mpi(tree: Path) -> List[Path]:
    """The launcher, and the transports that UCX loads at run time, which it returns."""
    prefix = environment.prefix()
    for name in ("mpirun", "hydra_pmi_proxy"):
        shutil.copy(str(prefix / "bin" / name), str(tree / "bin"))
    transports = [prefix / "lib" / "ucx" / f"libuct_{name}.so.0" for name in UCX_TRANSPORTS]
    (tree / "lib" / "ucx").mkdir()
    for file in transports:
        shutil.copyfile(str(file), str(tree / "lib" / "ucx" / file.name))
    return transports


def make_archive() -> None:
    build()
    version = next(DIST.glob("*.whl")).name.split("-")[1]
    tree = WORK / f"waypost-{version}"
    shutil.rmtree(str(tree), ignore_errors=True)
    variables = build_variables()
    run(["cmake", "--install", BUILD, "--prefix", tree, "--strip"], variables)
    ours = [*(tree / "bin").iterdir(), *(tree / "lib").glob(f"libwaypost*.so.{version}")]
    ours.append(tree / "lib" / "libwaypost_mpi.so")
    libraries = libraries_for([*ours, *add_mpi(tree)])
    for part in ("ATen", "c10", "torch"):
        headers = environment.prefix() / "include" / part
        shutil.copytree(str(headers), str(tree / "include" / "libtorch" / part))
    for file in [*ours, *libraries]:
        check_glibc(file)
    for library in libraries:
        shutil.copyfile(str(library), str(tree / "lib" / library.name))
    for file in ours:
        # Unlike a RUNPATH, this also holds for what the libraries need, and outranks a module's
        # LD_LIBRARY_PATH.
        run(["patchelf", "--force-rpath", "--set-rpath", "$ORIGIN/../lib", file], variables)
    add_python_package(tree)
    shared = tree / "share" / "waypost"
    copy_licences(environment.prefix(), libraries, [*COMPILED_IN, "plotly"], shared / "licenses")
    shutil.copytree(str(ROOT / "docs"), str(shared / "docs"))
    for name in ("LICENSE", "README.md"):
        shutil.copyfile(str(ROOT / name), str(shared / name))
    with tarfile.open(
        str(DIST / f"{tree.name}-linux-x86_64.tar.gz"), "w:gz", compresslevel=4
    ) as archive:
        archive.add(str(tree), tree.name)
    shutil.rmtree(str(tree))


def package(makes_archive: bool) -> None:
    environment.ensure()
    shutil.rmtree(str(DIST), ignore_errors=True)
    packer = environment.side_environment(ROOT / "tools" / "devtool" / "packaging.txt")
    for version in PYTHONS:
        make_wheel(version, packer)
    if makes_archive:
        make_archive()
    for file in sorted(DIST.iterdir()):
        say(f"made {file} ({file.stat().st_size / 1e6:,.0f} MB)")
