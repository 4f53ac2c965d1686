"""The fixtures and markers that all Python tests share. The rigs behind them are in rigs/."""

import importlib
import signal
import socket

import pytest

pytest.register_assert_rewrite("rigs.place", "rigs.stand_in", "rigs.training", "rigs.trials")

from rigs.flags import FLAGS, SANITIZER  # noqa: E402
from rigs.place import BUILD, Place  # noqa: E402
from rigs.stand_in import StandIn  # noqa: E402

# A sanitizer's build has only the tracker.
collect_ignore = ["kernels", "trainer"] if SANITIZER else []

# A shell's `&` makes a process ignore SIGINT, and the programs under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_runtest_setup(item):
    if item.get_closest_marker("slow") and (SANITIZER or not FLAGS["WAYPOST_TEST_SLOW"]):
        pytest.skip("its set-up is slow: `tools/dev test --slow`")
    if SANITIZER and (marker := item.get_closest_marker("unsanitized")):
        pytest.skip(f"not under a sanitizer: {marker.args[0]}")


@pytest.fixture
def place(tmp_path):
    """The test's own folder, home and store. Every process started there is killed afterwards."""
    made = Place(tmp_path)
    yield made
    made.close()


def old_pythons():
    if SANITIZER or not (FLAGS["WAYPOST_TEST_SLOW"] or FLAGS["WAYPOST_TEST_WHEEL"]):
        return []
    return ["3.10", "3.11"] if FLAGS["WAYPOST_TEST_SLOW"] else ["3.11"]


@pytest.fixture(params=["current", *old_pythons()])
def each_python(place, request):
    """Repeats the test with each older Python that `--wheel` or `--slow` has made a wheel for."""
    if request.param != "current":
        place.interpreter = BUILD / f"python{request.param}" / "bin" / "python"
        place.with_package = {}


@pytest.fixture
def comet(place):
    """A stand-in for Comet on loopback, which the processes of `place` upload to."""
    with StandIn() as server:
        place.variables.update(server.variables, WAYPOST_SETTLE_TIMEOUT="0.3")
        yield server


@pytest.fixture
def no_network():
    """Variables with an API key, and a server address on a port of ours that refuses to connect."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound.getsockname()[1]}/clientlib/"
        yield {"COMET_URL_OVERRIDE": url, "COMET_API_KEY": "stand-in-key"}


@pytest.fixture
def repository(place):
    """Makes `place` a git repository with one uncommitted change. The value is the commit's id."""
    (place.folder / "model.txt").write_text("small\n")
    for words in (
        ["init", "--initial-branch=main"],
        ["config", "user.name", "Tester"],
        ["config", "user.email", "tester@example.invalid"],
        ["remote", "add", "origin", "https://me:token@example.invalid/lm.git"],
        ["add", "model.txt"],
        ["commit", "-m", "First"],
    ):
        place.run(["git", *words])
    (place.folder / "model.txt").write_text("large\n")
    return place.run(["git", "rev-parse", "HEAD"]).stdout.strip()


@pytest.fixture
def tiny(monkeypatch):
    """The module `rigs.tiny_models`. It takes seconds to import, so only its users pay for that."""
    for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_PROGRESS_BARS"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "false")
    module = importlib.import_module("rigs.tiny_models")
    module.torch.set_num_threads(1)
    return module
