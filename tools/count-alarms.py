#!/usr/bin/env python3
"""Judges what gate-trial.sh measured, with concbench's own intervals and gate. It needs no GPU.

Usage: tools/count-alarms.py BINARY FOLDER

It exits with 1 if intervals miss too often, a rerun raises an alarm, or a planted slowdown passes.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from itertools import permutations
from pathlib import Path
from statistics import median
from typing import Any

LEAST_COVERAGE = 0.93
FIGURES = ["span_us", "overlap", "speedup", "vs_first"]
GATE = ["--check", "--tolerance", "5%"]
# Figures are saved to four decimals.
ROUNDING = 1e-4

Row = dict[str, Any]
Case = tuple[str, str, str]
RunMedians = dict[tuple[Case, str], list[float]]


def case_of(row: Row) -> Case:
    return row["experiment"], row["variant"], row["params"]


def name_of(row: Row) -> str:
    return " ".join(case_of(row)).strip()


def concbench(binary: str, *arguments: str | Path) -> tuple[int, Any]:
    command = [binary, *map(str, arguments), "--format", "json"]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    if not ran.stdout:
        sys.exit(ran.stderr)
    return ran.returncode, json.loads(ran.stdout)


def run_medians(folder: Path) -> RunMedians:
    """Each run's own value of each figure."""
    found = {}
    for file in sorted(folder.glob("*.json")):
        record = json.loads(file.read_text())
        first_spans: dict[str, list[float]] = {}
        for case in record["cases"]:
            summary = case["summary"]
            if summary is None:
                continue
            params = " ".join(f"{name}={value}" for name, value in case["params"])
            medians = summary.get("run_medians") or {
                metric: [estimate["median"]]
                for metric, estimate in summary["estimates"].items()
            }
            spans = medians["span_us"]
            if params in first_spans and "jobs_per_s" not in medians:
                medians["vs_first"] = [
                    first / own for first, own in zip(first_spans[params], spans)
                ]
            first_spans.setdefault(params, spans)
            key = (record["experiment"]["name"], case["variant"], params)
            for figure, values in medians.items():
                found[key, figure] = values
    return found


def pooled(groups: list[RunMedians]) -> RunMedians:
    together = defaultdict(list)
    for group in groups:
        for key, values in group.items():
            together[key].extend(values)
    return together


def holds_median(low: float, high: float, values: list[float]) -> bool:
    return low - ROUNDING <= median(values) <= high + ROUNDING


def check_coverage(binary: str, reruns: list[Path]) -> bool:
    """Whether the reruns' intervals hold the median of all their runs often enough."""
    by_rerun = {rerun: run_medians(rerun) for rerun in reruns}
    all_runs = pooled(list(by_rerun.values()))

    held = defaultdict(list)
    widths = defaultdict(list)
    misses: Counter[str] = Counter()
    held_of_others = []
    for rerun in reruns:
        others = pooled([by_rerun[other] for other in reruns if other != rerun])
        for row in concbench(binary, "show", rerun)[1]:
            for figure in FIGURES:
                low, high = row[f"{figure}_lo"], row[f"{figure}_hi"]
                values = all_runs[case_of(row), figure]
                if low is None or not values:
                    continue
                holds = holds_median(low, high, values)
                if of_others := others[case_of(row), figure]:
                    held_of_others.append(holds_median(low, high, of_others))
                held[row["experiment"], figure].append(holds)
                held["all", figure].append(holds)
                if not holds:
                    misses[f"{name_of(row)} {figure}"] += 1
                if figure == "span_us":
                    widths[row["experiment"]].append((high - low) / row[figure])

    runs = max(map(len, all_runs.values()))
    print(f"Intervals of {len(reruns)} reruns that hold the median of all {runs} runs:")
    for (experiment, figure), answers in sorted(held.items()):
        share = sum(answers) / len(answers)
        print(f"  {experiment} {figure}: {sum(answers)} of {len(answers)}, {share:.1%}")
    for experiment, shares in sorted(widths.items()):
        print(
            f"  {experiment}: a span's interval is {median(shares):.2%} wide,"
            f" and at most {max(shares):.1%}"
        )
    # Few runs have an uncertain median, so this is a stricter question than the intervals answer.
    print(
        f"  the median of only the other reruns' runs: {sum(held_of_others)}"
        f" of {len(held_of_others)}"
    )
    for miss, times in misses.most_common():
        print(f"  missed {times} x {miss}")
    overall = [answers for (name, _), answers in held.items() if name == "all"]
    return bool(overall) and all(
        sum(answers) >= LEAST_COVERAGE * len(answers) for answers in overall
    )


def gate(binary: str, baseline: Path, new: Path) -> tuple[int, list[Row]]:
    code, found = concbench(binary, "compare", baseline, new, *GATE)
    return code, [row for row in found["rows"] if row["set"] != found["baseline"]]


def check_reruns(binary: str, reruns: list[Path]) -> bool:
    """Whether each rerun passes the gate with each other one as its baseline."""
    codes = []
    rows = []
    for baseline, new in permutations(reruns, 2):
        code, of_pair = gate(binary, baseline, new)
        codes.append(code)
        rows.extend(of_pair)

    alarms = Counter(f"{name_of(row)}: {row['detail']}" for row in rows if row["alarm"])
    print(
        f"Reruns: {codes.count(0)} of {len(codes)} ordered pairs passed;"
        f" {alarms.total()} alarms in {len(rows)} cases,"
        f" {sum(row['change'] == 'inconclusive' for row in rows)} inconclusive verdicts,"
        f" {sum(row['span_shift'] == 'inconclusive' for row in rows)} inconclusive spans,"
        f" {sum(row['resized'] for row in rows)} resized"
    )
    for alarm in alarms:
        print(f"  {alarm}")
    return not any(codes)


def check_planted(binary: str, reruns: list[Path], planted: Path) -> bool:
    """Whether each longer case fails against each rerun, among the cases of the next."""
    longer = {file.stem for file in planted.glob("*.json")}
    rows = []
    for baseline, other in zip(reruns, reruns[1:] + reruns[:1]):
        with tempfile.TemporaryDirectory() as scratch:
            shutil.copytree(other, scratch, dirs_exist_ok=True)
            shutil.copytree(planted, scratch, dirs_exist_ok=True)
            rows.extend(gate(binary, baseline, Path(scratch))[1])

    rows = [row for row in rows if row["experiment"] in longer and row["span_shift"]]
    if not rows:
        print("Planted slowdown: no case of it was compared")
        return False
    caught = sum(row["alarm"] and row["span_shift"] == "higher" for row in rows)
    ratios = [row["span_ratio"] for row in rows]
    print(
        f"Planted slowdown: caught in {caught} of {len(rows)} cases,"
        f" at {min(ratios):.3f} to {max(ratios):.3f} times the span"
    )
    return caught == len(rows)


def check_fault(binary: str, baseline: Path, fault: Path) -> bool:
    alarms = sum(row["alarm"] for row in gate(binary, baseline, fault)[1])
    print(f"{fault.name}: {alarms} alarms")
    return bool(alarms)


def whole_sets(folder: Path, pattern: str) -> list[Path]:
    return sorted(path for path in folder.glob(pattern) if not path.suffix)


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    binary, folder = sys.argv[1], Path(sys.argv[2])
    reruns = whole_sets(folder, "rerun-*")
    if len(reruns) < 2:
        sys.exit(f"{folder} has fewer than two reruns")

    answers = [
        check_coverage(binary, reruns),
        check_reruns(binary, reruns),
        check_planted(binary, reruns, folder / "planted"),
    ]
    for fault in whole_sets(folder, "fault-*"):
        answers.append(check_fault(binary, reruns[0], fault))
    sys.exit(0 if all(answers) else 1)


if __name__ == "__main__":
    main()
