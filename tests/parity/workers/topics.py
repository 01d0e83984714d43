"""A scenario's topics on the broker. Each call takes them all at once, since hundreds of apps share two cores."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Self

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import OffsetSpec
from confluent_kafka.cimpl import NewTopic

from tests.harness.kafka import COORDINATOR_NOT_READY, Kafka
from tests.harness.wait import DEADLINE_SECONDS, wait_for
from tests.parity.case import Json
from tests.parity.workers.inputs import Input
from tests.parity.workers.scenario import Scenario

Offsets = dict[tuple[str, int], int]


class Topics:
    """They exist for the length of a `with` block, which also deletes those that the workers made."""

    def __init__(self, bootstrap: str, scenario: Scenario) -> None:
        self._kafka = Kafka(bootstrap)
        self._name = scenario.name
        self._inputs = {topic.name: topic.partitions for topic in scenario.topology.topics}
        self._outputs = {sink.topic: 1 for sink in scenario.topology.sinks}
        self._repartitions: dict[str, int] | None = None

    def __enter__(self) -> Self:
        topics = self._inputs | self._outputs
        new = [NewTopic(name, partitions) for name, partitions in topics.items()]
        for future in self._kafka.admin.create_topics(new).values():
            future.result()
        wait_for(f"the topics of {self._name}", lambda: topics.items() <= self._own().items())
        self._ends(topics)
        # Without idempotence, which takes half a second to start. One request at a time keeps the order.
        self._producer = self._kafka.producer({"enable.idempotence": False, "max.in.flight": 1, "linger.ms": 0})
        group = {"group.id": self._name, "enable.auto.commit": False, "isolation.level": "read_uncommitted"}
        self._group = Consumer(self._kafka.settings | group)
        return self

    def __exit__(self, *_: object) -> None:
        self._group.close()
        for future in self._kafka.admin.delete_topics(list(self._own())).values():
            future.result()

    def _own(self) -> dict[str, int]:
        prefixes = (f"{self._name}.", f"{self._name}-")
        return {name: count for name, count in self._kafka.topics().items() if name.startswith(prefixes)}

    def write(self, inputs: Iterable[Input], *, in_order: bool) -> None:
        """With `in_order`, the broker has each record before a later one goes to another partition."""
        errors: list[KafkaError] = []

        def note(error: KafkaError | None, _: Message) -> None:
            if error is not None:
                errors.append(error)

        def flush() -> None:
            assert self._producer.flush(DEADLINE_SECONDS) == 0 and not errors, f"input was not written: {errors}"

        last = None
        for topic, partition, key, value, timestamp in inputs:
            if in_order and last != (topic, partition):
                flush()
            last = topic, partition
            text = None if value is None else json.dumps(value)
            self._producer.produce(topic, text, key, partition=partition, timestamp=timestamp, on_delivery=note)
        flush()

    def committed_inputs(self) -> int:
        """How many input records the app has committed."""
        return sum(self._committed(self._inputs).values())

    def ends_if_drained(self) -> Offsets | None:
        """The ends of the topics that the app reads and of its outputs, once it has committed all that it can read."""
        if self._repartitions is None:
            if not self.committed_inputs():
                return None
            self._repartitions = {name: n for name, n in self._own().items() if name.endswith("-repartition")}
        read = self._inputs | self._repartitions
        committed = self._committed(read)
        ends = self._ends(read | self._outputs)
        return ends if all(committed.get(at, 0) >= end for at, end in ends.items() if at[0] in read) else None

    def lag(self) -> dict[str, int]:
        read = self._inputs | (self._repartitions or {})
        committed = self._committed(read)
        behind = {f"{at[0]}[{at[1]}]": end - committed.get(at, 0) for at, end in self._ends(read).items()}
        return {at: lag for at, lag in behind.items() if lag}

    def outputs(self) -> list[Json]:
        """In the shape that `millrace run` prints."""
        return [
            {"topic": topic, "key": record.key, "value": record.value, "timestamp": record.timestamp}
            | ({"window": {"start": record.window[0], "end": record.window[1]}} if record.window else {})
            for topic in self._outputs
            for record in self._kafka.read(topic)
        ]

    def _committed(self, topics: dict[str, int]) -> Offsets:
        def ask() -> list[TopicPartition]:
            try:
                return self._group.committed(_partitions(topics), timeout=DEADLINE_SECONDS)
            except KafkaException as error:
                if error.args[0].code() not in COORDINATOR_NOT_READY:
                    raise
                return []

        answer = wait_for(f"the coordinator of {self._name}", ask)
        return {(each.topic, each.partition): each.offset for each in answer if each.offset >= 0}

    def _ends(self, topics: dict[str, int]) -> Offsets:
        def ask() -> Offsets | None:
            request = dict.fromkeys(_partitions(topics), OffsetSpec.latest())
            futures = self._kafka.admin.list_offsets(request, isolation_level=IsolationLevel.READ_UNCOMMITTED)
            with suppress(KafkaException):  # A new topic has no leaders for a moment.
                return {(at.topic, at.partition): future.result().offset for at, future in futures.items()}
            return None

        return wait_for(f"the end offsets of {self._name}", ask)


def _partitions(topics: dict[str, int]) -> list[TopicPartition]:
    return [TopicPartition(name, number) for name, count in topics.items() for number in range(count)]
