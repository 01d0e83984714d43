"""An app that the last release started goes on under this build."""

import random
from collections import Counter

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
"""
# The release is right only if it gets less than the grace at a time, and no row changes meanwhile.
ROUND_MS = 50 * SECOND
ROUNDS = 4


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


def input_partitions(worker, flow):
    return [int(task.rpartition("_")[2]) for task in worker.tasks() if task.rpartition("_")[0] == flow]


def leave_state_and_waiting_records(app, timeline):
    """Returns two workers of the release. The second is paused, so what the first has sent it waits."""
    running, paused = (app.start(name, "--drain-timeout", "1s", program=released_millrace()) for name in "ab")
    app.wait_until_balanced(running, paused)
    for from_ms, until_ms in [(0, 1), *((max(1, n * ROUND_MS), (n + 1) * ROUND_MS) for n in range(ROUNDS - 1))]:
        produce(app, between(timeline, from_ms, until_ms))
        app.wait_until_drained(*INPUTS)
    assert app.read("closed"), "some windows have closed, and others are open"

    paused.pause()
    own = {flow: input_partitions(running, flow) for flow in INPUTS}
    last_round = between(timeline, (ROUNDS - 1) * ROUND_MS, ROUNDS * ROUND_MS)
    produce(app, [(topic, row._replace(partition=own[topic][n % 2])) for n, (topic, row) in enumerate(last_round)])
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
    app.define(SHOP, sessionTimeout="30s")
    return shop_timeline()


def test_this_build_starts_after_the_release_has_stopped(app, timeline):
    running, paused = leave_state_and_waiting_records(app, timeline)
    assert running.stop() == 0
    paused.kill()
    assert_records_wait(app)

    produce(app, between(timeline, ROUNDS * ROUND_MS, 3 * DAY))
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
    produce(app, between(timeline, ROUNDS * ROUND_MS, 3 * DAY))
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
