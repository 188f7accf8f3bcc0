#!/usr/bin/env python3
"""Checks the saved results before a release: that they are of the experiments as they are now, and that
no expected verdict lies so near a threshold of overlap that another host could cross it.

Usage: tools/check-results.py [RESULTS [EXPERIMENTS]]. RESULTS has a folder for each GPU, and both
default to the repository's. It exits with 1 if something must be changed or measured again,
and with 2 if a file cannot be read.
"""

import argparse
import json
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parent.parent
# Results of a command are of that command, and no part of a GPU's catalogue.
PROGRAMS_FOLDER = "programs"
PROGRAM_STEP = "{ program = true"
# Those of the verdicts `serialized` and `concurrent`.
OVERLAP_THRESHOLDS = (0.10, 0.80)
LEAST_ROOM = 0.06


@dataclass
class Result:
    """What was saved of one experiment."""

    text: str
    overlaps: dict[str, float]
    """By their labels, of the cases that have an expected verdict."""


def current_texts(experiments: Path) -> dict[str, str]:
    """The text of each experiment, by name, but for those that need a command."""
    texts = {path.stem: path.read_bytes().decode() for path in experiments.glob("*.toml")}
    return {name: text for name, text in texts.items() if PROGRAM_STEP not in text}


def expected_verdicts(table: dict[str, Any]) -> set[str]:
    """Of an experiment or a variant, under any `when`."""
    expect = table.get("expect", [])
    return {one["verdict"] for one in (expect if isinstance(expect, list) else [expect]) if "verdict" in one}


def read_result(record: dict[str, Any]) -> Result:
    text = record["experiment"]["text"]
    experiment = tomllib.loads(text)
    variants = {variant["name"]: variant for variant in experiment.get("variants", [])}
    overlaps = {}
    for case in record["cases"]:
        expected = expected_verdicts(experiment) | expected_verdicts(variants.get(case["variant"], {}))
        summary = case.get("summary")
        # Where a `when` holds, the case has either the verdict that goes with it or the status `unexpected`.
        if summary and expected and (summary["verdict"] in expected or case["status"] == "unexpected"):
            label = " ".join([case["variant"], *(f"{name}={value}" for name, value in case["params"])])
            overlaps[label] = summary["estimates"]["overlap"]["median"]
    return Result(text, overlaps)


def saved_results(gpu: Path) -> dict[str, Result]:
    """By their experiments' names."""
    results = {}
    for path in gpu.glob("*.json"):
        try:
            record = json.loads(path.read_bytes())
            results[record["experiment"]["name"]] = read_result(record)
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{path} is not a saved result: {error}") from error
    return results


def stale(current: dict[str, str], measured: dict[str, Result]) -> list[str]:
    """A line for each experiment that differs between the two."""
    lines = []
    for name in sorted(current.keys() | measured.keys()):
        if name not in measured:
            lines.append(f"{name} has not been measured")
        elif name not in current:
            lines.append(f"{name} is no longer in the catalogue")
        elif measured[name].text != current[name]:
            lines.append(f"{name} has changed since it was measured")
    return lines


def near_thresholds(measured: dict[str, Result]) -> list[str]:
    """A line for each case that has too little room."""
    lines = []
    for name, result in sorted(measured.items()):
        for label, overlap in result.overlaps.items():
            for threshold in OVERLAP_THRESHOLDS:
                if abs(overlap - threshold) < LEAST_ROOM:
                    near = f"within {LEAST_ROOM} of the threshold {threshold}"
                    lines.append(f"{name} {label} has overlap {overlap:.3f}, {near}: change the case")
    return lines


def check(results: Path, experiments: Path) -> int:
    current = current_texts(experiments)
    gpus = sorted(path for path in results.iterdir() if path.is_dir() and path.name != PROGRAMS_FOLDER)
    if not current:
        raise ValueError(f"{experiments} has no experiments")
    if not gpus:
        raise ValueError(f"{results} has no folder for any GPU")

    problems = []
    for gpu in gpus:
        measured = saved_results(gpu)
        problems += [f"{gpu.name}: {line}" for line in stale(current, measured) + near_thresholds(measured)]
    if problems:
        print("\n".join(problems))
        print("Run tools/gpu-checks.sh on each of these GPUs, and replace its folder.")
        return 1
    print(f"The results of all {len(current)} experiments are fresh on {', '.join(gpu.name for gpu in gpus)}.")
    print(f"No expected verdict lies within {LEAST_ROOM} of a threshold of overlap.")
    return 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, default=REPOSITORY / "results")
    parser.add_argument("experiments", nargs="?", type=Path, default=REPOSITORY / "experiments")
    arguments = parser.parse_args()
    try:
        return check(arguments.results, arguments.experiments)
    except (OSError, ValueError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
