"""What is measured. To add a workload, add it here and, under the same name, to each peer's Peer.java."""

from dataclasses import dataclass

from tests.bench.engines import Job
from tests.bench.tool import Input


@dataclass(frozen=True)
class Workload:
    job: Job  # All sides must write the same bytes. Its sizes for Kafka Streams are those of the tight set-up.
    input: Input
    memory_limit_mib: int | None = None  # Millrace's, in the run that measures its memory.
    has_state: bool = True
    gives_table: bool = True  # Then only the last value of each key is compared.
    more_engines: tuple[str, ...] = ()


FILTER = """
- name: large
  stream: {topic: $orders}
  steps:
    - filter: value.cents >= 3000
    - mapValues: "{'id': value.id, 'country': value.country, 'cents': value.cents}"
    - to: {topic: $results}
"""

WORD_COUNT = """
- name: words
  stream: {topic: $lines}
  steps:
    - flatMapValues: value.text.split(' ')
    - groupBy: value
    - count: {store: counts}
    - to: {topic: $results, value: long}
"""

MANY_KEYS = """
- name: visits
  stream: {topic: $visits}
  steps:
    - count: {store: counts}
    - to: {topic: $results, value: long}
"""

TUMBLING = """
- name: totals
  stream: {topic: $orders, timestamp: value.placedAt}
  steps:
    - window: {tumbling: 1m, grace: 10s}
    - aggregate:
        store: totals
        fields: {orders: {count: {}}, total: {sum: value.cents}, largest: {max: value.cents}}
    - to: {topic: $results, key: windowed}
"""

HOT_ITEMS = """
- name: hot
  stream: {topic: $bids, timestamp: value.dateTime}
  steps:
    - window: {hopping: {size: 10s, advance: 2s}}
    - count: {store: bids}
    - suppress: {untilWindowCloses: {}}
    - toStream: {}
    - map: {key: string(window.start), value: "{'auction': key, 'bids': value}"}
    - reduce:
        store: hottest
        add: "value.bids > acc.bids || (value.bids == acc.bids && value.auction < acc.auction) ? value : acc"
    - to: {topic: $results}
"""

SESSIONS = """
- name: sessions
  stream: {topic: $bids, timestamp: value.dateTime}
  steps:
    - window: {session: 10s}
    - count: {store: sessions}
    - to: {topic: $results, key: windowed, value: long}
"""

TABLE_JOIN = """
- name: auctions
  stream: {topic: $auctions}
  steps:
    - mapValues: "{'itemName': value.itemName, 'seller': value.seller, 'category': value.category}"
    - toTable: {}
- name: offers
  stream: {topic: $bids}
  steps:
    - join:
        with: auctions
        value: >-
          {'bidder': left.bidder, 'price': left.price,
           'itemName': right.itemName, 'seller': right.seller, 'category': right.category}
    - to: {topic: $results}
"""

STREAM_JOIN = """
- name: payments
  stream: {topic: $payments}
  steps:
    - mapValues: value.cents
- name: matches
  stream: {topic: $orders}
  steps:
    - mapValues: "[value.customer, value.cents]"
    - join: {with: payments, within: 10s, grace: 1s, value: "{'customer': left[0], 'due': left[1], 'paid': right}"}
    - to: {topic: $results}
"""

AVRO = """
- name: invoices
  stream: {topic: $orders, value: avro}
  steps:
    - filter: value.cents >= 3000
    - mapValues: >-
        {'order': value.id, 'country': value.country, 'total': value.cents * value.quantity,
         'issuedAt': value.placedAt, 'coupon': value.coupon}
    - to: {topic: $results, value: avro, valueSubject: invoices}
"""

FOREIGN_KEY_JOIN = """
- name: customers
  table: {topic: $customers}
- name: orders
  table: {topic: $orders}
  steps:
    - join:
        with: customers
        foreignKey: value.customer
        value: "{'cents': left.cents, 'status': left.status, 'name': right.name, 'tier': right.tier}"
    - to: {topic: $results}
"""

# Each input keeps Millrace busy for about a second or more, since its start counts against it.
WORKLOADS = {
    workload.job.name: workload
    for workload in [
        Workload(
            Job("filter", FILTER, ("orders",), peer_heap_mib=96, peer_rocksdb_mib=32),
            Input("orders", 2_400_000),
            memory_limit_mib=64,
            has_state=False,
            gives_table=False,
            more_engines=("wire_loop",),
        ),
        Workload(
            Job("avro", AVRO, ("orders",), peer_heap_mib=96, peer_rocksdb_mib=32, uses_registry=True),
            Input("avro-orders", 2_400_000),
            memory_limit_mib=64,
            has_state=False,
            gives_table=False,
        ),
        Workload(
            Job("word-count", WORD_COUNT, ("lines",), peer_heap_mib=224, peer_rocksdb_mib=32),
            Input("lines", 160_000, keys=50_000),
            memory_limit_mib=80,
            more_engines=("millrace_dsl",),
        ),
        Workload(
            Job(
                "many-keys",
                MANY_KEYS,
                ("visits",),
                peer_heap_mib=128,
                # Keys hardly repeat, so a large cache would only keep the collector busy.
                peer_settings={"statestore.cache.max.bytes": 1 << 20},
            ),
            Input("visits", 5_500_000, keys=5_000_000),
            memory_limit_mib=112,
        ),
        Workload(
            Job("tumbling", TUMBLING, ("orders",), peer_heap_mib=128, peer_rocksdb_mib=32),
            Input("orders", 1_500_000),
            memory_limit_mib=80,
            more_engines=("millrace_dsl",),
        ),
        Workload(
            Job("q5", HOT_ITEMS, ("bids",), peer_heap_mib=192, peer_rocksdb_mib=32),
            Input("bids-by-auction", 600_000),
            memory_limit_mib=88,
        ),
        Workload(
            Job("q11", SESSIONS, ("bids",), peer_heap_mib=128, peer_rocksdb_mib=32),
            Input("bids-by-bidder", 1_200_000),
            memory_limit_mib=72,
        ),
        Workload(
            Job("stream-join", STREAM_JOIN, ("orders", "payments"), peer_heap_mib=128, peer_rocksdb_mib=32),
            Input("orders-and-payments", 500_000),
            memory_limit_mib=80,
            gives_table=False,
        ),
        Workload(
            Job("table-join", TABLE_JOIN, ("auctions", "bids"), peer_heap_mib=192, peer_rocksdb_mib=32),
            Input("auctions-and-bids", 1_300_000),
            memory_limit_mib=80,
            gives_table=False,
        ),
        Workload(
            Job("foreign-key-join", FOREIGN_KEY_JOIN, ("orders", "customers"), peer_heap_mib=192, peer_rocksdb_mib=32),
            Input("orders-and-customers", 300_000),
            memory_limit_mib=96,
        ),
    ]
}
