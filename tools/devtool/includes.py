"""Checks that includes point one way, between modules and between the folders inside each.

docs/internals/architecture.md shows both orders.
"""

import re
from pathlib import Path
from typing import Dict, Iterable, List, Optional, Set

# What each module may include beside itself. Tools and tests may use any module of the product.
ARROWS: Dict[str, Set[str]] = {
    "store": set(),
    "kernels": set(),
    "agent": {"store"},
    "uploader": {"store"},
    "trainer": {"agent", "kernels", "store"},
    "tools": {"agent", "kernels", "store", "trainer", "uploader"},
    "tests": {"agent", "kernels", "store", "tools", "trainer", "uploader"},
}
# The subfolders of a folder, from the bottom layer up. Each may include those that come before it.
# "." stands for the files in the folder itself. Public headers, in include/, are open to all.
LAYERS: Dict[str, List[str]] = {
    "store": [
        "base",
        "config",
        "secrets",
        "format",
        "write",
        "read",
        "index",
        "artifacts",
        "outbound",
        "bundle",
        "gc",
        "imports",
    ],
    "store/imports": ["source", "rows", "formats", "."],
    "agent": ["os", "launch", "capture", "start", "run", ".", "python"],
    "uploader": [
        "net",
        "ledger",
        "destination",
        "plan",
        "sync",
        "comet",
        "mlflow",
        "servers",
        "pull",
        "archive",
        "airgap",
        ".",
    ],
    "trainer": [
        "base",
        "distributed",
        "optimizers",
        "loop",
        ".",
        "text",
        "layers",
        "models",
        "program",
        "examples",
    ],
    "tools": ["query", "ui", "cli", "bench"],
    "tools/query": [".", "compare", "sql"],
    "tools/cli": [
        "terminal",
        ".",
        "viewing",
        "recording",
        "repro",
        "exchange",
        "maintenance",
        "args",
    ],
}
# Where a library's headers may appear. Code that only logs must need neither curl nor LibTorch.
LIBRARIES = {
    "curl/": ("uploader/",),
    "torch/": ("trainer/", "tools/bench/", "tests/"),
    "ATen/": ("trainer/", "tools/bench/", "tests/"),
    "c10/": ("trainer/", "tools/bench/", "tests/"),
    # Any other generator would not be in the line that repeats a failure.
    "catch2/generators/": ("tests/rigs/each.cpp",),
}
INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')


def find(header: str, file: Path, root: Path) -> Optional[Path]:
    """Returns the header's path from the root, or None if it is not the project's."""
    places = [file.parent, root, *(root / module / "include" for module in ARROWS)]
    found = [(place / header).resolve() for place in places if (place / header).is_file()]
    return found[0].relative_to(root) if found else None


def layer_of(path: Path, folder: str) -> Optional[str]:
    """Returns the subfolder of `folder` that holds `path`, or None if `path` is in no layer."""
    if Path(folder) not in path.parents:
        return None
    parts = path.relative_to(folder).parts
    layer = parts[0] if len(parts) > 1 else "."
    return None if layer == "include" else layer


def layering_objection(path: Path, included: Path) -> Optional[str]:
    for folder, order in LAYERS.items():
        own, other = layer_of(path, folder), layer_of(included, folder)
        if own is not None and own not in order:
            return f"{Path(folder, own)}/ is in no layer; add it to tools/devtool/includes.py"
        if own is not None and other in order[order.index(own) + 1 :]:
            return f"{Path(folder, own)}/ may not include {included}, which is in a higher layer"
    return None


def objection(header: str, file: Path, root: Path) -> Optional[str]:
    path, included = file.relative_to(root), find(header, file, root)
    module, other = path.parts[0], included.parts[0] if included else None
    if other not in (None, module, *ARROWS[module]):
        return f"{module}/ may not include {header}; move what both need to a module below both"
    if path.parts[1] == "include" and other and not header.startswith("waypost/"):
        return f"a public header may not include {header}, which is not installed"
    for library, places in LIBRARIES.items():
        if header.startswith(library) and not path.as_posix().startswith(places):
            return f"{header} belongs only in {', '.join(places)}"
    return layering_objection(path, included) if included else None


def wrong_includes(files: Iterable[Path], root: Path) -> List[str]:
    faults = []
    for file in files:
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
            match = INCLUDE.match(line)
            reason = objection(match.group(1), file, root) if match else None
            if reason:
                faults.append(f"{file.relative_to(root)}:{number}: {reason}")
    return faults
