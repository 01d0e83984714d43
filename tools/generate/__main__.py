"""Rewrites the files that come from the tables of fields in common/api. `make generate` runs both commands."""

import argparse
from pathlib import Path

from tools.generate.spec import spec_files
from tools.generate.status import status_files
from tools.generate.text import stale

ROOT = Path(__file__).resolve().parents[2]

parser = argparse.ArgumentParser(description=__doc__)
commands = parser.add_subparsers(dest="table", required=True)
commands.add_parser("spec")
commands.add_parser("status").add_argument("program", type=Path, help="the path of status-schemas")
arguments = parser.parse_args()

files = spec_files(ROOT) if arguments.table == "spec" else status_files(ROOT, arguments.program)
# Only stale files are written, so that nothing is compiled again without need.
for path in stale(ROOT, files):
    (ROOT / path).write_text(files[path])
    print(f"wrote {path}")
