"""Runs the data simulator: the real stream threads, commit, restorer and watermarks on a Kafka in memory."""

import json
import subprocess
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from tests.harness.paths import BUILD

DATA_SIMULATOR = BUILD / "bin/millrace-simulate-data"
# Each of these switches one cure off, and the simulator must then find violations.
SWITCHES = "no-fencing", "no-watermarks", "no-new-epoch", "no-commit-check", "no-commit-wait"


@dataclass(frozen=True)
class DataOutcome:
    runs: int
    violations: int
    first_violation: str  # With its seed, and the command that replays it with a trace.
    faults: dict[str, int]  # How often each kind struck.

    @property
    def faults_that_never_struck(self) -> list[str]:
        return [kind for kind, count in self.faults.items() if count == 0]


def simulate_data(first_seed: int, runs: int, switch: str = "") -> DataOutcome:
    """The first violation's trace goes to standard error, unless a cure is switched off."""
    command = [str(DATA_SIMULATOR), str(first_seed), str(runs), *([f"--{switch}"] if switch else [])]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL if switch else None, check=False)
    if done.returncode not in (0, 1):
        raise RuntimeError(f"`{' '.join(command)}` ended with status {done.returncode}")
    return DataOutcome(**json.loads(done.stdout))


def combined(outcomes: Iterable[DataOutcome]) -> DataOutcome:
    parts = list(outcomes)
    faults = Counter[str]()
    for part in parts:
        faults.update(part.faults)
    return DataOutcome(
        runs=sum(part.runs for part in parts),
        violations=sum(part.violations for part in parts),
        first_violation=next((part.first_violation for part in parts if part.violations), ""),
        faults=dict(faults),
    )
