"""What other people do to a cluster: bursts, backlogs, large batches, quotas and settings."""

import time
from collections.abc import Mapping
from contextlib import suppress

from confluent_kafka import KafkaException
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType

from tests.chaos.strike import Faults, Strike, Target, within
from tests.harness import wire
from tests.harness.request_proxy import Exchange, Trap, anything, ports_of
from tests.harness.wire import Api

BURST_SECONDS = 2
BURST_ORDERS_PER_SECOND = 25_000
LARGE_BATCH_BYTES = 900_000
QUOTA_BYTES_PER_SECOND = 256 << 10
LOAD_PATIENCE_SECONDS = 10
AN_HOUR_MS = str(3_600_000)
# The input's event time is years old. No record is old enough for this retention, or the app would be right to stop.
WRONG_SETTINGS = {"cleanup.policy": "delete", "retention.ms": str(100 * 365 * 86_400_000)}
TIMESTAMP_BOUND = "message.timestamp.before.max.ms"
UNBOUNDED = {TIMESTAMP_BOUND: str(2**63 - 1)}


def burst(strike: Strike) -> bool:
    strike.scene.feed.send(5 * BURST_SECONDS, BURST_ORDERS_PER_SECOND // 5, seconds=BURST_SECONDS)
    return True


def build_backlog(strike: Strike) -> bool:
    """The other workers' partitions get a minute of event time ahead, which is sixty times the grace."""
    strike.host.worker.pause()
    strike.scene.feed.send(60, 50)
    strike.host.worker.resume()
    return True


def _send_megabytes(strike: Strike, traps: list[Trap]) -> bool:
    """More than one to each partition. Says whether that sprang a trap."""
    strike.scene.feed.send(1, 4000, note_bytes=1000)
    within(LOAD_PATIENCE_SECONDS, lambda: any(trap.sprung for trap in traps))
    return any([trap.disarm() for trap in traps])  # noqa: C419, since each must be disarmed.


def send_large_batches(strike: Strike) -> bool:
    def holds_one(fetch: Exchange) -> bool:
        return any(len(batch) > LARGE_BATCH_BYTES for batch in wire.fetched_batches(fetch.request, fetch.answer))

    return _send_megabytes(
        strike, [host.network.on_answer(Api.FETCH, anything, holds_one) for host in strike.scene.hosts]
    )


def impose_quota(strike: Strike) -> bool:
    """On every worker, with a backlog. It has struck once the broker has throttled one."""
    scene = strike.scene

    def set_quotas(bytes_per_second: int | None) -> bool:
        with suppress(OSError):
            port = strike.random.choice(ports_of(scene.broker.bootstrap))
            for host in scene.hosts:
                wire.set_produce_quota(port, f"{scene.app.id}-{host.name}", bytes_per_second)
            return True
        return False

    def is_throttled(produce: Exchange) -> bool:
        return wire.produce_throttle_ms(produce.answer) > 0

    assert within(120, lambda: set_quotas(QUOTA_BYTES_PER_SECOND))
    struck = _send_megabytes(
        strike, [host.network.on_answer(Api.PRODUCE, anything, is_throttled) for host in scene.hosts]
    )
    strike.outlast_session()
    assert within(120, lambda: set_quotas(None))
    return struck


def _alter(strike: Strike, kind: ResourceType, name: str, settings: Mapping[str, str | None]) -> bool:
    """None takes a setting back."""
    entries = [
        ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET if value else AlterConfigOpType.DELETE)
        for key, value in settings.items()
    ]
    resource = ConfigResource(kind, name, incremental_configs=entries)
    with suppress(KafkaException):
        strike.scene.app.kafka.admin.incremental_alter_configs([resource], request_timeout=10)[resource].result()
        return True
    return False


def alter_topic(strike: Strike, settings: Mapping[str, str]) -> bool:
    """Nobody but the workers takes it back."""
    return _alter(strike, ResourceType.TOPIC, strike.random.choice(strike.scene.internal_topics()), settings)


def bound_timestamps(strike: Strike) -> bool:
    """For every topic that has no setting of its own, as the test's inputs and outputs do."""
    node = str(strike.random.randint(1, len(ports_of(strike.scene.broker.bootstrap))))
    struck = _alter(strike, ResourceType.BROKER, node, {f"log.{TIMESTAMP_BOUND}": AN_HOUR_MS})
    time.sleep(strike.random.uniform(1, 3))
    assert within(120, lambda: _alter(strike, ResourceType.BROKER, node, {f"log.{TIMESTAMP_BOUND}": None}))
    return struck


LOAD_FAULTS: Faults = {
    "burst": (Target.INPUT, burst),
    "backlog": (Target.OWNER, build_backlog),
    "large_batches": (Target.INPUT, send_large_batches),
    "produce_quota": (Target.INPUT, impose_quota),
    "topic_retention_altered": (Target.BROKERS, lambda strike: alter_topic(strike, WRONG_SETTINGS)),
    "topic_timestamps_bounded": (Target.BROKERS, lambda strike: alter_topic(strike, {TIMESTAMP_BOUND: AN_HOUR_MS})),
    "broker_timestamps_bounded": (Target.BROKERS, bound_timestamps),
}
