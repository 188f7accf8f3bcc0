"""Fits Holt-Winters smoothing to 2,000 sales series by gradient descent, with a few tiny kernels for each month.
`graph` captures the training step."""

import torch
import torch._dynamo  # The optimizer would import this on first use.
from steady import chosen_form, time_steps

SERIES, MONTHS, PERIOD = 2000, 24, 12

form = chosen_form("graph")
sales = 10 + torch.rand(MONTHS, SERIES, device="cuda")
rates = torch.zeros(3, SERIES, device="cuda", requires_grad=True)
first_seasons = torch.zeros(PERIOD, SERIES, device="cuda", requires_grad=True)
optimizer = torch.optim.Adam([rates, first_seasons], lr=1e-2, fused=True, capturable=True)


def forecasts() -> torch.Tensor:
    alpha, beta, gamma = rates.sigmoid().unbind()
    seasons = list(first_seasons.unbind())
    level, trend = sales[0], torch.zeros_like(sales[0])
    ahead = []
    for month, sold in enumerate(sales):
        expected = level + trend
        ahead.append(expected + seasons[month])
        error = sold - ahead[-1]
        level = expected + alpha * error
        trend = trend + 0.1 * beta * error
        seasons.append(seasons[month] + gamma * error)
    return torch.stack(ahead)


def fit() -> None:
    optimizer.zero_grad(set_to_none=True)
    torch.nn.functional.smooth_l1_loss(forecasts(), sales).backward()
    optimizer.step()


if form == "graph":
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            fit()
    torch.cuda.current_stream().wait_stream(side)
    optimizer.zero_grad(set_to_none=True)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=side):
        fit()
    time_steps(graph.replay, torch.cuda.synchronize)
else:
    time_steps(fit, torch.cuda.synchronize)
