"""The formatters and linters. Every warning is an error."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import List

from devtool import environment
from devtool.build import build_variables, configure, job_count
from devtool.environment import BUILD, ROOT, Command, say
from devtool.includes import ARROWS, wrong_includes


def cpp_files() -> List[Path]:
    files = (file for room in ARROWS for file in (ROOT / room).rglob("*"))
    return sorted(file for file in files if file.suffix in (".cpp", ".hpp", ".cu"))


def passes(command: Command) -> bool:
    result = subprocess.run(
        [str(word) for word in command],
        env=environment.variables(),
        cwd=str(ROOT),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    if result.returncode != 0:
        print(result.stdout.decode(errors="replace"), flush=True)
    return result.returncode == 0


def tidy_commands() -> List[Command]:
    """One for each unit that the build compiles, and so for every source file."""
    units = {entry["file"] for entry in json.loads((BUILD / "compile_commands.json").read_text())}
    units = {unit for unit in units if ROOT in Path(unit).parents and "nanobind" not in unit}
    # Clang does not know this toolkit; nvcc's own warnings are errors.
    units = {unit for unit in units if not unit.endswith(".cu")}
    tidy: Command = ["clang-tidy", "--quiet", "--config-file", ROOT / ".clang-tidy", "-p", BUILD]
    # The slowest first, so that no core is left alone with it at the end.
    return [[*tidy, unit] for unit in sorted(units, key=lambda unit: ("trainer" not in unit, unit))]


def lint(formats_first: bool) -> int:
    configure()
    # This brings the list of units up to date with the files.
    environment.run(["cmake", "--build", BUILD, "--target", "build.ninja"], build_variables())
    if formats_first:
        passes(["clang-format", "-i", *cpp_files()])
        passes(["ruff", "check", "--fix-only", "."])
        passes(["ruff", "format", "."])
        passes(["biome", "check", "--write"])
    quick: List[Command] = [
        ["clang-format", "--dry-run", "--Werror", *cpp_files()],
        ["ruff", "format", "--check", "."],
        ["ruff", "check", "."],
        ["mypy"],
        ["biome", "ci", "--error-on-warnings"],
    ]
    with ThreadPoolExecutor(job_count()) as pool:
        results = list(pool.map(passes, quick + tidy_commands()))
    faults = wrong_includes(cpp_files(), ROOT)
    for fault in faults:
        print(fault, flush=True)
    results.append(not faults)
    say(f"{sum(results)} of {len(results)} lint checks passed")
    return 0 if all(results) else 1
