"""A test's own folder, home and store, and the programs that it runs there."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
import textwrap
import time
import zipfile
from pathlib import Path

from rigs.flags import SANITIZER

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / (SANITIZER or "")
PYTHON = str(BUILD / "tests" / "sanitized-python") if SANITIZER else sys.executable
WAYPOST = BUILD / "bin" / "waypost"
WITH_PACKAGE = {"PYTHONPATH": BUILD / "lib" / "python"}
WITH_RIGS = {
    "PYTHONPATH": f"{ROOT / 'tests'}{os.pathsep}{ROOT / 'tools'}",
    "WAYPOST_TEST_SANITIZER": SANITIZER or "none",
}
KEY = "0123456789abcdef0123456789abcdef"
OTHER_KEY = "fedcba9876543210fedcba9876543210"
# Only a hang takes this long.
PATIENCE = 120


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return result


def steps(first, last):
    return list(range(first, last + 1))


def flip_bit(file, offset, bit=0):
    data = bytearray(file.read_bytes())
    data[offset] ^= 1 << bit
    file.chmod(file.stat().st_mode | 0o200)
    file.write_bytes(data)


def files_in(folder):
    """The content of each file, but for a store's hints, which hold no data."""
    files = (path for path in folder.rglob("*") if path.name != ".waypost-changes")
    return {path: path.read_bytes() for path in files if path.is_file()}


class RefusedError(Exception):
    """A call of the C++ API threw, or returned a failure."""


class Driver:
    """A process that uses the C++ API; see driver.cpp for its commands."""

    def __init__(self, place, variables, arguments=(), **options):
        self._errors = place.folder / f"driver-{len(place.processes)}.stderr"
        with self._errors.open("wb") as errors:
            self.process = place.spawn(
                [BUILD / "tests" / "driver", *arguments],
                variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                **options,
            )
        self.receive()

    def send(self, action, **fields):
        line = json.dumps({"do": action, **fields}, default=str)
        self.process.stdin.write(line.encode() + b"\n")
        self.process.stdin.flush()

    def receive(self):
        waiting = select.poll()
        waiting.register(self.process.stdout, select.POLLIN)
        assert waiting.poll(PATIENCE * 1000), "the driver hangs"
        line = self.process.stdout.readline()
        assert line, f"the driver died: {self.stderr}"
        return json.loads(line)

    def do(self, action, **fields):
        self.send(action, **fields)
        reply = self.receive()
        if "error" in reply:
            raise RefusedError(reply["error"])
        return reply

    def start(self, **options):
        self.started = self.do("start", **options)
        self.key = self.started["key"]
        return self

    def log(self, metrics, **position):
        pairs = metrics.items() if isinstance(metrics, dict) else metrics
        self.do("log", metrics=[(name, repr(value)) for name, value in pairs], **position)
        return self

    def steps(self, first, last, **options):
        assert self.do("steps", first=first, last=last, **options)["refused"] == 0
        return self

    def params(self, values):
        self.do("params", json=json.dumps(values))
        return self

    def describe(self, what, text, **options):
        self.do("describe", what=what, text=text, **options)
        return self

    def checkpoint(self, step, **options):
        self.do("checkpoint", step=step, **options)
        return self

    def resume(self):
        return self.do("resume")["step"]

    def end(self, **options):
        self.do("end", **options)
        self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode == 0
        return self

    def kill(self):
        self.process.kill()
        self.process.communicate()
        return self

    @contextlib.contextmanager
    def stopped(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    @property
    def peak_memory_bytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    @property
    def stderr(self):
        return self._errors.read_text()


class Place:
    def __init__(self, folder):
        self.folder = folder
        self.store = folder / "store"
        self.home = folder / "home"
        self.home.mkdir()
        self.processes = []
        self._reader = None
        self.interpreter, self.with_package = PYTHON, WITH_PACKAGE
        self.variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "WAYPOST_STORE": str(self.store),
            "WAYPOST_ABORT_ON_CHECK": "1",
            # Nothing may try the real Comet, even by mistake.
            "COMET_URL_OVERRIDE": "nowhere",
            # Whether these come depends on how long a run takes.
            "WAYPOST_NO_CAPTURE": "cpu,gpu,disk,network",
        }
        if SANITIZER:
            # In files, since many a process is killed, or is nobody's child.
            options = f"log_path={self.home}/sanitizer:print_stacktrace=1:verify_asan_link_order=0"
            self.variables |= {f"{name}SAN_OPTIONS": options for name in ("A", "T", "UB")}
            known = ROOT / "tests" / "rigs" / "thread_sanitizer.supp"
            self.variables["TSAN_OPTIONS"] += f":die_after_fork=0:suppressions={known}"
            self.variables["CXXFLAGS"] = f"-fsanitize={SANITIZER}"

    def _options(self, variables, options):
        merged = {**self.variables, **(variables or {})}
        chosen = {name: str(value) for name, value in merged.items() if value is not None}
        return {"env": chosen, "cwd": self.folder, **options}

    def spawn(self, command, variables=None, **options):
        process = subprocess.Popen(list(map(str, command)), **self._options(variables, options))
        self.processes.append(process)
        return process

    def run(self, command, variables=None, status=0, **options):
        options = {"capture_output": True, "text": True, "timeout": PATIENCE, **options}
        result = subprocess.run(list(map(str, command)), **self._options(variables, options))
        assert status in (None, result.returncode), f"{result.stdout}{result.stderr}"
        return result

    def waypost(self, *arguments, **options):
        return self.run([WAYPOST, *arguments], **options)

    def script(self, source, name="train.py"):
        (self.folder / name).write_text(textwrap.dedent(source))
        return [self.interpreter, "-B", name]

    def python(self, source, *arguments, variables=None, **options):
        """Runs it with the package on its path, and with `KEY` defined."""
        command = self.script(f"KEY = {KEY!r}\n{textwrap.dedent(source)}")
        variables = {**self.with_package, **(variables or {})}
        return self.run([*command, *arguments], variables, **options)

    def wrapped(self, source, *wrapper_arguments, **options):
        """The same inside `waypost run`, where Comet's real SDK is installed too."""
        command = self.script(f"KEY = {KEY!r}\n{textwrap.dedent(source)}")
        return self.waypost("run", *wrapper_arguments, "--", *command, **options)

    def spawn_wrapped(self, source):
        """In a process group of its own."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return self.spawn(
            [WAYPOST, "run", "--", *self.script(source)], start_new_session=True, **pipes
        )

    def only(self):
        """What `show` says of the store's one experiment."""
        (key,) = self.keys()
        return self.show(key=key)

    def file(self, name, key=KEY):
        return self.waypost("export", key, "--file", name, text=False).stdout

    def output(self, key=KEY):
        """The console output, as Comet would get it."""
        self.waypost("export", key, "--format", "comet", "-o", "output.zip")
        with zipfile.ZipFile(self.folder / "output.zip") as archive:
            messages = map(json.loads, archive.read("messages.json").splitlines())
        return "".join(
            one["payload"]["output"] for one in messages if one["type"] == "standard_output"
        )

    def driver(self, variables=None, **options):
        return Driver(self, variables, **options)

    def start(self, variables=None, key=KEY, **options):
        return self.driver(variables).start(key=key, **options)

    def read(self, key=KEY, **options):
        """A series, through `waypost::open`: its steps and values, the state, and the problems."""
        self._reader = self._reader or self.driver()
        return self._reader.do("read", key=key, **options)

    def points(self, *arguments, key=KEY, **options):
        lines = self.waypost("export", key, *arguments, **options).stdout.split("\n")
        return [json.loads(line) for line in lines if line]

    def show(self, *arguments, key=KEY, **options):
        return json.loads(self.waypost("show", key, "--json", *arguments, **options).stdout)

    def keys(self):
        return [one["key"] for one in json.loads(self.waypost("ls", "--json").stdout)]

    def close(self):
        for process in self.processes:
            process.kill()
            process.wait()
            for stream in filter(None, (process.stdin, process.stdout, process.stderr)):
                with contextlib.suppress(BrokenPipeError):
                    stream.close()
        reports = [file.read_text() for file in self.home.glob("sanitizer.*")]
        assert not any(reports), "\n".join(reports)
