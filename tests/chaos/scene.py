"""The app of a chaos run, with its servers and hosts, and what can be seen of it from outside."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from confluent_kafka import KafkaException

from tests.chaos.feed import Feed
from tests.chaos.host import Host
from tests.harness.app import App
from tests.harness.request_proxy import RequestProxy
from tests.harness.stack import Broker, ObjectStore

RECOVERY_DEADLINE_SECONDS = 300


@dataclass
class Scene:
    app: App
    broker: Broker
    store: ObjectStore
    hosts: list[Host]
    session_seconds: float
    feed: Feed
    internal_proxy: RequestProxy | None  # Between the broker and itself.

    def serving(self) -> list[Host]:
        return [host for host in self.hosts if host.in_service]

    def wait_for[T](self, what: str, probe: Callable[[], T | None]) -> T:
        """For when no worker is under a fault. Brokers may be."""

        def tended() -> T | None:
            for host in self.hosts:
                host.tend()
            try:
                return probe()
            except KafkaException:
                return None

        return self.app.wait_for(what, tended, RECOVERY_DEADLINE_SECONDS)

    def committed(self, topics: list[str]) -> dict[tuple[str, int], int]:
        offsets = {topic: self.app.kafka.committed(self.app.id, topic) for topic in topics}
        return {(topic, partition): offset for topic in topics for partition, offset in offsets[topic].items()}

    def ends(self, topics: list[str]) -> dict[tuple[str, int], int]:
        offsets = {topic: self.app.kafka.end_offsets(topic) for topic in topics}
        return {(topic, partition): offset for topic in topics for partition, offset in offsets[topic].items()}

    def wait_until_consumed(self, topics: list[str]) -> None:
        """Until what the topics hold now has been committed."""
        ends = self.wait_for(f"the ends of {topics}", lambda: self.ends(topics))

        def is_consumed() -> bool:
            committed = self.committed(topics)
            return all(committed.get(partition, 0) >= end for partition, end in ends.items())

        self.wait_for(f"commits up to {ends}", is_consumed)

    def _consumed_topics(self) -> list[str]:
        return [*map(self.app.topic, self.feed.flows.inputs), *self.app.repartition_topics()]

    def wait_for_every_task_to_commit(self) -> float:
        """Returns the seconds that it took."""
        started = time.monotonic()
        self.wait_until_consumed(self._consumed_topics())
        return time.monotonic() - started

    def wait_until_drained(self) -> None:
        """For when the input has ended. Records may yet move from one repartition topic to another."""
        topics, ends = self._consumed_topics(), None
        while ends != (ends := self.wait_for("the ends", lambda: self.ends(topics))):
            self.wait_until_consumed(topics)

    def internal_topics(self) -> list[str]:
        return sorted(topic for topic in self.app.kafka.topics() if topic.startswith(f"{self.app.id}-"))
