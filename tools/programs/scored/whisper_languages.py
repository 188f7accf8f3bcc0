"""Whisper's encoder sorts 30-second clips by language, in the f32 that the model is built in.
`half` runs it in f16."""

import torch
from steady import chosen_form, time_steps
from transformers import WhisperConfig, WhisperForAudioClassification

CLIPS, MELS, FRAMES, LANGUAGES = 3, 80, 3000, 102

form = chosen_form("half")
dtype = torch.float16 if form == "half" else torch.float32
config = WhisperConfig(
    num_mel_bins=MELS,
    d_model=1024,
    encoder_layers=4,
    encoder_attention_heads=16,
    encoder_ffn_dim=4096,
    num_labels=LANGUAGES,
)
with torch.device("cuda"):
    model = WhisperForAudioClassification(config).to(dtype).eval()
    spectrograms = torch.randn(CLIPS, MELS, FRAMES, dtype=dtype)
    languages = torch.zeros(CLIPS, dtype=torch.long)


def identify() -> None:
    with torch.inference_mode():
        languages.copy_(model(input_features=spectrograms).logits.argmax(-1))


time_steps(identify, torch.cuda.synchronize)
