"""Runs the simulator of the operator's decisions."""

import json
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tests.harness.paths import BUILD

OPERATOR_SIMULATOR = BUILD / "bin/millrace-simulate-operator"
# Each switch takes a guard out, and the violation that must follow says this.
GUARDS = {
    "no-nodes": "while what is wrong would be",
    "no-budget": "is evicted while it takes over",
    "no-stalls": "while what is wrong would be",
    "no-input-failures": "a bad record has got a version rolled back",
    "no-safeguards": "taken back to a weaker",
}
RUNS = 4000
RUNS_PER_PROCESS = 100


@dataclass(frozen=True)
class OperatorOutcome:
    runs: int
    reconciles: int
    faults: dict[str, int]
    endings: dict[str, int]  # By the reason of the Ready condition.
    violations: list[str]  # With their seeds: `millrace-simulate-operator SEED 1 --trace` shows how they came about.


def simulate_operator(first_seed: int, runs: int, switch: str = "") -> OperatorOutcome:
    """With a switch, it ends at the first violation."""
    command = [str(OPERATOR_SIMULATOR), str(first_seed), str(runs), *([f"--{switch}"] if switch else [])]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode not in (0, 1):
        raise RuntimeError(f"`{' '.join(command)}` ended with status {done.returncode}")
    return OperatorOutcome(**json.loads(done.stdout))


def simulate_operator_at_length(seed: int, jobs: int) -> tuple[dict[str, float], list[str]]:
    """Its figures, and what is wrong."""
    first = (seed - 1) * RUNS + 1
    with ThreadPoolExecutor(jobs) as pool:
        starts = range(first, first + RUNS, RUNS_PER_PROCESS)
        parts = list(pool.map(lambda start: simulate_operator(start, RUNS_PER_PROCESS), starts))
        without = dict(zip(GUARDS, pool.map(lambda off: simulate_operator(first, RUNS, off), GUARDS), strict=True))
    faults, endings = Counter[str](), Counter[str]()
    for part in parts:
        faults.update(part.faults)
        endings.update(part.endings)
    violations = [violation for part in parts for violation in part.violations]
    figures: dict[str, float] = {
        "runs": sum(part.runs for part in parts),
        "reconciles": sum(part.reconciles for part in parts),
        "faults": faults.total(),
        "violations": len(violations),
        **{f"{name.replace('-', '_')}_violations": len(off.violations) for name, off in without.items()},
    }
    print("operator simulation:", figures, "and the apps ended", dict(endings.most_common()), flush=True)
    wrong = [f"the fault {kind} never struck" for kind, count in faults.items() if count == 0]
    wrong += [f"--{name} went unnoticed" for name, off in without.items() if not off.violations]
    return {f"simulated_operator_{name}": value for name, value in figures.items()}, wrong + violations
