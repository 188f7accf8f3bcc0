"""Trains a CNN to find enhancers in DNA, and turns the letters into numbers again in every epoch, while the GPU waits.
`encoded` does that once, before training."""

import itertools

import numpy as np
import torch
import torch._dynamo  # The optimizer would import this on first use.
from steady import chosen_form, time_steps
from torch import nn

READS, LENGTH, BATCH = 1024, 1000, 128
CODES = {"A": 0, "C": 1, "G": 2, "T": 3, "N": 4}

form = chosen_form("encoded")
letters = np.random.default_rng(0).choice(np.frombuffer(b"ACGTacgtN", dtype=np.uint8), (READS, LENGTH))
sequences = [row.tobytes().decode() for row in letters]
labels = torch.randint(2, (READS, 1)).float().cuda()
one_hot = torch.cat([torch.eye(4), torch.full((1, 4), 0.25)]).cuda()
model = nn.Sequential(
    nn.Conv1d(4, 128, 19, padding=9),
    nn.ReLU(),
    nn.MaxPool1d(10),
    nn.Conv1d(128, 128, 7, padding=3),
    nn.ReLU(),
    nn.MaxPool1d(10),
    nn.Flatten(),
    nn.Linear(128 * LENGTH // 100, 1),
).cuda()
optimizer = torch.optim.AdamW(model.parameters(), fused=True)


def encode(start: int) -> torch.Tensor:
    rows = [[CODES[base] for base in sequence.upper()] for sequence in sequences[start : start + BATCH]]
    return torch.from_numpy(np.array(rows, dtype=np.int32))


starts = range(0, READS, BATCH)
ready = {start: encode(start) for start in starts} if form == "encoded" else {}
epochs = itertools.cycle(starts)


def train() -> None:
    start = next(epochs)
    codes = ready[start] if ready else encode(start)
    logits = model(one_hot[codes.cuda()].transpose(1, 2))
    optimizer.zero_grad()
    nn.functional.binary_cross_entropy_with_logits(logits, labels[start : start + BATCH]).backward()
    optimizer.step()


time_steps(train, torch.cuda.synchronize)
