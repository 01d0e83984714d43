"""An app that the last release started goes on under this build."""

import random
from collections import Counter
from itertools import pairwise

import pytest

from tests.harness.feeder import Feeder
from tests.harness.kafka import Row, final_table
from tests.harness.release import released_millrace
from tests.integration.offline import DAY, MINUTE, SECOND, START_MS, assert_same_results, in_time_order, produce

pytestmark = pytest.mark.soak  # They build the release.

PARTITIONS = 4
INPUTS = ("customers", "orders", "payments")
STREAMS = ("closed", "enriched", "paid", "unique")
SHOP = """
- {name: customers, stream: {topic: $customers}, steps: [{selectKey: value.id}, {toTable: {}}]}
- {name: payments, stream: {topic: $payments}, steps: [{selectKey: value.order}]}
- {name: orders, stream: {topic: $orders}}
- name: closed
  from: orders
  steps:
    - groupBy: value.customer
    - window: {tumbling: 1m, grace: 1m}
    - aggregate: {fields: {orders: {count: {}}, total: {sum: value.n}}}
    - suppress: {untilWindowCloses: {}}
    - to: {topic: $closed}
- name: sessions
  from: orders
  steps: [{groupBy: value.customer}, {window: {session: 5s, grace: 1m}}, {count: {}}, {to: {topic: $sessions}}]
- name: enriched
  from: orders
  steps:
    - selectKey: value.customer
    - join: {with: customers, type: left, value: "[left.n, right]"}
    - to: {topic: $enriched}
- name: paid
  from: orders
  steps:
    - selectKey: string(value.n)
    - join: {with: payments, type: left, within: 2m, grace: 1m, value: "[left.n, right]"}
    - to: {topic: $paid}
- name: unique
  from: orders
  steps:
    - map: {key: string(value.n % 1500), value: value.n % 1500}
    - dedupe: {id: value, within: 9d}
    - to: {topic: $unique}
# Its tasks fill the second worker's share, so that all state stays on the first.
- {name: views, stream: {topic: $views}, steps: [{to: {topic: $seen}}]}
"""
# The release is right only if it gets less than the grace at a time, and no row changes meanwhile.
ROUND_MS = 50 * SECOND
RELEASE_MS = 4 * ROUND_MS


def customers(at_ms):
    return [("customers", Row(f"{at_ms}-{n}", {"id": f"c{n}", "since": at_ms}, START_MS + at_ms)) for n in range(40)]


def shop_timeline():
    """Half an hour of orders, most of them paid within 90 s. The last are late enough to close all before them."""
    chance = random.Random(1)
    timeline = [row for at_ms in (0, 10 * MINUTE, 20 * MINUTE) for row in customers(at_ms)]
    for n, at_ms in enumerate([*range(1, 30 * MINUTE, 100), DAY, 2 * DAY]):
        timeline.append(("orders", Row(f"o{n}", {"n": n, "customer": f"c{chance.randrange(40)}"}, START_MS + at_ms)))
        if at_ms >= DAY or chance.random() < 0.8:
            paid_at = START_MS + at_ms + chance.randrange(90 * SECOND)
            timeline.append(("payments", Row(f"p{n}", {"order": str(n)}, paid_at)))
    return in_time_order(timeline)


def between(timeline, from_ms, until_ms):
    return [(topic, row) for topic, row in timeline if from_ms <= row.timestamp - START_MS < until_ms]


def leave_state_and_waiting_records(app, timeline):
    """Returns two workers of the release. The first reads the inputs; the second, which has the state, is paused."""
    paused, running = app.start_in_turn(
        lambda name: app.start(name, "--drain-timeout", "1s", program=released_millrace())
    )
    assert all(len(running.partitions(flow)) == PARTITIONS for flow in INPUTS)
    *earlier, last = (between(timeline, *span) for span in pairwise([0, 1, *range(ROUND_MS, RELEASE_MS + 1, ROUND_MS)]))
    for rows in earlier:
        produce(app, rows)
        app.wait_until_drained(*INPUTS)
    assert app.read("closed"), "some windows have closed, and others are open"

    paused.pause()
    produce(app, last)
    app.wait_until_consumed(*INPUTS)
    return running, paused


def assert_records_wait(app):
    waiting = Counter()
    for topic in app.repartition_topics():
        committed = app.kafka.committed(app.id, topic)
        waiting[topic] = sum(record.offset >= committed.get(record.partition, 0) for record in app.kafka.read(topic))
    assert all(records > 50 for topic, records in waiting.items() if "-customers-" not in topic), waiting


@pytest.fixture
def timeline(app):
    app.create_topics(PARTITIONS, *INPUTS, *STREAMS, "sessions")
    app.create_topics(12, "views", "seen")
    app.define(SHOP, sessionTimeout="30s")
    return shop_timeline()


def test_this_build_starts_after_the_release_has_stopped(app, timeline):
    running, paused = leave_state_and_waiting_records(app, timeline)
    assert running.stop() == 0
    paused.kill()
    assert_records_wait(app)

    produce(app, between(timeline, RELEASE_MS, 3 * DAY))
    app.start("a")  # On the release's files.
    app.start("c")  # From its changelogs.
    assert_same_results(app, timeline, streams=STREAMS, tables=["sessions"])


def test_this_build_takes_over_from_a_running_release(app, timeline):
    running, paused = leave_state_and_waiting_records(app, timeline)
    new = app.start("c")
    app.wait_for("the new worker to start", new.status)
    assert_records_wait(app)
    paused.kill()
    app.wait_until_running(new)
    assert not running.tasks()

    new.pause()  # So that all topics have their backlog before it goes on.
    produce(app, between(timeline, RELEASE_MS, 3 * DAY))
    new.resume()
    assert_same_results(app, timeline, streams=STREAMS, tables=["sessions"])
    assert running.stop() == 0


def test_both_share_an_app_whose_repartition_needs_no_order(app):
    app.create_topics(PARTITIONS, "events", "totals")
    app.define("""
    - name: totals
      stream: {topic: $events}
      steps: [{groupBy: string(value % 7)}, {reduce: {add: acc + value}}, {to: {topic: $totals}}]
    """)

    def wait_for_more():
        sent = feeder.count
        app.wait_for("more input to be committed", lambda: sum(app.committed("events").values()) > sent + 400)

    old = app.start("old", program=released_millrace())
    with Feeder(app.kafka, app.topic("events"), lambda n: Row(f"e{n}", n)) as feeder:
        wait_for_more()
        app.wait_until_running(old, app.start("new"))
        wait_for_more()
        assert old.stop() == 0
        wait_for_more()
    app.wait_until_drained("events")
    assert final_table(app.read("totals")) == {str(rest): sum(range(rest, feeder.count, 7)) for rest in range(7)}
