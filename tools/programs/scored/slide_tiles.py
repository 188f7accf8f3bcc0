"""A pathology job looks for tumour in a slide's tiles, and its reader decodes each batch of JPEGs while the GPU waits.
`ahead` has a pool of threads read the coming batches."""

import itertools
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from steady import chosen_form, time_steps
from torchvision.models import resnet18

SIDE, BATCH, BATCHES, READERS = 512, 8, 4, 8

form = chosen_form("ahead")
torch.set_grad_enabled(False)
random = np.random.default_rng(0)
tissue = (cv2.resize(random.integers(256, size=(128, 128, 3), dtype=np.uint8), (SIDE, SIDE)) for _ in range(BATCH * BATCHES))
slide = [cv2.imencode(".jpg", tile, [cv2.IMWRITE_JPEG_QUALITY, 85])[1] for tile in tissue]
with torch.device("cuda"):
    model = resnet18(num_classes=2).half().to(memory_format=torch.channels_last).eval()
    heat_map = torch.zeros(BATCHES, BATCH)


def read_region(region: int) -> tuple[int, torch.Tensor]:
    tiles = torch.empty(BATCH, SIDE, SIDE, 3, dtype=torch.uint8, pin_memory=True)
    for tile, encoded in zip(tiles.numpy(), slide[region * BATCH : (region + 1) * BATCH], strict=True):
        tile[:] = cv2.imdecode(encoded, cv2.IMREAD_COLOR)
    return region, tiles


def read_ahead(regions: Iterator[int]) -> Iterator[tuple[int, torch.Tensor]]:
    pool = ThreadPoolExecutor(READERS)
    coming = deque(pool.submit(read_region, next(regions)) for _ in range(READERS))
    for region in regions:
        coming.append(pool.submit(read_region, region))
        yield coming.popleft().result()


order = itertools.cycle(range(BATCHES))
batches = read_ahead(order) if form == "ahead" else map(read_region, order)


def classify() -> None:
    region, tiles = next(batches)
    pixels = tiles.cuda(non_blocking=True).permute(0, 3, 1, 2).half() / 255
    heat_map[region] = model(pixels).softmax(-1)[:, 1]


time_steps(classify, torch.cuda.synchronize)
