#!/usr/bin/env python3
"""Holds `concbench compare` against plain runs, and counts the false alarms of its gate.

    tools/check-compare.py measure BINARY OUT_DIR   # on a GPU, with nvcc and PyTorch
    tools/check-compare.py judge BINARY OUT_DIR     # anywhere; exits 1 if a target is missed

Each program runs as written and with a change, in plain processes and in recorded ones.
"""

import itertools
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

PROGRAMS = Path(__file__).resolve().parent / "programs"
TRAINING = PROGRAMS / "training.py"
MOST_ERROR = 0.05
GATE = ["--check", "--tolerance", "5%", "--no-new-syncs"]


class Program(NamedTuple):
    name: str
    before: str
    after: str
    libraries: tuple[str, ...] = ()
    # For each form, of each kind of process.
    runs: int = 3


TRANSFORMER = Program("training", "attention", "sdpa", runs=1)
NATIVE = [
    Program("pin_each", "plain", "reuse"),
    Program("tiny_copies", "plain", "packed"),
    Program("thrust_tmp", "plain", "cached"),
    Program("cg", "plain", "device", ("-lcublas", "-lcusparse")),
]
# Five recordings make ten pairs.
UNCHANGED = 5


class Run(NamedTuple):
    stem: Path
    process: subprocess.Popen[str]


def start(binary: str | None, command: list[str], stem: Path) -> Run:
    """With a binary, it is recorded."""
    if binary:
        command = [binary, "record", "--trace", f"{stem}.trace.gz", "--", *command]
    pipe = subprocess.PIPE
    return Run(stem, subprocess.Popen(command, stdin=pipe, stdout=subprocess.DEVNULL, stderr=pipe, text=True))


def start_all(binary: str, program: Program, command: list[str], out: Path) -> list[Run]:
    runs = []
    for run, form in itertools.product(range(program.runs), [program.before, program.after]):
        runs.append(start(None, [*command, form], out / f"{program.name}.{form}.plain{run}"))
        runs.append(start(binary, [*command, form], out / f"{program.name}.{form}.recorded{run}"))
    return runs


def read_until(run: Run, word: str) -> None:
    assert run.process.stderr is not None
    with open(f"{run.stem}.log", "a") as log:
        for line in run.process.stderr:
            log.write(line)
            if line.startswith(word):
                return


def take_turns(runs: list[Run]) -> None:
    """No process runs while another starts or ends."""
    for run in runs:
        read_until(run, "ready")
    for run in runs:
        if run.process.poll() is None:
            print(file=run.process.stdin, flush=True)
            read_until(run, "step_ms")


def finish(runs: list[Run]) -> None:
    for run in runs:
        assert run.process.stdin is not None
        run.process.stdin.close()
    for run in runs:
        read_until(run, "\0")
        print(run.stem.name, "exited with", run.process.wait(), flush=True)


def measure(binary: str, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as built:
        builds = []
        for program in NATIVE:
            source, target = PROGRAMS / "native" / f"{program.name}.cu", f"{built}/{program.name}"
            options = ["-O2", "-g", "-arch=native", *program.libraries]
            builds.append(subprocess.Popen(["nvcc", str(source), "-o", target, *options]))
        python = [sys.executable, str(TRAINING)]
        runs = start_all(binary, TRANSFORMER, python, out)
        for run, form in [*enumerate(["loader"] * UNCHANGED), (0, "item")]:
            runs.append(start(binary, [*python, form], out / f"training.{form}.recorded{run}"))
        are_built = [build.wait() == 0 for build in builds]
        take_turns(runs)
        for program in itertools.compress(NATIVE, are_built):
            following = start_all(binary, program, [f"{built}/{program.name}"], out)
            finish(runs)
            runs = following
            take_turns(runs)
        finish(runs)


def plain_ms(out: Path, name: str, form: str) -> list[float]:
    lines = [line for log in out.glob(f"{name}.{form}.plain*.log") for line in log.read_text().splitlines()]
    return [float(line.split()[1]) for line in lines if line.startswith("step_ms")]


def recordings(out: Path, name: str, form: str) -> list[Path]:
    return sorted(out.glob(f"{name}.{form}.recorded*.trace.gz"))


def compare(binary: str, before: list[Path], after: list[Path]) -> tuple[int, Any]:
    """A file of several runs is their files, one after another."""
    with tempfile.TemporaryDirectory() as folder:
        sides = [Path(folder, "before"), Path(folder, "after")]
        for side, runs in zip(sides, [before, after]):
            side.write_bytes(b"".join(run.read_bytes() for run in runs))
        command = [binary, "compare", *map(str, sides), *GATE, "--format", "json"]
        ran = subprocess.run(command, capture_output=True, text=True, check=False)
    return ran.returncode, json.loads(ran.stdout)["programs"][0]


def judge_ratio(binary: str, out: Path, program: Program) -> bool:
    forms = [program.before, program.after]
    before, after = (plain_ms(out, program.name, form) for form in forms)
    truth = statistics.geometric_mean(before) / statistics.geometric_mean(after)
    _, found = compare(binary, *(recordings(out, program.name, form) for form in forms))
    error = found["gain"] / truth - 1
    print(
        f"{program.name} {program.after}: plain {truth:.2f} [{min(before) / max(after):.2f}, "
        f"{max(before) / min(after):.2f}], compare {found['gain']:.2f} [{found['gain_lo']:.2f}, "
        f"{found['gain_hi']:.2f}], {error:+.1%}"
    )
    return bool(abs(error) <= MOST_ERROR)


def judge_reruns(binary: str, out: Path, name: str, form: str) -> bool:
    """Each recording against each other one, both ways."""
    answers = [compare(binary, [a], [b]) for a, b in itertools.permutations(recordings(out, name, form), 2)]
    stopped = sum(code != 0 for code, _ in answers)
    unsure = sum(any(check["answer"] == "inconclusive" for check in found["checks"]) for _, found in answers)
    most = max(found["gain"] for _, found in answers)
    print(f"{name} {form}: {stopped} of {len(answers)} did not pass, {unsure} inconclusive, up to {most - 1:.1%} apart")
    return stopped == 0


def judge_item(binary: str, out: Path) -> bool:
    line = [text.strip() for text in TRAINING.read_text().splitlines()].index("loss.item()") + 1
    caught = 0
    for baseline in recordings(out, "training", "loader"):
        code, found = compare(binary, [baseline], recordings(out, "training", "item"))
        risen = [sync for phase in found["phases"] for sync in phase["syncs"] if sync["after"] > sync["before"]]
        caught += code == 1 and [sync["place"] for sync in risen] == [f"training.py:{line} in step"]
    print(f"the added .item() is caught at its line against {caught} of {UNCHANGED} baselines")
    return caught == UNCHANGED


def judge(binary: str, out: Path) -> bool:
    met = [judge_ratio(binary, out, program) for program in [*NATIVE, TRANSFORMER]]
    met.append(judge_reruns(binary, out, "training", "loader"))
    for program in NATIVE:
        met += [judge_reruns(binary, out, program.name, form) for form in [program.before, program.after]]
    return all([*met, judge_item(binary, out)])


def main() -> None:
    match sys.argv[1:]:
        case ["measure", binary, out]:
            measure(binary, Path(out))
        case ["judge", binary, out]:
            sys.exit(not judge(binary, Path(out)))
        case _:
            sys.exit(__doc__)


if __name__ == "__main__":
    main()
