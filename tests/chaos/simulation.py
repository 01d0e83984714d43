"""Runs the simulator of the planner and the hand-over protocol."""

import json
import subprocess
from dataclasses import dataclass

from tests.harness.paths import BUILD

SIMULATOR = BUILD / "bin/millrace-simulate"


@dataclass(frozen=True)
class Outcome:
    runs: int
    faults: int
    violations: int
    first_violation: str  # With its seed: `millrace-simulate SEED 1 --trace` shows how it came about.


def simulate(first_seed: int, runs: int, *, fencing: bool = True) -> Outcome:
    command = [str(SIMULATOR), str(first_seed), str(runs), *([] if fencing else ["--no-fencing"])]
    return Outcome(**json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout))
