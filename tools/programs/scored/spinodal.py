"""A Cahn-Hilliard solver in CuPy empties the memory pool after every update, so each array comes from cudaMalloc.
`pooled` leaves the pool alone."""

import cupy as cp
import numpy as np
from steady import chosen_form, time_steps

SIDE = 4096
SOURCE = """
__device__ float laplacian(const float* f, int i, int side) {
    int x = i & (side - 1), row = i - x, last = side * side - 1;
    return f[row + ((x + 1) & (side - 1))] + f[row + ((x - 1) & (side - 1))]
         + f[(i + side) & last] + f[(i - side) & last] - 4 * f[i];
}
extern "C" __global__ void potential(const float* c, float* mu, int side) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    mu[i] = c[i] * (c[i] * c[i] - 1) - 0.5f * laplacian(c, i, side);
}
extern "C" __global__ void diffuse(const float* c, const float* mu, float* next, int side) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    next[i] = c[i] + 0.01f * laplacian(mu, i, side);
}
"""
GRID, BLOCK = (SIDE * SIDE // 256,), (256,)
noise = 0.1 * (np.random.default_rng(0).random((SIDE, SIDE), dtype=np.float32) - 0.5)

form = chosen_form("pooled")
module = cp.RawModule(code=SOURCE)
potential, diffuse = module.get_function("potential"), module.get_function("diffuse")
mixture = cp.asarray(noise)


def updated(c: cp.ndarray) -> cp.ndarray:
    mu, after = cp.empty_like(c), cp.empty_like(c)
    potential(GRID, BLOCK, (c, mu, np.int32(SIDE)))
    diffuse(GRID, BLOCK, (c, mu, after, np.int32(SIDE)))
    return after


def tidy_up() -> None:
    if form == "plain":
        cp.get_default_memory_pool().free_all_blocks()


def advance() -> None:
    global mixture
    mixture = updated(mixture)
    tidy_up()


time_steps(advance, cp.cuda.Device().synchronize)
