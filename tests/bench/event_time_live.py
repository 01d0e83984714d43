"""How long results take behind a repartition, while the app keeps up with its input."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tests.bench.engines import Job, start_millrace
from tests.harness.app import App
from tests.harness.kafka import Reader, Record, Row, send
from tests.harness.wait import DEADLINE_SECONDS

PARTITIONS = 8
ORDERS_PER_MS = 2
CAUGHT_UP_MS = 1000
LONGEST_WARM_UP_MS = 15_000
SETTLE_MS = 1200  # Of input before the measured span, and after it.
SHOPS = 100
WINDOW_MS = 170  # No multiple of the commit interval, so that windows close at every point of it.
GRACE_MS = 500
CUSTOMER_EVERY_MS = 5
CUSTOMER_AGE_MS = 1000  # At the time of its orders.

type Input = tuple[str, str, dict[str, Any]]  # The topic, the key and the value.
type Results = dict[Any, Any]


@dataclass(frozen=True)
class Case:
    topology: str
    inputs: Callable[[int], Iterator[Input]]  # Of that millisecond.
    due_ms: Callable[[Record], int]  # The event time from which a result can be known.
    expected: Callable[[range], Results]  # Those due in that span, by key and due time.


class Outcome(NamedTuple):
    median_ms: float
    p99_ms: float
    wrong_results: int


def _order_numbers(at_ms: int) -> range:
    return range(ORDERS_PER_MS * at_ms, ORDERS_PER_MS * (at_ms + 1))


def _shop(order: int) -> str:
    return f"shop-{order % SHOPS}"


def _sales(at_ms: int) -> Iterator[Input]:
    return (("orders", f"order-{n}", {"shop": _shop(n)}) for n in _order_numbers(at_ms))


def _closes_at(record: Record) -> int:
    assert record.window
    return record.window[1] + GRACE_MS


def _closed_windows(span: range) -> Results:
    counts: Counter[tuple[str, int]] = Counter()
    for at_ms in range(span.start - WINDOW_MS - GRACE_MS, span.stop):
        if (closes_at := at_ms - at_ms % WINDOW_MS + WINDOW_MS + GRACE_MS) in span:
            counts.update((_shop(n), closes_at) for n in _order_numbers(at_ms))
    return dict(counts)


def _buyer(at_ms: int) -> int:
    return (at_ms - CUSTOMER_AGE_MS) // CUSTOMER_EVERY_MS


def _join(rekeyed: str) -> Case:
    """The topic `rekeyed` has other keys than the customer's."""

    def inputs(at_ms: int) -> Iterator[Input]:
        def record(topic: str, customer: int, number: int) -> Input:
            key = f"{topic}-{number}" if topic == rekeyed else str(customer)
            return topic, key, {"customer": customer, "number": number}

        if at_ms % CUSTOMER_EVERY_MS == 0:
            yield record("customers", at_ms // CUSTOMER_EVERY_MS, at_ms)
        yield from (record("orders", _buyer(at_ms), n) for n in _order_numbers(at_ms))

    rekey = "{selectKey: string(value.customer)}, "
    topology = f"""
    - name: customers
      stream: {{topic: $customers}}
      steps: [{rekey if rekeyed == "customers" else ""}{{toTable: {{}}}}]
    - name: orders
      stream: {{topic: $orders}}
      steps: [{rekey if rekeyed == "orders" else ""}
        {{join: {{with: customers, type: left, value: "[left.number, right == null ? -1 : right.customer]"}}}},
        {{map: {{key: "string(value[0])", value: "value[1]"}}}},
        {{to: {{topic: $results}}}}]
    """
    return Case(
        topology,
        inputs,
        due_ms=lambda record: record.timestamp,
        expected=lambda span: {(str(n), at_ms): _buyer(at_ms) for at_ms in span for n in _order_numbers(at_ms)},
    )


CLOSE = Case(
    f"""
    - name: sales
      stream: {{topic: $orders}}
      steps:
        - groupBy: value.shop
        - window: {{tumbling: {WINDOW_MS}ms, grace: {GRACE_MS}ms}}
        - count: {{store: sales}}
        - suppress: {{untilWindowCloses: {{}}}}
        - to: {{topic: $results}}
    """,
    _sales,
    _closes_at,
    _closed_windows,
)
JOIN_REKEYED_STREAM = _join("orders")
JOIN_REKEYED_TABLE = _join("customers")


def _now_ms() -> int:
    return time.time_ns() // 1_000_000


class Load:
    """Feeds an app each record at its event time, and notes when each result arrives."""

    def __init__(self, case: Case, app: App, reader: Reader) -> None:
        self.arrivals: list[tuple[Record, int]] = []
        self._case = case
        self._app = app
        self._reader = reader
        self._producer = app.kafka.producer({"linger.ms": 2})
        self._fed_until = _now_ms()
        self._latest_due: dict[int, int] = {}  # By partition of the results.

    def run_until(self, what: str, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + DEADLINE_SECONDS
        while not done():
            assert time.monotonic() < deadline, f"{self._app.id} is too slow {what}"
            for at_ms in range(self._fed_until, _now_ms()):
                for topic, key, value in self._case.inputs(at_ms):
                    send(self._producer, self._app.topic(topic), Row(key, value, at_ms))
                self._fed_until = at_ms + 1
            self._producer.poll(0)  # Frees the places of delivered records.
            batch = self._reader.next_batch(0.004)
            arrived_ms = _now_ms()
            self.arrivals += [(record, arrived_ms) for record in batch]
            self._latest_due |= {record.partition: self._case.due_ms(record) for record in batch}

    def has_results_due_at(self, at_ms: int) -> bool:
        """In every partition."""
        return len(self._latest_due) == PARTITIONS and min(self._latest_due.values()) >= at_ms


def measure(case: Case, app: App, program: Path, seconds: float) -> Outcome:
    """A delay runs from when a result is due until a read_committed consumer has it."""
    app.create_topics(PARTITIONS, "orders", "customers", "results")
    job = Job("live", case.topology, ("orders", "customers"), peer_heap_mib=0, memory_mib=128)
    app.start_in_turn(lambda name: start_millrace(job, app, app.topic(""), name, program))
    with app.reader("results") as reader:
        load = Load(case, app, reader)
        # On a machine that is too busy for it to catch up, the delays will show that.
        latest_start = _now_ms() + LONGEST_WARM_UP_MS
        load.run_until(
            "to start", lambda: load.has_results_due_at(_now_ms() - CAUGHT_UP_MS) or _now_ms() > latest_start
        )
        start = _now_ms() + SETTLE_MS
        span = range(start, start + int(1000 * seconds))
        # Past the span, so that the slowest results count too.
        load.run_until("to finish", lambda: load.has_results_due_at(span.stop + SETTLE_MS))

    arrivals = [(record, arrived_ms) for record, arrived_ms in load.arrivals if case.due_ms(record) in span]
    delays = sorted(arrived_ms - case.due_ms(record) for record, arrived_ms in arrivals)
    results = Counter(((record.key, case.due_ms(record)), record.value) for record, _ in arrivals)
    expected = Counter(case.expected(span).items())
    wrong = max((expected - results).total(), (results - expected).total())
    return Outcome(delays[len(delays) // 2], delays[len(delays) * 99 // 100], wrong)
