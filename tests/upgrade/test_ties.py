"""The last release ran `minBy` and `maxBy` without a watermark. This build goes on from its state."""

import pytest

from tests.harness.kafka import final_table
from tests.harness.release import released_millrace

pytestmark = pytest.mark.soak  # It builds the release.

TOPOLOGY = """
- name: best
  stream: {topic: $bids}
  steps:
    - groupBy: value.item
    - aggregate:
        fields:
          bids: {count: {}}
          high: {maxBy: {by: value.price, value: value.bidder}}
          low: {minBy: {by: value.price, value: value.bidder}}
    - to: {topic: $best}
"""


def bid(bidder: str, item: str, price: int) -> tuple[str, dict[str, object]]:
    return bidder, {"bidder": bidder, "item": item, "price": price}


def test_this_build_goes_on_from_the_choices_of_the_release(app):
    app.create_topics(3, "bids", "best")
    app.define(TOPOLOGY)
    app.produce("bids", [bid("ann", "vase", 5), bid("bob", "vase", 9), bid("cy", "lamp", 3)])
    release = app.start("a", program=released_millrace())
    app.wait_until_drained("bids")
    assert release.stop() == 0

    app.produce("bids", [bid("dee", "vase", 9), bid("eve", "vase", 4), bid("flo", "lamp", 7), bid("gus", "lamp", 3)])
    app.start("a")
    app.wait_until_drained("bids")
    assert final_table(app.read("best")) == {
        "vase": {"bids": 4, "high": "bob", "low": "eve"},
        "lamp": {"bids": 3, "high": "flo", "low": "cy"},
    }
