"""A task never takes a record, or closes a window, while an older record waits for it on the broker."""

import time

from tests.chaos.network import Cut, Network
from tests.harness.app import App
from tests.harness.kafka import Kafka, Row, final_table
from tests.harness.stack import Broker
from tests.integration.offline import START_MS

JOIN = """
- {name: rows, table: {topic: $rows}}
- name: events
  stream: {topic: $events}
  steps: [{join: {with: rows, type: left, value: right != null}}, {to: {topic: $met}}]
"""


def produce_pairs(app, numbers, row_bytes):
    """Each event's row is 1 ms older, and is on the broker first."""
    app.produce("rows", [Row(f"k{n}", "x" * row_bytes, START_MS + 2 * n) for n in numbers])
    app.produce("events", [Row(f"k{n}", n, START_MS + 2 * n + 1) for n in numbers])


def missed_rows(app, events):
    app.wait_until_consumed("events")
    met = [record.value for record in app.read("met")]
    assert len(met) == events
    return met.count(False)


def test_a_worker_that_was_paused_joins_in_timestamp_order(app):
    app.create_topics(8, "rows", "events", "met")
    app.define(JOIN, sessionTimeout="30s")
    worker = app.start()
    app.wait_until_running(worker)
    for first in range(0, 24_000, 8000):
        worker.pause()
        produce_pairs(app, range(first, first + 8000), row_bytes=500)
        worker.resume()
        app.wait_until_consumed("rows", "events")
    assert missed_rows(app, 24_000) == 0


def test_a_change_of_leader_does_not_let_the_other_input_run_ahead(tmp_path):
    with (
        Broker(tmp_path / "kafka", count=3, settings={"auto.leader.rebalance.enable": "false"}) as broker,
        App(Kafka(broker.bootstrap), tmp_path, "leaders") as app,
    ):
        app.kafka.create_topic_on(app.topic("rows"), [1, 2, 3])
        app.kafka.create_topic_on(app.topic("events"), [3, 2, 1])
        app.create_topics(1, "met")
        broker.reassign(app.topic("rows"), [2, 1, 3])
        app.define(JOIN, sessionTimeout="30s")
        produce_pairs(app, range(100), row_bytes=1)
        worker = app.start("a", "--memory-limit", "64Mi")
        app.wait_until_consumed("rows", "events")
        # It finds the events where it left off, and has to look for the rows, which take many fetches.
        worker.pause()
        app.kafka.elect_preferred_leader(app.topic("rows"))
        produce_pairs(app, range(100, 2000), row_bytes=4000)
        worker.resume()
        assert missed_rows(app, 2000) == 0


def test_idle_advance_closes_no_window_while_the_broker_is_silent(app):
    app.create_topics(1, "events", "counts")
    network = Network(app.kafka.bootstrap, "a")
    try:
        app.bootstrap = network.bootstrap
        app.define(
            """
            - name: counts
              stream: {topic: $events}
              steps:
                - window: {tumbling: 1s}
                - count: {}
                - suppress: {untilWindowCloses: {}}
                - to: {topic: $counts}
            """,
            idleAdvance="3s",
            sessionTimeout="30s",
        )
        app.produce("events", [Row("k", "first", START_MS)])
        app.start("a")
        app.wait_until_consumed("events")
        with network.cut(Cut.SILENT):
            app.produce("events", [Row("k", "second", START_MS + 1)])
            time.sleep(5)  # The silence itself, which outlasts idleAdvance.
        app.wait_until_consumed("events")
        with app.reader("counts") as counts:
            assert final_table(counts.until("the window", bool)) == {("k", START_MS, START_MS + 1000): 2}
    finally:
        network.close()
