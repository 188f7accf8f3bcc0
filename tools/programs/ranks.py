"""Training with real NCCL and planted faults, as several ranks on one GPU. tools/check-ranks.sh starts it.

NCCL refuses two ranks on one GPU unless each claims a host of its own, and then talks over loopback.
Rank 0 prints each arm's mean step.
"""

import argparse
import datetime
import os
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch import nn
from torch.profiler import ProfilerActivity, profile, schedule

RANK, RANKS = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WIDTH = 1024
ROWS = (32768 if DEVICE == "cuda" else 64) // RANKS
MICROBATCHES = 4


@dataclass
class Arm:
    # Whether this rank has host work before a step.
    is_slow: Callable[[int], bool] = lambda step: False
    bucket_mb: int = 4
    rows: int = ROWS
    is_pipeline: bool = False


ARMS = {
    "even": Arm(),
    "slow_rank": Arm(is_slow=lambda step: RANK == 1),
    "moving": Arm(is_slow=lambda step: step % RANKS == RANK),
    "one_bucket": Arm(bucket_mb=1000),
    # The last rank has twice its share, and the others make up for that.
    "uneven": Arm(rows=2 * ROWS if RANK == RANKS - 1 else ROWS - ROWS // (RANKS - 1)),
    "pipeline": Arm(is_pipeline=True),
    "slow_stage": Arm(is_pipeline=True, is_slow=lambda step: RANK == 2),
}


def augment() -> None:
    sum(i * i for i in range(400_000))


def data_parallel(arm: Arm) -> Callable[[], None]:
    layers = nn.Sequential(*[nn.Linear(WIDTH, WIDTH) for _ in range(6)]).to(DEVICE)
    net = nn.parallel.DistributedDataParallel(layers, bucket_cap_mb=arm.bucket_mb)
    optimizer = torch.optim.SGD(net.parameters(), 1e-3)
    rows = torch.randn(arm.rows, WIDTH, device=DEVICE)

    def step() -> None:
        optimizer.zero_grad()
        loss = net(rows).square().mean()
        loss.backward()
        optimizer.step()
        loss.item()

    return step


def pipeline() -> Callable[[], None]:
    """Each rank is a stage of a forward pass, and all then agree on the result."""
    stage = nn.Sequential(*[nn.Linear(WIDTH, WIDTH) for _ in range(12)]).to(DEVICE)
    rows = torch.randn(ROWS // 8, WIDTH, device=DEVICE)

    def step() -> None:
        total = torch.zeros(1, device=DEVICE)
        for _ in range(MICROBATCHES):
            if RANK > 0:
                dist.recv(rows, RANK - 1)
            with torch.no_grad():
                result = stage(rows)
            if RANK + 1 < RANKS:
                dist.send(result, RANK + 1)
            total += result.mean()
        dist.all_reduce(total)
        total.item()

    return step


def train(arm: Arm, step: Callable[[], None], steps: int) -> None:
    for number in range(steps):
        if arm.is_slow(number):
            augment()
        step()


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("arms", nargs="+", choices=ARMS)
    parser.add_argument("--steps", type=int, default=24)
    parser.add_argument("--traces", help="also profile each arm, into a folder of its name in this one")
    args = parser.parse_args()

    os.environ.update(NCCL_HOSTID=f"rank{RANK}", NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1", NCCL_MAX_NCHANNELS="2")
    # The timeout is what ends a rank whose peer has failed.
    dist.init_process_group("nccl" if DEVICE == "cuda" else "gloo", timeout=datetime.timedelta(seconds=20))
    steps = {name: pipeline() if ARMS[name].is_pipeline else data_parallel(ARMS[name]) for name in args.arms}
    for name, step in steps.items():
        train(ARMS[name], step, 4)
        start = time.perf_counter()
        train(ARMS[name], step, args.steps)
        if RANK == 0:
            print(f"{name}: {1e3 * (time.perf_counter() - start) / args.steps:.2f} ms a step", flush=True)

    for name, step in steps.items() if args.traces else ():
        os.makedirs(f"{args.traces}/{name}", exist_ok=True)
        activities = [ProfilerActivity.CPU, ProfilerActivity.CUDA]
        with profile(activities=activities, schedule=schedule(wait=0, warmup=1, active=1)) as profiler:
            train(ARMS[name], step, 2)
            profiler.step()
            train(ARMS[name], step, 8)
        profiler.export_chrome_trace(f"{args.traces}/{name}/rank{RANK}.json.gz")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
