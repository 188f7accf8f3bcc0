"""Maps rainfall from gauges with a Matern Gaussian process in eager JAX, so each operation writes a whole covariance matrix.
`jitted` puts the prediction under jax.jit."""

import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

import jax
import jax.numpy as jnp
import numpy as np
from steady import chosen_form, time_steps

CELLS, GAUGES, LENGTH_SCALE = 16384, 3072, 0.1

form = chosen_form("jitted")
rng = np.random.default_rng(0)
cells = [jax.device_put(rng.random((CELLS, 1), dtype=np.float32)) for _ in range(2)]
gauges = [jax.device_put(rng.random((1, GAUGES), dtype=np.float32)) for _ in range(2)]
weights = jax.device_put(rng.standard_normal((1, GAUGES), dtype=np.float32))


def matern32(a: list[jax.Array], b: list[jax.Array]) -> jax.Array:
    r = jnp.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2) * (3**0.5 / LENGTH_SCALE)
    return (r + 1.0) * jnp.exp(r * -1.0)


def posterior_mean(at: list[jax.Array], known: list[jax.Array], alpha: jax.Array) -> jax.Array:
    return jnp.sum(matern32(at, known) * alpha, axis=1)


predict = jax.jit(posterior_mean) if form == "jitted" else posterior_mean
rainfall = weights


def draw_map() -> None:
    global rainfall
    rainfall = predict(cells, gauges, weights)


time_steps(draw_map, lambda: rainfall.block_until_ready())
