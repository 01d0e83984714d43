"""What a change costs: this build against another, on the same input.

A virtual machine's speed drifts by more than most changes cost. So the two run at the same time on one core, where
each slow spell falls on both.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from tests.bench import report
from tests.bench.engines import Job, start_millrace
from tests.bench.throughput import Comparison
from tests.bench.workloads import WORKLOADS
from tests.harness.app import App
from tests.harness.paths import MILLRACE
from tests.harness.process import Process
from tests.harness.stack import Broker


def start_on_last_core(program: Path, job: Job, app: App, input_prefix: str, name: str) -> Process:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})  # Only this thread's, which the worker inherits.
    try:
        return start_millrace(job, app, input_prefix, name, program)
    finally:
        os.sched_setaffinity(0, cores)


def cost_ratio(comparison: Comparison, other: Path, other_first: bool) -> float:
    """This build's CPU time over the other's."""
    programs = {"other": other, "this": MILLRACE}
    with ThreadPoolExecutor() as pool:
        runs = {
            side: pool.submit(comparison.run_with, side, partial(start_on_last_core, programs[side]), comparison.job)
            for side in sorted(programs, reverse=not other_first)
        }
    return runs["other"].result().records_per_cpu_second / runs["this"].result().records_per_cpu_second


def measure(broker: Broker, folder: Path, names: list[str], other: Path, rounds: int, scale: float) -> dict[str, float]:
    figures: dict[str, float] = {"runs": rounds, "scale": scale}
    for name in names:
        workload = WORKLOADS[name]
        comparison = Comparison(broker, folder, replace(workload, input=workload.input.scaled(scale)), warm_up=0)
        ratios = [cost_ratio(comparison, other, other_first=each % 2 == 0) for each in range(rounds)]
        print(f"{name}: CPU time over the other build's:", *(f"{ratio:.3f}" for ratio in ratios), flush=True)
        figures |= report.spread(f"{name}_cost_ratio".replace("-", "_"), ratios)
        comparison.remove_input()
    return figures
