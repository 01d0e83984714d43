"""The set-ups that a workload runs on."""

from collections.abc import Callable
from dataclasses import replace

from tests.bench import tool
from tests.bench.engines import (
    COMMIT_INTERVAL_MS,
    Job,
    start_flink,
    start_kafka_streams,
    start_millrace,
    start_millrace_dsl,
    start_released,
)
from tests.bench.workloads import Workload
from tests.harness.app import App
from tests.harness.process import Process

type Start = Callable[[Job, App, str, str], Process]

# Every workload runs on these, in this order. The broker's own code is cold at first, so no figure of the broker's
# that counts comes from the first.
SIDES = [
    "kafka_streams_tight",
    "flink",
    "millrace_librdkafka",
    "millrace_limited",
    "millrace",
    "kafka_streams_roomy",
]


def tight(job: Job) -> Job:
    """Transactional stores keep a commit's writes in memory a second time."""
    return replace(job, transactional_stores=False)


def roomy(job: Job) -> Job:
    settings = {"rocksdb.config.setter": "bench.RoomyRocksDb", "producer.batch.size": 512 << 10}
    return replace(
        job,
        peer_heap_mib=1024,
        peer_rocksdb_mib=256,
        peer_settings={**settings, **job.peer_settings},
        peer_jvm_flags=(*job.peer_jvm_flags, "-XX:+UseTransparentHugePages"),
    )


def at_least_once(job: Job) -> Job:
    """With Kafka Streams' default commit interval."""
    settings = {**job.peer_settings, "commit.interval.ms": 30_000}
    return roomy(replace(job, exactly_once=False, transactional_stores=False, peer_settings=settings))


def start_wire_loop(job: Job, app: App, input_prefix: str, _name: str) -> Process:
    return tool.start_wire_loop(app, input_prefix + job.inputs[0], COMMIT_INTERVAL_MS)


def starters(workload: Workload) -> dict[str, Start]:
    def changed(start: Start, change: Callable[[Job], Job]) -> Start:
        return lambda job, app, input_prefix, name: start(change(job), app, input_prefix, name)

    return {
        "millrace": start_millrace,
        "millrace_limited": changed(start_millrace, lambda job: replace(job, memory_mib=workload.memory_limit_mib)),
        "millrace_librdkafka": changed(start_millrace, lambda job: replace(job, data_client="librdkafka")),
        "millrace_dsl": start_millrace_dsl,
        "released": start_released,
        "kafka_streams_tight": changed(start_kafka_streams, tight),
        "kafka_streams_roomy": changed(start_kafka_streams, roomy),
        "kafka_streams_at_least_once": changed(start_kafka_streams, at_least_once),
        "flink": start_flink,
        "wire_loop": start_wire_loop,
    }
