"""Fits a linear model with Lightning."""

import lightning
import torch

import waypost
from waypost.lightning import WaypostLogger


class Regression(lightning.LightningModule):
    def __init__(self, lr=0.1):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(2, 1)

    def training_step(self, batch):
        loss = (self.layer(batch) - batch.sum(1, keepdim=True)).square().mean()
        self.log("train/loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.hparams.lr)


data = torch.utils.data.DataLoader(torch.randn(32, 2), batch_size=8)

logger = WaypostLogger(
    project="demo", name="regression", key=waypost.key("regression"), keep_checkpoints=True
)
trainer = lightning.Trainer(logger=logger, max_epochs=3, log_every_n_steps=1)
trainer.fit(Regression(), data, ckpt_path=logger.last_checkpoint())
