"""A wide ViT embeds large batches of images in half precision, with fused attention. It has nothing to fix."""

import itertools

import torch
from steady import chosen_form, time_steps
from timm.models.vision_transformer import VisionTransformer

BATCH, WIDTH, SHARDS = 64, 2048, 4

chosen_form()
torch.set_grad_enabled(False)
torch.backends.cuda.enable_cudnn_sdp(False)
with torch.device("cuda"):
    encoder = VisionTransformer(embed_dim=WIDTH, depth=3, num_heads=16, num_classes=0).half().eval()
    images = torch.randn(SHARDS, BATCH, 3, 224, 224, dtype=torch.float16)
    embeddings = torch.zeros(SHARDS, BATCH, WIDTH, dtype=torch.float16)
shards = itertools.cycle(range(SHARDS))


def embed() -> None:
    shard = next(shards)
    embeddings[shard] = torch.nn.functional.normalize(encoder(images[shard]), dim=1)


time_steps(embed, torch.cuda.synchronize)
print(f"the mean similarity is {(embeddings[0] @ embeddings[1].T).mean().item():.3f}")
