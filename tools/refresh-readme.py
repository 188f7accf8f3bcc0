#!/usr/bin/env python3
"""Fills the README's examples with what concbench prints, and takes its picture of the page.

    tools/refresh-readme.py BINARY            # the picture needs chromium
    tools/refresh-readme.py BINARY --check    # changes nothing; exits 1 if the text is stale

An example stands between `<!-- output of: ARGUMENTS -->` and `<!-- /output -->`. The picture is of the one
that analyses a recording, so to show another recording, change its path in that marker.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
README = ROOT / "README.md"
PICTURE = ROOT / "docs/page.png"
PICTURE_SIZE = "1200,1320"
FIRST_FIX_ONLY = "<style>figure.wide:not(.chart) ~ * { display: none; }</style>"
EXAMPLE = re.compile(r"(<!-- output of: (.*?) -->\n).*?(<!-- /output -->)", re.DOTALL)
TIMELINE_KEY = re.compile(r"[█▒░] ")


def printed(binary: Path, arguments: list[str]) -> str:
    environment = os.environ | {"COLUMNS": "100", "NO_COLOR": "1"}
    ran = subprocess.run([binary, *arguments], cwd=ROOT, env=environment, stdout=subprocess.PIPE, check=True)
    return ran.stdout.decode()


def excerpt(output: str) -> str:
    """From after the title to the key of the first timelines."""
    lines = output.splitlines(keepends=True)
    key = next(number for number, line in enumerate(lines) if TIMELINE_KEY.match(line))
    return "".join(lines[1 : key + 1])


def filled(readme: str, binary: Path) -> str:
    def fill(example: re.Match[str]) -> str:
        opening, arguments, closing = example.groups()
        return f"{opening}```text\n{excerpt(printed(binary, arguments.split()))}```\n{closing}"

    return EXAMPLE.sub(fill, readme)


def take_picture(binary: Path, arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        page = Path(scratch, "page.html")
        printed(binary, [*arguments, "--html", str(page)])
        page.write_text(page.read_text(encoding="utf-8") + FIRST_FIX_ONLY, encoding="utf-8")
        options = ["--headless", "--disable-gpu", "--disable-background-networking", "--hide-scrollbars"]
        if os.geteuid() == 0:
            options.append("--no-sandbox")
        options += [f"--user-data-dir={scratch}/profile", f"--window-size={PICTURE_SIZE}", f"--screenshot={PICTURE}"]
        subprocess.run(["chromium", *options, page.as_uri()], capture_output=True, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--check", action="store_true")
    options = parser.parse_args()
    binary = options.binary.resolve()

    readme = README.read_text(encoding="utf-8")
    commands = [example[2].split() for example in EXAMPLE.finditer(readme)]
    analysis = next(command for command in commands if command[0] == "analyze")
    fresh = filled(readme, binary)
    if not options.check:
        README.write_text(fresh, encoding="utf-8")
        take_picture(binary, analysis)
    elif fresh != readme:
        sys.exit("README.md is stale: run this without --check")


if __name__ == "__main__":
    main()
