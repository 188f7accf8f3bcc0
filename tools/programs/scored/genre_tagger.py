"""A music tagger's dataset adds reverberation and changes the speed of each clip in the training process.
`workers` gives the DataLoader worker processes."""

import numpy as np
import torch
import torchaudio
from scipy import signal
from steady import chosen_form, time_steps
from torch import nn
from torch.utils.data import DataLoader

SAMPLES, BATCH, GENRES = 16_000, 12, 10


class Clips:
    def __init__(self) -> None:
        rng = np.random.default_rng(0)
        self.audio = rng.standard_normal((64, SAMPLES * 5 // 4), dtype=np.float32)
        self.rooms = (rng.standard_normal((7, 2000)) * np.exp(-np.arange(2000) / 300) / 12).astype(np.float32)

    def __len__(self) -> int:
        return 60_000

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        wet = signal.fftconvolve(self.audio[index % 64], self.rooms[index % 7])
        stretched = signal.resample_poly(wet, 9 + 2 * (index % 2), 10)
        return torch.from_numpy(stretched[:SAMPLES].astype(np.float32)), index % GENRES


form = chosen_form("workers")
torch.set_num_threads(1)
batches = iter(DataLoader(Clips(), batch_size=BATCH, num_workers=6 if form == "workers" else 0, pin_memory=True))
mel = torchaudio.transforms.MelSpectrogram(16_000, n_fft=512, hop_length=128, n_mels=64).cuda()
with torch.device("cuda"):
    frames = nn.Sequential(nn.Linear(64, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU())
    classifier = nn.Linear(512, GENRES)
optimizer = torch.optim.AdamW([*frames.parameters(), *classifier.parameters()], lr=1e-4, fused=True)


def train() -> None:
    audio, genre = (part.to("cuda", non_blocking=True) for part in next(batches))
    logits = classifier(frames(mel(audio).log1p().transpose(1, 2)).mean(dim=1))
    optimizer.zero_grad()
    nn.functional.cross_entropy(logits, genre).backward()
    optimizer.step()


time_steps(train, torch.cuda.synchronize)
