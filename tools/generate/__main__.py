"""`make generate`: rewrites the files that come from the tables of common/api/fields."""

from pathlib import Path

from tools.generate.files import stale_files

ROOT = Path(__file__).resolve().parents[2]

# Only stale files are written, so that nothing is compiled again without need.
for path, text in stale_files(ROOT).items():
    (ROOT / path).write_text(text)
    print(f"wrote {path}")
