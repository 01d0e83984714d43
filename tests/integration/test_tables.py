"""`ttl` and `history` on the broker: changed manifests, a kill that loses the disk, and queries."""

import json

from tests.cli.command import millrace

START_MS = 1_700_000_040_000
MINUTE = 60_000
KEYS = [f"item-{number}" for number in range(8)]


def value_of(worker, path):
    status, body = worker.get(f"/v1/stores/{path}")
    return json.loads(body)["value"] if status == 200 else status


def test_a_ttl_that_is_added_expires_the_rows_of_every_partition(app):
    app.create_topics(4, "rows", "changes")
    topology = "[{name: rows, table: {topic: $rows, store: STORE}, steps: [{to: {topic: $changes}}]}]"
    app.define(topology.replace("STORE", "kept"), sessionTimeout="2s")
    app.produce("rows", [(key, 1, START_MS + number) for number, key in enumerate(KEYS)])
    worker = app.start("a")
    app.wait_until_consumed("rows")
    worker.stop()

    app.define(topology.replace("STORE", "{name: kept, ttl: 10m}"), sessionTimeout="2s")
    app.produce("rows", [(KEYS[0], 2, START_MS + 9 * MINUTE)])
    worker = app.start("a")
    app.wait_until_consumed("rows")
    worker.kill()
    worker.wipe_disk()

    # The other partitions get nothing more.
    app.produce("rows", [("last", 1, START_MS + 11 * MINUTE)])
    worker = app.start("b")
    want = [2, *[404] * (len(KEYS) - 1)]
    app.wait_for("the rows to go", lambda: [value_of(worker, f"kept/keys/{key}") for key in KEYS] == want)
    tombstones = sorted((each.key, each.timestamp) for each in app.read("changes") if each.value is None)
    assert tombstones == [(key, START_MS + number + 10 * MINUTE) for number, key in enumerate(KEYS)][1:]


def test_versions_and_waiting_records_survive_a_kill_and_answer_queries(app):
    app.create_topics(4, "prices", "orders", "bills")
    topology = """
    - {name: prices, table: {topic: $prices, store: {name: prices, history: 1h}}}
    - name: orders
      stream: {topic: $orders}
      steps:
        - selectKey: value
        - join: {with: prices, grace: 10m, value: right}
        - to: {topic: $bills}
    - {name: counts, from: orders, steps: [{count: {store: counts}}]}
    """
    app.define(topology, sessionTimeout="2s")
    app.produce("prices", [(key, minute, START_MS + minute * MINUTE) for minute in (0, 20) for key in KEYS])
    app.produce("orders", [(f"order-{key}", key, START_MS + 15 * MINUTE) for key in KEYS])
    worker = app.start("a")
    app.wait_until_drained("prices", "orders")
    assert app.read("bills") == []
    worker.kill()
    worker.wipe_disk()

    app.produce("prices", [(key, 10, START_MS + 10 * MINUTE) for key in KEYS])
    app.produce("prices", [(KEYS[0], None, START_MS + 22 * MINUTE)])
    app.produce("orders", [("order-last", "last", START_MS + 25 * MINUTE)])
    worker = app.start("b")
    app.wait_for("the bills", lambda: len(app.read("bills")) >= len(KEYS))
    assert sorted((each.key, each.value) for each in app.read("bills")) == [(key, 10) for key in KEYS]

    def as_of(key, minute):
        return value_of(worker, f"prices/keys/{key}?asOf={START_MS + minute * MINUTE}")

    app.wait_for("the delete", lambda: value_of(worker, f"prices/keys/{KEYS[0]}") == 404)
    assert [as_of(KEYS[0], minute) for minute in (-60, -1, 0, 19, 21, 22)] == [400, 404, 0, 10, 20, 404]
    assert [as_of(key, minute) for key in KEYS[1:] for minute in (9, 99)] == [0, 20] * (len(KEYS) - 1)
    assert as_of("unknown", 5) == 404
    rows = json.loads(worker.get("/v1/stores/prices/range")[1])["rows"]
    assert [(row["key"], row["value"]) for row in rows] == [(key, 20) for key in KEYS[1:]]
    for path, words in [("prices/range?asOf=1", "one key"), ("counts/keys/a?asOf=1", "`history`")]:
        status, body = worker.get(f"/v1/stores/{path}")
        assert (status, words in body) == (400, True), body
    asked = millrace(
        "query", "--worker", f"127.0.0.1:{worker.port}", "prices", KEYS[1], "--as-of", START_MS + 11 * MINUTE
    )
    assert json.loads(asked.stdout) == {"key": KEYS[1], "value": 10, "timestamp": START_MS + 10 * MINUTE}
