"""Steps that depend on time, behind a repartition, give a backlog the results that `millrace run` gives."""

import random

import pytest
import yaml

from tests.harness.kafka import Row
from tests.harness.paths import BUILD, ROOT
from tests.integration.offline import DAY, MINUTE, SECOND, START_MS, assert_same_results, in_time_order, produce
from tests.integration.sales import CLOSED_SALES, SALES, orders


@pytest.mark.parametrize("guarantee", ["exactlyOnce", "atLeastOnce"])
def test_windows_without_grace_take_a_whole_backlog(app, guarantee):
    app.create_topics(6, "orders", "sales")
    app.define(SALES % "0s", guarantee=guarantee)
    produce(app, backlog := orders(30_000))
    app.start("a")
    if guarantee == "exactlyOnce":  # At least once, a task that moves may repeat records.
        app.start("b", "--threads", "2")
    assert_same_results(app, backlog, tables=["sales"])


def test_windows_close_through_two_repartitions(app):
    app.create_topics(4, "orders", "sales", "busiest")
    app.define(
        CLOSED_SALES
        + """
- name: busiest
  from: sales
  steps:
    - toStream: {}
    - groupBy: string(value % 3)
    - window: {tumbling: 1m, grace: 10s}
    - aggregate: {fields: {windows: {count: {}}, most: {max: value}}}
    - suppress: {untilWindowCloses: {}}
    - to: {topic: $busiest}
"""
    )
    produce(app, backlog := orders(20_000))
    app.start("a")
    app.start("b")
    assert_same_results(app, backlog, streams=["sales", "busiest"])


def test_the_order_payments_example_reports_only_unpaid_orders(app):
    example = yaml.safe_load((ROOT / "examples/order-payments/app.yaml").read_text())
    flows = yaml.safe_dump(example["spec"]["topology"]).replace("topic: ", "topic: $").replace("paid-orders", "paid")
    app.create_topics(4, "orders", "payments", "paid", "unpaid")
    app.define(flows)

    chance, backlog = random.Random(1), []
    # The last two are paid, and late enough to send every unpaid order before them.
    for n, placed_at in enumerate(
        [*range(START_MS, START_MS + DAY, 8 * SECOND), START_MS + 2 * DAY, START_MS + 3 * DAY]
    ):
        backlog.append(("orders", Row(f"order-{n}", {"amount": n}, placed_at)))
        if placed_at > START_MS + DAY or chance.random() < 0.9:
            paid_at = placed_at + chance.randrange(1, 10 * MINUTE)
            backlog.append(("payments", Row(f"payment-{n}", {"orderId": f"order-{n}", "amount": n}, paid_at)))
    produce(app, backlog := in_time_order(backlog))
    app.start()
    assert_same_results(app, backlog, streams=["paid", "unpaid"])


@pytest.mark.parametrize("rekeyed", ["customers", "orders"])
def test_a_record_meets_the_row_of_its_own_time(app, rekeyed):
    def row(topic, n, version, after_ms):
        key = f"{topic}-{n}" if topic == rekeyed else f"c{n}"
        return topic, Row(key, {"customer": f"c{n}", "version": version}, START_MS + 100 * n + after_ms)

    app.create_topics(4, "customers", "orders", "joined")
    topology = """
    - {name: customers, stream: {topic: $customers}, steps: [%(customers)s {toTable: {}}]}
    - name: orders
      stream: {topic: $orders}
      steps: [%(orders)s {join: {with: customers, value: right.version}}, {to: {topic: $joined}}]
    """
    app.define(topology % {"customers": "", "orders": "", rekeyed: "{selectKey: value.customer},"})
    # An order has the timestamp of its row, which must come first, and the row changes 1 ms later.
    changes = [("customers", 1, 0), ("orders", 0, 0), ("customers", 2, 1)]
    produce(app, backlog := [row(topic, n, *rest) for n in range(10_000) for topic, *rest in changes])
    app.start()
    assert_same_results(app, backlog, streams=["joined"])


def test_dedupe_keeps_the_first_by_event_time(app):
    app.create_topics(4, "events", "unique")
    app.define("""
    - name: unique
      stream: {topic: $events}
      steps: [{selectKey: value.device}, {dedupe: {id: value.id, within: 10s}}, {to: {topic: $unique}}]
    """)
    chance = random.Random(1)
    values = [{"device": f"d{chance.randrange(8)}", "id": chance.randrange(20), "n": n} for n in range(20_000)]
    produce(app, backlog := [("events", Row(f"e{v['n']}", v, START_MS + 100 * v["n"])) for v in values])
    app.start()
    assert_same_results(app, backlog, streams=["unique"])


def test_a_processor_gets_its_records_in_time_order(app):
    app.create_topics(4, "orders", "numbered")
    app.define("""
    - name: numbered
      stream: {topic: $orders}
      steps:
        - selectKey: value.region
        - repartition: {}
        - process: {name: counter, stores: [seen], config: {}}
        - to: {topic: $numbered}
    """)
    produce(app, backlog := orders(20_000))
    app.start(program=BUILD / "bin/library-program")
    app.wait_until_drained("orders")
    numbered = sorted((record.key, record.value["records"], record.timestamp) for record in app.read("numbered"))
    in_time = sorted((row.value["region"], row.timestamp) for _, row in backlog)
    assert sum(got[::2] != want for got, want in zip(numbered, in_time, strict=True)) == 0


def test_stream_time_timers_follow_the_watermark_in_every_task(app):
    app.create_topics(4, "orders", "ticks")
    app.define("""
    - name: ticks
      stream: {topic: $orders}
      steps: [{selectKey: "'all'"}, {repartition: {}}, {process: {name: ticker}}, {to: {topic: $ticks}}]
    """)
    produce(app, backlog := [("orders", Row(f"o{n}", n, START_MS + 100 * n)) for n in range(20_000)])
    app.start(program=BUILD / "bin/library-program")
    last_minute = backlog[-1][1].timestamp // MINUTE
    app.wait_for(
        "the last minute's tick from each task",
        lambda: len({tick.key for tick in app.read("ticks") if tick.timestamp // MINUTE == last_minute}) == 4,
    )
    busy = [tick for tick in app.read("ticks") if int(tick.value) > 0]
    assert [tick.timestamp // MINUTE for tick in busy] == list(range(START_MS // MINUTE, last_minute + 1))
    assert [int(tick.value) for tick in busy] == [(tick.timestamp - START_MS) // 100 + 1 for tick in busy]


def test_a_stream_meets_the_result_of_a_foreign_key_join(app):
    app.create_topics(4, "teams", "users", "clicks", "joined")
    app.define("""
    - {name: teams, table: {topic: $teams}}
    - {name: members, table: {topic: $users}, steps: [{join: {with: teams, foreignKey: value.team, value: right}}]}
    - name: clicks
      stream: {topic: $clicks}
      steps: [{join: {with: members, type: left, value: "[left, right]"}}, {to: {topic: $joined}}]
    """)
    backlog = [("teams", Row(f"t{n}", f"team {n}", START_MS)) for n in range(20)]
    for n in range(5000):
        backlog.append(("users", Row(f"u{n}", {"team": f"t{n % 20}"}, START_MS + 100 * n + 1)))
        backlog.append(("clicks", Row(f"u{n}", n, START_MS + 100 * n + 2)))
    produce(app, backlog)
    app.start()
    assert_same_results(app, backlog, streams=["joined"])


def test_a_topic_that_the_app_writes_and_reads_again_is_read_in_time_order(app):
    app.create_topics(4, "orders", "by_region", "sales")
    app.define("""
    - {name: rekey, stream: {topic: $orders}, steps: [{selectKey: value.region}, {to: {topic: $by_region}}]}
    - {name: sales, stream: {topic: $by_region}, steps: [{window: {tumbling: 10s}}, {count: {}}, {to: {topic: $sales}}]}
    """)
    produce(app, backlog := orders(20_000))
    app.start()
    app.wait_until_drained("orders", "by_region")
    assert_same_results(app, backlog, tables=["sales"])


def test_a_feedback_loop_does_not_wait_for_itself(app):
    app.create_topics(3, "jobs", "attempts")
    app.define("""
    - name: attempts
      stream: {topic: $jobs}
      steps:
        - selectKey: string(value.job * 7 + value.left)
        - dedupe: {id: value.job, within: 1m}
        - to: {topic: $attempts}
        - filter: value.left > 0
        - set: {left: value.left - 1}
        - to: {topic: $jobs}
    """)
    produce(app, backlog := [("jobs", Row(f"j{n}", {"job": n, "left": 3}, START_MS + n * SECOND)) for n in range(500)])
    app.start()
    assert_same_results(app, backlog, streams=["attempts"])
