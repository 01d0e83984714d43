"""The input of topology.yaml and repartitions.yaml, what must come of it, and the count of what differs. No I/O."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tests.harness.kafka import Record, Row, final_table

PARTITIONS = 3
FIRST_TIMESTAMP = 1_700_000_000_000
GRACE_MS = 1_000
CLOSED_WINDOW_MS = 5_000
SALES_WINDOW_MS = 10_000
REGIONS = {f"shop-{shop}": f"region-{shop % 5}" for shop in range(17)}


@dataclass(frozen=True)
class Flows:
    files: tuple[str, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    stores: tuple[str, ...]  # Those that are compared.


PLAIN = Flows(("topology.yaml",), ("orders",), ("copies", "histories", "closed"), ("histories",))
REPARTITIONED = Flows(
    (*PLAIN.files, "repartitions.yaml"),
    (*PLAIN.inputs, "payments", "carts", "prices"),
    (*PLAIN.outputs, "sales", "totals", "prompt", "paid", "priced"),
    (*PLAIN.stores, "sales"),
)


class Order(NamedTuple):
    number: int
    customer: str
    shop: str
    timestamp: int
    partition: int


@dataclass(frozen=True)
class Tick:
    """The input of one grace of event time.

    Its records may reach their partitions in any order, but all before the next tick's. Within that limit, lag must
    not change a result.
    """

    index: int
    numbers: range  # Of its orders.
    note_bytes: int = 0

    def orders(self) -> Iterator[Order]:
        start = FIRST_TIMESTAMP + self.index * GRACE_MS
        for place, number in enumerate(self.numbers):
            customer = (number * number // 7 + number) % 59
            timestamp = start + place * GRACE_MS // len(self.numbers)
            yield Order(number, f"customer-{customer}", f"shop-{number % 17}", timestamp, customer % PARTITIONS)

    def rows(self, flows: Flows) -> Iterator[tuple[str, Row]]:
        """With their topics."""
        note = b"x" * self.note_bytes
        for number, customer, shop, timestamp, partition in self.orders():
            value = b'{"id":%d,"shop":"%s","note":"%s"}' % (number, shop.encode(), note)
            yield "orders", Row(customer, value, timestamp, partition)
            if flows is REPARTITIONED:
                if number % 4 == 0:
                    yield "payments", _payment(number, timestamp)
                if change := _change_of_a_table(number):
                    yield change[0], Row(change[1], change[2], timestamp)

    def late_payments(self) -> Iterator[Row]:
        """They are sent after the last fault, which shows what the join has kept."""
        return (_payment(order.number, order.timestamp) for order in self.orders() if order.number % 4 == 2)


def _payment(number: int, timestamp: int) -> Row:
    return Row(str(number), b"%d" % -number, timestamp)


def _change_of_a_table(number: int) -> tuple[str, str, Any] | None:
    """Rows change often for a while and then never again, so that later changes do not cover up a wrong result."""
    era = number // 500
    if number % 10 == 1:
        cart = None if number % 130 == 1 else {"id": number, "item": f"item-{era + number % 7}"}
        return "carts", f"cart-{10 * era + number % 23}", cart
    if number % 50 == 3:
        return "prices", f"item-{era + number % 9}", None if number % 550 == 3 else number
    return None


def _window(key: object, timestamp: int, size: int) -> tuple[object, int, int]:
    start = timestamp - timestamp % size
    return key, start, start + size


class Model:
    """The results of those ticks."""

    def __init__(self, ticks: Sequence[Tick]) -> None:
        self.copies: list[tuple[int, str, int]] = []
        self.digests: dict[Any, list[int]] = {}  # By customer: before any order, after one, after two...
        self.sales: Counter[Any] = Counter()
        windows: Counter[tuple[Any, int]] = Counter()
        tables: dict[str, dict[str, Any]] = {"carts": {}, "prices": {}}
        stream_time = {}
        for tick in ticks:
            for number, customer, shop, timestamp, partition in tick.orders():
                self.copies.append((number, REGIONS[shop], tick.note_bytes))
                digests = self.digests.setdefault(customer, [0])
                digests.append((digests[-1] * 31 + number) % 1_000_003)
                self.sales[_window(shop, timestamp, SALES_WINDOW_MS)] += 1
                windows[_window(customer, timestamp, CLOSED_WINDOW_MS), partition] += 1
                stream_time[partition] = timestamp
                if change := _change_of_a_table(number):
                    tables[change[0]][change[1]] = change[2]
        self.orders = len(self.copies)
        self.closed = {window: n for (window, partition), n in windows.items() if window[2] <= stream_time[partition]}
        self.histories = {key: [len(digests) - 1, digests[-1]] for key, digests in self.digests.items()}
        watermark = max(stream_time.values())
        self.totals = {window: n for window, n in self.sales.items() if window[2] + GRACE_MS <= watermark}
        self.priced = {
            key: [cart["id"], price]
            for key, cart in tables["carts"].items()
            if cart and (price := tables["prices"].get(cart["item"]))
        }


@dataclass
class Verdict:
    """Counts of results. A result that should not exist at all is wrong state."""

    lost: int = 0
    duplicated: int = 0
    wrong_state: int = 0
    examples: list[str] = field(default_factory=list)

    @property
    def damage(self) -> int:
        return self.lost + self.duplicated + self.wrong_state

    def _note(self, what: str, cases: list[Any]) -> int:
        if cases:
            self.examples.append(f"{len(cases)} {what}, such as {cases[:3]}")
        return len(cases)

    def each_once(self, what: str, seen: Iterable[Hashable], expected: Iterable[Hashable]) -> None:
        counts, wanted = Counter(seen), set(expected)
        self.lost += self._note(f"lost from {what}", list(wanted - counts.keys()))
        self.duplicated += self._note(f"repeated in {what}", list((counts - Counter(counts.keys())).elements()))
        self.wrong_state += self._note(f"unexpected in {what}", list(counts.keys() - wanted))

    def none_missing(self, what: str, seen: set[Any], expected: set[Any]) -> None:
        self.lost += self._note(f"lost from {what}", list(expected - seen))

    def same_table(self, what: str, seen: Mapping[Any, Any], expected: Mapping[Any, Any]) -> None:
        rows = [(key, seen.get(key), expected.get(key)) for key in seen.keys() | expected.keys()]
        self.wrong_state += self._note(f"wrong in {what}", [row for row in rows if row[1] != row[2]])

    def no_count_short(self, what: str, seen: Mapping[Any, int], expected: Mapping[Any, int]) -> None:
        self.lost += self._note(f"uncounted in {what}", list((Counter(expected) - Counter(seen)).elements()))

    def counts_rise(self, what: str, updates: Iterable[tuple[Any, int]]) -> None:
        """A former owner's commit would repeat or undercut a count, even if later updates covered it up."""
        highest: dict[Any, int] = {}
        repeats = []
        for key, count in updates:
            if count <= highest.get(key, 0):
                repeats.append((key, count))
            highest[key] = max(count, highest.get(key, 0))
        self.duplicated += self._note(f"counts that did not rise in {what}", repeats)

    def true_histories(self, updates: Iterable[Record], model: Model) -> None:
        wrong = [(r.key, r.value) for r in updates if model.digests[r.key][r.value[0] :][:1] != r.value[1:]]
        self.wrong_state += self._note("histories that never were", wrong)


def _windowed_key(record: Record) -> tuple[Any, ...]:
    return record.key, *(record.window or ())


def _highest(records: list[Record]) -> dict[Any, Any]:
    """At least once, results are not fenced, so a former owner's may come last."""
    return final_table(sorted(records, key=lambda record: record.value))


def _check_plain(verdict: Verdict, model: Model, outputs: Mapping[str, list[Record]], exactly_once: bool) -> None:
    copies = (record.value for record in outputs["copies"])
    verdict.each_once("copies", ((number, region, len(note)) for number, region, note in copies), model.copies)
    closed = ((_windowed_key(record), record.value) for record in outputs["closed"])
    verdict.each_once("closed", closed, model.closed.items())
    histories = outputs["histories"]
    verdict.true_histories(histories, model)
    verdict.counts_rise("histories", ((record.key, record.value[0]) for record in histories))
    verdict.same_table("the topic histories", (final_table if exactly_once else _highest)(histories), model.histories)


def _check_repartitioned(
    verdict: Verdict, model: Model, outputs: Mapping[str, list[Record]], exactly_once: bool
) -> None:
    for topic, every in ("prompt", 4), ("paid", 2):
        pairs = ((number, -number) for number in range(0, model.orders, every))
        verdict.each_once(topic, (tuple(record.value) for record in outputs[topic]), pairs)
    verdict.counts_rise("sales", ((_windowed_key(record), record.value) for record in outputs["sales"]))
    if exactly_once:
        verdict.same_table("the topic sales", final_table(outputs["sales"]), model.sales)
        totals = ((_windowed_key(record), record.value) for record in outputs["totals"])
        verdict.each_once("totals", totals, model.totals.items())
        verdict.same_table("the topic priced", final_table(outputs["priced"]), model.priced)
    else:
        verdict.no_count_short("the topic sales", _highest(outputs["sales"]), model.sales)
        verdict.no_count_short("the topic totals", _highest(outputs["totals"]), model.totals)
        priced = {(record.key, *record.value) for record in outputs["priced"] if record.raw_value}
        verdict.none_missing("priced", priced, {(key, *pair) for key, pair in model.priced.items()})


def check_outputs(verdict: Verdict, model: Model, outputs: Mapping[str, list[Record]], *, exactly_once: bool) -> None:
    _check_plain(verdict, model, outputs, exactly_once)
    if "sales" in outputs:
        _check_repartitioned(verdict, model, outputs, exactly_once)


def continued_outputs(before: Mapping[str, list[Record]], after: Mapping[str, list[Record]]) -> dict[str, list[Record]]:
    """The outputs of an app up to some time after a savepoint, with a clone's in place of those that it has repeated.

    Of a table, the clone's updates of a row replace all of the app's.
    """

    def identity(topic: str, record: Record) -> Hashable:
        return (_windowed_key(record), None if topic in ("histories", "sales", "priced") else record.raw_value)

    joined = {}
    for topic, records in after.items():
        repeated = {identity(topic, record) for record in records}
        joined[topic] = [record for record in before[topic] if identity(topic, record) not in repeated] + records
    return joined


def check_state(
    verdict: Verdict, model: Model, where: str, stores: Mapping[str, Mapping[Any, Any]], *, exactly_once: bool
) -> None:
    verdict.same_table(f"histories {where}", stores["histories"], model.histories)
    if "sales" in stores:
        # At least once, a repartition topic may hold a record twice, and both are counted.
        check_sales = verdict.same_table if exactly_once else verdict.no_count_short
        check_sales(f"sales {where}", stores["sales"], model.sales)
