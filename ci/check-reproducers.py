#!/usr/bin/env python3
"""Compiles the reproducer of every single-process forum case, with the nvcc on PATH.

On a GPU it also runs each in turns with concbench, and exits with 1 unless every one gives
concbench's verdict and its span within 5%.

Usage: ci/check-reproducers.py BINARY OUT_DIR [EXPERIMENT...]
"""

import csv
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median, mode

FORUM = [
    "pageable_memcpy",
    "multi_dataset_pipeline",
    "launch_gaps",
    "shared_work_queue",
    "many_small_jobs",
]
CATALOGUE = Path(__file__).resolve().parent.parent / "experiments"
# Where the host or the bus sets the pace, a span differs from one process to the next.
ROUNDS = 15

Row = dict[str, str]


@dataclass
class Case:
    file: Path
    first: Row
    # For each round: concbench's verdict and span, then the program's.
    rounds: list[tuple[str, float, str, float]] = field(default_factory=list)

    @property
    def program(self) -> Path:
        parts = [self.file.stem, self.first["variant"], *self.first["params"].split()]
        return self.file.with_name("-".join(parts))

    @property
    def settings(self) -> list[str]:
        return [f"--set={param}" for param in self.first["params"].split()]

    @property
    def is_unsteady(self) -> bool:
        launching = float(self.first["launch_us"] or 0) * int(self.first["kernels"])
        is_host_paced = launching > 0.8 * float(self.first["span_us"])
        return is_host_paced or self.first["cause"] == "copy_engine"


def output(*command: str | Path) -> str:
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=300, check=False
    )
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def measure(binary: str, file: Path, *settings: str) -> list[Row]:
    text = output(binary, "run", file, "--format=csv", *settings)
    return list(csv.DictReader(text.splitlines()))


def single_process(binary: str, experiment: Path) -> str:
    """The experiment's text, without the variants that need several processes or MPS."""

    def is_kept(variant: str) -> bool:
        name = re.findall(r'^name = "(.*)"', variant, re.MULTILINE)[0]
        command = [binary, "repro", str(experiment), "--variant", name]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return not (done.returncode and re.search("several processes|MPS", done.stderr))

    head, *variants = experiment.read_text().split("[[variants]]")
    return "[[variants]]".join([head, *filter(is_kept, variants)])


def build(binary: str, case: Case) -> None:
    source = Path(f"{case.program}.cu")
    variant = f"--variant={case.first['variant']}"
    source.write_text(output(binary, "repro", case.file, variant, *case.settings))
    on_gpu = case.first["origin"] == "measured"
    target = ["-arch=native"] if on_gpu else ["-arch=sm_90", "-c"]
    flags = ["-std=c++17", "-O2", "-Werror", "all-warnings", *target]
    output("nvcc", *flags, "-o", case.program, source)


def take_turns(binary: str, cases: list[Case]) -> None:
    """One round: concbench at each sweep point, and then that point's programs."""
    points: dict[tuple[Path, *tuple[str, ...]], list[Case]] = {}
    for case in cases:
        points.setdefault((case.file, *case.settings), []).append(case)
    for point, members in points.items():
        rows = {row["variant"]: row for row in measure(binary, *point)}
        for case in members:
            row = rows[case.first["variant"]]
            own = dict(pair.split("=") for pair in output(case.program).split())
            spans = float(row["span_us"]), float(own["span_us"])
            case.rounds.append((row["verdict"], spans[0], own["verdict"], spans[1]))


def agrees(case: Case) -> bool:
    verdicts, spans, own_verdicts, own_spans = zip(*case.rounds)
    verdict, own_verdict = mode(verdicts), mode(own_verdicts)
    span, own_span = median(spans), median(own_spans)
    off = own_span / span - 1
    # Where concbench's own trials disagree, there is no verdict to give.
    ok = verdict in (own_verdict, "inconclusive") and abs(off) <= 0.05
    print(
        f"{'ok' if ok else 'MISS':4} {case.program.name:46} {verdict:12} {span:8.1f} us"
        f"  program: {own_verdict:10} {own_span:8.1f} us {off:+6.1%}"
    )
    return bool(ok)


def main() -> None:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    binary, out = sys.argv[1], Path(sys.argv[2]).resolve()
    out.mkdir(parents=True, exist_ok=True)
    cases = []
    for name in sys.argv[3:] or FORUM:
        file = out / f"{name}.toml"
        file.write_text(single_process(binary, CATALOGUE / file.name))
        cases += [Case(file, row) for row in measure(binary, file)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda case: build(binary, case), cases))
    print(f"{len(cases)} reproducers compile", flush=True)
    if cases[0].first["origin"] != "measured":
        return

    for turn in range(ROUNDS):
        take_turns(binary, [case for case in cases if turn == 0 or case.is_unsteady])
        rounds = {case.program.name: case.rounds for case in cases}
        (out / "rounds.json").write_text(json.dumps(rounds))
    if missed := sum(not agrees(case) for case in cases):
        sys.exit(f"{missed} reproducers differ from concbench")


if __name__ == "__main__":
    main()
