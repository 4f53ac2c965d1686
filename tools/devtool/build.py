"""Configures and builds the project with CMake, inside the private environment.

The plain build is in build/, and each sanitizer's in a folder inside that.
"""

import os
from typing import Dict, Sequence

from devtool import environment
from devtool.environment import ROOT, build_folder, run

# A file that includes LibTorch takes this much memory to compile.
MEMORY_BYTES_PER_JOB = 2 * 1024**3
JOBS_MAX = 16


def job_count() -> int:
    """Returns how many jobs to run at once. The cap is modest, because a login node is shared."""
    if os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", "").isdigit():
        return int(os.environ["CMAKE_BUILD_PARALLEL_LEVEL"])
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return max(1, min(len(os.sched_getaffinity(0)), memory // MEMORY_BYTES_PER_JOB, JOBS_MAX))


def build_variables() -> Dict[str, str]:
    """Returns the variables for CMake and the compiler."""
    result = environment.variables()
    # Environment modules and other environments must not mix in their compilers and headers.
    for name in ("CC", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "CPATH"):
        result.pop(name, None)
    result["CMAKE_PREFIX_PATH"] = str(environment.prefix())
    result["CXX"] = str(environment.prefix() / "bin" / "g++")
    result["CCACHE_DIR"] = str(environment.cache_folder() / "ccache")
    result["CMAKE_CXX_COMPILER_LAUNCHER"] = "ccache"
    result["CMAKE_BUILD_PARALLEL_LEVEL"] = str(job_count())
    # With these, ccache sees paths relative to the build folder, so all clones share its objects.
    result["CCACHE_BASEDIR"] = str(ROOT)
    result["CCACHE_NOHASHDIR"] = "1"
    return result


def configure() -> None:
    """Configures afresh if the checkout or the environment has changed place."""
    environment.ensure()
    stamp = build_folder() / "configured-for"
    place = f"{ROOT}\n{environment.prefix()}\n"
    if stamp.exists() and stamp.read_text() == place:
        return
    if stamp.exists():
        stamp.unlink()
    settings = {
        "CMAKE_INSTALL_PREFIX": build_folder() / "install",
        "CMAKE_INSTALL_MESSAGE": "NEVER",
        "CMAKE_MESSAGE_LOG_LEVEL": "WARNING",
        "Python_EXECUTABLE": environment.prefix() / "bin" / "python",
        "WAYPOST_PYTHON": "ON",
        "WAYPOST_TESTS": "ON",
        "WAYPOST_TORCH": environment.prefix(),
        "WAYPOST_WARNINGS_AS_ERRORS": "ON",
    }
    if environment.sanitizer():
        settings.update(WAYPOST_SANITIZER=str(environment.sanitizer()), WAYPOST_TRAINER="OFF")
        # With sanitizers, GCC gives false warnings about the standard library.
        settings.update(WAYPOST_WARNINGS_AS_ERRORS="OFF")
    options = [f"-D{name}={value}" for name, value in settings.items()]
    run(["cmake", "--fresh", "-GNinja", *options, ROOT, "-B", build_folder()], build_variables())
    stamp.write_text(place)


def build(targets: Sequence[str] = ("install",)) -> None:
    """Builds `targets`. The target `install` builds the product, and fills build/install."""
    configure()
    run(["cmake", "--build", build_folder(), "--target", *targets], build_variables())
