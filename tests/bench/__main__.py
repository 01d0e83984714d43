"""`make bench [B='NAME... [--runs N] [--scale X]']`."""

import argparse
import logging
import shutil
import signal
import subprocess
from functools import partial
from pathlib import Path

from tests.bench import (
    autoscale,
    call,
    event_time,
    fleet,
    footprint,
    handover,
    instructions,
    large_groups,
    paired,
    report,
    restore,
    suite,
)
from tests.bench.engines import ENGINES
from tests.bench.ledger import PARTS, Ledger, MixedResults, circumstances
from tests.bench.throughput import WARM_UP_SECONDS
from tests.bench.workloads import WORKLOADS
from tests.e2e.cluster import running_cluster, why_pods_cannot_run
from tests.harness.paths import BUILD, ROOT, TOOLS
from tests.harness.results import print_table, write_results
from tests.harness.stack import Broker, ObjectStore

FOLDER = BUILD / "bench"
# Each has its own results file, where the workloads share one.
SCENARIOS = {"handover": handover.measure, "restore": restore.measure}
FOOTPRINTS = {"growth": footprint.measure_growth, "endurance": footprint.measure_endurance, "call": call.measure}
EVERYTHING = [*PARTS, *FOOTPRINTS, *SCENARIOS, "event-time", "groups", "autoscale"]
AUTOSCALE_PARTS = ["load", "node-loss", "fleet"]


def start_broker() -> Broker:
    settings = {
        "log.cleaner.dedupe.buffer.size": 128 << 20,  # So it compacts a partition of the largest changelog in one pass.
        # So that a run's files are deleted before the next run, and not in the middle of a later one.
        "log.segment.delete.delay.ms": 100,
        "log.initial.task.delay.ms": 100,
    }
    return Broker(FOLDER / "kafka", fast=True, settings=settings)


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
    parser = argparse.ArgumentParser(prog="tests.bench", description="Compares Millrace with Kafka Streams and Flink.")
    parser.add_argument("names", nargs="*", choices=["throughput", *EVERYTHING], help="all by default")
    parser.add_argument("--runs", type=int, default=3, help="of each side on a workload (default 3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the input")
    parser.add_argument("--warm-up", type=float, default=WARM_UP_SECONDS, help="of each JVM, in seconds (default 8)")
    parser.add_argument("--anew", action="store_true", help="drops the figures that throughput.json has")
    parser.add_argument("--tune", action="store_true", help="finds each peer's faster stores, for tuning.json")
    parser.add_argument("--alone", action="store_true", help="leaves Kafka Streams out of a scenario")
    parser.add_argument("--against", type=Path, help="compares the workloads with this other build of millrace")
    parser.add_argument("--instructions", action="store_true", help="with --against, counts them with valgrind")
    parts = [*AUTOSCALE_PARTS, *event_time.PARTS, *restore.PARTS]
    parser.add_argument(
        "--part", action="append", choices=parts, help="runs only this of autoscale, event-time or restore"
    )
    options = parser.parse_args()
    if options.runs < 1 or options.scale <= 0 or options.warm_up <= 0:
        parser.error("--runs, --scale and --warm-up must be above 0")
    if options.instructions and not options.against:
        parser.error("--instructions needs --against")
    if (options.against or options.tune) and not set(options.names) <= set(WORKLOADS):
        parser.error(f"--against and --tune take only these: {', '.join(WORKLOADS)}")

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
    if options.tune:
        with start_broker() as broker:
            chosen = options.names or list(WORKLOADS)
            suite.tune(broker, FOLDER / "runs", chosen, options.runs, options.scale, options.warm_up)
        return
    names = options.names or EVERYTHING
    if chosen := [name for name in PARTS if name in names or "throughput" in names]:
        try:
            anew = options.anew or chosen == PARTS
            ledger = Ledger(
                ROOT / "build/results/throughput.json", circumstances(options.scale, options.warm_up), anew=anew
            )
        except MixedResults as error:
            parser.error(f"{error}; give --anew to drop them")
        with start_broker() as broker:
            suite.measure(broker, FOLDER / "runs", ledger, chosen, options.runs)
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
