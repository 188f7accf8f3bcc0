#!/usr/bin/env python3
"""Times `concbench analyze` on made-up recordings, and holds it to its budgets.

Usage: tools/time-graph.py BINARY. It needs GNU time, and exits with 1 if a million kernels take over
6 times as long as `gzip -t` or over 512 MB, or if four times the operations, streams, threads or processes
take over 6 times as long.
"""

import gzip
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path


class Recording:
    """Times are in microseconds. `now` is that of the thread that is making calls."""

    def __init__(self) -> None:
        self.lines = ["concbench-trace 1"]
        self.names: dict[str, int] = {}
        self.busy_until: dict[int, int] = {}
        self.correlation = self.now = self.thread = 0

    def begin_process(self, process: int) -> None:
        self.names, self.busy_until, self.now, self.thread = {}, {}, process, process
        self.lines += [f"process {process}", "cupti 130001", "stream 7 legacy 0"]
        self.lines.append("device 0 1000 0 9 0 132 2048 32 65536 233472 232448 H200")

    def end_process(self) -> None:
        end = max(self.now, *self.busy_until.values()) + 1000
        self.lines.append(f"end {ns(end)} exit")

    def name(self, text: str) -> int:
        if text not in self.names:
            self.names[text] = len(self.names) + 1
            self.lines.append(f"name {self.names[text]} {text}")
        return self.names[text]

    def call(self, function: str, end: int, line: int) -> None:
        self.correlation += 1
        names = f"{self.name(function)} {self.name(f't.py:{line} in step')}"
        times = f"{ns(self.now)} {ns(end)}"
        self.lines.append(f"call {times} {self.thread} {self.correlation} {names} 0")
        self.now = end

    def occupy(self, stream: int, ready: int, length: int) -> str:
        start = max(ready, self.busy_until.get(stream, 0) + 1)
        self.busy_until[stream] = start + length
        return f"{ns(start)} {ns(start + length)} 0 {stream}"

    def launch(
        self, kernel: str, length: int, blocks: int = 1056, stream: int = 7
    ) -> None:
        self.now += 11
        self.call("cudaLaunchKernel", self.now + 4, 10)
        work = self.occupy(stream, self.now + 2, length)
        grid = f"{self.name(kernel)} {blocks} 1 1 256 1 1 32 0"
        self.lines.append(f"kernel {work} {self.correlation} {grid}")

    def copy(self, length: int, size: int, direction: str, line: int) -> None:
        work = self.occupy(7, self.now + 5, length)
        self.call("cudaMemcpyAsync", self.busy_until[7] + 3, line)
        self.lines.append(f"copy {work} {self.correlation} {size} {direction} 1")

    def item(self) -> None:
        self.copy(2, 4, "d2h", 20)
        self.call("cudaStreamSynchronize", self.now + 4, 20)
        self.lines.append(f"link {self.correlation} 0 7 -")

    def work(self, length: int) -> None:
        place = self.name("t.py:5 in load_batch")
        times = f"{ns(self.now + 50)} {ns(self.now + length - 50)}"
        self.lines.append(f"seen {times} {self.thread} {place}")
        self.now += length


def ns(microseconds: int) -> int:
    return 10**9 + 1000 * microseconds


def step_with_every_fix(run: Recording) -> None:
    run.work(1500)
    run.copy(800, 4 << 20, "h2d", 6)
    for index in range(100):
        run.launch(f"k{index}", 10 if index < 90 else 100)
    run.item()
    run.call("cudaFree", run.now + 400, 30)


def kernels(run: Recording, count: int) -> None:
    for _ in range(count // 100):
        step_with_every_fix(run)


def streams(run: Recording, count: int) -> None:
    run.lines += [f"stream {10 + index} non_blocking 0" for index in range(count)]
    for index in range(10 * count):
        run.launch("k", 15 * count, blocks=1, stream=10 + index % count)


def threads(run: Recording, count: int) -> None:
    for step in range(count):
        run.thread = 100 + step
        step_with_every_fix(run)


def processes(run: Recording, count: int) -> None:
    for process in range(count):
        if process > 0:
            run.end_process()
            run.begin_process(100 + process)
        kernels(run, 500)


def write(path: Path, program: Callable[[Recording, int], None], count: int) -> None:
    run = Recording()
    run.begin_process(100)
    program(run, count)
    run.end_process()
    text = "\n".join([*run.lines, "launch_cost 3900 4000", "done", ""])
    path.write_bytes(gzip.compress(text.encode(), compresslevel=6))


def cost(*command: str | Path) -> tuple[float, float]:
    """The least of five times in seconds, and the peak memory in MB."""
    times, megabytes = [], 0.0
    for _ in range(5):
        start = time.perf_counter()
        done = subprocess.run(
            ["time", "-f", "%M", *command], capture_output=True, check=True
        )
        times.append(time.perf_counter() - start)
        megabytes = int(done.stderr.split()[-1]) * 1024 / 1e6
    return min(times), megabytes


def main() -> None:
    (binary,) = sys.argv[1:]
    is_missed = False
    sizes = [(kernels, 250_000), (streams, 2000), (threads, 1000), (processes, 200)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "made-up.trace.gz")
        for program, count in sizes:
            costs = []
            for size in (count, 4 * count):
                write(path, program, size)
                seconds, megabytes = cost(binary, "analyze", path)
                print(f"{size} {program.__name__}: {seconds:.2f} s, {megabytes:.0f} MB")
                costs.append(seconds)
            is_missed |= costs[1] > 6 * costs[0]
            if program is kernels:
                unzip, _ = cost("gzip", "-t", path)
                print(f"that is {seconds / unzip:.1f} times gzip -t's {unzip:.2f} s")
                is_missed |= seconds > 6 * unzip or megabytes > 512
    sys.exit(int(is_missed))


if __name__ == "__main__":
    main()
