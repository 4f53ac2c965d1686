"""`tools/dev gpu-check`: packs tools/gpu_check for a machine with only Python, PyTorch and a GPU.

The pack is a folder with scripts and an archive of packages, which gpu_pack_main.py unpacks. The
trainer's wheel is built as a user builds it, from the source package and with the system's
compiler, so making the pack also tests that way to install.
"""

import os
import shutil
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import Optional

from devtool import environment
from devtool.build import build_variables, job_count
from devtool.environment import BUILD, ROOT, TEST_REQUIREMENTS, DevError, run, say
from devtool.package import DIST, OLD_PYTHONS, make_wheel
from devtool.trainer_source import make_trainer_source

PACK = BUILD / "gpu-check"
WHEELS = BUILD / "gpu-check-wheels"
PACK_BYTES_MAX = 60 * 1024**2
# The place of each file in the pack, and its source.
SCRIPTS = {
    "__main__.py": "tools/devtool/gpu_pack_main.py",
    "bench/eager.py": "tools/bench/eager.py",
    "bench/with_peft.py": "tools/bench/with_peft.py",
    "rigs/tiny_models.py": "tests/rigs/tiny_models.py",
}


def cuda_torch() -> Path:
    """Returns the folder of pip's PyTorch for CUDA, which it installs the first time."""
    python = environment.side_environment(ROOT / "tools/devtool/cuda_torch.txt", compiles=False)
    return next(python.parents[1].glob("lib/python3.??/site-packages/torch"))


def make_trainer_wheel(torch: Path, folder: Path) -> None:
    """Builds the trainer's wheel into `folder`, with the check's programs and without an index."""
    source = make_trainer_source(DIST)
    ours = build_variables()
    ccache = str(environment.prefix() / "bin" / "ccache")
    # pip builds in a new folder each time, and ccache must see the same relative paths in each.
    with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
        variables = dict(os.environ, WAYPOST_TORCH=str(torch), TMPDIR=scratch)
        variables.update({name: ours[name] for name in ours if name.startswith("CCACHE_")})
        variables.update(CCACHE_BASEDIR=scratch, CMAKE_BUILD_PARALLEL_LEVEL=str(job_count()))
        variables.update(CMAKE_CXX_COMPILER_LAUNCHER=ccache, CMAKE_CUDA_COMPILER_LAUNCHER=ccache)
        # The machine that runs the check need not have this machine's MPI.
        variables["SKBUILD_CMAKE_DEFINE"] = "WAYPOST_GPU_CHECK=ON;CMAKE_DISABLE_FIND_PACKAGE_MPI=ON"
        options = ["--verbose", "--no-index", f"--find-links={DIST}", "-Cbuild-dir=build"]
        python = environment.prefix() / "bin" / "python"
        run([python, "-m", "pip", "wheel", *options, "--wheel-dir", folder, source], variables)


def add_peers(folder: Path, python_version: str) -> None:
    """Downloads Transformers and PEFT in the tests' versions, with all they need but PyTorch."""
    pins = ["--constraint", str(TEST_REQUIREMENTS)]
    environment.download_wheels([*pins, "psutil", "transformers"], folder, python_version)
    environment.download_wheels([*pins, "--no-deps", "accelerate", "peft"], folder, python_version)
    # This is only for downloading models.
    for wheel in folder.glob("hf_xet-*.whl"):
        wheel.unlink()


def join_wheels(folder: Path, file: Path) -> None:
    """Writes the wheels' contents as one archive, which is a third smaller than they are."""
    with tempfile.TemporaryDirectory() as scratch:
        for wheel in folder.glob("*.whl"):
            with zipfile.ZipFile(wheel) as contents:
                contents.extractall(scratch)
        with tarfile.open(file, "w:xz", preset=2) as archive:
            archive.add(scratch, ".")


def make_gpu_pack(python_version: str, torch: Optional[Path] = None) -> None:
    """Replaces build/gpu-check with a pack for that version of Python, and for that PyTorch."""
    environment.ensure()
    for folder in (PACK, WHEELS):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
    add_peers(WHEELS, python_version)
    make_trainer_wheel(torch.resolve() if torch else cuda_torch(), WHEELS)
    make_wheel(python_version if python_version in OLD_PYTHONS else None, WHEELS)
    join_wheels(WHEELS, PACK / "packages.tar.xz")
    shutil.copytree(ROOT / "tools/gpu_check", PACK / "gpu_check", ignore=lambda *_: ["__pycache__"])
    for place, source in SCRIPTS.items():
        (PACK / place).parent.mkdir(exist_ok=True)
        shutil.copyfile(ROOT / source, PACK / place)
    (PACK / "python-version").write_text(python_version)
    size = sum(file.stat().st_size for file in PACK.rglob("*"))
    if size > PACK_BYTES_MAX:
        raise DevError(f"{PACK} has {size / 1024**2:.0f} MiB, and may have 60; see {WHEELS}")
    say(f"made {PACK} ({size / 1024**2:.0f} MiB); copy it, and run `python gpu-check` there")
