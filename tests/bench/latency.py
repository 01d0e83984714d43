"""How long a record takes from its producer to a consumer of the results, at a fixed rate."""

import time
from dataclasses import replace

from tests.bench import tool
from tests.bench.sides import starters
from tests.bench.throughput import Comparison

WORKLOAD = "table-join"  # It has state, and each record's result carries that record's time.
SETTLE_SECONDS = 2
MEASURED_SECONDS = 8


def measure(
    comparison: Comparison, engine: str, exactly_once: bool, per_second: int, seconds: float = MEASURED_SECONDS
) -> tool.Delays:
    # The peer gets a worker's longest waits: for fetches, and for results that show before their commit.
    waits = {"consumer.fetch.max.wait.ms": 50, **({} if exactly_once else {"producer.linger.ms": 5})}
    job = replace(comparison.job, exactly_once=exactly_once, peer_settings={**comparison.job.peer_settings, **waits})
    with comparison.new_app() as app:
        app.create_topics(comparison.workload.input.partitions, *job.inputs)
        starters(comparison.workload)[engine](job, app, app.topic(""), "a")
        tool.start_feeding(app, replace(comparison.workload.input, records=per_second * 600, per_second=per_second))

        def has_caught_up() -> bool:
            committed = app.committed(job.inputs[-1])
            lag = sum(app.kafka.end_offsets(app.topic(job.inputs[-1])).values()) - sum(committed.values())
            return bool(committed) and lag < per_second / 2

        app.wait_for("the backlog of its start to be gone", has_caught_up)
        start = time.time() + SETTLE_SECONDS
        return tool.watch(app.kafka, app.topic("results"), int(1000 * start), int(1000 * (start + seconds)))
