"""Runs the check in the pack that `tools/dev gpu-check` made: `python gpu-check [--device cpu]`.

This file is the pack's `__main__.py`. It unpacks the packages into a temporary folder, so it needs
no pip, and changes nothing on the machine. Its arguments go to `gpu_check`.
"""

import os
import shlex
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

PACK = Path(__file__).resolve().parent


def write_command(file: Path, code: str) -> None:
    """Writes a script that runs `code` as an installed command would, with its own name first."""
    words = [sys.executable, "-c", f"import sys; sys.argv[0] = {str(file)!r}; {code}"]
    file.write_text(f'#!/bin/sh\nexec {" ".join(map(shlex.quote, words))} "$@"\n')
    file.chmod(0o755)


def unpack(site: Path) -> None:
    """Fills `site` with the packages, and its folder `bin` with Waypost's commands."""
    with tarfile.open(PACK / "packages.tar.xz") as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(site)
    (site / "bin").mkdir(exist_ok=True)
    for program in site.glob("waypost*/bin/*"):
        program.chmod(0o755)
        code = f"import waypost_train; waypost_train.main({program.name!r})"
        if program.name == "waypost":
            code = "from waypost.__main__ import main; main()"
        write_command(site / "bin" / program.name, code)


def main() -> int:
    wanted = (PACK / "python-version").read_text()
    version = "{}.{}".format(*sys.version_info)
    if version != wanted:
        sys.exit(
            f"gpu-check: this pack is for Python {wanted}; "
            f"make one with `tools/dev gpu-check --python {version}`"
        )
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as site:
        unpack(Path(site))
        variables = dict(os.environ)
        for name, folders in (("PATH", [f"{site}/bin"]), ("PYTHONPATH", [site, str(PACK)])):
            variables[name] = os.pathsep.join(filter(None, [*folders, variables.get(name)]))
        wants_help = not {"-h", "--help"}.isdisjoint(sys.argv)
        doctor = ["waypost", "doctor", "--trainer"]
        status = 0 if wants_help else subprocess.call(doctor, env=variables)
        check = [sys.executable, "-m", "gpu_check", *sys.argv[1:]]
        return status or subprocess.call(check, env=variables, cwd=site)


if __name__ == "__main__":
    sys.exit(main())
