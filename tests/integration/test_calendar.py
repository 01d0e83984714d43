"""Local days and cumulating windows on workers: behind a repartition, restored, queried and expired."""

import json

from tests.harness.kafka import Row
from tests.integration.offline import assert_same_results, produce

HOUR = 3_600_000
# Midnight in Paris on 2025-10-24. The third day from then has 25 hours.
START = 1_761_256_800_000
DAYS = [START + hours * HOUR for hours in (0, 24, 48, 73, 97, 121, 145)]
TOPOLOGY = """
- {name: sales, stream: {topic: $sales}, steps: [{selectKey: value.shop}, {repartition: {}}]}
- name: days
  from: sales
  steps:
    - window: {calendar: day, timeZone: Europe/Paris, retention: 3d}
    - aggregate: {store: days, fields: {total: {sum: value.n}}}
    - suppress: {untilWindowCloses: {}}
    - to: {topic: $days}
- name: so-far
  from: sales
  steps:
    - window: {cumulate: {size: 1d, step: 12h}, timeZone: Europe/Paris, retention: 4d}
    - count: {store: so-far}
    - to: {topic: $totals}
"""


def test_local_days_from_a_backlog_and_after_a_restore(app):
    app.create_topics(4, "sales", "days", "totals")
    app.define(TOPOLOGY)
    times = range(START, DAYS[-1] - HOUR, HOUR // 4)
    timeline = [("sales", Row(f"k{n % 23}", {"shop": f"s{n % 2}", "n": n}, time)) for n, time in enumerate(times)]
    produce(app, timeline[:250])
    first = app.start()
    app.wait_until_drained("sales")
    first.kill()
    first.wipe_disk()
    produce(app, timeline[250:])
    worker = app.start()
    assert_same_results(app, timeline, streams=["days"], tables=["totals"])

    def windows(path):
        status, body = worker.get(f"/v1/stores/{path}")
        assert status == 200, body
        return [(row["window"]["start"], row["window"]["end"]) for row in json.loads(body)["rows"]]

    kept = windows("days/keys/s0")
    assert kept[-3:] == list(zip(DAYS[3:], DAYS[4:])) and kept[0][0] >= DAYS[2]
    assert windows(f"so-far/keys/s0?from={DAYS[2]}&to={DAYS[2]}") == [
        (DAYS[2], DAYS[2] + 13 * HOUR),
        (DAYS[2], DAYS[3]),
    ]
    assert windows(f"days/keys/s0?from={DAYS[4] + 1}") == [(DAYS[5], DAYS[6])]
