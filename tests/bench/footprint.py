"""What a worker costs at rest, as its job grows, and as time goes by."""

import time
from dataclasses import replace
from pathlib import Path
from statistics import mean, median

from tests.bench import tool
from tests.bench.engines import Job, start_millrace
from tests.bench.report import rounded, spread, values
from tests.bench.throughput import Comparison, Run
from tests.bench.workloads import WORKLOADS, Workload
from tests.harness.app import App
from tests.harness.kafka import Kafka
from tests.harness.stack import Broker

IDLE_TASKS = 8
ENDURANCE_SECONDS = 1800
ENDURANCE_SAMPLES = 180

# Every kind of state that expires, and a repartition, over a fixed number of customers.
ENDURANCE = Job(
    "endurance",
    """
    - name: payments
      stream: {topic: $payments}
    - name: matches
      stream: {topic: $orders}
      steps:
        - join: {with: payments, type: left, within: 10s, value: "{'customer': left.customer, 'due': left.cents}"}
        - selectKey: value.customer
        - repartition: {}
    - name: totals
      from: matches
      steps:
        - window: {tumbling: 30s, grace: 30s}
        - aggregate: {store: totals, fields: {orders: {count: {}}, total: {sum: value.due}}}
        - suppress: {untilWindowCloses: {}}
        - to: {topic: $results}
    - name: visits
      from: matches
      steps: [{window: {session: 5s, grace: 30s}}, {count: {store: visits}}]
    """,
    ("orders", "payments"),
    peer_heap_mib=0,
    memory_mib=128,
)

# A costly expression before an aggregate of few keys, so that the stream threads are the limit and the broker is not.
CPU_HEAVY = Workload(
    Job(
        "cpu-heavy",
        """
        - name: scores
          stream: {topic: $orders}
          steps:
            - mapValues: lists.range(300).map(n, (value.cents * n + value.id) % 97).sum()
            - aggregate: {store: scores, fields: {orders: {count: {}}, score: {sum: value}}}
            - to: {topic: $results}
        """,
        ("orders",),
        peer_heap_mib=0,
    ),
    tool.Input("orders", 300_000, keys=200),
)


def measure_idle(broker: Broker, folder: Path, seconds: float = 30) -> dict[str, float]:
    """A worker whose tasks each hold some windows, once its input has stopped."""
    with App(Kafka(broker.bootstrap), folder / "idle", "idle") as app:
        app.create_topics(IDLE_TASKS, "orders", "results")
        tool.write(app.kafka, app.topic(""), tool.Input("orders", 10_000, partitions=IDLE_TASKS))
        worker = start_millrace(WORKLOADS["tumbling"].job, app, app.topic(""), "a")
        app.wait_until_consumed("orders")
        before = worker.cpu_seconds()
        time.sleep(seconds)
        percent = 100 * (worker.cpu_seconds() - before) / seconds
        return {"idle_rss_mib": rounded(worker.rss_mib()), "idle_cpu_percent": rounded(percent)}


def measure_growth(broker: Broker, folder: Path, scale: float) -> dict[str, float]:
    """The tumbling aggregate on the same number of records, with one thing ten times as large; then threads."""
    workload = replace(WORKLOADS["tumbling"], job=replace(WORKLOADS["tumbling"].job, memory_mib=256))
    base = replace(workload.input, partitions=26).scaled(scale)
    inputs = {
        "base": base,
        "keys": replace(base, keys=10 * base.keys),
        "partitions": replace(base, partitions=10 * base.partitions),
        "record_size": replace(base, padding=9 * 150),
    }
    figures: dict[str, float] = {}
    for name, records in inputs.items():
        comparison = Comparison(broker, folder, replace(workload, input=records), warm_up=0)
        run = comparison.run("millrace")
        comparison.remove_input()
        measured = {
            "cpu_seconds": records.records / run.records_per_cpu_second,
            "seconds": records.records / run.records_per_second,
            "peak_rss_mib": run.peak_rss_mib,
        }
        for figure, value in measured.items():
            figures[f"{name}_{figure}"] = rounded(value)
            if name != "base":
                figures[f"{name}_{figure}_growth"] = rounded(value / figures[f"base_{figure}"])
    return figures | measure_threads(broker, folder, scale)


def measure_threads(broker: Broker, folder: Path, scale: float, rounds: int = 3) -> dict[str, float]:
    """Records a second on two threads, over those on one. The two take turns, and must give the same results."""
    comparison = Comparison(broker, folder, replace(CPU_HEAVY, input=CPU_HEAVY.input.scaled(scale)), warm_up=0)
    runs: dict[int, list[Run]] = {1: [], 2: []}
    for threads in [*runs] * rounds:
        runs[threads].append(comparison.run("millrace", replace(comparison.job, threads=threads)))
    comparison.remove_input()
    one, two = (values(each, "records_per_second") for each in runs.values())
    broker_cores = [run.broker_cpu_seconds_per_million * run.records_per_second / 1e6 for run in runs[2]]
    return {
        "two_threads_speedup": rounded(median(two) / median(one)),
        **spread("one_thread_records_per_second", one),
        **spread("two_threads_records_per_second", two),
        "two_threads_broker_cores": rounded(median(broker_cores)),
    }


def measure_endurance(broker: Broker, folder: Path, scale: float) -> dict[str, float]:
    """Growth is the mean of the run's last third over that of its middle third. The first fills the caches."""
    seconds = ENDURANCE_SECONDS * scale
    records = tool.Input("orders-and-payments", int(2000 * seconds), per_second=2000)
    samples: dict[str, list[float]] = {"rss_mib": [], "disk_mib": [], "open_files": []}
    with App(Kafka(broker.bootstrap), folder / "endurance", "endurance") as app:
        app.create_topics(records.partitions, *ENDURANCE.inputs, "results")
        worker = start_millrace(ENDURANCE, app, app.topic(""), "a")
        app.wait_until_running(worker)
        feeder = tool.start_feeding(app, records)
        while feeder.running:
            time.sleep(seconds / ENDURANCE_SAMPLES)
            for each, value in zip(samples.values(), [worker.rss_mib(), worker.disk_mib(), worker.open_files()]):
                each.append(value)
        assert feeder.wait() == 0, feeder.log_tail()
        app.wait_until_consumed(*ENDURANCE.inputs, timeout=10)  # A worker that fell behind would prove nothing.
        figures = {"seconds": seconds, "records": records.records, "peak_rss_mib": rounded(worker.peak_rss_mib())}
    for name, each in samples.items():
        third = len(each) // 3
        middle, last = mean(each[third : 2 * third]), mean(each[2 * third :])
        figures |= {f"{name}_middle": rounded(middle), f"{name}_last": rounded(last)}
        figures[f"{name}_growth"] = rounded(last / middle)
    return figures
