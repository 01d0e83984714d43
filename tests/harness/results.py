"""The figures of a long run, kept in build/results/NAME.json."""

import json
import subprocess
from collections.abc import Mapping, Sequence

from tests.harness.paths import ROOT


def print_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    for first, *others in cells:
        print(first.ljust(widths[0]), *(cell.rjust(width) for cell, width in zip(others, widths[1:])), sep="  ")


def head_commit() -> str:
    return subprocess.run(["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True, text=True).stdout.strip()


def write_results(name: str, figures: Mapping[str, float | str]) -> None:
    """Writes the figures as one flat object, with the commit that they were measured on, and prints them."""
    results = {"commit": head_commit(), **figures}
    path = ROOT / "build/results" / f"{name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(results, indent=2) + "\n")
    print(f"\n{path.relative_to(ROOT)}")
    print_table(list(results.items()))
