"""Steps that keep more than one value for each key, restored from a snapshot in mid-stream."""

import json
import random

from tests.harness.kafka import Row
from tests.integration.offline import MINUTE, START_MS, assert_same_results, produce
from tests.parity.workers.service import ANSWERS, Service

TOPOLOGY = """
- {name: prices, table: {topic: $prices, store: {history: 2d}}}
- {name: sales, stream: {topic: $sales}, steps: [{selectKey: value.shop}, {repartition: {}}]}
- name: visits
  from: sales
  steps:
    - sort: {grace: 3h}
    - stateful:
        init: "0"
        update: (state * 31 + value.n) % 1000003
        timeout: {after: 100m, emit: "[-state]"}
    - to: {topic: $visits}
- name: days
  from: sales
  steps:
    - window: {calendar: day, timeZone: Europe/Paris}
    - aggregate:
        fields:
          top: {topN: {count: 3, by: value.amount, value: value.n}}
          buyers: {countDistinct: value.buyer}
    - suppress: {untilWindowCloses: {}}
    - to: {topic: $days}
- name: recent
  from: sales
  steps: [{count: {store: {ttl: 100m}}}, {toStream: {}}, {dedupe: {id: timestamp, within: 1s}}, {to: {topic: $recent}}]
- name: bills
  from: sales
  steps:
    - map: {timestamp: timestamp - 36000000}
    - join: {with: prices, type: left, value: "[left.n, right]"}
    - to: {topic: $bills}
- {name: changes, from: prices, steps: [{toStream: {}}]}
- name: digests
  from: sales
  steps:
    - cogroup:
        init: "0"
        add: {digests: (acc * 31 + value.n) % 1000003, changes: (acc * 37 + value) % 1000003}
    - to: {topic: $digests}
- name: called
  from: sales
  steps:
    - call: {url: "{params.service}/{value.n % 10}", value: "[value.n, response]"}
    - to: {topic: $called}
"""
STREAMS = ["visits", "days", "recent", "bills", "called"]


def sales_and_prices(count):
    rng = random.Random(1)
    for n in range(count):
        shop, time = f"s{rng.randrange(5)}", START_MS + n * 13 * MINUTE
        sale = {"shop": shop, "n": n, "amount": rng.randrange(10**6), "buyer": rng.randrange(12)}
        yield ("prices", Row(shop, n, time)) if n % 4 == 0 else ("sales", Row(f"k{n}", sale, time))


def test_the_results_after_a_restore_from_a_snapshot_are_those_of_run(app, tmp_path):
    app.create_topics(2, "prices", "sales", "digests", *STREAMS)
    answers = tmp_path / "answers.jsonl"
    answers.write_text("".join(json.dumps(answer) + "\n" for answer in ANSWERS))
    timeline = list(sales_and_prices(400))
    with Service(seed=1) as service:
        snapshots = {"url": f"file://{tmp_path}/snapshots"}
        app.define(TOPOLOGY, sessionTimeout="2s", snapshots=snapshots, params={"service": service.url})
        produce(app, timeline[:180])
        worker = app.start()
        app.wait_until_drained("prices", "sales")
        app.wait_for("the request", lambda: worker.request("PUT", "/v1/snapshots/midway")[0] == 202)

        def is_taken():
            return any(request["done"] for request in json.loads(worker.get("/v1/snapshots")[1])["requests"])

        app.wait_for("the snapshot", is_taken)
        worker.kill()
        worker.wipe_disk()

        produce(app, timeline[180:])
        worker = app.start()
        assert_same_results(app, timeline, streams=STREAMS, tables=["digests"], flags=["--answers", str(answers)])
    tasks = worker.tasks()
    assert [tasks[name]["restoredFrom"] for name in ("prices_0", "prices_1")] == ["snapshot", "snapshot"]
