"""Times adding an artifact, against `cp` followed by a parallel `sha256sum`.

Both end with their files on the disk. The source is in the page cache for both.
"""

import os
import statistics
import tempfile
from pathlib import Path

from harness import run

ROUNDS = 3
# The number of files, and the bytes of each.
SHAPES = {"16 files of 64 MiB": (16, 64 << 20), "10,000 files of 16 KiB": (10_000, 16 << 10)}
PEER = (
    "cp -r data copy && sync -f copy && find copy -type f | xargs -P {cores} -n {batch} sha256sum"
)


def measure(count: int, size: int) -> None:
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        (home / "data").mkdir()
        for number in range(count):
            (home / "data" / str(number)).write_bytes(os.urandom(size))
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
