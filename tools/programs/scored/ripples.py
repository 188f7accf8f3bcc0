"""A Numba kernel for the wave equation is given NumPy arrays, so each step copies them up and down. `resident` keeps them on the GPU."""

import numpy
from numba import cuda
from numpy.typing import NDArray
from steady import chosen_form, time_steps

form = chosen_form("resident")
# Numba's CUDA target still looks for this name, which NumPy 2.5 has dropped.
vars(numpy).setdefault("row_stack", numpy.vstack)
SIDE = 2048


def leapfrog(now: NDArray[numpy.float32], before: NDArray[numpy.float32]) -> None:
    x, y = cuda.grid(2)
    if 0 < x < SIDE - 1 and 0 < y < SIDE - 1:
        curvature = now[y - 1, x] + now[y + 1, x] + now[y, x - 1] + now[y, x + 1] - 4 * now[y, x]
        before[y, x] = 2 * now[y, x] - before[y, x] + 0.2 * curvature


kernel = cuda.jit(leapfrog)
drop = numpy.zeros((SIDE, SIDE), numpy.float32)
drop[1000:1048, 1000:1048] = 1
fields = [drop.copy(), drop.copy()]
if form == "resident":
    fields = [cuda.to_device(field) for field in fields]


def advance() -> None:
    kernel[(SIDE // 32, SIDE // 8), (32, 8)](fields[0], fields[1])
    fields.reverse()


time_steps(advance, cuda.synchronize)
