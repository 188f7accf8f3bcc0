"""Denoises an ultrasound volume by Chambolle's method in JAX, under a fixed-point driver that turns each iterate into a NumPy array.
`resident` leaves the iterate on the GPU."""

import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import jax.numpy as jnp
import numpy as np
from steady import chosen_form, time_steps

SHAPE, WEIGHT, RATE = (64, 192, 192), 0.2, 1 / 12


def improve(dual: jax.Array, noisy: jax.Array) -> jax.Array:
    divergence = sum(dual[axis] - jnp.roll(dual[axis], 1, axis) for axis in range(3))
    residual = divergence - noisy / WEIGHT
    gradient = jnp.stack([jnp.roll(residual, -1, axis) - residual for axis in range(3)])
    return (dual + RATE * gradient) / (1 + RATE * jnp.sqrt((gradient**2).sum(0)))


class FixedPoint:
    def __init__(self, noisy: jax.Array, resident: bool) -> None:
        self.noisy = noisy
        self.improve = jax.jit(improve)
        self.as_array = jnp.asarray if resident else np.asarray
        self.iterate = self.as_array(np.zeros((3, *SHAPE), np.float32))

    def advance(self) -> None:
        self.iterate = self.as_array(self.improve(self.iterate, self.noisy))


form = chosen_form("resident")
volume = jax.device_put(np.random.default_rng(0).random(SHAPE, dtype=np.float32))
solver = FixedPoint(volume, resident=form == "resident")
time_steps(solver.advance, lambda: jax.block_until_ready(solver.iterate))
