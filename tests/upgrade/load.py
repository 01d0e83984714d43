"""The shop's trade as a steady load, whose event time never runs further ahead than the release can take."""

import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from tests.harness.app import App
from tests.integration.offline import SECOND, Timeline, produce
from tests.upgrade import shop

BATCH_SECONDS, BATCH_ORDERS = 0.02, 20
LEAP_MS = 30 * SECOND  # A quarter of the grace.


class Load:
    """Sends for the length of a `with` block. `timeline` is what it has sent.

    The release drops records once one upstream task is the grace ahead of another. So each order takes only a
    millisecond of event time, and time leaps only when every task has caught up.
    """

    def __init__(self, app: App) -> None:
        self.timeline: Timeline = shop.catalogue(range(shop.PRODUCTS), 0)
        self._app = app
        self._orders = 0
        self._leaps = 0
        self._stopping = threading.Event()
        self._thread = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        produce(self._app, self.timeline)
        self._sending = self._thread.submit(self._send)
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.shutdown()
        self._sending.result()

    def go_on(self) -> None:
        """Waits until orders that are yet to be sent have gone through the app, and then lets time leap."""
        app, sent = self._app, self._orders
        app.wait_for("more orders to be sent", lambda: self._sending.done() or self._orders > sent + 100)
        self._wait_until_committed(map(app.topic, ("orders", "payments", "clicks", "customers")))
        self._wait_until_committed(app.repartition_topics())
        self._leaps += 1

    def _wait_until_committed(self, topics: Iterable[str]) -> None:
        app = self._app
        ends = {topic: app.kafka.end_offsets(topic) for topic in topics}

        def is_committed() -> bool:
            assert any(worker.running for worker in app.workers), "every worker has ended"
            for topic, end in list(ends.items()):
                committed = app.kafka.committed(app.id, topic)
                if all(committed.get(partition, 0) >= offset for partition, offset in end.items()):
                    del ends[topic]
            return not ends

        app.wait_for(f"{list(ends)} to be committed", is_committed)

    def _send(self) -> None:
        producer = self._app.kafka.producer()
        while not self._stopping.wait(BATCH_SECONDS):
            orders = range(self._orders, self._orders + BATCH_ORDERS)
            rows = [row for n in orders for row in shop.trade(n, 1 + n + self._leaps * LEAP_MS)]
            for name in shop.TASK_INPUTS:
                of_topic = [row for topic, row in rows if topic == name]
                self._app.kafka.produce(self._app.topic(name), of_topic, producer)
            self.timeline += rows
            self._orders = orders.stop
