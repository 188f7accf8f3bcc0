"""A super-resolution job encodes each result as a JPEG before it starts on the next batch.
`writers` hands the encoding to a pool of threads."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

import cv2
import torch
from steady import chosen_form, time_steps
from torch import nn

form = chosen_form("writers")
torch.set_grad_enabled(False)
with torch.device("cuda"):
    body = [layer for _ in range(8) for layer in (nn.Conv2d(64, 64, 3, padding=1), nn.ReLU(inplace=True))]
    model = nn.Sequential(nn.Conv2d(3, 64, 3, padding=1), *body, nn.Conv2d(64, 12, 3, padding=1), nn.PixelShuffle(2))
    model = model.half().to(memory_format=torch.channels_last)
    photos = torch.rand(4, 3, 256, 256, dtype=torch.float16).contiguous(memory_format=torch.channels_last)
pool = ThreadPoolExecutor(6)
writing: deque[Future[None]] = deque()
archive: deque[bytes] = deque(maxlen=64)


def export(image: torch.Tensor) -> None:
    _, encoded = cv2.imencode(".jpg", image.numpy(), [cv2.IMWRITE_JPEG_QUALITY, 90, cv2.IMWRITE_JPEG_OPTIMIZE, 1])
    archive.append(encoded.tobytes())


def drain(keep: int = 0) -> None:
    while len(writing) > keep:
        writing.popleft().result()


def upscale() -> None:
    large = model(photos) + nn.functional.interpolate(photos, scale_factor=2.0)
    pixels = (large.clamp(0, 1) * 255).byte().permute(0, 2, 3, 1).contiguous().cpu()
    for image in pixels:
        if form == "writers":
            writing.append(pool.submit(export, image))
        else:
            export(image)
    drain(keep=16)


time_steps(upscale, drain)
pool.shutdown()
