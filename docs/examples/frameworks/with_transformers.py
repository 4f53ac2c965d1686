"""Trains a tiny GPT-2 on random tokens with Transformers' `Trainer`."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments

import waypost
from waypost.transformers import WaypostCallback

shape = {"n_layer": 1, "n_head": 1, "n_embd": 8, "vocab_size": 16}
model = GPT2LMHeadModel(GPT2Config(**shape, bos_token_id=0, eos_token_id=0))
data = [{"input_ids": row, "labels": row} for row in torch.randint(16, (64, 8))]
arguments = TrainingArguments("out", max_steps=12, logging_steps=1, save_steps=5, report_to="none")

tracking = WaypostCallback(
    project="demo", name="gpt2", key=waypost.key("gpt2"), keep_checkpoints=True
)
trainer = Trainer(model, arguments, train_dataset=data, callbacks=[tracking])
trainer.train(resume_from_checkpoint=tracking.last_checkpoint())
trainer.evaluate(data)
