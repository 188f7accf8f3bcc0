"""A LoRA fine-tune has a callback that empties the allocator's cache after each step, for fear of running out of memory.
`cached` drops that callback."""

from collections.abc import Callable

import torch
from peft import LoraConfig, get_peft_model
from steady import chosen_form, time_steps
from transformers import LlamaConfig, LlamaForCausalLM


def release_memory() -> None:
    torch.cuda.empty_cache()


form = chosen_form("cached")
torch.backends.cuda.enable_cudnn_sdp(False)
config = LlamaConfig(hidden_size=1024, intermediate_size=2816, num_hidden_layers=2, num_attention_heads=8, use_cache=False)
with torch.device("cuda"):
    base = LlamaForCausalLM(config).bfloat16()
    tokens = torch.randint(config.vocab_size, (4, 1024))
model = get_peft_model(base, LoraConfig(r=16, target_modules=["q_proj", "v_proj"], task_type="CAUSAL_LM")).train()
optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], lr=1e-4, fused=True)
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, T_max=1000)
on_step_end: list[Callable[[], object]] = [schedule.step]
if form == "plain":
    on_step_end.append(release_memory)


def train() -> None:
    model(input_ids=tokens, labels=tokens).loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    for callback in on_step_end:
        callback()


time_steps(train, torch.cuda.synchronize)
