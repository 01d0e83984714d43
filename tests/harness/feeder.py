"""A steady flow of input, so that a fault meets records in flight."""

import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from tests.harness.kafka import Kafka, Row


class Feeder:
    """Produces row(0), row(1)... for the length of a `with` block. The broker has taken the first `count` of them.

    Rows that are sent at once reach their partitions in any order. `most_at_once` keeps that within an app's grace.
    """

    def __init__(
        self,
        kafka: Kafka,
        topic: str,
        row: Callable[[int], Row],
        per_second: int = 400,
        batch_seconds: float = 0.01,
        most_at_once: int = sys.maxsize,
    ) -> None:
        self.count = 0
        self._kafka = kafka
        self._topic = topic
        self._row = row
        self._per_second = per_second
        self._batch_seconds = batch_seconds
        self._most_at_once = most_at_once
        self._stopping = threading.Event()
        self._thread = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        self._feeding = self._thread.submit(self._feed)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.shutdown()
        self._feeding.result()

    def _feed(self) -> None:
        producer = self._kafka.producer()
        started = time.monotonic()
        while not self._stopping.wait(self._batch_seconds):
            due = min(int((time.monotonic() - started) * self._per_second), self.count + self._most_at_once)
            self._kafka.produce(self._topic, map(self._row, range(self.count, due)), producer)
            self.count = due
