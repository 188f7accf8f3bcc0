"""An MLP-Mixer embeds large batches that are on the GPU, under jax.jit and in bf16. There is nothing to fix."""

import jax
import jax.numpy as jnp
from steady import chosen_form, time_steps

chosen_form()
BATCH, PATCHES, WIDTH, LAYERS = 128, 256, 1024, 6
Layer = tuple[jax.Array, jax.Array, jax.Array, jax.Array]


def mix(x: jax.Array, layer: Layer) -> tuple[jax.Array, None]:
    patch_in, patch_out, channel_in, channel_out = layer
    across = jax.nn.standardize(x).swapaxes(1, 2)
    x = x + (jax.nn.gelu(across @ patch_in) @ patch_out).swapaxes(1, 2)
    return x + jax.nn.gelu(jax.nn.standardize(x) @ channel_in) @ channel_out, None


def embed(layers: Layer, patches: jax.Array) -> jax.Array:
    return jax.lax.scan(mix, patches, layers)[0].mean(1)


def initial(key: jax.Array) -> tuple[list[jax.Array], jax.Array]:
    shapes = [(PATCHES, 512), (512, PATCHES), (WIDTH, 4 * WIDTH), (4 * WIDTH, WIDTH)]
    weights = [0.02 * jax.random.normal(key, (LAYERS, *shape), jnp.bfloat16) for shape in shapes]
    return weights, jax.random.normal(key, (BATCH, PATCHES, WIDTH), jnp.bfloat16)


weights, patches = jax.jit(initial)(jax.random.key(0))
compiled = jax.jit(embed)
embeddings: list[jax.Array] = []
time_steps(lambda: embeddings.append(compiled(weights, patches)), lambda: embeddings[-1].block_until_ready())
