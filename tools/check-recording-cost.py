#!/usr/bin/env python3
"""What `concbench record` costs a program, beside what PyTorch's profiler does.

    tools/check-recording-cost.py BINARY PROGRAMS_PY OUT_DIR   # on a GPU, with PyTorch; exits 1 if a target is missed

PROGRAMS_PY is as for check-recorder.py, with its builders in `PROGRAMS` and its clock in `timed`.

A host's speed and a GPU's clock drift by more than the two tools differ, and one process is faster than the next.
So there are several processes of each kind, all alive together, which take turns at a few rounds each.
"""

import json
import os
import runpy
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

MOST_COST = {"busy_enough": 1.03, "small_models": 1.5}
# Processes of one kind differ by this much.
TIE = 1.005
KINDS = ["plain", "recorded", "profiled"]
PROCESSES_OF_A_KIND = 5
TURNS = 4
# The first round of a turn is not timed: the other processes have left the caches cold.
TIMED_ROUNDS = 2


@dataclass
class Runner:
    kind: str
    process: subprocess.Popen[bytes]
    # The program's end of these is its standard input, and a file descriptor of its own.
    replies: int
    milliseconds: dict[str, list[float]] = field(default_factory=dict)


def serve(programs_py: str, kind: str, replies: int) -> None:
    """In a runner: times the rounds of each program that is named on standard input."""
    import torch

    programs = runpy.run_path(programs_py)
    written = {name: programs["PROGRAMS"][name]()["written"] for name in MOST_COST}
    profiler = torch.profiler.profile()
    if kind == "profiled":
        profiler.start()
    os.write(replies, b"[]")

    for name in sys.stdin:
        rounds = [programs["timed"](written[name.strip()]) for _ in range(1 + TIMED_ROUNDS)]
        # The GPU has no room for every process's activations.
        torch.cuda.empty_cache()
        os.write(replies, json.dumps(rounds[1:]).encode())
    # Stopping the profiler would take longer than all the rounds.
    os._exit(0)


def start(kind: str, binary: str, programs_py: str, log: Path) -> Runner:
    ours, theirs = os.pipe()
    command = [sys.executable, __file__, "serve", programs_py, kind, str(theirs)]
    if kind == "recorded":
        command = [binary, "record", "--", *command]
    with log.open("w") as file:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=file, stderr=file, pass_fds=[theirs])
    os.close(theirs)
    return Runner(kind, process, ours)


def receive(runner: Runner) -> list[float]:
    reply = os.read(runner.replies, 4096)
    if not reply:
        sys.exit(f"a {runner.kind} process ended early; see its log")
    rounds: list[float] = json.loads(reply)
    return rounds


def take_turns(runners: list[Runner], name: str) -> None:
    for turn in range(TURNS):
        for runner in runners if turn % 2 == 0 else reversed(runners):
            assert runner.process.stdin is not None
            runner.process.stdin.write(f"{name}\n".encode())
            runner.process.stdin.flush()
            runner.milliseconds.setdefault(name, []).extend(receive(runner))


def judge(runners: list[Runner], name: str) -> bool:
    typical = {}
    print(name)
    for kind in KINDS:
        medians = [statistics.median(runner.milliseconds[name]) for runner in runners if runner.kind == kind]
        typical[kind] = statistics.median(medians)
        each = ", ".join(f"{median:.3f}" for median in medians)
        print(f"  {kind:10}{typical[kind] / typical['plain']:.4f}x; its processes' rounds took {each} ms")
    holds = typical["recorded"] <= MOST_COST[name] * typical["plain"]
    holds = holds and typical["recorded"] <= TIE * typical["profiled"]
    print("  ok" if holds else "  MISS")
    return holds


def check(binary: str, programs_py: str, out: Path) -> bool:
    out.mkdir(parents=True, exist_ok=True)
    runners = []
    for index in range(PROCESSES_OF_A_KIND):
        for kind in KINDS:
            runners.append(start(kind, binary, programs_py, out / f"{kind}-{index}.txt"))
    for runner in runners:
        receive(runner)
    for name in MOST_COST:
        take_turns(runners, name)

    for runner in runners:
        assert runner.process.stdin is not None
        runner.process.stdin.close()
    for runner in runners:
        runner.process.wait()
    rounds = [{"kind": runner.kind, **runner.milliseconds} for runner in runners]
    (out / "rounds.json").write_text(json.dumps(rounds))
    results = [judge(runners, name) for name in MOST_COST]
    return all(results)


def main() -> None:
    match sys.argv[1:]:
        case ["serve", programs_py, kind, replies]:
            serve(programs_py, kind, int(replies))
        case [binary, programs_py, out]:
            sys.exit(0 if check(binary, programs_py, Path(out)) else 1)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
