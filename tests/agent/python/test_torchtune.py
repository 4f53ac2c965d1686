"""torchtune's own recipe, unmodified, in the environment of torchtune.txt."""

import json
import os
import shutil
from pathlib import Path

import pytest

from rigs.examples import DOCS
from rigs.place import BUILD, KEY, WAYPOST, steps, wait_until

pytestmark = pytest.mark.slow

CONFIG = {
    "output_dir": "out",
    "model": {"_component_": "torchtune_parts.model"},
    "tokenizer": {"_component_": "torchtune_parts.Tokenizer"},
    "dataset": {"_component_": "torchtune_parts.Dataset"},
    "checkpointer": {
        "_component_": "torchtune.training.FullModelTorchTuneCheckpointer",
        "checkpoint_dir": "base",
        "checkpoint_files": ["model.pt"],
        "output_dir": "${output_dir}",
        "model_type": "LLAMA2",
    },
    "optimizer": {"_component_": "torch.optim.AdamW", "lr": 0.01},
    "loss": {"_component_": "torch.nn.CrossEntropyLoss"},
    "device": "cpu",
    "dtype": "fp32",
    "seed": 0,
    "epochs": 3,
    "batch_size": 1,
    "shuffle": False,
    "max_steps_per_epoch": None,
    "gradient_accumulation_steps": 1,
    "optimizer_in_bwd": False,
    "compile": False,
    "enable_activation_checkpointing": False,
    "resume_from_checkpoint": False,
}
LOGGER = {
    "project": "lm",
    "workspace": "lab",
    "experiment_name": "tiny",
    "tags": ["a", "b"],
    "experiment_key": KEY,
    "mode": "create",
    "online": False,
    "log_dir": "${output_dir}/logs",
}


@pytest.fixture
def python(place):
    shutil.copy(Path(__file__).with_name("torchtune_parts.py"), place.folder)
    paths = os.pathsep.join([str(place.folder), str(BUILD / "lib" / "python")])
    place.variables.update(PYTHONPATH=paths, HF_HUB_OFFLINE=1, OMP_NUM_THREADS=1)
    return Path(os.environ["WAYPOST_TEST_TORCHTUNE"])


def kill_and_resume(place, python, wrapper, logger):
    place.run([python, "torchtune_parts.py"])
    (place.folder / "tiny.yaml").write_text(json.dumps({**CONFIG, "metric_logger": logger}))
    tune = [
        *wrapper,
        python.with_name("tune"),
        "run",
        "full_finetune_single_device",
        "--config",
        "tiny.yaml",
    ]
    place.run(tune, {"KILL_AT": 8}, status=-9, start_new_session=True)
    wait_until(lambda: place.only()["state"] == "dead")
    assert place.only()["metrics"][0]["last_step"] == 7
    (saved,) = (place.folder / "out" / "epoch_0").glob("*model*.bin")
    files = f"checkpointer.checkpoint_files=[epoch_0/{saved.name}]"
    place.run([*tune, "resume_from_checkpoint=True", files, "metric_logger.mode=get"])
    place.waypost("upload", "--verify")
    assert place.only()["state"] == "finished"


def assert_whole(comet):
    (held,) = comet.experiments.values()
    assert held.steps("loss") == steps(1, 12)
    assert (held.workspace, held.project, held.others["Name"], held.tags) == (
        "lab",
        "lm",
        "tiny",
        {"a", "b"},
    )
    assert held.parameters["checkpointer|output_dir"]["parameterValue"] == "out"
    assert b"lr: 0.01" in held.files()["torchtune_config.yaml"]


@pytest.mark.parametrize("log_code", [True, False])
def test_its_comet_logger(place, comet, python, log_code):
    logger = {
        "_component_": "torchtune.training.metric_logging.CometLogger",
        **LOGGER,
        "log_code": log_code,
    }
    kill_and_resume(place, python, [WAYPOST, "run", "--"], logger)
    assert_whole(comet)
    assert any(one["type"] == "source_code" for one in place.show()["files"]) == log_code


def test_our_logger(place, comet, python):
    logger = {
        "_component_": "waypost.torchtune.WaypostLogger",
        **LOGGER,
        "keep_checkpoints": True,
        "spare": 1,
    }
    kill_and_resume(place, python, [], logger)
    assert_whole(comet)
    checkpoints = place.show()["checkpoints"]
    assert [one["step"] for one in checkpoints] == [8, 12]
    assert {"epoch_1", "recipe_state"} < set(os.listdir(checkpoints[0]["path"]))


@pytest.mark.parametrize(
    "logger", ["torchtune.training.metric_logging.CometLogger", "waypost.torchtune.WaypostLogger"]
)
def test_only_rank_0_logs(place, python, logger):
    module, _, name = logger.rpartition(".")
    place.script(
        f"""
        import torch.distributed
        from {module} import {name}
        torch.distributed.init_process_group("gloo")
        logger = {name}(online=False)
        logger.log("loss", 1, 1)
        logger.close()
        torch.distributed.destroy_process_group()
        """
    )
    launcher = [
        python,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    place.run([WAYPOST, "run", "--", *launcher, "train.py"], {"GLOO_SOCKET_IFNAME": "lo"})
    shown = place.only()
    assert ([(one["rank"], one["count"]) for one in shown["metrics"]], shown["state"]) == (
        [(0, 1)],
        "finished",
    )


def test_the_guides_script_replaces_a_configs_own_logger(place, python):
    place.run([python, "torchtune_parts.py"])
    logger = {"_component_": "torchtune.training.metric_logging.DiskLogger", "log_dir": "logs"}
    (place.folder / "tiny.yaml").write_text(json.dumps({**CONFIG, "metric_logger": logger}))
    script = DOCS / "examples" / "frameworks" / "with_torchtune.sh"
    path = {"PATH": f"{python.parent}:{place.variables['PATH']}"}
    place.run(["sh", script, "full_finetune_single_device", "--config", "tiny.yaml"], path)
    shown = place.only()
    assert (shown["name"], shown["state"], shown["checkpoints"][-1]["step"]) == (
        "tuned",
        "finished",
        12,
    )
