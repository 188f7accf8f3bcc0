#!/usr/bin/env python3
"""Times, records and scores a set of programs whose right diagnosis is known.

LIST is a CSV file beside the programs, which are .py or .cu files. It has these columns:

    program  the file
    kind     fix, hint, or good for a program with nothing to fix
    answer   the fix's or the hint's name, or none
    form     the argument that runs the program with that change made. `plain` runs it as written

A program prints `step_us MEDIAN FASTEST SLOWEST` of its rounds. A .cu file names its libraries in a line that begins
`// Link with:`. A .py file reads the FIFO in GATE after its imports. tools/programs/scored has such sets.

Measuring needs a GPU and nvcc. OUT_DIR gets timed.csv, and NAME.FORM.trace.gz for each form. The score is printed as
Markdown. The exit code is 1 if under 80% of the answers or of the gains are right, or a fixed form gets its answer again.
"""

import argparse
import csv
import errno
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Row = dict[str, Any]

TARGET = 0.8
# A change that gains less than this is not worth making.
LEAST_GAIN = 1.1
RUN_LIMIT_S = 120


@dataclass
class Program:
    source: Path
    kind: str
    answer: str
    form: str

    @property
    def name(self) -> str:
        return self.source.stem

    @property
    def forms(self) -> list[str]:
        return ["plain", self.form] if self.form else ["plain"]


def read_programs(listed: Path) -> list[Program]:
    folder = listed.parent
    with listed.open(newline="", encoding="utf-8-sig") as file:
        programs = [Program(folder / row["program"], row["kind"], row["answer"], row["form"]) for row in csv.DictReader(file)]
    if not programs:
        sys.exit(f"{listed} lists no program")
    for program in programs:
        if program.kind not in ("fix", "hint", "good") or (program.kind == "good") == bool(program.form):
            sys.exit(f"{program.name}: the kind must be fix or hint with a form, or good with none")
    return programs


def trace_of(out: Path, program: Program, form: str) -> Path:
    return out / f"{program.name}.{form}.trace.gz"


class Run:
    """One process. A Python program starts at once, to import beside the others, and waits at its gate for its turn."""

    def __init__(self, program: Program, form: str, recorder: list[str], scratch: Path) -> None:
        self.program, self.form, self.recorded = program, form, bool(recorder)
        self.label = f"{program.name}.{form}.{'recorded' if recorder else 'timed'}"
        self.log = scratch / f"{self.label}.log"
        self.gate = scratch / f"{self.label}.gate"
        self.gate_writer: int | None = None
        self.process: subprocess.Popen[bytes] | None = None
        if program.source.suffix == ".py":
            self.command = [*recorder, sys.executable, "-B", str(program.source), form]
            os.mkfifo(self.gate)
            self.process = self.start()
        else:
            self.command = [*recorder, str(scratch / program.name), form]

    def start(self) -> subprocess.Popen[bytes]:
        with self.log.open("w") as log:
            environment = os.environ | {"GATE": str(self.gate)}
            return subprocess.Popen(self.command, env=environment, stdout=log, stderr=log, start_new_session=True)

    def wait_for_imports(self) -> None:
        deadline = time.monotonic() + RUN_LIMIT_S
        while self.process and self.process.poll() is None and time.monotonic() < deadline:
            try:
                self.gate_writer = os.open(self.gate, os.O_WRONLY | os.O_NONBLOCK)
                return
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                time.sleep(0.05)

    def finish(self) -> str:
        """Gives the process its turn, and returns what it printed."""
        started = time.monotonic()
        self.process = self.process or self.start()
        if self.gate_writer is not None:
            os.close(self.gate_writer)
        try:
            self.process.wait(RUN_LIMIT_S)
        except subprocess.TimeoutExpired:
            self.stop()
        output = self.log.read_text(errors="replace")
        status = self.process.returncode
        print(f"{self.label}: exit code {status} after {time.monotonic() - started:.1f} s", file=sys.stderr)
        if status:
            print(output, file=sys.stderr)
        return output

    def stop(self) -> None:
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


def start_compiler(source: Path, scratch: Path) -> subprocess.Popen[bytes]:
    link = re.search(r"^// Link with:(.*)", source.read_text(), re.MULTILINE)
    libraries = link[1].split() if link else []
    return subprocess.Popen(["nvcc", "-O2", "-g", "-arch=native", str(source), "-o", str(scratch / source.stem), *libraries])


def measure(binary: str, programs: list[Program], out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    if any(out.iterdir()):
        sys.exit(f"{out} is not empty: name another folder, or pass --score-only")
    forms = [(program, form) for program in programs for form in program.forms]
    runs: list[Run] = []
    with tempfile.TemporaryDirectory() as folder, (out / "timed.csv").open("w", newline="", buffering=1) as file:
        scratch = Path(folder)
        timed = csv.writer(file, lineterminator="\n")
        timed.writerow(["program", "form", "step_us", "fastest_us", "slowest_us"])
        try:
            compilers = [start_compiler(program.source, scratch) for program in programs if program.source.suffix == ".cu"]
            for program, form in forms:
                runs.append(Run(program, form, [], scratch))
            # The plain forms are recorded first, since a measurement that is cut short can be scored from those.
            for program, form in sorted(forms, key=lambda pair: pair[1] != "plain"):
                runs.append(Run(program, form, [binary, "record", "--trace", str(trace_of(out, program, form)), "--"], scratch))
            statuses = [compiler.wait() for compiler in compilers]
            if any(statuses):
                sys.exit("a program did not compile")
            for run in runs:
                run.wait_for_imports()
            for run in runs:
                times = re.search(r"^step_us (\S+) (\S+) (\S+)$", run.finish(), re.MULTILINE)
                if times and not run.recorded:
                    timed.writerow([run.program.name, run.form, *times.groups()])
        finally:
            for run in runs:
                run.stop()


def diagnose(binary: str, trace: Path) -> Row | None:
    done = subprocess.run([binary, "analyze", str(trace), "--format", "json"], capture_output=True, text=True, check=False)
    if done.returncode:
        print(done.stderr, end="", file=sys.stderr)
        return None
    row: Row = json.loads(done.stdout)[0]
    return row


def hints_of(row: Row) -> list[str]:
    return list(dict.fromkeys(hint["name"] for hint in row["hints"]))


def fix_named(row: Row, name: str) -> Row | None:
    return next((fix for fix in row["fixes"] if fix["name"] == name), None)


def answer_is_right(program: Program, row: Row) -> bool:
    if program.kind == "hint":
        # Only the hint's change is timed, so a fix that is put before it is taken to gain less.
        return program.answer in hints_of(row) and row["fix"] == "none"
    return bool(row["fix"] == program.answer)


def is_near(predicted: float, timed: float) -> bool:
    """Within 20%, and within 8 points in the share of time saved."""
    return abs(predicted / timed - 1) <= 0.2 and abs(1 / predicted - 1 / timed) <= 0.08


def is_offered(program: Program, row: Row) -> bool:
    if program.kind == "hint":
        return program.answer in hints_of(row)
    fix = fix_named(row, program.answer)
    return fix is not None and not fix["blocked_by"] and fix["gain"] >= LEAST_GAIN


def said(row: Row | None) -> str:
    if row is None:
        return "no diagnosis"
    fix = "no fix" if row["fix"] == "none" else f"`{row['fix']}` {row['gain']:.2f}×"
    return "; ".join([fix, *(f"hint `{hint}`" for hint in hints_of(row))])


def mark(passed: bool) -> str:
    return "yes" if passed else "**no**"


def score(binary: str, programs: list[Program], out: Path) -> bool:
    """What was not timed or not recorded counts as a miss."""
    with (out / "timed.csv").open(newline="") as file:
        step_us = {(row["program"], row["form"]): float(row["step_us"]) for row in csv.DictReader(file)}
    answers: list[bool] = []
    gains: list[bool] = []
    cleared: list[bool] = []
    print("| Program | Expected | Diagnosis | Right | Timed gain | Predicted | Near | Gone once fixed |")
    print("|---|---|---|---|--:|--:|---|---|")
    for program in programs:
        plain = diagnose(binary, trace_of(out, program, "plain"))
        answers.append(plain is not None and answer_is_right(program, plain))
        expected = {"fix": f"`{program.answer}`", "hint": f"hint `{program.answer}`", "good": "no fix"}[program.kind]
        timed_cell = predicted_cell = near_cell = cleared_cell = ""
        if program.form:
            before, after = step_us.get((program.name, "plain")), step_us.get((program.name, program.form))
            timed = before / after if before and after else None
            timed_cell = f"{timed:.2f}×" if timed else "not timed"
            if timed and timed < LEAST_GAIN:
                timed_cell += ", so the label is wrong"
            if program.kind == "fix":
                fix = fix_named(plain, program.answer) if plain else None
                gains.append(fix is not None and timed is not None and is_near(fix["gain"], timed))
                predicted_cell, near_cell = f"{fix['gain']:.2f}×" if fix else "not listed", mark(gains[-1])
            fixed = diagnose(binary, trace_of(out, program, program.form))
            cleared.append(fixed is not None and not is_offered(program, fixed))
            cleared_cell = mark(cleared[-1]) if fixed else "no diagnosis"
        cells = [f"`{program.name}`", expected, said(plain), mark(answers[-1]), timed_cell, predicted_cell, near_cell, cleared_cell]
        print(f"| {' | '.join(cells)} |")
    print(
        f"\nThe first answer is right for {sum(answers)} of {len(answers)} programs, and {sum(gains)} of {len(gains)} gains are near. "
        f"The answer is gone from {sum(cleared)} of {len(cleared)} fixed forms."
    )
    return sum(answers) >= TARGET * len(answers) and sum(gains) >= TARGET * len(gains) and all(cleared)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", metavar="BINARY")
    parser.add_argument("programs", metavar="LIST", type=Path)
    parser.add_argument("out", metavar="OUT_DIR", type=Path)
    half = parser.add_mutually_exclusive_group()
    half.add_argument("--score-only", action="store_true", help="score an OUT_DIR that is already filled; needs no GPU")
    half.add_argument("--measure-only", action="store_true", help="fill OUT_DIR, and show no diagnosis")
    arguments = parser.parse_args()
    try:
        programs = read_programs(arguments.programs)
        if not arguments.score_only:
            measure(arguments.binary, programs, arguments.out)
        if not arguments.measure_only and not score(arguments.binary, programs, arguments.out):
            sys.exit(1)
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
