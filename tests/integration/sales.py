"""An app with windows behind a repartition, and its input."""

from tests.harness.kafka import Row
from tests.integration.offline import START_MS, Timeline

ORDER_EVERY_MS = 50

# Takes the grace.
SALES = """
- name: sales
  stream: {topic: $orders}
  steps:
    - groupBy: value.region
    - window: {tumbling: 10s, grace: %s}
    - aggregate: {store: sales, fields: {orders: {count: {}}, revenue: {sum: value.amount}}}
    - to: {topic: $sales}
"""

CLOSED_SALES = """
- name: sales
  stream: {topic: $orders}
  steps:
    - groupBy: value.region
    - window: {tumbling: 10s}
    - count: {store: sales}
    - suppress: {untilWindowCloses: {}}
    - to: {topic: $sales}
"""


def order(number: int) -> Row:
    value = {"region": f"region-{number * number % 23}", "amount": number % 50}
    return Row(f"order-{number}", value, START_MS + ORDER_EVERY_MS * number)


def orders(*bounds: int) -> Timeline:
    """Those whose numbers are in range(*bounds)."""
    return [("orders", order(number)) for number in range(*bounds)]
