"""Bayesian optimization scores candidates under a Gaussian process with random Fourier features. There is nothing to fix:
the time goes to one large product, in the double precision that the variance needs."""

import math

import torch
from steady import chosen_form, time_steps

CANDIDATES, INPUTS, FEATURES = 8192, 16, 6144

chosen_form()
torch.set_default_dtype(torch.float64)
frequencies = torch.randn(INPUTS, FEATURES, device="cuda")
phases = 2 * math.pi * torch.rand(FEATURES, device="cuda")
# The posterior of the weights: their mean, and a square root of their covariance.
mean = torch.randn(FEATURES, device="cuda") / math.sqrt(FEATURES)
root = torch.randn(FEATURES, FEATURES, device="cuda") / FEATURES
best_bound = torch.full((1,), -math.inf, device="cuda")
best_point = torch.zeros(1, INPUTS, device="cuda")


def upper_bounds(points: torch.Tensor) -> torch.Tensor:
    features = torch.addmm(phases, points, frequencies).cos_()
    deviation = torch.linalg.vector_norm(features @ root, dim=1)
    return torch.addmv(deviation, features, mean, beta=2)


def search() -> None:
    points = torch.rand(CANDIDATES, INPUTS, device="cuda")
    bound, index = upper_bounds(points).max(dim=0, keepdim=True)
    torch.where(bound > best_bound, points.index_select(0, index), best_point, out=best_point)
    torch.maximum(bound, best_bound, out=best_bound)


time_steps(search, torch.cuda.synchronize)
