"""Whether includes follow the arrows between the rooms; see docs/architecture.md."""

import re
from pathlib import Path
from typing import Dict, Iterable, List, Optional, Set

# What each room may include beside itself. Tools and tests may use any room of the product.
ARROWS: Dict[str, Set[str]] = {
    "store": set(),
    "kernels": set(),
    "agent": {"store"},
    "uploader": {"store"},
    "trainer": {"agent", "kernels", "store"},
    "tools": {"agent", "kernels", "store", "trainer", "uploader"},
    "tests": {"agent", "kernels", "store", "tools", "trainer", "uploader"},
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


def room_of(header: str, file: Path, root: Path) -> Optional[str]:
    """None for a header from outside."""
    places = [file.parent, root, *(root / room / "include" for room in ARROWS)]
    found = [(place / header).resolve() for place in places if (place / header).is_file()]
    return found[0].relative_to(root).parts[0] if found else None


def objection(header: str, file: Path, root: Path) -> Optional[str]:
    path = file.relative_to(root)
    room, other = path.parts[0], room_of(header, file, root)
    if other not in (None, room, *ARROWS[room]):
        return f"{room}/ may not include {header}; move what both need to a room that both may use"
    if path.parts[1] == "include" and other and not header.startswith("waypost/"):
        return f"a public header may not include {header}, which is not installed"
    for library, places in LIBRARIES.items():
        if header.startswith(library) and not path.as_posix().startswith(places):
            return f"{header} belongs only in {', '.join(places)}"
    return None


def wrong_includes(files: Iterable[Path], root: Path) -> List[str]:
    faults = []
    for file in files:
        for number, line in enumerate(file.read_text(encoding="utf-8").splitlines(), 1):
            match = INCLUDE.match(line)
            reason = objection(match.group(1), file, root) if match else None
            if reason:
                faults.append(f"{file.relative_to(root)}:{number}: {reason}")
    return faults
