"""A denoiser's gradient is compiled, but optax's update and the weights' moving average run one operation at a time.
`jitted` compiles those too."""

import os
from typing import Any

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
# With these first two flags, recording breaks XLA's graph, so the third turns graphs off.
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false --xla_gpu_enable_command_buffer="

import jax
import numpy as np
import optax
from steady import chosen_form, time_steps

WIDTH, LAYERS, BATCH = 512, 6, 2048


def loss(weights: list[jax.Array], noisy: jax.Array, clean: jax.Array) -> jax.Array:
    for weight in weights:
        noisy = noisy + jax.nn.relu(noisy) @ weight
    return ((noisy - clean) ** 2).mean()


def apply(weights: Any, average: Any, moments: Any, grads: Any) -> tuple[Any, Any, Any]:
    updates, moments = optimizer.update(grads, moments, weights)
    weights = optax.apply_updates(weights, updates)
    return weights, optax.incremental_update(weights, average, 0.01), moments


form = chosen_form("jitted")
rng = np.random.default_rng(0)
signals = rng.standard_normal((BATCH, WIDTH), dtype=np.float32)
batch = jax.device_put((signals + rng.standard_normal(signals.shape, dtype=np.float32) / 4, signals))
initial = jax.device_put([rng.standard_normal((WIDTH, WIDTH), dtype=np.float32) / 100 for _ in range(LAYERS)])
optimizer = optax.lion(1e-4)
state = (initial, initial, optimizer.init(initial))
gradient = jax.jit(jax.grad(loss))
update = jax.jit(apply) if form == "jitted" else apply


def train() -> None:
    global state
    state = update(*state, gradient(state[0], *batch))


time_steps(train, lambda: jax.block_until_ready(state))
