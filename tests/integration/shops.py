"""An app for the tests of savepoints, with every kind of thing that a cut passes through, and its input."""

import json
import re
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tests.harness import savepoints
from tests.harness.app import App
from tests.harness.feeder import Feeder
from tests.harness.kafka import Row, final_table
from tests.harness.paths import MILLRACE
from tests.harness.worker import Worker
from tests.integration.offline import START_MS

# The digest depends on every sale of the shop, and on their order. The join by a foreign key is a cycle.
TOPOLOGY = """
- {name: sales, stream: {topic: $sales}}
- name: digests
  from: sales
  steps:
    - selectKey: value.shop
    - stateful: {store: digests, init: "[0, 0]", update: "[state[0] + 1, (state[1] * 31 + AMOUNT) % 1000003]"}
    - to: {topic: $digests}
- name: closed
  from: sales
  steps:
    - groupBy: value.shop
    - window: {tumbling: 2s, grace: 1s, retention: 24h}
    - count: {store: windows}
    - suppress: {untilWindowCloses: {}}
    - to: {topic: $closed}
- name: customers
  from: sales
  steps:
    - aggregate:
        store: {name: customers, engine: memory}
        fields: {sales: {count: {}}, best: {topN: {count: 2, by: value.n, value: value.n}}}
    - toStream: {}
    - to: {topic: $customers}
- name: prices
  from: sales
  steps: [{selectKey: value.shop}, {mapValues: value.n}, {aggregate: {store: prices, fields: {top: {max: value}}}}]
- name: priced
  from: sales
  steps:
    - toTable: {store: last}
    - join: {with: prices, foreignKey: value.shop, value: "[left.n, right.top]", store: priced}
    - to: {topic: $priced}
"""
TABLES = "digests", "customers", "priced"
OUTPUTS = (*TABLES, "closed")
PARTITIONS = 2
STEP_MS = 10


def sale(number: int) -> Row:
    value = {"n": number, "shop": f"shop-{number * number // 3 % 7}"}
    return Row(f"customer-{number % 23}", value, START_MS + number * STEP_MS)


def expected_tables(count: int) -> dict[str, dict[Any, Any]]:
    """By store, and likewise by output, after that many sales."""
    digests: dict[Any, Any] = {}
    numbers: dict[Any, list[int]] = {}
    prices, windows = {}, Counter[Any]()
    for row in map(sale, range(count)):
        shop, number = row.value["shop"], row.value["n"]
        seen, digest = digests.get(shop, (0, 0))
        digests[shop] = [seen + 1, (digest * 31 + number) % 1_000_003]
        numbers.setdefault(row.key, []).append(number)
        prices[shop] = number
        start = START_MS + number * STEP_MS // 2000 * 2000
        windows[shop, start, start + 2000] += 1
    return {
        "digests": digests,
        "customers": {key: {"sales": len(each), "best": each[:-3:-1]} for key, each in numbers.items()},
        "priced": {key: [each[-1], prices[sale(each[-1]).value["shop"]]] for key, each in numbers.items()},
        "windows": dict(windows),
    }


class Shops:
    """Keeps its savepoints in a folder."""

    def __init__(self, app: App) -> None:
        self.app = app
        self.sent = 0
        self.store = app.folder / "store"
        self.snapshots = {"url": f"file://{self.store}"}
        app.create_topics(PARTITIONS, "sales", *OUTPUTS)
        self.define()

    def define(self, amount: str = "value.n", more: str = "", **snapshots: str) -> None:
        settings = self.snapshots | snapshots
        self.app.define(TOPOLOGY.replace("AMOUNT", amount) + more, sessionTimeout="2s", snapshots=settings)

    def send(self, count: int) -> None:
        self.app.produce("sales", map(sale, range(self.sent, self.sent + count)))
        self.sent += count

    @contextmanager
    def under_load(self, per_second: int = 50) -> Iterator[None]:
        first, topic = self.sent, self.app.topic("sales")
        with Feeder(self.app.kafka, topic, lambda n: sale(first + n), per_second, most_at_once=50) as feeder:
            yield
        self.sent += feeder.count

    def index(self, name: str) -> Any:
        (path,) = (self.store / self.app.id / "savepoints/index" / name).iterdir()
        return json.loads(path.read_text())["savepoint"]

    def take_with_records_in_flight(self, worker: Worker) -> str:
        """Under load. Returns the name of a savepoint at which records waited for a watermark."""
        for number in range(50):
            savepoints.take(self.app, worker, name := f"busy-{number}")
            tasks = self.index(name)["tasks"]
            if any(re.search(r" o \w+ \w+", task["progress"]) for task in tasks):
                assert any(each["unread"] for task in tasks for each in task["inputs"].values())
                return name
        raise AssertionError("no record waited at any savepoint")

    def loading(self, app: App, name: str, *flags: str) -> list[str | Path]:
        """The command that gives `app`, which is this one or a clone, the savepoint's state."""
        verb = ["reset", "--wait=30s"] if app is self.app else ["clone", f"--from-app={self.app.id}"]
        return [MILLRACE, *verb, app.manifest, f"--from-snapshot={name}", f"--state-dir={app.folder}/load", *flags]

    def load(self, app: App, name: str, *flags: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(self.loading(app, name, *flags), capture_output=True, text=True, timeout=240)

    def clone(self, name: str = "clone") -> App:
        return savepoints.define_clone(self.app, name, OUTPUTS, PARTITIONS)

    def assert_exact(self, app: App, worker: Worker) -> None:
        """Its stores, and the outputs of the app itself, as tables. Of a clone's, the source must have the rest."""
        app.wait_until_drained("sales", prefix=self.app.topic(""))
        expected = expected_tables(self.sent)
        for store in ("digests", "customers", "windows"):

            def is_right(store: str = store) -> bool:
                return worker.read_store(store) == expected[store]

            try:
                app.wait_for(f"store {store}", is_right, 10)  # A commit shows in queries a moment later.
            except AssertionError:
                assert worker.read_store(store) == expected[store], f"{app.id}: {store}"
        for output in TABLES:
            table = final_table(app.read(output))
            assert table == (expected[output] if app is self.app else {key: expected[output][key] for key in table})
        closed = [((record.key, *(record.window or ())), record.value) for record in app.read("closed")]
        assert set(closed) <= expected["windows"].items()
        assert app is self.app or len(closed) == len(set(closed))
