"""Speaker diarization embeds a recording's sliding windows with an x-vector network, one window at a time.
`batched` embeds them together."""

import torch
from steady import chosen_form, time_steps
from torch import nn

WINDOWS, FRAMES, HOP, BANDS = 32, 150, 75, 40

form = chosen_form("batched")
torch.set_grad_enabled(False)


def tdnn(inputs: int, outputs: int, taps: int, dilation: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv1d(inputs, outputs, taps, dilation=dilation), nn.ReLU(), nn.BatchNorm1d(outputs))


frame_layers = nn.Sequential(tdnn(BANDS, 256, 5, 1), tdnn(256, 256, 3, 2), tdnn(256, 256, 3, 3), tdnn(256, 768, 1, 1))
frame_layers.cuda().eval()
segment_layer = nn.Linear(2 * 768, 192).cuda()
filterbanks = torch.randn(BANDS, FRAMES + HOP * (WINDOWS - 1), device="cuda")
batch_size = WINDOWS if form == "batched" else 1


def embed(windows: torch.Tensor) -> torch.Tensor:
    hidden = frame_layers(windows - windows.mean(dim=2, keepdim=True))
    statistics = torch.cat(torch.std_mean(hidden, dim=2), dim=1)
    return nn.functional.normalize(segment_layer(statistics))


def affinities() -> torch.Tensor:
    windows = filterbanks.unfold(1, FRAMES, HOP).transpose(0, 1).contiguous()
    voices = torch.cat([embed(some) for some in windows.split(batch_size)])
    return voices @ voices.T


time_steps(affinities, torch.cuda.synchronize)
