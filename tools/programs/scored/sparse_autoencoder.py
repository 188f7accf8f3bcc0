"""A sparse autoencoder is trained on cached activations, in PyTorch's default f32. `tf32` allows tensor cores."""

import torch
from steady import chosen_form, time_steps
from torch import nn

if chosen_form("tf32") == "tf32":
    torch.set_float32_matmul_precision("high")

activations = torch.randn(65536, 1024, device="cuda")
encoder = nn.Linear(1024, 8192, device="cuda")
decoder = nn.Linear(8192, 1024, device="cuda")
optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], lr=1e-4, fused=True)


def train() -> None:
    batch = activations[torch.randint(len(activations), (4096,), device="cuda")]
    features = encoder(batch).relu()
    loss = nn.functional.mse_loss(decoder(features), batch) + 1e-3 * features.sum(1).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


time_steps(train, torch.cuda.synchronize)
