"""A sound-event detector's feature function builds its resampler and its mel filter bank anew for each batch.
`kept` builds them once."""

import functools

import torch
from steady import chosen_form, time_steps
from torch import nn
from torchaudio.transforms import AmplitudeToDB, MelSpectrogram, Resample


def front_end(rate: int) -> nn.Module:
    resample = Resample(rate, 32_000, resampling_method="sinc_interp_kaiser", lowpass_filter_width=16)
    return nn.Sequential(resample, MelSpectrogram(32_000, n_fft=1024, hop_length=320, n_mels=64), AmplitudeToDB()).cuda()


form = chosen_form("kept")
torch.set_grad_enabled(False)
torch.set_num_threads(4)
transforms_for = functools.cache(front_end) if form == "kept" else front_end
with torch.device("cuda"):
    detector = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 48), nn.Sigmoid()).half()
    recordings = torch.randn(32, 5 * 44_100)
    presence = torch.zeros(32, 48)


def features(audio: torch.Tensor, rate: int) -> torch.Tensor:
    return transforms_for(rate)(audio).transpose(1, 2).half()


def detect() -> None:
    presence.copy_(detector(features(recordings, 44_100)).amax(dim=1))


time_steps(detect, torch.cuda.synchronize)
