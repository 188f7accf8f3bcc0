"""A TD3 agent updates small networks from a replay buffer on the GPU, and launching takes longer than the kernels.
`graph` captures the whole update."""

import copy

import torch
from steady import chosen_form, time_steps
from torch import nn

STATE, ACTION, BATCH, CAPACITY = 24, 8, 256, 100_000


def mlp(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, outputs))


form = chosen_form("graph")
online = nn.ModuleList([mlp(STATE, ACTION), mlp(STATE + ACTION, 1), mlp(STATE + ACTION, 1)]).cuda()
target = copy.deepcopy(online).requires_grad_(False)
actor, critics = online[0], online[1:]
actor_optimizer = torch.optim.Adam(actor.parameters(), lr=3e-4, fused=True, capturable=True)
critic_optimizer = torch.optim.Adam(critics.parameters(), lr=3e-4, fused=True, capturable=True)
replay = torch.randn(CAPACITY, 2 * STATE + ACTION + 1, device="cuda")


def update() -> None:
    rows = torch.randint(CAPACITY, (BATCH,), device="cuda")
    state, action, reward, after = replay[rows].split([STATE, ACTION, 1, STATE], dim=1)
    with torch.no_grad():
        noise = (0.2 * torch.randn_like(action)).clamp(-0.5, 0.5)
        ahead = torch.cat([after, (target[0](after).tanh() + noise).clamp(-1, 1)], dim=1)
        wanted = reward + 0.99 * torch.minimum(target[1](ahead), target[2](ahead))
    taken = torch.cat([state, action], dim=1)
    critic_optimizer.zero_grad()
    (nn.functional.mse_loss(critics[0](taken), wanted) + nn.functional.mse_loss(critics[1](taken), wanted)).backward()
    critic_optimizer.step()
    actor_optimizer.zero_grad()
    value = critics[0](torch.cat([state, actor(state).tanh()], dim=1)).mean()
    (-value).backward(inputs=list(actor.parameters()))
    actor_optimizer.step()
    with torch.no_grad():
        torch._foreach_lerp_(list(target.parameters()), list(online.parameters()), 0.005)


if form == "graph":
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            update()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        update()
    time_steps(graph.replay, torch.cuda.synchronize)
else:
    time_steps(update, torch.cuda.synchronize)
