"""Matches two photographs' palettes by optimal transport, with Sinkhorn's iterations in JAX. There is nothing to fix:
an iteration is compiled whole, the costs are never stored, and the kernels fill the GPU."""

import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import jax.numpy as jnp
import numpy as np
from steady import chosen_form, time_steps

COLOURS, BLUR = 24576, 0.05


def rescale(own: jax.Array, other: jax.Array, weights: jax.Array) -> jax.Array:
    cost = sum((own[channel, :, None] - other[channel]) ** 2 for channel in range(3))
    return 1 / (jnp.exp(cost * (-1 / BLUR)) * weights).sum(1)


def sinkhorn(source: jax.Array, target: jax.Array, weights: jax.Array) -> jax.Array:
    return rescale(target, source, rescale(source, target, weights))


chosen_form()
iterate = jax.jit(sinkhorn)
random = np.random.default_rng(0)
palettes = [jax.device_put(random.beta(shape, 2, (3, COLOURS)).astype(np.float32)) for shape in (2, 3)]
scaling = jax.device_put(np.ones(COLOURS, np.float32))


def refine() -> None:
    global scaling
    scaling = iterate(palettes[0], palettes[1], scaling)


time_steps(refine, lambda: scaling.block_until_ready())
