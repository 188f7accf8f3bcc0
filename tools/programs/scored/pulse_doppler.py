"""A radar's pulse compression and Doppler transform in CuPy. It has nothing to fix: the data stay on the GPU,
the plans are cached, and each kernel covers a whole data cube."""

import cupy as cp
import numpy as np
from steady import chosen_form, time_steps

BEAMS, PULSES, GATES = 32, 256, 4096

chosen_form()
rng = np.random.default_rng(0)
beam = rng.standard_normal((PULSES, 2 * GATES), dtype=np.float32).view(np.complex64)
echoes = cp.empty((BEAMS, PULSES, GATES), dtype=cp.complex64)
for index in range(BEAMS):
    echoes[index].set(beam)
chirp = np.exp(1j * np.pi * np.arange(512) ** 2 / 512)
matched = cp.asarray((np.fft.fft(chirp, GATES).conj() / GATES).astype(np.complex64))
power = cp.empty(echoes.shape, dtype=cp.float32)
magnitude = cp.ElementwiseKernel("complex64 z", "float32 p", "p = z.real() * z.real() + z.imag() * z.imag()", "magnitude")


def process() -> None:
    # The Doppler transform commutes with the matched filter, so one 2-D transform does it and the range spectrum.
    spectrum = cp.fft.fft2(echoes)
    spectrum *= matched
    magnitude(cp.fft.ifft(spectrum, norm="forward"), power)


time_steps(process, cp.cuda.runtime.deviceSynchronize)
