"""`tools/dev lint`: the formatters, the linters and the check of includes.

Every warning is an error. Each tool has its settings in its usual file at the repository's root.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import List

from devtool.build import build, job_count
from devtool.environment import BUILD, ROOT, Command, DevError, output_of, say
from devtool.includes import ARROWS, wrong_includes


def cpp_files() -> List[Path]:
    files = (file for module in ARROWS for file in (ROOT / module).rglob("*"))
    return sorted(file for file in files if file.suffix in (".cpp", ".hpp", ".cu"))


def passes(command: Command) -> bool:
    """Runs one check, and prints its output only if it fails."""
    try:
        output_of(command)
    except DevError as error:
        print(error, flush=True)
        return False
    return True


def tidy_commands() -> List[Command]:
    """Returns a clang-tidy command for each unit that is compiled, which covers every source."""
    units = {entry["file"] for entry in json.loads((BUILD / "compile_commands.json").read_text())}
    units = {unit for unit in units if ROOT in Path(unit).parents and "nanobind" not in unit}
    # Clang does not know this toolkit; nvcc's own warnings are errors.
    units = {unit for unit in units if not unit.endswith(".cu")}
    tidy: Command = ["clang-tidy", "--quiet", "--config-file", ROOT / ".clang-tidy", "-p", BUILD]
    # The trainer's units are the slowest. They start first, so that no core idles at the end.
    return [[*tidy, unit] for unit in sorted(units, key=lambda unit: ("trainer" not in unit, unit))]


def lint(fixes_first: bool) -> int:
    """Runs every check, even after one has failed, and returns the exit status."""
    # This brings the list of units up to date with the files, and compiles nothing.
    build(["build.ninja"])
    if fixes_first:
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
