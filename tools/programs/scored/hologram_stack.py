"""A holographic microscope refocuses each frame at many depths in CuPy, and fetches the stack into a NumPy array for its viewer.
`pinned` takes that array from cupyx.empty_pinned."""

import cupy as cp
import cupyx
import numpy as np
from steady import chosen_form, time_steps

SIDE, DEPTHS = 1024, 12
WAVELENGTH, PIXEL, SPACING = 0.532, 2.2, 40.0


def propagators() -> cp.ndarray:
    frequency = np.fft.fftfreq(SIDE, PIXEL).astype(np.float32)
    phase = -np.pi * WAVELENGTH * SPACING * (frequency[:, None] ** 2 + frequency**2)
    one_step = np.exp(1j * phase).astype(np.complex64)
    return cp.asarray(np.cumprod(np.broadcast_to(one_step, (DEPTHS, SIDE, SIDE)), axis=0))


form = chosen_form("pinned")
transfer = propagators()
hologram = cp.asarray(np.random.default_rng(0).random((SIDE, SIDE), dtype=np.float32).astype(np.complex64))
allocate = cupyx.empty_pinned if form == "pinned" else np.empty
stack = allocate((DEPTHS, SIDE, SIDE), dtype=np.float32)


def refocus() -> None:
    fields = cp.fft.ifft2(cp.fft.fft2(hologram) * transfer, norm="forward")
    cp.ascontiguousarray(cp.abs(fields)).get(out=stack)


time_steps(refocus, cp.cuda.Device().synchronize)
