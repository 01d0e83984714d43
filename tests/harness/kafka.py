"""Topics and records, as an app's users see them: keys placed as the Java client does, only committed records read."""

import json
import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    ElectionType,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, OffsetSpec, ResourceType
from confluent_kafka.cimpl import NewPartitions, NewTopic

from tests.harness.wait import DEADLINE_SECONDS, wait_for

COORDINATOR_NOT_READY = {
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
}


class Row(NamedTuple):
    """A record to produce. Bytes go as they are, None is null, and any other value is written as JSON."""

    key: str | bytes | None
    value: Any
    timestamp: int | None = None  # Now, by default. The client also takes 0 to mean now.
    partition: int | None = None
    headers: Mapping[str, str] | None = None


class Record(NamedTuple):
    """A record that was read."""

    raw_key: bytes | None
    raw_value: bytes | None
    timestamp: int
    partition: int
    offset: int
    headers: dict[str, str]

    @property
    def key(self) -> str | None:
        return None if self.raw_key is None else self.raw_key.decode()

    @property
    def value(self) -> Any:
        return None if self.raw_value is None else json.loads(self.raw_value)

    @property
    def window(self) -> tuple[int, int] | None:
        if "window.start" not in self.headers:
            return None
        return int(self.headers["window.start"]), int(self.headers["window.end"])


def final_table(records: Iterable[Record]) -> dict[Any, Any]:
    """The last value of each key that is not deleted. A windowed record's key is (key, start, end)."""
    last = {(record.key, *record.window) if record.window else record.key: record for record in records}
    return {key: record.value for key, record in last.items() if record.raw_value is not None}


def _record(message: Message) -> Record:
    pairs: Any = message.headers() or []
    headers = {name: (value or b"").decode(errors="replace") for name, value in pairs}
    partition, offset = message.partition(), message.offset()
    assert partition is not None and offset is not None
    return Record(message.key(), message.value(), message.timestamp()[1], partition, offset, headers)


def send(
    producer: Producer, topic: str, row: Row, on_delivery: Callable[[KafkaError | None, Message], None] | None = None
) -> None:
    """Does not wait for the broker."""
    is_raw = row.value is None or isinstance(row.value, bytes)
    producer.produce(
        topic,
        key=row.key,
        value=row.value if is_raw else json.dumps(row.value, separators=(",", ":")),
        timestamp=row.timestamp or 0,
        partition=-1 if row.partition is None else row.partition,
        headers=list((row.headers or {}).items()),
        on_delivery=on_delivery,
    )


class Kafka:
    """Clients of one cluster."""

    def __init__(self, bootstrap: str, replicas: int = -1) -> None:
        """`replicas` is for new topics. Before Kafka 2.4 it cannot be left to the broker."""
        self._replicas = replicas
        self.bootstrap = bootstrap
        self.settings: dict[str, Any] = {
            "bootstrap.servers": bootstrap,
            "logger": logging.getLogger("kafka"),
            "retry.backoff.ms": 20,
            "reconnect.backoff.max.ms": 500,
        }
        self._offset_reader = threading.local()  # Threads may each follow another group.

    @cached_property
    def admin(self) -> AdminClient:
        return AdminClient(self.settings)

    def producer(self, settings: Mapping[str, object] | None = None) -> Producer:
        return Producer(
            self.settings | {"partitioner": "murmur2_random", "enable.idempotence": True, **(settings or {})}
        )

    @cached_property
    def _producer(self) -> Producer:
        return self.producer()

    def create_topic(self, name: str, partitions: int = 1, config: Mapping[str, str] | None = None) -> str:
        """Returns the name, once every partition has a leader that answers."""
        self.admin.create_topics([NewTopic(name, partitions, self._replicas, config=dict(config or {}))])[name].result()
        self._wait_until_served(name, partitions)
        return name

    def create_topic_on(self, name: str, replicas: Sequence[int]) -> None:
        """With one partition, which the first of those brokers leads."""
        self.admin.create_topics([NewTopic(name, 1, replica_assignment=[list(replicas)])])[name].result()
        self._wait_until_served(name, 1)

    def elect_preferred_leader(self, topic: str) -> None:
        """Makes the first replica of its first partition the leader, which it must not be yet."""
        (error,) = self.admin.elect_leaders(ElectionType.PREFERRED, [TopicPartition(topic, 0)]).result().values()
        assert error is None, error

    def _wait_until_served(self, name: str, partitions: int) -> None:
        wait_for(f"{name} to have {partitions} partitions", lambda: len(self.end_offsets(name)) == partitions)

    def delete_topic(self, name: str) -> None:
        self.delete_topics([name])

    def delete_topics(self, names: list[str]) -> None:
        for deletion in self.admin.delete_topics(names).values() if names else []:
            deletion.result()
        wait_for(f"{names} to be gone", lambda: self.topics().keys().isdisjoint(names))

    def topics(self) -> dict[str, int]:
        """Every topic, with its number of partitions."""
        return self._list_topics(None)

    def partitions(self, topic: str) -> int:
        """0 when the topic does not exist."""
        return self._list_topics(topic)[topic]

    def _list_topics(self, topic: str | None) -> dict[str, int]:
        # After an outage, librdkafka can wait out a whole call without dialling, so the calls are short and repeated.
        def ask() -> list[dict[str, int]]:
            try:
                topics = self.admin.list_topics(topic, timeout=2).topics
            except KafkaException:
                return []
            return [{name: len(each.partitions) for name, each in topics.items()}]

        return wait_for("the broker's metadata", ask)[0]

    def topic_config(self, topic: str) -> dict[str, str]:
        (future,) = self.admin.describe_configs([ConfigResource(ResourceType.TOPIC, topic)]).values()
        return {name: entry.value for name, entry in future.result().items()}

    def set_topic_config(self, topic: str, config: Mapping[str, str]) -> None:
        entries = [ConfigEntry(*each, incremental_operation=AlterConfigOpType.SET) for each in config.items()]
        resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=entries)
        self.admin.incremental_alter_configs([resource])[resource].result()
        wait_for(f"{topic} to have {config}", lambda: config.items() <= self.topic_config(topic).items())

    def add_partitions(self, topic: str, total: int) -> None:
        self.admin.create_partitions([NewPartitions(topic, total)])[topic].result()
        self._wait_until_served(topic, total)
        self._producer.list_topics(topic, timeout=DEADLINE_SECONDS)  # It would not look again for minutes.

    def end_offsets(self, topic: str) -> dict[int, int]:
        """Each partition's high watermark, which counts open and aborted transactions and their markers."""
        return self._offsets(topic, OffsetSpec.latest())

    def stable_offsets(self, topic: str) -> dict[int, int]:
        """How far a read_committed consumer can read each partition."""
        return self._offsets(topic, OffsetSpec.latest(), IsolationLevel.READ_COMMITTED)

    def start_offsets(self, topic: str) -> dict[int, int]:
        return self._offsets(topic, OffsetSpec.earliest())

    def _offsets(
        self, topic: str, which: OffsetSpec, isolation: IsolationLevel = IsolationLevel.READ_UNCOMMITTED
    ) -> dict[int, int]:
        failure: KafkaException | None = None

        def ask() -> list[dict[int, int]]:
            nonlocal failure
            # Each attempt fetches the metadata anew. librdkafka does not after FENCED_LEADER_EPOCH, so once a leader
            # has changed it would fail for minutes. Brokers that start on a busy machine can miss heartbeats.
            request = {TopicPartition(topic, number): which for number in range(self.partitions(topic))}
            futures = self.admin.list_offsets(request, isolation_level=isolation) if request else {}
            try:
                return [{partition.partition: future.result().offset for partition, future in futures.items()}]
            except KafkaException as error:  # A new topic, or a broker that has just come back, has no leaders yet.
                failure = error
                return []

        return wait_for(f"the offsets of {topic}", ask, explain=lambda: failure)[0]

    def committed(self, group: str, topic: str) -> dict[int, int]:
        """The next offset that `group` will read, for each partition that it has committed."""
        # Not through the admin client, which hangs or crashes while a new broker has no group coordinator.
        reader = self._offset_reader
        if getattr(reader, "group", None) != group:
            settings = {"group.id": group, "enable.auto.commit": False, "isolation.level": "read_uncommitted"}
            reader.group, reader.consumer = group, Consumer(self.settings | settings)
        partitions = [TopicPartition(topic, number) for number in range(self.partitions(topic))]
        consumer: Consumer = reader.consumer

        def fetch() -> list[TopicPartition]:
            try:
                return consumer.committed(partitions, timeout=DEADLINE_SECONDS)
            except KafkaException as error:
                if error.args[0].code() not in COORDINATOR_NOT_READY:
                    raise
                return []

        offsets = wait_for(f"the coordinator of {group}", fetch) if partitions else []
        return {each.partition: each.offset for each in offsets if each.offset >= 0}

    def produce(self, topic: str, rows: Iterable[Row | tuple[Any, ...]], producer: Producer | None = None) -> None:
        """Returns once the broker has every row. A plain tuple is taken as a Row's leading fields."""
        producer = self._producer if producer is None else producer
        errors: list[KafkaError] = []

        def note(error: KafkaError | None, _: Message) -> None:
            if error is not None:
                errors.append(error)

        for count, fields in enumerate(rows, 1):
            send(producer, topic, Row(*fields), note)
            if count % 50_000 == 0:  # Half of what the producer's queue holds.
                producer.flush(DEADLINE_SECONDS)
        assert producer.flush(DEADLINE_SECONDS) == 0, f"the broker did not take every record for {topic}"
        assert not errors, f"{len(errors)} records for {topic} failed, the first with: {errors[0]}"

    def reader(self, topic: str, *, committed: bool = True) -> "Reader":
        return Reader(self, topic, committed)

    def read(self, topic: str, *, committed: bool = True) -> list[Record]:
        """All that the topic holds now, in order within each partition. Waits for open transactions to end."""
        with self.reader(topic, committed=committed) as reader:
            return reader.read_to_end()


class Reader:
    """Follows a topic from its start, keeping what it has read in `records`. Use it in a `with` block."""

    def __init__(self, kafka: Kafka, topic: str, committed: bool) -> None:
        self.records: list[Record] = []
        self._kafka = kafka
        self._topic = topic
        self._reached: dict[int, int] = {}
        self._consumer = Consumer(
            kafka.settings
            | {
                "group.id": "never-joined",
                "enable.auto.commit": False,
                "enable.partition.eof": True,
                "auto.offset.reset": "earliest",
                "isolation.level": "read_committed" if committed else "read_uncommitted",
                "fetch.wait.max.ms": 50,
                "fetch.queue.backoff.ms": 10,
                "fetch.error.backoff.ms": 50,
            }
        )
        partitions = wait_for(f"the topic {topic}", lambda: kafka.partitions(topic))
        self._consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in range(partitions)])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.close()

    def poll(self) -> list[Record]:
        """Takes in what has arrived, and returns all records so far."""
        self.records += self.next_batch()
        return self.records

    def batches_to_end(self) -> Iterator[list[Record]]:
        """The rest of what the topic holds now, without keeping it."""
        ends = self._kafka.end_offsets(self._topic)

        def at_end() -> bool:
            return all(self._reached.get(partition, 0) >= end for partition, end in ends.items())

        def progress() -> list[list[Record]]:
            batch = self.next_batch()
            return [batch] if batch or at_end() else []

        while not at_end():
            yield from wait_for(f"{self._topic} to be read up to {ends}", progress, explain=lambda: self._reached)

    def read_to_end(self) -> list[Record]:
        for batch in self.batches_to_end():
            self.records += batch
        return self.records

    def until(
        self, what: str, done: Callable[[list[Record]], object], timeout: float = DEADLINE_SECONDS
    ) -> list[Record]:
        wait_for(
            f"{self._topic} to reach {what}",
            lambda: done(self.poll()),
            timeout=timeout,
            explain=lambda: f"it has {len(self.records)} records, ending with {self.records[-3:]}",
        )
        return self.records

    def next_batch(self, seconds: float = 0.05) -> list[Record]:
        """What arrives within that time, without keeping it."""
        records = []
        for message in self._consumer.consume(50_000, seconds):
            error, partition, offset = message.error(), message.partition(), message.offset()
            if error is not None and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            assert partition is not None and offset is not None
            # Only the end-of-partition event passes the transaction markers that a partition may end with.
            self._reached[partition] = offset if error is not None else offset + 1
            if error is None:
                records.append(_record(message))
        return records
