"""`make bench [B='NAME... [--runs N] [--scale X]']`."""

import argparse
import logging
import shutil
import signal
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from tests.bench import (
    autoscale,
    call,
    event_time,
    fleet,
    footprint,
    handover,
    instructions,
    large_groups,
    latency,
    paired,
    report,
    restore,
)
from tests.bench.engines import ENGINES
from tests.bench.throughput import Comparison, Run
from tests.bench.workloads import WORKLOADS
from tests.e2e.cluster import running_cluster, why_pods_cannot_run
from tests.harness.paths import BUILD, TOOLS
from tests.harness.results import print_table, write_results
from tests.harness.stack import Broker, ObjectStore

FOLDER = BUILD / "bench"
# Each has its own results file, where the workloads share one.
SCENARIOS = {"handover": handover.measure, "restore": restore.measure}
FOOTPRINTS = {"growth": footprint.measure_growth, "endurance": footprint.measure_endurance, "call": call.measure}
THROUGHPUT = [*WORKLOADS, "latency", "idle"]
EVERYTHING = [*THROUGHPUT, *FOOTPRINTS, *SCENARIOS, "event-time", "groups", "autoscale"]
AUTOSCALE_PARTS = ["load", "node-loss", "fleet"]


def start_broker() -> Broker:
    # With this buffer, the cleaner compacts a partition of the largest changelog in one pass.
    return Broker(FOLDER / "kafka", fast=True, settings={"log.cleaner.dedupe.buffer.size": 128 << 20})


def compare(comparison: Comparison, rounds: int) -> report.Runs:
    name = comparison.job.name
    runs: dict[str, list[Run]] = {}
    engines = [*ENGINES, *comparison.workload.more_engines]
    # In turn, so that a noisy spell falls on all. The last waits for commits that are 30 s apart, so it runs once.
    for engine in [*engines * rounds, *(["kafka_streams_at_least_once"] if rounds > 1 else [])]:
        run = comparison.run(engine)
        runs.setdefault(engine, []).append(run)
        summary = f"{run.records_per_cpu_second:,.0f} records per CPU-second, {run.peak_rss_mib:.0f} MiB"
        print(f"{name}: {engine}: {summary}", flush=True)
    print(f"{name}: all runs ended with the same results\n")
    print_table(report.table(name, runs))
    return runs


def compare_latency(comparison: Comparison, runs: report.Runs, rounds: int) -> dict[str, float]:
    per_second = int(median(report.values(runs["kafka_streams"], "records_per_second")) / 2)
    delays: report.Latencies = {}
    for exactly_once in (True, False):
        for engine in [*ENGINES] * rounds:
            each = latency.measure(comparison, engine, exactly_once, per_second)
            delays.setdefault((engine, exactly_once), []).append(each)
            print(f"latency: {engine}, {'exactly' if exactly_once else 'at least'} once: {each}", flush=True)
    return {"latency_records_per_second": per_second, **report.latency_figures(delays)}


def measure_throughput(broker: Broker, names: list[str], rounds: int, scale: float) -> None:
    results: dict[str, report.Runs] = {}
    figures = footprint.measure_idle(broker, FOLDER / "runs") if "idle" in names else {}
    try:
        for name, workload in WORKLOADS.items():
            with_latency = "latency" in names and name == latency.WORKLOAD
            if name not in names and not with_latency:
                continue
            comparison = Comparison(broker, FOLDER / "runs", replace(workload, input=workload.input.scaled(scale)))
            results[name] = compare(comparison, rounds)
            figures |= compare_latency(comparison, results[name], rounds) if with_latency else {}
            comparison.remove_input()
    finally:  # A late failure keeps the figures of the workloads before it.
        summary = report.summary(results) if results else {}
        write_results("throughput", {"runs": rounds, "scale": scale, **summary, **figures, **report.details(results)})
        if results:
            report.draw(results, BUILD / "results/throughput.png")


def measure_operator(parts: list[str], scale: float) -> None:
    if reason := why_pods_cannot_run():
        print(f"autoscale: left out, since {reason}")
        return
    figures: dict[str, float] = {}
    with running_cluster(FOLDER / "cluster", "millrace-bench", operators=1) as cluster:
        if "load" in parts:
            (BUILD / "results").mkdir(exist_ok=True)
            with ObjectStore(FOLDER / "minio", host=cluster.host) as store:
                snapshots = cluster.snapshot_settings(store)
                figures |= autoscale.measure(cluster, snapshots, BUILD / "results/autoscale.png", scale)
            print_table(list(figures.items()))
        if "node-loss" in parts and cluster.stack_folder:
            figures |= autoscale.measure_node_loss(cluster)
        if "fleet" in parts and cluster.stack_folder:  # This many apps are not for a cluster of the user's own.
            figures |= fleet.measure(cluster, scale)
    write_results("autoscale", {name: report.rounded(value) for name, value in figures.items()})


def main() -> None:
    parser = argparse.ArgumentParser(prog="tests.bench", description="Compares Millrace with Kafka Streams.")
    parser.add_argument("names", nargs="*", choices=["throughput", *EVERYTHING], help="all by default")
    parser.add_argument("--runs", type=int, default=3, help="of each side on a workload (default 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the input")
    parser.add_argument("--alone", action="store_true", help="leaves Kafka Streams out of a scenario")
    parser.add_argument("--against", type=Path, help="compares the workloads with this other build of millrace")
    parser.add_argument("--instructions", action="store_true", help="with --against, counts them with valgrind")
    parts = [*AUTOSCALE_PARTS, *event_time.PARTS, *restore.PARTS]
    parser.add_argument(
        "--part", action="append", choices=parts, help="runs only this of autoscale, event-time or restore"
    )
    options = parser.parse_args()
    if options.runs < 1 or options.scale <= 0:
        parser.error("--runs and --scale must be above 0")
    if options.instructions and not options.against:
        parser.error("--instructions needs --against")
    if options.against and not set(options.names) <= set(WORKLOADS):
        parser.error(f"--against compares only these: {', '.join(WORKLOADS)}")

    logging.getLogger("kafka").setLevel(logging.CRITICAL)  # The client logs each retry.
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the broker is stopped.
    shutil.rmtree(FOLDER / "runs", ignore_errors=True)
    if options.instructions:
        with start_broker() as broker:
            chosen, other = options.names or instructions.DEFAULT_WORKLOADS, options.against.resolve()
            write_results("instructions", instructions.measure(broker, FOLDER / "runs", chosen, other, options.scale))
        return
    if options.against:
        with start_broker() as broker:
            chosen, other = options.names or list(WORKLOADS), options.against.resolve()
            write_results("paired", paired.measure(broker, FOLDER / "runs", chosen, other, options.runs, options.scale))
        return
    subprocess.run([TOOLS / "java", "--compile", "bench"], check=True)
    names = options.names or EVERYTHING
    if chosen := [name for name in THROUGHPUT if name in names or "throughput" in names]:
        with start_broker() as broker:
            measure_throughput(broker, chosen, options.runs, options.scale)
    for name in (name for name in FOOTPRINTS if name in names):
        with start_broker() as broker:
            write_results(name, FOOTPRINTS[name](broker, FOLDER / "runs", options.scale))
    engines = ["millrace"] if options.alone else list(ENGINES)
    for name in (name for name in SCENARIOS if name in names):
        with start_broker() as broker:
            measure = SCENARIOS[name]
            if name == "restore" and "savepoints" in (options.part or []):
                measure = partial(restore.measure_size, only_savepoints=True)
            write_results(name, measure(broker, FOLDER / "runs" / name, engines, options.scale))
    if "event-time" in names and (chosen := [part for part in event_time.PARTS if part in (options.part or parts)]):
        with start_broker() as broker:
            figures = event_time.measure(broker, FOLDER / "runs", chosen, options.runs, options.scale)
            write_results("event_time", figures)
    if "groups" in names:
        write_results("groups", large_groups.measure(FOLDER / "runs/groups", options.scale))
    if "autoscale" in names and (chosen := [part for part in AUTOSCALE_PARTS if part in (options.part or parts)]):
        measure_operator(chosen, options.scale)


if __name__ == "__main__":
    main()
