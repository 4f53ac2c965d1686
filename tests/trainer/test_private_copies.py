"""What the trainer copies is never more open than its source."""

import shutil
import stat
from pathlib import Path

import pytest

from rigs.training import char_lm, finetune


def is_private(path):
    return stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


@pytest.mark.parametrize("is_chosen", [False, True])
def test_cached_tokens_are_private_even_if_they_were_left_open(place, text, is_chosen):
    top = place.folder / "chosen" if is_chosen else place.home / ".cache" / "waypost"
    text.write_text(text.read_text() * 1500)
    # It stops after tokenizing, so that no time goes to evaluating so long a text.
    command = char_lm("tracking.mode=get", *[f"data.cache={top}"] * is_chosen)
    for _ in range(2):
        assert "check the key" in place.waypost(*command, status=1, umask=0o022).stderr
        inside = list(top.rglob("*"))
        assert {"tokens", "records", "notes.json"} < {path.name for path in inside}
        assert all(map(is_private, inside))
        assert is_private(top) != is_chosen
        for path in [top, *inside]:
            path.chmod(0o755 if path.is_dir() else 0o644)


@pytest.mark.parametrize("closed", [None, "tokenizer.json", "model.safetensors"])
def test_the_checkpoint_of_a_private_model_is_private(place, text, closed):
    model = Path(__file__).with_name("releases") / "version-1" / "model"
    model = shutil.copytree(model, place.folder / "model")
    model.chmod(0o755)
    for file in model.iterdir():
        file.chmod(0o600 if file.name == closed else 0o644)
    place.waypost(*finetune("steps=1", "lora.rank=1"), umask=0o022)
    (folder,) = (file.parent for file in place.store.rglob("adapter_config.json"))
    copies = [folder, folder / "tokenizer.json", folder / "adapter_model.safetensors"]
    assert {is_private(path) for path in copies} == {closed is not None}
    # `bundle --anonymize` can mask a path only in a text file.
    holders = [file.name for file in folder.iterdir() if bytes(model) in file.read_bytes()]
    assert holders == ["adapter_config.json"]
