"""The order of a task's inputs, when one takes many more fetches than the other."""

START_MS = 1_700_000_040_000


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
