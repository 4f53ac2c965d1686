"""`tools/dev demo`: train offline, get killed, resume by key, and upload to a stand-in for Comet.

The demo runs the real commands and prints each one. It leaves its experiment in .waypost. With
`--mlflow` it uploads to MLflow's own server instead, whose data stays in build/demo-mlflow.
"""

import argparse
import json
import os
import secrets
import shlex
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from rigs.real_mlflow import MlflowServer
from rigs.stand_in import StandIn

ROOT = Path(__file__).resolve().parents[1]
FOLDERS = ("agent", "docs", "kernels", "store", "tools", "trainer", "uploader")
STEPS = 300
CHECKPOINT_EVERY = 100
KILL_AFTER_STEP = 150


def narrate(text: str) -> None:
    print(f"\n== {text}", flush=True)


def short(path: Path) -> str:
    """Returns the path as a user would type it in the current folder."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def write_own_text() -> Path:
    """Joins Waypost's sources and docs into a text to train on, and returns its path."""
    files = [file for folder in FOLDERS for file in sorted((ROOT / folder).rglob("*"))]
    texts = [file.read_bytes() for file in files if file.suffix in (".cpp", ".hpp", ".md", ".py")]
    file = ROOT / "build" / "demo.txt"
    file.write_bytes(b"\n".join(texts))
    return file


class Demo:
    """One experiment with a new key, and the commands that the demo runs on it."""

    def __init__(self, text: Path) -> None:
        self.key = secrets.token_hex(16)
        self.store = ROOT / ".waypost"
        # The user's own settings for a server, and any launcher's, must not reach the demo.
        excluded = ("COMET_", "MLFLOW_", "WAYPOST_", "SLURM_", "RANK")
        self.variables = {k: v for k, v in os.environ.items() if not k.startswith(excluded)}
        self.variables.update(WAYPOST_STORE=str(self.store), no_proxy="127.0.0.1")
        self.train = [
            "train",
            short(ROOT / "trainer" / "recipes" / "char_lm.yaml"),
            f"data.path={short(text)}",
            f"steps={STEPS}",
            "log_every=1",
            f"checkpoint.every={CHECKPOINT_EVERY}",
            f"tracking.key={self.key}",
            "tracking.mode=get_or_create",
            "tracking.project=demo",
            "tracking.online=false",
        ]

    def start(self, *arguments: str) -> subprocess.Popen[bytes]:
        print("$", shlex.join(["waypost", *arguments]), flush=True)
        return subprocess.Popen(["waypost", *arguments], env=self.variables)

    def run(self, *arguments: str) -> None:
        if self.start(*arguments).wait() != 0:
            sys.exit("the demo stops here, because that command failed")

    def stored_steps(self) -> list[int]:
        export = ["waypost", "export", self.key]
        lines = subprocess.run(export, env=self.variables, capture_output=True).stdout.splitlines()
        return [point["step"] for point in map(json.loads, lines) if point["name"] == "train/loss"]

    def train_until_killed(self) -> None:
        with self.start(*self.train) as trainer:
            try:
                while len(self.stored_steps()) < KILL_AFTER_STEP:
                    if trainer.poll() is not None:
                        sys.exit("the demo stops here, because training failed")
                    time.sleep(0.2)
            finally:
                trainer.kill()

    def upload_twice(self, server: str, *options: str) -> None:
        narrate(f"3. Upload to {server}")
        self.run("upload", self.key, *options)
        narrate("4. Upload again")
        self.run("upload", self.key, *options)

    def finish(self, steps: list[int]) -> None:
        """Checks the steps that the server holds, and says what to try next."""
        counts = Counter(steps)
        repeated = sum(count > 1 for count in counts.values())
        missing = len(set(range(1, STEPS + 1)) - set(counts))
        narrate(f"5. The server holds {len(counts)} steps: {repeated} repeated, {missing} missing")
        if repeated or missing:
            sys.exit("that is a bug in Waypost")
        waypost = f"{shlex.quote(short(ROOT / 'tools' / 'dev'))} exec waypost"
        store = f"--store {shlex.quote(str(self.store))}"
        print(f"\nExplore the store:\n  {waypost} ls {store}")
        print(f"  {waypost} show {self.key[:8]} {store}")
        print(
            f"Send it to the real Comet:\n  COMET_API_KEY=... {waypost} upload {self.key} {store}"
        )

    def deliver_to_comet(self) -> None:
        with StandIn() as server:
            self.variables.update(server.variables)
            self.upload_twice(f"a stand-in for Comet, at {server.url}")
            self.finish(server[self.key].steps("train/loss"))

    def deliver_to_mlflow(self, python: Path) -> None:
        """On a terminal, the server then runs until the user is done with it."""
        narrate("Start MLflow's server, which takes a while")
        with MlflowServer(python, ROOT / "build" / "demo-mlflow") as server:
            self.variables["MLFLOW_TRACKING_URI"] = server.url
            self.upload_twice(f"MLflow, at {server.url}", "--to", "mlflow")
            experiment = server.call("experiments/get-by-name?experiment_name=demo")["experiment"]
            folder = experiment["experiment_id"]
            query = {"experiment_ids": [folder], "filter": f"tags.`waypost.key` = '{self.key}'"}
            (run,) = (one["info"]["run_id"] for one in server.call("runs/search", query)["runs"])
            history = server.call(f"metrics/get-history?run_id={run}&metric_key=train/loss")
            self.finish([point["step"] for point in history["metrics"]])
            if sys.stdin.isatty():
                print("See the run in MLflow, and press Enter to stop the server:")
            else:
                print(f"The server stops now. To start it again:\n  {server.shell_line()}")
                print("The run is then at:")
            print(f"  {server.url}/#/experiments/{folder}/runs/{run}", flush=True)
            if sys.stdin.isatty():
                sys.stdin.readline()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("text", nargs="?", type=Path)
    parser.add_argument("--mlflow", type=Path, help="the Python that has MLflow")
    arguments = parser.parse_args()
    demo = Demo(arguments.text.resolve() if arguments.text else write_own_text())
    narrate("1. Train a small GPT offline, and kill it with SIGKILL halfway")
    demo.train_until_killed()
    narrate(f"2. Killed, with {len(demo.stored_steps())} steps stored. Run the same command again")
    demo.run(*demo.train)
    if arguments.mlflow:
        demo.deliver_to_mlflow(arguments.mlflow)
    else:
        demo.deliver_to_comet()


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
