"""Monitors the bearings of 20 machines in turn, each with a record length of its own, and CuPy's cache holds only 16 FFT plans,
so no plan survives until its next use. `roomy` enlarges the cache."""

import itertools

import cupy as cp
import numpy as np
from steady import chosen_form, time_steps

SENSORS = 512
LENGTHS = [2000, 2048, 2160, 2187, 2304, 2400, 2500, 2560, 2592, 2700, 2880, 3000, 3072, 3125, 3200, 3456, 3600, 3840, 4000, 4096]


def resonance_band(length: int) -> cp.ndarray:
    frequency = np.fft.fftfreq(length)
    return cp.asarray((2 * ((frequency > 0.1) & (frequency < 0.3))).astype(np.complex64))


def envelope(records: cp.ndarray, band: cp.ndarray) -> cp.ndarray:
    return cp.abs(cp.fft.ifft(cp.fft.fft(records) * band, norm="forward"))


form = chosen_form("roomy")
if form == "roomy":
    cp.fft.config.get_plan_cache().set_size(64)
shaking = np.random.default_rng(0).standard_normal((SENSORS, max(LENGTHS)), dtype=np.float32).astype(np.complex64)
machines = [(cp.asarray(np.ascontiguousarray(shaking[:, :length])), resonance_band(length)) for length in LENGTHS]
envelopes = [envelope(*machine) for machine in machines]
turns = itertools.cycle(range(len(machines)))


def monitor() -> None:
    turn = next(turns)
    envelopes[turn] = envelope(*machines[turn])


time_steps(monitor, cp.cuda.Device().synchronize)
