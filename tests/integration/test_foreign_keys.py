"""Foreign-key joins on real workers, whose rows change again before their answers are back."""

from random import Random

from tests.harness.kafka import final_table


def test_results_follow_rows_that_change_faster_than_their_answers(app):
    app.create_topics(3, "orders", "customers", "inner", "left")
    app.define("""
    - {name: customers, table: {topic: $customers}}
    - {name: orders, table: {topic: $orders}}
    - name: inner
      from: orders
      steps: [{join: {with: customers, foreignKey: value.to, value: "[left.n, right]"}}, {to: {topic: $inner}}]
    - name: left
      from: orders
      steps:
        - join: {with: customers, type: left, foreignKey: value.to, value: "[left.n, right]"}
        - to: {topic: $left}
    """)
    rng = Random(1)
    customers, orders = {}, {}

    def write(topic, table, rows):
        table.update(rows)
        app.produce(topic, rows)

    def any_order(row):
        to = rng.choice([f"c{row}", f"c{row}", f"c{row + 1}", "nobody", None])
        return rng.choice([None, {"to": to, "n": 1}, {"to": to, "n": 1}, {"to": to, "n": 2}])

    def check():
        app.wait_until_drained("orders", "customers")
        joined = {key: [order["n"], customers.get(order["to"])] for key, order in orders.items() if order}
        assert final_table(app.read("left")) == joined
        assert final_table(app.read("inner")) == {key: pair for key, pair in joined.items() if pair[1]}

    rows = range(300)
    write("customers", customers, [(f"c{row}", "here") for row in rows])
    write("orders", orders, [(f"o{row}", {"to": f"c{row}", "n": 1}) for row in rows])
    app.start()
    check()
    write("orders", orders, [(f"o{row}", any_order(row)) for row in rows for _ in range(rng.randint(1, 4))])
    write("customers", customers, [(f"c{row}", None) for row in rows[::3]])
    check()
