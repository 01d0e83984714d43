"""The input of a chaos run: a steady flow with bursts and backlogs, and the rates at which it is sent and committed."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple, Self

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from tests.chaos.model import PARTITIONS, Flows, Tick
from tests.harness.app import App
from tests.harness.kafka import Row, send
from tests.harness.wait import DEADLINE_SECONDS

STEADY_TICK_SECONDS = 0.1
STEADY_TICK_ORDERS = 20
COMMIT_SAMPLE_SECONDS = 0.25


class Reading(NamedTuple):
    """At some moment between `asked` and `answered`, a count of records stood at `total`."""

    asked: float
    answered: float
    total: int


def peak_rate(readings: Sequence[Reading], within: Sequence[tuple[float, float]]) -> int:
    """The most records a second, over a second or more that lies within one of those spans. It errs on the low side."""
    peak = 0.0
    for start, end in within:
        inside = [reading for reading in readings if start <= reading.asked and reading.answered <= end]
        for index, first in enumerate(inside):
            if last := next((later for later in inside[index:] if later.asked - first.answered >= 1), None):
                peak = max(peak, (last.total - first.total) / (last.answered - first.asked))
    return int(peak)


class Feed:
    """Flows for the length of a `with` block. The broker has taken all of `ticks`."""

    def __init__(self, app: App, flows: Flows) -> None:
        self.ticks: list[Tick] = []
        self.records: Counter[str] = Counter()  # By topic.
        self.sent: list[Reading] = []
        self.committed: list[Reading] = []
        self.flows = flows
        self._app = app
        self._errors: list[KafkaError] = []
        # Only a flush sends a batch that is not full, at 1 MB.
        settings = {"linger.ms": 10_000, "batch.num.messages": 100_000, "delivery.report.only.error": True}
        self._producer = app.kafka.producer(settings | {"on_delivery": lambda error, _: self._errors.append(error)})
        self._sending = threading.Lock()
        self._stopping = threading.Event()
        self._threads = ThreadPoolExecutor(2)

    def __enter__(self) -> Self:
        self._running = [self._threads.submit(self._flow), self._threads.submit(self._watch_commits)]
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._threads.shutdown()
        for thread in self._running:
            thread.result()

    def send(self, ticks: int, orders_each: int, *, seconds: float = 0, note_bytes: int = 0) -> None:
        """Spreads them over that time, or sends them as fast as the broker takes them."""
        with self._sending:
            first = self.records["orders"]
            numbers = (range(first + n * orders_each, first + (n + 1) * orders_each) for n in range(ticks))
            new = [Tick(index, each, note_bytes) for index, each in enumerate(numbers, len(self.ticks))]
            made = [list(tick.rows(self.flows)) for tick in new]  # Ahead of time, since it is the slower half.
            started = time.monotonic()
            self.sent.append(Reading(started, started, self.records.total()))
            for index, rows in enumerate(made):
                time.sleep(max(0, started + seconds * index / ticks - time.monotonic()))
                self._send(rows)
            self.ticks += new

    def _send(self, rows: list[tuple[str, Row]]) -> None:
        for topic, row in rows:
            send(self._producer, self._app.topic(topic), row)
        assert self._producer.flush(DEADLINE_SECONDS) == 0 and not self._errors, f"input was lost: {self._errors[:1]}"
        self.records.update(topic for topic, _ in rows)
        now = time.monotonic()
        self.sent.append(Reading(now, now, self.records.total()))

    def _flow(self) -> None:
        while not self._stopping.wait(STEADY_TICK_SECONDS):
            self.send(1, STEADY_TICK_ORDERS)

    def _watch_commits(self) -> None:
        app = self._app
        partitions = [TopicPartition(app.topic(name), n) for name in self.flows.inputs for n in range(PARTITIONS)]
        settings = {"group.id": app.id, "enable.auto.commit": False, "isolation.level": "read_uncommitted"}
        consumer = Consumer(app.kafka.settings | settings)
        while not self._stopping.wait(COMMIT_SAMPLE_SECONDS):
            asked = time.monotonic()
            with suppress(KafkaException):
                offsets = [each.offset for each in consumer.committed(partitions, timeout=2)]
                if min(offsets) >= 0:
                    self.committed.append(Reading(asked, time.monotonic(), sum(offsets)))
        consumer.close()
