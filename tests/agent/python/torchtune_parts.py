"""The components of a torchtune config that would otherwise be downloaded. As a program, it writes
the model's first weights into `base/`."""

import os
import signal
from pathlib import Path

import torch
from torchtune.models.llama2 import llama2


def model():
    return llama2(
        vocab_size=16, num_layers=1, num_heads=1, num_kv_heads=1, embed_dim=8, max_seq_len=8
    )


class Tokenizer:
    pad_id = 0


class Dataset(torch.utils.data.Dataset):
    """Its process is killed when it is asked for sample number `KILL_AT`."""

    def __init__(self, tokenizer):
        self.served = 0

    def __len__(self):
        return 4

    def __getitem__(self, index):
        self.served += 1
        if os.environ.get("KILL_AT") == str(self.served):
            os.killpg(0, signal.SIGKILL)
        tokens = list(range(1 + index, 9 + index))
        return {"tokens": tokens, "labels": tokens}


if __name__ == "__main__":
    Path("base").mkdir()
    torch.save(model().state_dict(), "base/model.pt")
