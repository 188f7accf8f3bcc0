"""A detector's validation matches predictions to labelled boxes, and its overlap helper asserts that the boxes are well formed,
which waits for the GPU. `queued` makes the same checks with torch._assert_async."""

import torch
from steady import chosen_form, time_steps
from torch import nn
from torchvision.models.vgg import cfgs, make_layers
from torchvision.ops import box_convert, generalized_box_iou

CLASSES, SIDE, OBJECTS = 20, 384, [3, 11, 7, 2, 19, 5, 8, 13]

form = chosen_form("queued")
torch.set_grad_enabled(False)
with torch.device("cuda"):
    detector = nn.Sequential(make_layers(cfgs["D"]), nn.Conv2d(512, CLASSES + 4, 3, padding=1))
    detector = detector.half().to(memory_format=torch.channels_last).eval()
    images = torch.randn(len(OBJECTS), 3, SIDE, SIDE).half().contiguous(memory_format=torch.channels_last)
    targets = [(torch.randint(CLASSES, (count,)), 0.1 + 0.5 * torch.rand(count, 4)) for count in OBJECTS]
    total_cost = torch.zeros(())


def corners(boxes: torch.Tensor) -> torch.Tensor:
    boxes = box_convert(boxes, "cxcywh", "xyxy")
    well_formed = (boxes[:, 2:] >= boxes[:, :2]).all()
    if form == "queued":
        torch._assert_async(well_formed)
    else:
        assert well_formed
    return boxes


def validate() -> None:
    outputs = detector(images).flatten(2).transpose(1, 2).float()
    scores, boxes = outputs[..., :CLASSES].softmax(-1), outputs[..., CLASSES:].sigmoid()
    for score, predicted, (labels, wanted) in zip(scores, boxes, targets, strict=True):
        overlap = generalized_box_iou(corners(predicted), corners(wanted))
        cost = -2 * overlap - score[:, labels]
        total_cost.add_(cost.amin(0).sum())


time_steps(validate, torch.cuda.synchronize)
print(f"the matching cost is {total_cost.item():.1f}")
