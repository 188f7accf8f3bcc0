#!/usr/bin/env python3
"""Times `concbench analyze` on a gzipped PyTorch trace, and on one ten times as large.

Usage: tools/time-analyze.py BINARY TRACE.json.gz. It needs GNU time, and exits with 1 if a
budget is missed.
"""

import gzip
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def cost(command: list[str]) -> tuple[float, float]:
    """The least of seven times in seconds, and the peak memory in MB."""
    times, megabytes = [], 0.0
    for _ in range(7):
        start = time.perf_counter()
        done = subprocess.run(
            ["time", "-f", "%M", *command], capture_output=True, check=True
        )
        times.append(time.perf_counter() - start)
        megabytes = int(done.stderr.split()[-1]) * 1024 / 1e6
    return min(times), megabytes


def enlarge(source: Path, target: Path) -> None:
    """Writes the events ten times over, each copy later and with correlations of its own."""
    text = gzip.decompress(source.read_bytes())
    start = text.index(b"[", text.index(b'"traceEvents"')) + 1
    events = text[start : text.rindex(b"]")]
    steps = {b"ts": 100_000_000, b"correlation": 10_000_000}

    def shifted(copy: int) -> bytes:
        return re.sub(
            rb'"(ts|correlation)": *(\d+)',
            lambda m: b'"%s": %d' % (m[1], int(m[2]) + copy * steps[m[1]]),
            events,
        )

    with gzip.open(target, "wb", compresslevel=6) as out:
        out.write(text[:start] + b",".join(map(shifted, range(10))) + b"]}")


def main() -> None:
    binary, trace = sys.argv[1:]
    unzip, _ = cost(["gzip", "-t", trace])
    once, memory = cost([binary, "analyze", trace])
    with tempfile.TemporaryDirectory() as folder:
        large = Path(folder, "large.json.gz")
        enlarge(Path(trace), large)
        tenfold, more_memory = cost([binary, "analyze", str(large)])
    print(f"gzip -t: {unzip:.3f} s")
    print(f"analyze: {once:.3f} s, {once / unzip:.1f} times that, {memory:.0f} MB")
    print(
        f"tenfold: {tenfold:.3f} s, {tenfold / once:.1f} times that, {more_memory:.0f} MB"
    )
    sys.exit(int(once > 5 * unzip or memory > 80 or tenfold > 12 * once))


if __name__ == "__main__":
    main()
