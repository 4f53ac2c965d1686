"""Tiny training jobs, as their frameworks' users write them.

`python framework_jobs.py FRAMEWORK LOGGER [STEP]` trains for 12 steps from its last checkpoint, and
is killed at STEP.
"""

import os
import signal
import sys
from pathlib import Path

import torch

KEY = "0123456789abcdef0123456789abcdef"


def die_at(step):
    if sys.argv[3:] == [str(step)]:
        os.killpg(0, signal.Signals[os.environ.get("SIGNAL", "SIGKILL")])


def train_with_transformers(logger):
    import transformers

    class Killer(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            die_at(state.global_step)

    transformers.set_seed(0)
    shape = {"n_layer": 1, "n_head": 1, "n_embd": 8, "n_positions": 8, "vocab_size": 16}
    model = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(**shape, bos_token_id=0, eos_token_id=0)
    )
    data = [{"input_ids": row, "labels": row} for row in torch.randint(16, (14, 8))]
    arguments = transformers.TrainingArguments(
        "out",
        max_steps=12,
        per_device_train_batch_size=2,
        logging_steps=1,
        save_steps=5,
        report_to=logger,
        run_name="tiny",
        use_cpu=True,
    )
    trainer = transformers.Trainer(model, arguments, train_dataset=data, callbacks=[Killer()])
    trainer.train(resume_from_checkpoint=any(Path("out").glob("checkpoint-*")))
    trainer.evaluate(data)


if sys.argv[1] == "lightning":
    import lightning

    class Regression(lightning.LightningModule):
        def __init__(self, width=2):
            super().__init__()
            self.save_hyperparameters()
            self.layer = torch.nn.Linear(width, 1)

        def training_step(self, batch, index):
            die_at(self.global_step)
            self.log("loss", loss := self.layer(batch).square().mean())
            return loss

        def validation_step(self, batch, index):
            self.log("val", self.layer(batch).mean(), on_step=True)

        def test_step(self, batch, index):
            self.log("test", 1.0)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)


def train_with_lightning(kind):
    last = max(Path("out").glob("*.ckpt"), default=None)
    if kind.startswith("native"):
        from waypost.lightning import WaypostLogger

        logger = WaypostLogger(project="lm", key=KEY, online=False, keep_checkpoints=True)
        last = logger.last_checkpoint()
    else:
        mode = "get" if last else "create"
        logger = lightning.pytorch.loggers.CometLogger(
            project="lm", experiment_key=KEY, mode=mode, online=False
        )
    ranks = 2 if "spawn" in kind else 1
    trainer = lightning.Trainer(
        logger=logger,
        max_epochs=3,
        log_every_n_steps=1,
        accelerator="cpu",
        **({"strategy": "ddp_spawn", "devices": 2} if ranks == 2 else {}),
        callbacks=[lightning.pytorch.callbacks.ModelCheckpoint("out")],
    )
    training, held_out = (
        torch.utils.data.DataLoader(torch.ones(count * ranks, 2)) for count in (4, 2)
    )
    model = Regression()
    trainer.fit(model, training, held_out, ckpt_path=last)
    if ranks == 1:
        trainer.test(model, held_out)


if __name__ == "__main__":
    globals()[f"train_with_{sys.argv[1]}"](sys.argv[2])
