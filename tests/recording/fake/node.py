"""One of two nodes of a job on the fake driver: `node.py FOLDER`. As torchrun would, it starts two ranks.

Rank 3 has host work in each step. The ranks meet in files in FOLDER, where they agree on each all-reduce's end.
"""

import ctypes
import os
import subprocess
import sys
import time
from pathlib import Path

RANKS, STEPS = 4, 30
folder = Path(sys.argv[1])


def augment():
    until = time.perf_counter() + 0.03
    while time.perf_counter() < until:
        pass


def train(rank):
    from fake_cuda import cuda

    cuda.cuInit(0)
    (folder / f"ready{rank}").touch()
    while len(list(folder.glob("ready*"))) < RANKS:
        time.sleep(0.01)
    end = max(file.stat().st_mtime_ns for file in folder.glob("ready*")) + 300_000_000
    for step in range(STEPS):
        # The slow rank's work and its kernel, with a transfer of 8 to 12 ms.
        end += 30_000_000 + 20_000_000 + 8_000_000 + step * step % 41 * 100_000
        if rank == 3:
            augment()
        cuda.cudaLaunchKernel(0, 20_000)
        cuda.fake_all_reduce(0, ctypes.c_uint64(end))
        cuda.cudaStreamSynchronize(0)


if "RANK" in os.environ:
    train(int(os.environ["RANK"]))
else:
    first = 2 * int(os.environ["SLURM_NODEID"])
    settings = [{"RANK": str(rank), "WORLD_SIZE": str(RANKS), "FAKE_GPU": str(rank)} for rank in (first, first + 1)]
    ranks = [subprocess.Popen([sys.executable, *sys.argv], env=os.environ | own) for own in settings]
    sys.exit(max(rank.wait() for rank in ranks))
