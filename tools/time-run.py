#!/usr/bin/env python3
"""Times `run pageable_memcpy` in turns with a process that only makes a context, the least that a run can take.

Usage: tools/time-run.py BINARY [TURNS]. It needs a GPU and a C compiler, and exits with 1 if the median of the
turns' ratios is over the limit.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

LIMIT = 1.8
CONTEXT_ONLY = """
#include <dlfcn.h>
int main(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *context;
    if (!driver) return 1;
    int (*init)(unsigned) = dlsym(driver, "cuInit");
    int (*retain)(void **, int) = dlsym(driver, "cuDevicePrimaryCtxRetain");
    return init(0) || retain(&context, 0);
}
"""


def seconds(command: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


def build_context_only(folder: Path) -> str:
    program = str(folder / "context_only")
    subprocess.run(["cc", "-x", "c", "-", "-o", program, "-ldl"], input=CONTEXT_ONLY, text=True, check=True)
    return program


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary")
    parser.add_argument("turns", nargs="?", type=int, default=9)
    arguments = parser.parse_args()
    run = [arguments.binary, "run", "pageable_memcpy", "--backend", "gpu"]

    with tempfile.TemporaryDirectory() as folder:
        context_only = [build_context_only(Path(folder))]
        # The first run fills the driver's cache of compiled kernels.
        seconds(run)
        turns = [(seconds(context_only), seconds(run)) for _ in range(arguments.turns)]

    least, ours = (statistics.median(times) for times in zip(*turns, strict=True))
    ratios = sorted(run_time / context_time for context_time, run_time in turns)
    ratio = statistics.median(ratios)
    print(f"context only {least:.3f} s, run {ours:.3f} s: {ratio:.2f}× ({ratios[0]:.2f} to {ratios[-1]:.2f})")
    return int(ratio > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
