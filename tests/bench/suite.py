"""Runs the parts of throughput.json, and finds the peers' faster stores for them."""

import json
import subprocess
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import Any

from tests.bench import figures, footprint, latency, presentation
from tests.bench.figures import KAFKA_STREAMS, SPEED, Figures, Measured, prefix
from tests.bench.ledger import Ledger
from tests.bench.report import values
from tests.bench.sides import SIDES
from tests.bench.throughput import Comparison, Run
from tests.bench.tool import Delays
from tests.bench.workloads import WORKLOADS, Workload
from tests.harness.paths import TOOLS
from tests.harness.stack import Broker

# For each workload with state, the value of each field of CHOICES with which its side was faster.
TUNING = Path(__file__).with_name("tuning.json")
CHOICES: dict[str, tuple[str, list[Any]]] = {
    "flink_backend": ("flink", ["hashmap", "rocksdb"]),
    "transactional_stores": ("kafka_streams_roomy", [False, True]),
}


def install_flink() -> None:
    subprocess.run([TOOLS / "setup", "flink"], check=True)
    subprocess.run([TOOLS / "java", "--compile", "flink"], check=True)


def scaled(name: str, scale: float) -> Workload:
    return replace(WORKLOADS[name], input=WORKLOADS[name].input.scaled(scale))


def tuned(workload: Workload) -> Workload:
    chosen = json.loads(TUNING.read_text())[workload.job.name] if workload.has_state else {}
    return replace(workload, job=replace(workload.job, **chosen))


def compare(comparison: Comparison, rounds: int) -> Figures:
    workload, name = comparison.workload, comparison.job.name
    runs: dict[str, list[Run]] = {}
    # In turn, so that a noisy spell falls on all. The last waits for commits that are 30 s apart, so it runs once.
    for side in [*[*SIDES, *workload.more_engines] * rounds, *(["kafka_streams_at_least_once"] if rounds > 1 else [])]:
        began = time.monotonic()
        run = comparison.run(side)
        runs.setdefault(side, []).append(run)
        summary = f"{run.records_per_cpu_second:,.0f} records per CPU-second, {run.peak_rss_mib:.0f} MiB"
        print(f"{name}: {side}: {summary} (took {time.monotonic() - began:.0f} s)", flush=True)
    print(f"{name}: all runs ended with the same results\n")
    set_up = {"runs": rounds, "records": workload.input.records, "memory_limit_mib": workload.memory_limit_mib}
    set_up |= {field: getattr(workload.job, field) for field in CHOICES if workload.has_state}
    return {**{prefix(name) + field: value for field, value in set_up.items()}, **figures.of_runs(name, runs)}


def compare_latency(comparison: Comparison, backlog: Measured, rounds: int) -> Figures:
    """At half the top rate of the slower set-up of Kafka Streams, so that neither falls behind."""
    per_second = int(min(backlog.get(side, "records_per_second") for side in KAFKA_STREAMS) / 2)
    delays: dict[tuple[str, bool], list[Delays]] = {}
    for exactly_once in [True, False] if rounds > 1 else [True]:
        for side in [*KAFKA_STREAMS, "millrace"] * rounds:
            each = latency.measure(comparison, side, exactly_once, per_second)
            delays.setdefault((side, exactly_once), []).append(each)
            print(f"latency: {side}, {'exactly' if exactly_once else 'at least'} once: {each}", flush=True)
    return {"latency_runs": rounds, "latency_records_per_second": per_second, **figures.of_latencies(delays)}


def measure(broker: Broker, folder: Path, ledger: Ledger, parts: Sequence[str], rounds: int) -> None:
    """Saves each part as it ends, so a failure keeps the figures before it."""
    scale, warm_up = ledger.figures["scale"], ledger.figures["warm_up_seconds"]
    if "idle" in parts:
        ledger.record("idle", footprint.measure_idle(broker, folder))
    for name in WORKLOADS:
        with_latency = "latency" in parts and name == latency.WORKLOAD
        if name not in parts and not with_latency:
            continue
        comparison = Comparison(broker, folder, tuned(scaled(name, scale)), warm_up)
        if name in parts or not Measured(ledger.figures, name).has("millrace"):
            install_flink()
            ledger.record(name, compare(comparison, rounds))
        if with_latency:
            ledger.record("latency", compare_latency(comparison, Measured(ledger.figures, name), rounds))
        comparison.remove_input()
    tables = presentation.markdown(ledger.figures)
    ledger.path.with_suffix(".md").write_text(tables)
    print(f"\n{ledger.path}\n\n{tables}")
    if figures.measured(ledger.figures):
        presentation.draw(ledger.figures, ledger.path.with_suffix(".png"))


def faster_choices(comparison: Comparison, rounds: int) -> dict[str, Any]:
    chosen = {}
    for field, (side, options) in CHOICES.items():
        runs: dict[Any, list[Run]] = {option: [] for option in options}
        for option in options * rounds:
            runs[option].append(comparison.run(side, replace(comparison.job, **{field: option})))
        speeds = {option: round(median(values(each, SPEED))) for option, each in runs.items()}
        print(f"{comparison.job.name}: {side}: records per CPU-second by {field}: {speeds}", flush=True)
        chosen[field] = max(speeds, key=speeds.__getitem__)
    return chosen


def tune(broker: Broker, folder: Path, names: Sequence[str], rounds: int, scale: float, warm_up: float) -> None:
    install_flink()
    for name in (name for name in names if WORKLOADS[name].has_state):
        comparison = Comparison(broker, folder, scaled(name, scale), warm_up)
        chosen = faster_choices(comparison, rounds)
        comparison.remove_input()
        TUNING.write_text(json.dumps(json.loads(TUNING.read_text()) | {name: chosen}, indent=2) + "\n")
