"""Backlogs behind a repartition."""

import random
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tests.bench.engines import Job, start_millrace
from tests.bench.tool import Input
from tests.bench.workloads import Workload
from tests.harness.app import App
from tests.harness.kafka import Kafka, Row

# With this grace the release is right too. It is longer than any input here.
LONG_GRACE = "1d"
MEMORY_MIB = 128
WIDE_MEMORY_MIB = 256

WINDOWS = """
- name: revenue
  stream: {topic: $orders, timestamp: value.placedAt}
  steps:
    - groupBy: %(group)s
    - window: {tumbling: 10s, grace: %(grace)s}
    - aggregate:
        store: revenue
        fields: {orders: {count: {}}, total: {sum: value.cents}, largest: {max: value.cents}}
    - to: {topic: $results, key: windowed}
"""

STREAM_JOIN = """
- name: payments
  stream: {topic: $payments}
  steps:
    - map: {key: string(value.order), value: value.cents}
- name: matches
  stream: {topic: $orders}
  steps:
    - map: {key: string(value.id), value: value.cents}
    - join: {with: payments, within: 10s, grace: %(grace)s, value: "[left, right]"}
    - to: {topic: $results}
"""


def windows(grace: str = "5s") -> Workload:
    topology = WINDOWS % {"group": "value.country", "grace": grace}
    job = Job("windows", topology, ("orders",), peer_heap_mib=0, memory_mib=MEMORY_MIB)
    return Workload(job, Input("orders", 1_000_000, per_second=1000))


def stream_join(grace: str = "0s") -> Workload:
    job = Job("join", STREAM_JOIN % {"grace": grace}, ("orders", "payments"), peer_heap_mib=0, memory_mib=MEMORY_MIB)
    return Workload(job, Input("orders-and-payments", 400_000, per_second=1000), gives_table=False)


def wide(grace: str = "5s") -> Workload:
    topology = WINDOWS % {"group": "string(value.cents % 1000)", "grace": grace}
    job = Job("wide", topology, ("orders",), peer_heap_mib=0, memory_mib=WIDE_MEMORY_MIB)
    return Workload(job, Input("orders", 1_000_000, per_second=1000, partitions=256))


class Outcome(NamedTuple):
    seconds: float
    peak_rss_mib: float
    wrong_results: int


class WeekApart:
    """Eight days of changes to a table, and on the last day orders of about twice the memory limit that join it."""

    PARTITIONS = 4
    CUSTOMERS = 10_000
    START_MS = 1_700_000_040_000
    DAY_MS = 86_400_000
    JOB = Job(
        "week-apart",
        """
        - name: customers
          stream: {topic: $customers}
          steps: [{selectKey: string(value.customer)}, {toTable: {}}]
        - name: orders
          stream: {topic: $orders}
          steps:
            - selectKey: string(value.customer)
            - join: {with: customers, type: left, value: "[left.id, right == null ? -1 : right.change]"}
            - to: {topic: $results}
        """,
        ("customers", "orders"),
        peer_heap_mib=0,
        memory_mib=MEMORY_MIB,
    )

    def __init__(self, kafka: Kafka, prefix: str, scale: float) -> None:
        """Writes the input, to topics with that prefix."""
        self._prefix = prefix
        changes, orders = max(8, int(640_000 * scale)), max(1, int(250_000 * scale))
        customers = min(self.CUSTOMERS, changes // 2)
        # Changes take the even milliseconds and orders the odd ones, so that their order is never a tie.
        change_ms, order_ms = 8 * self.DAY_MS // changes // 2 * 2, self.DAY_MS // orders // 2 * 2
        chance = random.Random(1)
        self._expected: Counter[tuple[int, ...]] = Counter()

        def change(n: int) -> Row:
            return Row(f"change-{n}", {"customer": n % customers, "change": n}, self.START_MS + n * change_ms)

        def order(n: int) -> Row:
            customer, since_start = chance.randrange(customers), 7 * self.DAY_MS + n * order_ms + 1
            newest = min(since_start // change_ms, changes - 1)
            self._expected[n, newest - (newest - customer) % customers] = 1
            value = {"id": n, "customer": customer, "note": chance.randbytes(500).hex()}
            return Row(f"order-{n}", value, self.START_MS + since_start)

        for topic, rows in {"customers": map(change, range(changes)), "orders": map(order, range(orders))}.items():
            kafka.produce(kafka.create_topic(prefix + topic, self.PARTITIONS), rows)

    def run(self, app: App, program: Path) -> Outcome:
        app.create_topics(self.PARTITIONS, "results")
        worker = start_millrace(self.JOB, app, self._prefix, "a", program)
        app.wait_until_running(worker)
        started = time.monotonic()
        app.wait_until_drained(*self.JOB.inputs, prefix=self._prefix, timeout=600)
        seconds, peak_rss_mib = time.monotonic() - started, worker.peak_rss_mib()
        worker.stop()
        results = Counter(tuple(record.value) for record in app.read("results"))
        wrong = max((self._expected - results).total(), (results - self._expected).total())
        return Outcome(seconds, peak_rss_mib, wrong)
