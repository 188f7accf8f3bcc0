"""A robot's diffusion policy denoises one short action sequence, with a temporal CNN whose kernels end faster than they
are launched. `graph` captures the whole sampler."""

import math
from itertools import pairwise

import torch
from steady import chosen_form, time_steps
from torch import nn

JOINTS, HORIZON, OBSERVED, WIDTH, LEVELS = 7, 16, 64, 128, 6
SIGNAL = [math.cos(0.48 * math.pi * (1 - level / LEVELS)) ** 2 for level in range(LEVELS + 1)]


def convolution() -> nn.Module:
    return nn.Sequential(nn.Conv1d(WIDTH, WIDTH, 5, padding=2), nn.GroupNorm(8, WIDTH), nn.Mish())


form = chosen_form("graph")
torch.set_grad_enabled(False)
with torch.device("cuda"):
    stem, head = nn.Conv1d(JOINTS, WIDTH, 1), nn.Conv1d(WIDTH, JOINTS, 1)
    blocks = [(convolution(), nn.Linear(OBSERVED, 2 * WIDTH), convolution()) for _ in range(4)]
    level_codes, observation = torch.randn(LEVELS, OBSERVED), torch.randn(1, OBSERVED)
    plan = torch.empty(1, JOINTS, HORIZON)


def predict_noise(actions: torch.Tensor, condition: torch.Tensor) -> torch.Tensor:
    hidden = stem(actions)
    for first, film, second in blocks:
        scale, shift = film(condition).unsqueeze(-1).chunk(2, dim=1)
        hidden = hidden + second(first(hidden) * scale + shift)
    return head(hidden)


def sample() -> None:
    actions = torch.randn_like(plan)
    for level, (now, after) in enumerate(pairwise(SIGNAL)):
        noise = predict_noise(actions, observation + level_codes[level])
        clean = ((actions - math.sqrt(1 - now) * noise) / math.sqrt(now)).clamp(-1, 1)
        actions = math.sqrt(after) * clean + math.sqrt(1 - after) * noise
    plan.copy_(actions)


policy = sample
if form == "graph":
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            sample()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        sample()
    policy = graph.replay


def control() -> None:
    observation.normal_()
    policy()
    plan.cpu()


time_steps(control, torch.cuda.synchronize)
