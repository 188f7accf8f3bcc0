"""What the Python programs share: the form that was asked for, and the timed loop."""

import os
import statistics
import sys
import time
from collections.abc import Callable

ROUNDS = 5
ROUND_SECONDS = 0.12


def chosen_form(*fixed: str) -> str:
    """If GATE names a FIFO, this first waits for its end, so that many programs can import at once and then run in turn."""
    forms = ["plain", *fixed]
    if len(sys.argv) != 2 or sys.argv[1] not in forms:
        sys.exit(f"usage: {sys.argv[0]} {'|'.join(forms)}")
    if gate := os.environ.get("GATE"):
        with open(gate) as fifo:
            fifo.read()
    return sys.argv[1]


def time_steps(step: Callable[[], object], wait: Callable[[], object]) -> None:
    """Prints a step's time in the median, the fastest and the slowest round."""

    def seconds_a_step(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            step()
        wait()
        return (time.perf_counter() - start) / steps

    seconds_a_step(3)
    steps = max(5, round(ROUND_SECONDS / seconds_a_step(10)))
    times = [seconds_a_step(steps) * 1e6 for _ in range(ROUNDS)]
    print(f"step_us {statistics.median(times):.2f} {min(times):.2f} {max(times):.2f}")
