"""The command `waypost-train` of the trainer's wheel, which finds PyTorch and starts the program.

The program is linked to LibTorch, but holds no path to it, so the wheel works wherever PyTorch is
installed. LibTorch's ABI changes with every version, so any other version is refused. PyTorch is
never imported, which would take seconds."""

from __future__ import annotations

import importlib.util
import os
import re
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple, NoReturn

PACKAGE = Path(__file__).resolve().parent
REBUILD = "build the trainer again with `pip install --no-index -f dist dist/waypost_train.tar.gz`"


class StartError(Exception):
    """A failure whose message names its cause and its cure."""


class Build(NamedTuple):
    """What must be the same in two builds of LibTorch for one program to load with both."""

    version: str
    cuda: str
    """CUDA's major version, or empty text for a build without CUDA."""

    def __str__(self) -> str:
        return f"PyTorch {self.version} for {f'CUDA {self.cuda}' if self.cuda else 'the CPU'}"


def build_in(folder: Path) -> Build | None:
    """Describes the LibTorch in `folder`, if there is one. It reads what libtorch.cmake reads."""
    try:
        text = (folder / "share/cmake/Torch/TorchConfigVersion.cmake").read_text()
        has_cuda = (folder / "lib/libtorch_cuda.so").exists()
        names = (folder / "lib/libc10_cuda.so").read_bytes() if has_cuda else b""
    except OSError:
        return None
    version = re.search(r'set\(PACKAGE_VERSION "(\d+\.\d+\.\d+)', text)
    cuda = re.search(rb"libcudart[-\w]*\.so\.(\d+)", names)
    return Build(version[1], cuda[1].decode() if cuda else "") if version else None


def folders_of_package(name: str) -> list[Path]:
    """Returns where `import name` would look for the package's modules."""
    spec = importlib.util.find_spec(name)
    return [Path(one) for one in (spec and spec.submodule_search_locations) or []]


def find_torch() -> Path:
    """Returns the folder of a LibTorch that the program was built for, or raises `StartError`."""
    version, cuda, fixed_folder = (PACKAGE / "built_for.txt").read_text().splitlines()
    wanted = Build(version, cuda)
    if chosen := os.environ.get("WAYPOST_TORCH"):
        folders = [Path(chosen).absolute()]
        found = f"WAYPOST_TORCH names {chosen}, which is no LibTorch"
    else:
        folders = [*([Path(fixed_folder)] if fixed_folder else []), *folders_of_package("torch")]
        found = f"{sys.executable} has no PyTorch"
    for folder in folders:
        build = build_in(folder)
        if build == wanted:
            return folder
        if build:
            found = f"{folder} is {build}"
    raise StartError(
        f"the trainer was built for {wanted}, but {found}; install that version or load its "
        f"module, or set WAYPOST_TORCH to its folder. For another version, {REBUILD}"
    )


def variables_for(torch: Path) -> dict[str, str]:
    """Returns this process's environment, with what the program needs to find its parts."""
    # pip puts CUDA's libraries in packages beside PyTorch. They must outrank a module's.
    roots = [torch.parent / "nvidia", *folders_of_package("nvidia")]
    folders = [torch / "lib", *(one for root in roots for one in sorted(root.glob("*/lib")))]
    libraries = [*dict.fromkeys(map(str, folders)), os.environ.get("LD_LIBRARY_PATH")]
    # An online run starts `waypost upload`, which pip has put beside this command.
    programs = [os.environ.get("PATH", os.defpath), str(Path(sys.argv[0]).absolute().parent)]
    return {
        "WAYPOST_PYTHON": sys.executable,
        **os.environ,
        "LD_LIBRARY_PATH": os.pathsep.join(filter(None, libraries)),
        "PATH": os.pathsep.join(programs),
    }


def check_loading(program: Path, torch: Path, variables: dict[str, str]) -> None:
    """Raises `StartError` if a library or a symbol is missing, as `ldd -d` would report it.

    Two builds of one version can still differ, such as pip's and a cluster's own."""
    tracing = {**variables, "LD_TRACE_LOADED_OBJECTS": "1", "LD_WARN": "1"}
    traced = subprocess.run([program], env=tracing, capture_output=True, check=False)
    listing = (traced.stdout + traced.stderr).decode(errors="replace")
    if fault := re.search(r"\S+ => not found|version \S+ not found|undefined symbol: \S+", listing):
        raise StartError(
            f"the trainer cannot be loaded with the PyTorch in {torch} ({fault[0]}); load the "
            f"modules that it was built with, or {REBUILD}"
        )


def main(name: str = "waypost-train") -> NoReturn:
    """Replaces this process with the wheel's program `name`, so that signals reach that."""
    # The program would inherit that Python ignores this signal.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    program = PACKAGE / "bin" / name
    try:
        torch = find_torch()
        variables = variables_for(torch)
        check_loading(program, torch, variables)
        os.execve(program, [name, *sys.argv[1:]], variables)
    except (OSError, StartError) as error:
        sys.exit(f"waypost: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
