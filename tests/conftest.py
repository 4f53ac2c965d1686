import random
import socket

import pytest

pytest.register_assert_rewrite("rigs")

from rigs.place import Place  # noqa: E402
from rigs.stand_in import StandIn  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="run the sweeps in full")
    parser.addoption("--slow", action="store_true", help="run the tests with a slow set-up")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.get_closest_marker("slow") and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip(reason="its set-up is slow: `tools/dev test --slow`"))


@pytest.fixture
def share(request):
    """Gives all of a sweep's cases with --full, and otherwise a seeded sample of them."""

    def take(cases, quick):
        cases = list(cases)
        if request.config.getoption("--full"):
            return cases
        return random.Random(request.node.name).sample(cases, min(quick, len(cases)))

    return take


@pytest.fixture
def is_full(request):
    return request.config.getoption("--full")


@pytest.fixture
def place(tmp_path):
    made = Place(tmp_path)
    yield made
    made.close()


@pytest.fixture
def comet(place):
    with StandIn() as server:
        place.variables.update(server.variables, WAYPOST_SETTLE_TIMEOUT="0.3")
        yield server


@pytest.fixture
def no_network():
    """An API key, and the address of a port that is ours and takes no connections."""
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound.getsockname()[1]}/clientlib/"
        yield {"COMET_URL_OVERRIDE": url, "COMET_API_KEY": "stand-in-key"}
