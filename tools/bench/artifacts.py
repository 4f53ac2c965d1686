"""Times adding an artifact, against `cp` followed by a parallel `sha256sum`.

Both end with their files on the disk. The source is in the page cache for both.
"""

import os
import random
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics

from bench.harness import run

ROUNDS = 3
MANUAL = "".join(topics.values()).encode()


def prose(size: int) -> bytes:
    """Returns a random part of Python's manual, which every installation has."""
    start = random.randrange(len(MANUAL) - size)
    return MANUAL[start : start + size].decode(errors="ignore").encode()


# The number of files, the bytes of each, and what makes those bytes.
SHAPES: dict[str, tuple[int, int, Callable[[int], bytes]]] = {
    "16 files of 64 MiB": (16, 64 << 20, os.urandom),
    "10,000 binary files of 16 KiB": (10_000, 16 << 10, os.urandom),
    "10,000 texts of 16 KiB": (10_000, 16 << 10, prose),
}
PEER = (
    "cp -r data copy && sync -f copy && find copy -type f | xargs -P {cores} -n {batch} sha256sum"
)


def measure(count: int, size: int, content: Callable[[int], bytes]) -> None:
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        (home / "data").mkdir()
        for number in range(count):
            (home / "data" / str(number)).write_bytes(content(size))
        add = ("waypost", "artifact", "add", "data", "--name", "data")
        commands = {
            "cp and sha256sum": (
                "sh",
                "-c",
                PEER.format(cores=cores, batch=count // (4 * cores) or 1),
            ),
            "add": add,
            "add again": add,
            "add --reference": (*add, "--reference", "--store", "references"),
        }
        seconds: dict[str, list[float]] = {what: [] for what in commands}
        for _ in range(ROUNDS):
            run("sh", "-c", "rm -rf copy .waypost references; sync", home=home)
            for what, command in commands.items():
                seconds[what].append(run(*command, home=home).seconds)
    peer = statistics.median(seconds["cp and sha256sum"])
    for what, times in seconds.items():
        median = statistics.median(times)
        print(f"  {what:18} {median:6.2f} s  {peer / median:5.2f}x the peer's speed")


if __name__ == "__main__":
    for title, shape in SHAPES.items():
        print(title)
        measure(*shape)
