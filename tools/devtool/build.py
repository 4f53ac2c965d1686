"""Configuring and building with CMake, inside the private environment."""

import os
import shutil
from pathlib import Path
from typing import Dict, Optional, Sequence

from devtool import environment
from devtool.environment import ROOT, DevError, build_folder, run

# A file that includes LibTorch takes this much to compile.
MEMORY_BYTES_A_JOB = 2 * 1024**3
JOBS_MAX = 16


def job_count() -> int:
    """Modest, because a login node is shared."""
    if os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", "").isdigit():
        return int(os.environ["CMAKE_BUILD_PARALLEL_LEVEL"])
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(1, min(len(os.sched_getaffinity(0)), memory // MEMORY_BYTES_A_JOB, JOBS_MAX))


def build_variables() -> Dict[str, str]:
    result = environment.variables()
    # Modules and other environments must not mix their compilers and headers into this one.
    for name in ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CPATH"):
        result.pop(name, None)
    result["CMAKE_PREFIX_PATH"] = str(environment.prefix())
    result["CCACHE_DIR"] = str(environment.cache_folder() / "ccache")
    # These let every clone hit the same cache.
    result["CCACHE_BASEDIR"] = str(ROOT)
    result["CCACHE_NOHASHDIR"] = "1"
    return result


def find_torch_package(torch: Path) -> Path:
    for folder in (torch / "share" / "cmake" / "Torch", torch / "Torch", torch):
        if (folder / "TorchConfig.cmake").exists():
            return folder.resolve()
    raise DevError(f"{torch} is not a LibTorch: it lacks share/cmake/Torch/TorchConfig.cmake")


def configure(torch: Optional[Path] = None) -> None:
    """Without `torch`, an existing build keeps the LibTorch that it has."""
    environment.ensure()
    stamp = build_folder() / "configured-for"
    place = f"{ROOT}\n{environment.prefix()}\n"
    if torch is None and stamp.exists() and stamp.read_text() == place:
        return
    package = find_torch_package(torch or environment.prefix())
    shutil.rmtree(str(build_folder() / "CMakeFiles"), ignore_errors=True)
    for stale in (stamp, build_folder() / "CMakeCache.txt"):
        if stale.exists():
            stale.unlink()
    settings = {
        "CMAKE_CXX_COMPILER": environment.prefix() / "bin" / "g++",
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CMAKE_INSTALL_PREFIX": build_folder() / "install",
        "CMAKE_INSTALL_MESSAGE": "NEVER",
        "CMAKE_MESSAGE_LOG_LEVEL": "WARNING",
        "Python_EXECUTABLE": environment.prefix() / "bin" / "python",
        "Torch_DIR": package,
        "WAYPOST_PYTHON": "ON",
        "WAYPOST_TESTS": "ON",
        "WAYPOST_WARNINGS_AS_ERRORS": "OFF" if torch else "ON",
    }
    if environment.sanitizer():
        settings.update(WAYPOST_SANITIZER=str(environment.sanitizer()), WAYPOST_TRAINER="OFF")
        # With sanitizers, GCC warns of faults in the standard library that are none.
        settings.update(WAYPOST_WARNINGS_AS_ERRORS="OFF")
    options = [f"-D{name}={value}" for name, value in settings.items()]
    cmake = ["cmake", "-G", "Ninja", *options]
    run([*cmake, "-S", ROOT, "-B", build_folder()], build_variables())
    stamp.write_text(place)


def build(extra_targets: Sequence[str] = (), torch: Optional[Path] = None) -> None:
    """Builds the product and these, and installs the product into build/install."""
    configure(torch)
    targets = ["--target", "install", *extra_targets]
    run(
        ["cmake", "--build", build_folder(), "--parallel", str(job_count()), *targets],
        build_variables(),
    )
