"""The instructions that a real worker spends on a record, by valgrind: this build's against another's.

Unlike CPU time, the count hardly depends on what else the machine does. Each program runs on a small and on a large
input, and the difference leaves its start and its stop out.
"""

import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from tests.bench.engines import Job, define
from tests.bench.throughput import Comparison
from tests.bench.workloads import WORKLOADS
from tests.harness.app import App
from tests.harness.paths import MILLRACE, TOOLS
from tests.harness.process import Process
from tests.harness.stack import Broker

DEFAULT_WORKLOADS = ["filter", "tumbling"]
SHARES_OF_THE_INPUT = (0.02, 0.25)
# valgrind slows a worker about twentyfold, so a commit has about as many records as it has at 100 ms without.
COMMIT_INTERVAL = "2s"
VALGRIND = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--fair-sched=yes", "--read-inline-info=no"]


def count(comparison: Comparison, program: Path, folder: Path) -> int:
    """Of one whole run."""
    folder.mkdir(parents=True, exist_ok=True)
    counts, wrapper = folder / "cachegrind.out", folder / "millrace"
    command = shlex.join([*VALGRIND, f"--cachegrind-out-file={counts}", str(program)])
    wrapper.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    wrapper.chmod(0o755)

    def start(job: Job, app: App, input_prefix: str, name: str) -> Process:
        define(replace(job, spec={"commitInterval": COMMIT_INTERVAL, "sessionTimeout": "30s"}), app, input_prefix)
        return app.start(name, program=wrapper)

    comparison.run_with(folder.name, start, comparison.job)
    summary = re.search(r"^summary: (\d+)", counts.read_text(), re.MULTILINE)
    assert summary, f"{counts} has no total"
    return int(summary[1])


def measure(broker: Broker, folder: Path, names: list[str], other: Path, scale: float) -> dict[str, float]:
    subprocess.run([TOOLS / "setup", "valgrind"], check=True)
    programs = {"this": MILLRACE, "other": other}
    figures: dict[str, float] = {"scale": scale}
    for name in names:
        inputs = [WORKLOADS[name].input.scaled(scale * share) for share in SHARES_OF_THE_INPUT]
        totals = []
        for each in inputs:
            comparison = Comparison(broker, folder, replace(WORKLOADS[name], input=each), warm_up=0)
            with ThreadPoolExecutor() as pool:
                runs = {side: pool.submit(count, comparison, programs[side], folder / side) for side in programs}
            totals.append({side: run.result() for side, run in runs.items()})
            comparison.remove_input()
        records = inputs[1].records - inputs[0].records
        this, others = ((totals[1][side] - totals[0][side]) / records for side in programs)
        print(f"{name}: {this:.0f} instructions a record, against {others:.0f}: {this / others - 1:+.2%}", flush=True)
        prefix = name.replace("-", "_")
        figures |= {
            f"{prefix}_instructions": round(this),
            f"{prefix}_other_instructions": round(others),
            f"{prefix}_instruction_ratio": round(this / others, 4),
        }
    return figures
