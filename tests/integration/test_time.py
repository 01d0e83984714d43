"""Event time on real workers: the order of inputs, stream time across restarts, and quiet input."""

import time

import pytest

from tests.harness.kafka import Row, final_table

START_MS = 1_700_000_040_000
MINUTE_MS = 60_000


def closed_windows(size):
    return f"""
    - name: counts
      stream: {{topic: $events}}
      steps:
        - window: {{tumbling: {size}, late: {{topic: $late}}}}
        - count: {{store: counts}}
        - suppress: {{untilWindowCloses: {{}}}}
        - to: {{topic: $counts}}
    """


def test_inputs_are_taken_in_timestamp_order(app):
    app.create_topics(2, "prices", "orders", "priced")
    app.define("""
    - {name: prices, table: {topic: $prices}}
    - name: orders
      stream: {topic: $orders}
      steps: [{join: {with: prices, type: left, value: "[left, right == null ? -1 : right.n]"}}, {to: {topic: $priced}}]
    """)
    # Prices take many fetches and orders one, so a task that did not wait for prices would run ahead of them.
    count = 6000
    app.produce("prices", [(f"item-{n % 5}", {"n": n, "padding": "x" * 2000}, START_MS + 2 * n) for n in range(count)])
    app.produce("orders", [(f"item-{n % 5}", n, START_MS + 2 * n + 1) for n in range(count)])
    app.start()
    app.wait_until_consumed("orders")
    assert sorted(record.value for record in app.read("priced")) == [[n, n] for n in range(count)]


def test_an_empty_input_holds_up_no_other(app):
    app.create_topics(1, "busy", "silent", "merged")
    app.define("""
    - {name: silent, stream: {topic: $silent}}
    - {name: busy, stream: {topic: $busy}, steps: [{merge: [silent]}, {to: {topic: $merged}}]}
    """)
    app.produce("busy", [("a", n) for n in range(3)])
    app.start()
    app.wait_until_consumed("busy")
    assert [record.value for record in app.read("merged")] == [0, 1, 2]


def test_closed_windows_stay_closed_after_a_restart_with_no_disk(app):
    app.create_topics(1, "events", "counts", "late")
    app.define(closed_windows("1m"), sessionTimeout="3s")
    worker = app.start()
    app.produce("events", [("a", "first", START_MS), ("a", "second", START_MS + MINUTE_MS)])
    app.wait_until_consumed("events")
    worker.kill()
    worker.wipe_disk()

    app.start()
    app.produce("events", [("a", "late", START_MS + 1), ("a", "third", START_MS + 2 * MINUTE_MS)])
    app.wait_until_consumed("events")
    starts = [(record.window[0], record.value) for record in app.read("counts")]
    assert starts == [(START_MS, 1), (START_MS + MINUTE_MS, 1)]
    assert [record.value for record in app.read("late")] == ["late"]


@pytest.mark.parametrize("commit_interval", ["100ms", "4s"])
def test_idle_advance_closes_the_last_window(app, commit_interval):
    app.create_topics(2, "events", "counts", "late")
    app.define(closed_windows("1s"), idleAdvance="1s", commitInterval=commit_interval)
    second = int(time.time()) * 1000
    app.produce("events", [Row(key, 0, second, partition) for partition, key in enumerate("ab") for _ in range(3)])
    app.start()
    with app.reader("counts") as counts:
        records = counts.until("both windows", lambda records: len(records) >= 2)
    assert final_table(records) == {(key, second, second + 1000): 3 for key in "ab"}
    assert app.read("late") == []
