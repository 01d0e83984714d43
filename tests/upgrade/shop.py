"""The app of the upgrade tests, and its input."""

import random
from collections.abc import Collection
from pathlib import Path

import yaml

from tests.harness.app import App
from tests.harness.kafka import Row
from tests.harness.wait import DEADLINE_SECONDS
from tests.integration.offline import DAY, START_MS, Timeline

TASK_INPUTS = ("orders", "payments", "clicks", "customers", "regions", "prices")
INPUTS = (*TASK_INPUTS, "products")
# The flows, in the groups of shop.yaml.
UNTIMED = ("counted", "summed", "hopping", "visits", "labelled", "regrouped", "located")
TIMED = ("tumbling", "pages", "sessions", "paid", "unique")
SPARSE = ("sliding", "limited", "priced", "served")
# Each record of these counts. The others are tables, whose updates may be merged.
STREAMS = ("hopping", "labelled", "tumbling", "sessions", "paid", "unique", "priced")

CUSTOMERS, REGIONS, PRODUCTS = 40, 5, 6
# To send once their windows have closed. The stores still have those, so only the offsets' metadata makes them late.
LATE_CLICKS = [Row(f"c{n}", f"page{n % 5}", START_MS + 1) for n in range(8)]


class Shop(App):
    def wait_until_drained(self, *inputs: str, prefix: str = "", timeout: float = DEADLINE_SECONDS) -> None:
        """Passes over the global table's topic, for which nothing is committed."""
        super().wait_until_drained(*(name for name in inputs if name in TASK_INPUTS), prefix=prefix, timeout=timeout)


def topology(flows: Collection[str]) -> str:
    """For App.define: the sources, and those flows."""
    every = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_text())
    return yaml.safe_dump([flow for flow in every if flow["name"] in (*INPUTS, *flows)], sort_keys=False)


def catalogue(products: range, at_ms: int) -> Timeline:
    """Rows of the global table. It is outside event time, so workers must have them before any order for them."""
    return [("products", Row(f"item{n}", f"product {n}", START_MS + at_ms)) for n in products]


def prices(at_ms: int) -> Timeline:
    return [("prices", Row(f"item{n}", at_ms + n, START_MS + at_ms)) for n in range(PRODUCTS)]


def trade(n: int, at_ms: int, products: int = PRODUCTS) -> Timeline:
    """The nth order, and what else happens at that time. Customers change in turn; some go, and some have no region."""
    chance, at = random.Random(n), START_MS + at_ms
    order = {"n": n, "product": f"item{chance.randrange(products)}"}
    customer = {"region": f"r{chance.randrange(REGIONS + 1)}", "credit": n}
    rows = [
        ("orders", Row(f"c{chance.randrange(8)}", order, at)),
        ("clicks", Row(f"c{n % 8}", f"page{n % 5}", at)),
        ("customers", Row(f"c{n % CUSTOMERS}", customer if chance.random() < 0.85 else None, at)),
    ]
    if n >= 20 and chance.random() < 0.8:
        rows.append(("payments", Row(f"pay{n}", n - chance.randrange(20), at + 1)))
    if n % 9 == 0:
        rows.append(("regions", Row(f"r{n % REGIONS}", n, at)))
    return rows


def closing_time(day: int) -> Timeline:
    """Days 1 and 2 are late enough to close all before them, in every partition."""
    at, n = START_MS + day * DAY, day * 1_000_000
    clicks = [("clicks", Row(f"c{customer}", "page0", at)) for customer in range(8)]
    return [("orders", Row("c0", {"n": n, "product": "item0"}, at)), *clicks, ("payments", Row("last", n, at + 1))]


def split(flows: Collection[str]) -> dict[str, list[str]]:
    """The `streams` and `tables` of assert_same_results."""
    return {
        "streams": [flow for flow in flows if flow in STREAMS],
        "tables": [flow for flow in flows if flow not in STREAMS],
    }
