"""Several tiny trainings in one process, since importing a framework takes seconds.

`python framework_trials.py NAME` runs the function of that name.
"""

import contextlib
import os
import signal
import sys

import torch

ERRORS = [3.0, 1.0, 2.0, 4.0, 5.0]


def warn():
    signal.signal(signal.SIGUSR2, lambda number, frame: None)
    signal.raise_signal(signal.SIGUSR2)


def lightning_trainer(logger, crash=None, **options):
    """Returns a function that fits a model whose second step raises `crash`."""
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(2, 1)

        def training_step(self, batch, index):
            if crash and self.global_step == 1 and self.global_rank == self.trainer.world_size - 1:
                print("last words", file=sys.stderr)
                raise crash
            self.log("loss", loss := self.layer(batch).square().mean())
            return loss

        def validation_step(self, batch, index):
            self.log("val", -ERRORS[self.current_epoch])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    quiet = {"enable_progress_bar": False, "enable_model_summary": False, "log_every_n_steps": 1}
    trainer = lightning.Trainer(logger=logger, max_epochs=5, accelerator="cpu", **quiet, **options)
    data = torch.utils.data.DataLoader(torch.ones(1, 2))
    return lambda **options: trainer.fit(Model(), data, data, **options)


def lightning_trials():
    from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint

    from waypost.lightning import WaypostLogger

    for name, crash in (("raised", ValueError("bad batch")), ("exited", SystemExit(0))):
        with contextlib.suppress(ValueError, SystemExit):
            lightning_trainer(WaypostLogger(name=name), crash)()
    logger = WaypostLogger(name="retried", keep_checkpoints=True)
    with contextlib.suppress(MemoryError):
        lightning_trainer(logger, MemoryError())()
    lightning_trainer(logger)(ckpt_path=logger.last_checkpoint())
    for name, order in (("best first", 1), ("best second", -1)):
        saving = [
            ModelCheckpoint(name, monitor="val", mode="max"),
            ModelCheckpoint(name, save_last=True),
        ]
        logger = WaypostLogger(name=name, keep_checkpoints=True)
        lightning_trainer(logger, callbacks=saving[::order])()
    for name in ("went on", "stopped"):

        def at_epoch_end(trainer, model, name=name):
            warn()
            trainer.should_stop = name == "stopped"

        warning = LambdaCallback(on_train_epoch_end=at_epoch_end)
        lightning_trainer(WaypostLogger(name=name), callbacks=[warning])()


def lightning_comet_trials():
    from lightning.pytorch.loggers import CometLogger

    for name, crash in (("raised", ValueError("bad batch")), ("sound", None)):
        with contextlib.suppress(ValueError):
            lightning_trainer(CometLogger(name=name, online=False), crash)()


def lightning_ranks():
    from waypost.lightning import WaypostLogger

    lightning_trainer(WaypostLogger(), ValueError("bad batch"), devices=2, strategy="ddp")()


def train_with_transformers(callback, name, crash=None, **options):
    import transformers

    class Model(torch.nn.Linear):
        calls = 0

        def forward(self, x, labels):
            self.calls += 1
            if crash and self.calls == 2 and os.environ.get("RANK", "1") == "1":
                print("last words", file=sys.stderr)
                raise crash
            return {"loss": (y := super().forward(x)).square().mean(), "logits": y}

    errors = iter(ERRORS)
    arguments = transformers.TrainingArguments(
        name, max_steps=5, run_name=name, report_to="none", use_cpu=True, **options
    )
    data = [{"x": torch.ones(2), "labels": 0}] * 2
    transformers.Trainer(
        Model(2, 1),
        arguments,
        train_dataset=data,
        eval_dataset=data,
        compute_metrics=lambda _: {"error": next(errors)},
        callbacks=[callback],
    ).train()


def transformers_trials():
    from waypost.transformers import WaypostCallback

    shared = WaypostCallback()
    train_with_transformers(shared, "first", learning_rate=0.1)
    for name, crash in (("raised", MemoryError("bad batch")), ("exited", SystemExit(0))):
        with contextlib.suppress(MemoryError, SystemExit):
            train_with_transformers(shared, name, crash)
    train_with_transformers(shared, "second", learning_rate=0.2)
    scoring = {"metric_for_best_model": "error", "greater_is_better": False}
    saving = {"eval_strategy": "steps", "eval_steps": 1, "save_steps": 1}
    train_with_transformers(WaypostCallback(keep_checkpoints=True), "best", **scoring, **saving)

    class Warned(WaypostCallback):
        def on_step_end(self, args, state, control, **parts):
            warn()
            control.should_training_stop |= args.run_name == "stopped"

    for name in ("went on", "stopped"):
        train_with_transformers(Warned(), name)


def transformers_ranks():
    from waypost.transformers import WaypostCallback

    train_with_transformers(WaypostCallback(), "ranks", ValueError("bad batch"), ddp_backend="gloo")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
