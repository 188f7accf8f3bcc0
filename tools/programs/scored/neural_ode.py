"""A planner rolls a learned dynamics model forward with RK4, in hundreds of tiny kernels. `graph` captures the rollout."""

import torch
from steady import chosen_form, time_steps
from torch import nn

form = chosen_form("graph")
torch.set_grad_enabled(False)
dynamics = nn.Sequential(nn.Linear(32, 128), nn.Tanh(), nn.Linear(128, 32)).cuda()
state = torch.randn(256, 32, device="cuda")


def rollout(y: torch.Tensor, dt: float = 0.05) -> torch.Tensor:
    for _ in range(12):
        k1 = dynamics(y)
        k2 = dynamics(y + dt / 2 * k1)
        k3 = dynamics(y + dt / 2 * k2)
        k4 = dynamics(y + dt * k3)
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return y


def plan() -> None:
    state.copy_(rollout(state).clamp(-3, 3))


if form == "graph":
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        plan()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        plan()
    time_steps(graph.replay, torch.cuda.synchronize)
else:
    time_steps(plan, torch.cuda.synchronize)
