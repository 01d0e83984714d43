"""`millrace skip`, while the app fails on the record and before it comes to it."""

import re

import pytest

from tests.cli.command import millrace
from tests.harness.kafka import Row, final_table

SHARE = "{mapValues: 100 / value.parts}"
DIRECT = f"[{{name: f, stream: {{topic: $in}}, steps: [{SHARE}, {{to: {{topic: $out}}}}]}}]"
BAD = {"parts": 0}


def good(parts):
    return Row("k", {"parts": parts})


def define(app, topology):
    app.create_topics(1, "in", "out", "dead")
    app.define(topology, sessionTimeout="3s", onError={"action": "fail", "topic": app.topic("dead")})


def skip(app, topic, partition, offset):
    return millrace("skip", topic, partition, offset, "--app", app.manifest)


def skip_as_told(app, worker):
    """Waits for the worker to fail, and runs the command that it names."""
    named = re.search(r"error: BadRecord: .*`millrace skip (\S+) (\d+) (\d+)`", worker.failure()).groups()
    result = skip(app, *named)
    assert result.returncode == 0 and "will skip" in result.stdout, result.stderr
    return named


def outputs(app):
    return [record.value for record in app.read("out")]


def skipped(app, worker):
    app.wait_for("the drop", lambda: worker.metric("millrace_dropped_records_total", reason="skipped_on_request"))
    return worker.metric("millrace_step_records_dropped_total")


def test_a_failing_app_gets_past_one_record_once_and_a_reset_forgets_that(app):
    define(app, DIRECT)
    app.produce("in", [good(1), Row("k", BAD, headers={"trace": "t"}), good(2)])
    assert "has never run" in skip(app, app.topic("in"), 0, 1).stderr
    assert skip_as_told(app, app.start()) == (app.topic("in"), "0", "1")
    assert "nothing changed" in skip(app, app.topic("in"), 0, 1).stdout

    # Whether or not this one has committed its dead letter, there must be one.
    doomed = app.start()
    app.wait_for("the skip", lambda: "offset 1: skipped this record on request" in doomed.log())
    doomed.kill()
    worker = app.start()
    app.produce("in", [good(4)])
    app.wait_until_consumed("in")
    assert outputs(app) == [100, 50, 25]
    (letter,) = app.read("dead")
    assert (letter.value, letter.headers["trace"], letter.headers["error.offset"]) == (BAD, "t", "1")

    for arguments, words in [
        ((app.topic("in"), 0, 2), "AlreadyProcessed: "),
        ((app.topic("in"), 0, 4), "its offsets are 0 to 3"),
        ((app.topic("in"), 1, 0), "has no partition 1"),
        ((app.topic("out"), 0, 0), "does not read topic"),
        (("nowhere", 0, 0), "does not read topic"),
    ]:
        result = skip(app, *arguments)
        assert result.returncode == 1 and words in result.stderr, result.stderr

    assert worker.stop() == 0
    assert app.command("reset", "--wait", "30s").returncode == 0
    assert "partition 0, offset 1" in app.start().failure()


def test_a_record_that_would_not_fail_is_skipped_too_but_a_marker_is_no_record(app):
    app.create_topics(1, "in", "out")
    app.define(DIRECT)
    first = app.start()
    app.wait_until_running(first)
    assert first.stop() == 0
    producer = app.kafka.producer({"transactional.id": app.id + "-producer"})
    producer.init_transactions()
    for parts in (1, 2):
        producer.begin_transaction()
        app.kafka.produce(app.topic("in"), [good(parts)], producer)
        producer.commit_transaction()
    app.wait_for("the markers", lambda: app.kafka.end_offsets(app.topic("in"))[0] == 4)
    assert "a transaction's marker" in skip(app, app.topic("in"), 0, 1).stderr
    assert skip(app, app.topic("in"), 0, 0).returncode == 0
    worker = app.start()
    app.wait_until_drained("in")
    assert outputs(app) == [50] and skipped(app, worker) == 1


@pytest.mark.parametrize(
    "before",
    [
        "{repartition: {}}",
        pytest.param("{sort: {grace: 1s}}", marks=pytest.mark.soak),
        pytest.param("{repartition: {}}, {sort: {grace: 1s}}", marks=pytest.mark.soak),
    ],
)
def test_a_record_that_fails_long_after_its_source_has_committed_it(app, before):
    define(app, DIRECT.replace(SHARE, f"{before}, {SHARE}"))
    worker = app.start()
    start = 1_700_000_000_000
    app.produce("in", [Row("k", {"parts": 1}, start), Row("k", BAD, start + 1)])
    app.wait_for("the commit of its source", lambda: app.committed("in").get(0) == 2)
    app.produce("in", [Row("k", {"parts": 2}, start + 5000), Row("k", {"parts": 4}, start + 9000)])
    assert skip_as_told(app, worker) == (app.topic("in"), "0", "1")
    worker = app.start()
    app.wait_for("the results", lambda: outputs(app)[:2] == [100, 50])
    assert [letter.value for letter in app.read("dead")] == [BAD] and skipped(app, worker) == 1


@pytest.mark.soak
def test_a_change_of_a_grouped_table_is_named_by_its_place_in_the_repartition_topic(app):
    app.create_topics(1, "in", "out")
    steps = "[{groupBy: \"'all'\"}, {aggregate: {fields: {shares: {sum: 100 / value.parts}}}}, {to: {topic: $out}}]"
    app.define(f"[{{name: f, table: {{topic: $in}}, steps: {steps}}}]", sessionTimeout="3s")
    app.produce("in", [("a", {"parts": 1}), ("b", BAD), ("c", {"parts": 2})])
    assert [skip_as_told(app, app.start())[0]] == app.repartition_topics()
    worker = app.start()
    app.wait_until_drained("in")
    assert final_table(app.read("out")) == {"all": {"shares": 150}} and skipped(app, worker) == 1


def test_a_record_of_a_global_table_stays_skipped_for_every_worker(app):
    app.create_topics(1, "rates")
    define(
        app,
        """[{name: rates, globalTable: {topic: $rates}},
            {name: f, stream: {topic: $in}, steps: [{join: {with: rates, value: right}}, {to: {topic: $out}}]}]""",
    )
    app.produce("rates", [("a", 1), ("a", b"{"), ("b", 2)])
    app.produce("in", [("a", 0), ("b", 0)])
    assert skip_as_told(app, app.start()) == (app.topic("rates"), "0", "1")
    assert "AlreadyProcessed" in skip(app, app.topic("rates"), 0, 2).stderr
    workers = [app.start(name) for name in "bc"]
    app.wait_until_consumed("in")
    assert final_table(app.read("out")) == {"a": 1, "b": 2}
    assert [skipped(app, worker) for worker in workers] == [1, 1]


@pytest.mark.parametrize("record", [["a b", 0, 0], ["in", "one", 0], ["in", 0, "0x10"], ["in", 0, 2**63]])
def test_what_names_no_record_is_bad_usage(record):
    assert millrace("skip", *record, "--app", "absent.yaml").stderr.startswith(
        ("error: TOPIC", "error: PART", "error: OFF")
    )


def test_the_first_record_of_a_topic_that_a_pattern_matches(app):
    define(app, DIRECT.replace("topic: $in", f"topicPattern: '{re.escape(app.id)}[.]in.*'"))
    app.produce("in", [Row("k", BAD), good(2)])
    assert skip_as_told(app, app.start()) == (app.topic("in"), "0", "0")
    assert "does not read topic" in skip(app, app.topic("out"), 0, 0).stderr
    app.start()
    app.wait_until_consumed("in")
    assert outputs(app) == [50]
