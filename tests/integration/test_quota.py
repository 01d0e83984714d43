"""A produce quota, and a backlog that is far larger than one transaction's time-out lets through."""

import pytest

from tests.harness import wire
from tests.harness.request_proxy import ports_of

BYTES_PER_SECOND = 256 << 10
RECORDS = 9000  # Of 1 KB: 35 s at that rate, of which the first 10 s pass at once.
FLOWS = {
    "stateless": "[{name: copy, stream: {topic: $events}, steps: [{to: {topic: $out}}]}]",
    "stateful": "[{name: rows, table: {topic: $events, store: rows}}]",
}


@pytest.mark.parametrize("kind", FLOWS)
def test_a_throttled_app_commits_its_backlog_and_says_that_it_is_throttled(app, kind):
    app.create_topics(8, "events", "out")
    app.define(FLOWS[kind])
    wire.set_produce_quota(ports_of(app.bootstrap)[0], f"{app.id}-a", BYTES_PER_SECOND)
    app.produce("events", [(f"k{number}", {"pad": "x" * 1000}) for number in range(RECORDS)])
    worker = app.start()

    app.wait_for("the status to say so", lambda: worker.status().get("throttled"))
    assert worker.metric("millrace_worker_throttled") == 1
    app.wait_until_consumed("events", timeout=180)

    written = app.topic("out") if kind == "stateless" else f"{app.id}-rows-changelog"
    assert sorted(record.key for record in app.kafka.read(written)) == sorted(f"k{n}" for n in range(RECORDS))
    assert len(app.kafka.read(written, committed=False)) < 1.2 * RECORDS
    assert "throttling" in worker.log()
