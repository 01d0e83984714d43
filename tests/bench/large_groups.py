"""What an update of a group costs on RocksDB, and how that changes with ten times the values in the group."""

import shutil
import subprocess
from pathlib import Path

from tests.harness.paths import BUILD

FIELDS = ["top_n", "count_distinct", "table_top_n", "table_max"]
VALUES = 100_000
UPDATES = 200_000


def nanoseconds_per_update(field: str, values: int, updates: int, folder: Path) -> int:
    shutil.rmtree(folder, ignore_errors=True)
    command = [str(part) for part in (BUILD / "bin/bench-groups", field, values, updates, folder)]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True)
    shutil.rmtree(folder)
    return int(done.stdout)


def measure(folder: Path, scale: float) -> dict[str, float]:
    values, updates = max(10, int(VALUES * scale)), max(10, int(UPDATES * scale))
    figures: dict[str, float] = {"values": values}
    for field in FIELDS:
        small, large = (nanoseconds_per_update(field, size, updates, folder) for size in (values, 10 * values))
        figures |= {f"{field}_ns": small, f"{field}_ns_at_10x": large, f"{field}_ratio": round(large / small, 2)}
    return figures
