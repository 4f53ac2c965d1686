import importlib

import pytest

from rigs.training import QUIET_MACHINE, write_text


@pytest.fixture(autouse=True)
def _quiet_machine(place):
    place.variables.update(QUIET_MACHINE)


@pytest.fixture
def text(place):
    return write_text(place.folder / "text.txt")


@pytest.fixture
def tiny(monkeypatch):
    """`rigs.tiny_models`, which takes seconds to import."""
    for name in ("HF_HUB_OFFLINE", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_PROGRESS_BARS"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "false")
    module = importlib.import_module("rigs.tiny_models")
    module.torch.set_num_threads(1)
    return module
