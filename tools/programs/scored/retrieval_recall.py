"""A two-tower recommender is evaluated with torchmetrics, whose check for NaNs waits for the GPU in every update.
`unchecked` turns the check off."""

import torch
from steady import chosen_form, time_steps
from torch import nn
from torchmetrics.aggregation import SumMetric

USERS, FIELDS, ITEMS, WIDTH = 768, 24, 200_000, 64


def user_tower(ids: list[torch.Tensor]) -> torch.Tensor:
    return head(torch.cat([field(column) for field, column in zip(fields, ids, strict=True)], dim=1))


def evaluate() -> None:
    scores = user_tower(features) @ catalogue.T
    best = scores.topk(20, dim=1).indices
    hits.update((best == clicked).sum(dim=1, dtype=torch.float32))


form = chosen_form("unchecked")
torch.set_grad_enabled(False)
with torch.device("cuda"):
    fields = [nn.Sequential(nn.Embedding(5000, 32), nn.LayerNorm(32), nn.Linear(32, 16)).half() for _ in range(FIELDS)]
    head = nn.Sequential(nn.Linear(FIELDS * 16, 256), nn.ReLU(), nn.Linear(256, WIDTH)).half()
    catalogue = torch.randn(ITEMS, WIDTH, dtype=torch.float16)
    features = [torch.randint(5000, (USERS,)) for _ in range(FIELDS)]
    clicked = torch.randint(ITEMS, (USERS, 1))
hits = SumMetric(nan_strategy="disable" if form == "unchecked" else "warn").to("cuda")
time_steps(evaluate, torch.cuda.synchronize)
print(f"{hits.compute().item():.0f} clicks were in the top 20")
