"""PyTorch training loops, each with a change. `training.py FORM` prints a step's mean time.

`attention` is a transformer with its attention written out, and `sdpa` the same with PyTorch's own. `loader` is a
small model that the host paces, fed by a DataLoader's workers, and `item` the same with an added `.item()`.
It waits for a line before and after, so that many processes can start together and then take turns.
"""

import sys
import time
from collections.abc import Callable

import torch
from torch import nn
from torch.nn import functional

WIDTH, HEADS, TOKENS, BATCH, LAYERS = 768, 12, 1024, 8, 4


def transformer(is_fused: bool) -> Callable[[], None]:
    def block() -> nn.ModuleList:
        sizes = [(WIDTH, 3 * WIDTH), (WIDTH, WIDTH), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
        return nn.ModuleList(nn.Linear(*size) for size in sizes)

    with torch.device("cuda"):
        blocks = nn.ModuleList(block() for _ in range(LAYERS))
        embedding, head = nn.Embedding(1024, WIDTH), nn.Linear(WIDTH, 1024)
        future = torch.ones(TOKENS, TOKENS).triu(1).bool()
        tokens = torch.randint(1024, (BATCH, TOKENS))
    optimizer = torch.optim.AdamW(nn.ModuleList([blocks, embedding, head]).parameters(), 1e-4, fused=True)

    def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        if is_fused:
            return functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        scores = q @ k.transpose(-2, -1) / (WIDTH // HEADS) ** 0.5
        return scores.masked_fill(future, float("-inf")).softmax(-1) @ v

    def step() -> None:
        with torch.autocast("cuda", torch.bfloat16):
            x = embedding(tokens)
            for qkv, out, up, down in blocks:
                heads = qkv(functional.layer_norm(x, [WIDTH])).view(BATCH, TOKENS, 3, HEADS, -1)
                x = x + out(attend(*heads.permute(2, 0, 3, 1, 4)).transpose(1, 2).reshape(x.shape))
                x = x + down(functional.gelu(up(functional.layer_norm(x, [WIDTH]))))
            loss = functional.cross_entropy(head(x).flatten(0, 1), tokens.flatten())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return step


def small_model(reads_loss: bool) -> Callable[[], None]:
    model = nn.Sequential(*[part for _ in range(8) for part in (nn.Linear(64, 64), nn.ReLU())]).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    data = torch.utils.data.TensorDataset(torch.randn(32 * 1000, 64))
    batches = iter(torch.utils.data.DataLoader(data, batch_size=32, num_workers=2))

    def step() -> None:
        x = next(batches)[0].cuda()
        loss = functional.mse_loss(model(x), x)
        optimizer.zero_grad()
        loss.backward()
        if reads_loss:
            loss.item()
        optimizer.step()

    return step


def main(form: str) -> None:
    is_large = form in ("attention", "sdpa")
    step = transformer(form == "sdpa") if is_large else small_model(form == "item")
    step()
    torch.cuda.synchronize()
    print("ready", file=sys.stderr, flush=True)
    sys.stdin.readline()
    steps, start = 30 if is_large else 300, 0.0
    for index in range(3 + steps):
        step()
        if index == 2:
            torch.cuda.synchronize()
            start = time.perf_counter()
    torch.cuda.synchronize()
    print(f"step_ms {1e3 * (time.perf_counter() - start) / steps:.5f}", file=sys.stderr, flush=True)
    sys.stdin.readline()


main(sys.argv[1])
