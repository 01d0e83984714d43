"""throughput.json, which runs of single workloads fill in turn."""

import hashlib
import json
import os
import platform
import re
from pathlib import Path
from typing import Any

from tests.bench.figures import Figures, prefix, summary
from tests.bench.workloads import WORKLOADS
from tests.harness.paths import MILLRACE
from tests.harness.results import head_commit

PARTS = [*WORKLOADS, "latency", "idle"]


class MixedResults(Exception):
    pass


def circumstances(scale: float, warm_up: float) -> dict[str, Any]:
    """What all figures in one file have in common."""
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    processor = model[1] if model else platform.machine()
    return {
        "commit": head_commit(),
        "program_sha256": hashlib.sha256(MILLRACE.read_bytes()).hexdigest(),  # Edits need not have been committed.
        "machine": f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory_gib:.0f} GiB",
        "host": platform.node(),
        "scale": scale,
        "warm_up_seconds": warm_up,
    }


class Ledger:
    def __init__(self, path: Path, shared: Figures, *, anew: bool = False) -> None:
        """Raises MixedResults if the file's figures come from other circumstances, unless it starts `anew`."""
        self.path = path
        self._shared = shared
        earlier = json.loads(path.read_text()) if path.exists() and not anew else shared
        for name, value in shared.items():
            if earlier.get(name) != value:
                raise MixedResults(f"{path} has figures whose {name} is {earlier.get(name)}, and now it is {value}")
        self._measured = {name: value for name, value in earlier.items() if name.startswith(tuple(map(prefix, PARTS)))}

    @property
    def figures(self) -> Figures:
        return {**self._shared, **summary(self._measured), **self._measured}

    def record(self, part: str, figures: Figures) -> None:
        """Replaces all of that part's figures, and saves the file."""
        others = {name: value for name, value in self._measured.items() if not name.startswith(prefix(part))}
        self._measured = {**others, **figures}
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_text(json.dumps(self.figures, indent=2) + "\n")
