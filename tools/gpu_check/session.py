"""What the parts of the check share: a folder, a deadline, and ways to run the trainer."""

import json
import os
import secrets
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

Settings = dict[str, object]


class Failed(Exception):
    """A part has found something wrong."""


class Skipped(Exception):
    """A part cannot run here."""


def require(condition: bool, message: str) -> None:
    if not condition:
        raise Failed(message)


def new_key() -> str:
    return secrets.token_hex(16)


@dataclass
class Session:
    device: str
    folder: Path
    deadline: float
    # The benchmark's rows, and the seconds of Waypost's steps by the adapters' rank.
    table: list[str] = field(default_factory=list)
    step_seconds: dict[int, float] = field(default_factory=dict)

    @property
    def is_on_gpu(self) -> bool:
        return self.device == "cuda"

    def run(
        self, *command: object, seconds: float = 120, until: Callable[[], bool] | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command, or kills it once `until` holds. Raises `Failed` if it takes too long."""
        words = [str(word) for word in command]
        end = min(time.monotonic() + seconds, self.deadline)
        variables = os.environ | {"WAYPOST_STORE": str(self.folder / "store")}
        variables |= {"NCCL_SOCKET_IFNAME": "lo"}
        with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
            process = subprocess.Popen(
                words, env=variables, stdout=output, stderr=errors, start_new_session=True
            )
            try:
                while process.poll() is None and not (until and until()):
                    if time.monotonic() > end:
                        # torchrun's ranks have groups of their own, so it must end them itself.
                        process.terminate()
                        time.sleep(2)
                        raise Failed(f"`{' '.join(words[:3])}` ran out of time")
                    time.sleep(0.2 if until else 0.02)
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
            status = process.wait()
            output.seek(0)
            errors.seek(0)
            return subprocess.CompletedProcess(words, status, output.read(), errors.read())

    def output_of(self, *command: object, seconds: float = 120) -> str:
        """Returns what a command prints. Raises `Failed` unless it succeeds."""
        done = self.run(*command, seconds=seconds)
        require(done.returncode == 0, f"`{' '.join(done.args[:3])}`: {done.stderr[-2000:]}")
        return done.stdout

    def words_for(self, settings: Settings) -> list[str]:
        """Returns the overrides of the `finetune` recipe: these, and those of every run here."""
        shared: Settings = {"device": self.device, "tracking.online": False, "data.held_out": 0}
        shared |= {"shuffle": False, "optimizer.decay": "constant", "checkpoint.every": 0}
        return [f"{name}={value}" for name, value in (shared | settings).items()]

    def train(
        self,
        settings: Settings,
        key: str = "",
        launcher: Sequence[object] = (),
        until: Callable[[], bool] | None = None,
    ) -> str:
        """Runs `waypost train`, or kills it once `until` holds. Returns the experiment's key."""
        key = key or new_key()
        words = self.words_for(settings | {"tracking.key": key})
        done = self.run(*launcher, "waypost", "train", "finetune", *words, until=until)
        require(done.returncode == (-signal.SIGKILL if until else 0), done.stderr[-2000:])
        require("flash kernel" not in done.stderr, done.stderr[-2000:])
        return key

    def curve(self, key: str, name: str = "train/loss") -> list[tuple[int, float]]:
        """Returns a metric's steps and values, of which there are none before the run starts."""
        points = map(json.loads, self.run("waypost", "export", key).stdout.splitlines())
        return [(point["step"], point["value"]) for point in points if point["name"] == name]

    def show(self, key: str) -> dict[str, Any]:
        return dict(json.loads(self.run("waypost", "show", key, "--json").stdout or "{}"))
