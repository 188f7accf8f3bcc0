"""Builds a nearest-neighbour index: each shard of vectors is uploaded from pinned memory and then assigned to centroids,
on one stream. `prefetched` uploads on a second stream, while the shard before is assigned."""

import torch
from steady import chosen_form, time_steps

SHARDS, ROWS, WIDTH, LISTS = 4, 32768, 1024, 12288

form = chosen_form("prefetched")
centroids = torch.nn.functional.normalize(torch.randn(LISTS, WIDTH, device="cuda")).half()
# These stand for the buffers that a reader fills from a corpus too large for the GPU.
shards = [torch.empty(ROWS, WIDTH, dtype=torch.half, pin_memory=True) for _ in range(SHARDS)]
for buffer in shards:
    buffer.copy_(torch.randn(ROWS, WIDTH, dtype=torch.half, device="cuda"))
slots = [torch.empty(ROWS, WIDTH, dtype=torch.half, device="cuda") for _ in range(2)]
assigned = [torch.cuda.Event() for _ in slots]
lists = torch.empty(SHARDS, ROWS, dtype=torch.long, device="cuda")
compute = torch.cuda.current_stream()
uploads = torch.cuda.Stream() if form == "prefetched" else None
torch.cuda.synchronize()


def upload(shard: torch.Tensor, slot: int) -> torch.Tensor:
    if uploads is None:
        return slots[slot].copy_(shard, non_blocking=True)
    uploads.wait_event(assigned[slot])
    with torch.cuda.stream(uploads):
        slots[slot].copy_(shard, non_blocking=True)
    compute.wait_stream(uploads)
    return slots[slot]


def add_shards() -> None:
    for number, shard in enumerate(shards):
        vectors = upload(shard, number % 2)
        torch.argmax(vectors @ centroids.T, dim=1, out=lists[number])
        if uploads is not None:
            assigned[number % 2].record()


time_steps(add_shards, torch.cuda.synchronize)
