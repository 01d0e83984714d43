"""The instructions that a real worker spends on a record, by valgrind: this build's against another's.

Unlike CPU time, the count hardly depends on what else the machine does. Each program runs on a small and on a large
input, and the difference leaves its start and its stop out.

How often a worker commits depends on the clock, and decides how many updates an aggregation merges. So each run gets
one commit interval, in which it takes all of its input. The runs then also last equally long, and what a worker does
each second drops out of the difference too.
"""

import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tests.bench.engines import Job, define
from tests.bench.throughput import Comparison
from tests.bench.workloads import WORKLOADS
from tests.harness.app import App
from tests.harness.paths import MILLRACE, TOOLS
from tests.harness.process import Process
from tests.harness.stack import Broker

DEFAULT_WORKLOADS = ["filter", "tumbling"]
SHARES_OF_THE_INPUT = (0.02, 0.25)
COMMIT_INTERVAL = "45s"  # valgrind takes about 15 s for the large input.
VALGRIND = ["valgrind", "--tool=cachegrind", "--cache-sim=no", "--fair-sched=yes", "--read-inline-info=no"]


class Count(NamedTuple):
    instructions: int
    outputs_per_thousand: float


def count(comparison: Comparison, program: Path, folder: Path) -> Count:
    """Of one whole run."""
    folder.mkdir(parents=True, exist_ok=True)
    counts, wrapper = folder / "cachegrind.out", folder / "millrace"
    command = shlex.join([*VALGRIND, f"--cachegrind-out-file={counts}", str(program)])
    wrapper.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    wrapper.chmod(0o755)

    def start(job: Job, app: App, input_prefix: str, name: str) -> Process:
        define(replace(job, spec={"commitInterval": COMMIT_INTERVAL, "sessionTimeout": "30s"}), app, input_prefix)
        return app.start(name, program=wrapper)

    run = comparison.run_with(folder.name, start, comparison.job)
    summary = re.search(r"^summary: (\d+)", counts.read_text(), re.MULTILINE)
    assert summary, f"{counts} has no total"
    return Count(int(summary[1]), run.outputs_per_thousand)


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
        this, others = ((totals[1][side].instructions - totals[0][side].instructions) / records for side in programs)
        print(f"{name}: {this:.0f} instructions a record, against {others:.0f}: {this / others - 1:+.2%}", flush=True)
        steady = all(total["this"].outputs_per_thousand == total["other"].outputs_per_thousand for total in totals)
        if not steady:
            print(f"{name}: the programs merged different updates, so the ratio is rough; try a smaller --scale")
        prefix = name.replace("-", "_")
        figures |= {
            f"{prefix}_instructions": round(this),
            f"{prefix}_other_instructions": round(others),
            f"{prefix}_instruction_ratio": round(this / others, 4),
            f"{prefix}_same_merging": int(steady),
        }
    return figures
