"""Hooks collect a ViT's activation ranges for quantisation, and each reads its two numbers back at once.
`deferred` keeps them on the GPU until the batch is through."""

import timm
import torch
from steady import chosen_form, time_steps
from torch import nn

form = chosen_form("deferred")
torch.set_grad_enabled(False)
torch.backends.cuda.enable_cudnn_sdp(False)
with torch.device("cuda"):
    model = timm.create_model("vit_small_patch16_224", pretrained=False).half().eval()
    images = torch.randn(40, 3, 224, 224, dtype=torch.float16)
seen: list[float] = []
pending: list[torch.Tensor] = []
history: list[list[float]] = []


def observe(_module: nn.Module, _inputs: object, output: torch.Tensor) -> None:
    low, high = torch.aminmax(output)
    if form == "deferred":
        pending.extend((low, high))
    else:
        seen.extend((low.item(), high.item()))


def calibrate() -> None:
    model(images)
    history.append(torch.stack(pending).tolist() if form == "deferred" else seen.copy())
    pending.clear()
    seen.clear()


for layer in model.modules():
    if isinstance(layer, (nn.Linear, nn.LayerNorm, nn.GELU)):
        layer.register_forward_hook(observe)
time_steps(calibrate, torch.cuda.synchronize)
print(f"{len(history[0]) // 2} layers, the largest activation is {max(map(max, history)):.2f}")
