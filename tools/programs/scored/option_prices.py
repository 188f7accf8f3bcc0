"""CuPy reprices a book of options by Black and Scholes, with a kernel for each operator. `fused` uses cupy.fuse."""

import cupy
from cupyx.scipy.special import erf
from steady import chosen_form, time_steps

form = chosen_form("fused")
OPTIONS = 16_000_000
RATE = 0.03


def uniform(low: float, high: float) -> cupy.ndarray:
    return low + (high - low) * cupy.random.rand(OPTIONS, dtype=cupy.float32)


def normal_cdf(x: cupy.ndarray) -> cupy.ndarray:
    return 0.5 * (1 + erf(x * 0.70710678))


def call_price(spot: cupy.ndarray, strike: cupy.ndarray, years: cupy.ndarray, sigma: cupy.ndarray) -> cupy.ndarray:
    spread = sigma * cupy.sqrt(years)
    d1 = (cupy.log(spot / strike) + (RATE + 0.5 * sigma * sigma) * years) / spread
    return spot * normal_cdf(d1) - strike * cupy.exp(-RATE * years) * normal_cdf(d1 - spread)


book = uniform(50, 150), uniform(50, 150), uniform(0.1, 2), uniform(0.1, 0.5)
price = cupy.fuse(call_price) if form == "fused" else call_price
time_steps(lambda: price(*book), cupy.cuda.Device().synchronize)
