"""A distillation job saves every hidden state of its teacher into an ordinary host buffer.
`pinned` page-locks that buffer."""

import torch
from steady import chosen_form, time_steps
from transformers import BertConfig, BertModel

LAYERS, BATCH, TOKENS, WIDTH = 4, 24, 512, 768


class StateCache:
    def __init__(self, pinned: bool) -> None:
        self.slots = torch.zeros(2, LAYERS + 1, BATCH, TOKENS, WIDTH, dtype=torch.bfloat16, pin_memory=pinned)
        self.batches = 0

    def add(self, states: tuple[torch.Tensor, ...]) -> None:
        for slot, state in zip(self.slots[self.batches % 2], states, strict=True):
            slot.copy_(state)
        self.batches += 1


form = chosen_form("pinned")
torch.set_grad_enabled(False)
torch.backends.cuda.enable_cudnn_sdp(False)
with torch.device("cuda"):
    teacher = BertModel(BertConfig(num_hidden_layers=LAYERS), add_pooling_layer=False).bfloat16().eval()
    tokens = torch.randint(1000, 30_000, (BATCH, TOKENS))
cache = StateCache(pinned=form == "pinned")


def extract() -> None:
    cache.add(teacher(input_ids=tokens, output_hidden_states=True).hidden_states)


time_steps(extract, torch.cuda.synchronize)
