"""A reward model scores the sampled answers to a prompt one at a time. `batched` scores them in one call."""

import torch
from steady import chosen_form, time_steps
from transformers import DistilBertConfig, DistilBertForSequenceClassification

ANSWERS, TOKENS = 8, 128

form = chosen_form("batched")
torch.set_grad_enabled(False)
torch.backends.cuda.enable_cudnn_sdp(False)
with torch.device("cuda"):
    judge = DistilBertForSequenceClassification(DistilBertConfig(n_layers=4, num_labels=1)).half().eval()
    answers = torch.randint(1000, 30_000, (ANSWERS, TOKENS))
    advantages = torch.zeros(ANSWERS)


def rewards(tokens: torch.Tensor, batch_size: int) -> torch.Tensor:
    return torch.cat([judge(input_ids=part).logits[:, 0] for part in tokens.split(batch_size)]).float()


def score_group() -> None:
    scores = rewards(answers, ANSWERS if form == "batched" else 1)
    advantages.copy_((scores - scores.mean()) / (scores.std() + 1e-4))


time_steps(score_group, torch.cuda.synchronize)
print(f"answer {advantages.argmax().item()} is the best")
