#!/usr/bin/env python3
"""Holds `concbench record` against the truth: its gains and its counts.

    tools/check-recorder.py measure BINARY PROGRAMS_PY OUT_DIR   # on a GPU, with PyTorch
    tools/check-recorder.py judge BINARY OUT_DIR                 # anywhere; exits 1 if a target is missed

PROGRAMS_PY has PyTorch programs, each with the arm `written` and an arm for each fix. It takes
`[NAME] [--arm ARM] [--rounds N] [--traces DIR]`, puts each round in the NVTX range `round`, and prints
`NAME ARM MEDIAN_MS ...`. With --traces it saves a round under PyTorch's profiler.
"""

import gzip
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

# A host's speed drifts, so the programs that it paces are timed last and recorded first.
PROGRAMS = [
    "slow_loader",
    "small_models",
    "loss_item",
    "pageable_batches",
    "large_products",
    "narrow_scans",
    "pinned_batches",
    "busy_enough",
]
ROUNDS = "11"
TOLERANCE = 0.2
FIX_OF_ARM = {"no_host_work": "host_work"}
# Importing takes seconds, so all the processes do that together. Then each waits for its turn on the GPU.
GATED = (
    "import runpy, sys, torch, torchvision; print('ready', file=sys.stderr, flush=True); input();"
    "del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
)
# Whether glibc gives a large array back to the kernel depends on what the process allocated before. A loader that
# faults its pages in again for each batch is a slower program, so every process keeps them.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(1 << 30)}


def start(command: list[str]) -> subprocess.Popen[str]:
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, text=True, env=os.environ | KEEP_MEMORY)


def measure(binary: str, programs: str, out: Path) -> None:
    (out / "profiler").mkdir(parents=True, exist_ok=True)
    python = [sys.executable, "-c", GATED, programs, "--rounds", ROUNDS]
    runs = {"truth": start([*python, *reversed(PROGRAMS)])}
    for name in PROGRAMS:
        record = [binary, "record", "--trace", str(out / f"{name}.trace"), "--"]
        runs[name] = start([*record, *python, name, "--arm", "written"])
    runs["profiler"] = start([*python, "--arm", "written", "--rounds", "1", "--traces", str(out / "profiler")])
    for process in runs.values():
        assert process.stderr is not None
        while process.stderr.readline() not in ("ready\n", ""):
            pass
    for name, process in runs.items():
        printed, told = process.communicate("\n")
        (out / f"{name}.txt").write_text(told + printed)
        print(name, "exited with", process.returncode, flush=True)


def milliseconds(path: Path) -> dict[tuple[str, str], float]:
    lines = [line.split() for line in path.read_text().splitlines()]
    return {(words[0], words[1]): float(words[2]) for words in lines if len(words) > 2 and words[0] in PROGRAMS}


def analyze(binary: str, trace: Path, *options: str) -> Any:
    command = [binary, "analyze", str(trace), "--format", "json", *options]
    return json.loads(subprocess.run(command, check=True, capture_output=True, text=True).stdout)[0]


def report(holds: bool, text: str) -> bool:
    print("  ok  " if holds else "  MISS", text)
    return holds


def judge_program(binary: str, out: Path, name: str) -> list[bool]:
    truth = milliseconds(out / "truth.txt")
    written = truth[name, "written"]
    trace = out / f"{name}.trace"
    print(name)

    recorded = milliseconds(out / f"{name}.txt")[name, "written"]
    print(f"       a round took {written:.2f} ms, and {recorded:.2f} ms in the recorded process")

    with gzip.open(out / "profiler" / f"{name}.json.gz") as file:
        kinds = [event.get("cat") for event in json.load(file)["traceEvents"]]
    one_round = analyze(binary, trace, "--range", "round", "--occurrence", "3")
    counts = (one_round["kernels"], one_round["copies"])
    expected = (kinds.count("kernel"), kinds.count("gpu_memcpy"))
    results = [report(counts == expected, f"kernels and copies {counts}, and the profiler's {expected}")]

    for window, row in [("steady part", analyze(binary, trace)), ("one round", one_round)]:
        gains = {fix["name"]: fix["gain"] for fix in row.get("fixes", [])}
        for (program, arm), time in truth.items():
            if program == name and arm != "written":
                fix = FIX_OF_ARM.get(arm, arm)
                gain = gains.get(fix, 1.0)
                error = gain / (written / time) - 1
                text = f"{fix}, {window}: {gain:.2f} against {written / time:.2f} ({error:+.0%})"
                results.append(report(abs(error) <= TOLERANCE, text))
    return results


def main() -> None:
    match sys.argv[1:]:
        case ["measure", binary, programs, out]:
            measure(binary, programs, Path(out))
        case ["judge", binary, out]:
            results = []
            for name in PROGRAMS:
                if Path(out, f"{name}.txt").exists():
                    results += judge_program(binary, Path(out), name)
                else:
                    results.append(report(False, f"{name} was not recorded"))
            sys.exit(0 if all(results) else 1)
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
