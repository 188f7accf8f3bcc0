#!/usr/bin/env python3
"""Fills the examples in the README and the docs with what concbench prints, and takes the picture of the page.

    tools/refresh-examples.py BINARY            # the picture needs chromium
    tools/refresh-examples.py BINARY --check    # changes nothing; exits 1 if an example is stale

An example stands between `<!-- output of: ARGUMENTS; until: TEXT -->` and `<!-- /output -->`. It ends before the first
line that begins with TEXT. Commands may be joined with `|`, and `-` in the first reads the page's own TOML. The picture
is of the README's example that analyses a recording.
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
PICTURE_SIZE = "1200,1350"
FIRST_FIX_ONLY = "<style>figure.wide:not(.chart) ~ * { display: none; }</style>"
EXAMPLE = re.compile(r"(<!-- output of: (.*?); until: (.*?) -->\n).*?(<!-- /output -->)", re.DOTALL)


def printed(binary: Path, arguments: list[str], text: str = "") -> str:
    environment = os.environ | {"COLUMNS": "100", "NO_COLOR": "1"}
    command = [str(binary), *arguments]
    ran = subprocess.run(command, cwd=ROOT, env=environment, input=text.encode(), capture_output=True, check=True)
    return ran.stdout.decode()


def filled(page: str, binary: Path) -> str:
    def fill(example: re.Match[str]) -> str:
        opening, commands, until, closing = example.groups()
        text = page.partition("```toml")[2].partition("```")[0]
        for command in commands.split("|"):
            text = printed(binary, command.split(), text)
        excerpt = text.partition(f"\n{until}")[0].rstrip()
        return f"{opening}```text\n{excerpt}\n```\n{closing}"

    return EXAMPLE.sub(fill, page)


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

    for path in [README, *sorted(ROOT.glob("docs/*.md"))]:
        page = path.read_text(encoding="utf-8")
        fresh = filled(page, binary)
        if fresh != page and options.check:
            sys.exit(f"{path.name} is stale: run this without --check")
        if fresh != page:
            path.write_text(fresh, encoding="utf-8")
    if not options.check:
        commands = [example[2].split() for example in EXAMPLE.finditer(README.read_text(encoding="utf-8"))]
        take_picture(binary, next(command for command in commands if command[0] == "analyze"))


if __name__ == "__main__":
    main()
