"""Edits that need more than keeping a store: fills, renames, stores that come back, and records that wait."""

import json
import subprocess
import time

import pytest

from tests.harness.kafka import Row, final_table
from tests.harness.paths import MILLRACE

ROWS = "{name: rows, table: {topic: $rows, store: rows}, steps: [%s]}"
EVENTS = "{name: %s, stream: {topic: $events}, steps: [%s]}"
OUT = "{to: {topic: $out}}"


def define(app, *flows, **spec):
    app.define("[" + ", ".join(flows) + "]", **spec)


def run_on(app, topic, rows):
    """Runs the version as it is defined over these rows, and stops it."""
    app.produce(topic, rows)
    worker = app.start()
    app.wait_until_drained(topic)
    assert worker.stop() == 0
    return worker


def kill_once_read(app, first_rows, rows):
    """A task commits its first records at once. Later ones wait in a repartition topic for a commit interval."""
    app.produce("events", first_rows)
    worker = app.start()
    app.wait_until_drained("events")
    app.produce("events", rows)
    app.wait_until_consumed("events")
    worker.kill()


def leave_records_waiting(app, flows, **spec):
    """Returns how many events the version has read, of which some have not come out of its repartition topic."""
    define(app, *flows, commitInterval="1s", **spec)
    for sent in range(20, 120, 20):
        rows = [(f"k{n}", {"team": "ab"[n % 2]}) for n in range(10)]
        kill_once_read(app, rows, rows)
        if sum(final_table(app.read("out")).values()) < sent:
            return sent
    raise AssertionError("the worker was always too quick")


def test_a_grouping_is_filled_once_although_the_worker_is_killed(app):
    app.create_topics(2, "rows", "out")
    define(app, ROWS % "")
    run_on(app, "rows", [(f"k{n}", {"group": n % 3}) for n in range(9000)])

    define(app, ROWS % f"{{groupBy: value.group}}, {{count: {{store: groups}}}}, {OUT}", commitInterval="10ms")
    app.produce("rows", [("new", {"group": 1}), ("k0", {"group": 1}), ("k2", None)])
    first = app.start()
    app.wait_for("some rows to be sent", lambda: any(app.kafka.end_offsets(t)[0] for t in app.repartition_topics()))
    first.kill()
    second = app.start("b")
    app.wait_until_drained("rows")
    assert final_table(app.read("out")) == {"0": 2999, "1": 3002, "2": 2999}
    assert second.stop() == 0
    run_on(app, "rows", [("k1", None)])
    assert final_table(app.read("out")) == {"0": 2999, "1": 3001, "2": 2999}


def test_a_grouping_is_filled_from_rows_that_expire(app):
    app.create_topics(1, "rows", "out")
    start = (int(time.time()) - 1000) * 1000
    expiring = "{name: rows, table: {topic: $rows, store: {name: rows, ttl: 100s, history: 10s}}, steps: [%s]}"
    define(app, expiring % "")
    run_on(app, "rows", [Row("early", "a", start), Row("late", "a", start + 50_000), Row("other", "b", start + 50_000)])
    define(app, expiring % f"{{groupBy: value}}, {{count: {{}}}}, {OUT}")
    run_on(app, "rows", [Row("new", "b", start + 120_000)])
    assert final_table(app.read("out")) == {"a": 1, "b": 2}


def test_a_row_that_a_new_step_fails_on_goes_to_on_error(app):
    app.create_topics(1, "rows", "out", "dead")
    define(app, ROWS % "")
    run_on(app, "rows", [("good", {"n": 2}), ("bad", {"n": 0})])
    steps = f"{{mapValues: 10 / value.n}}, {{groupBy: value}}, {{count: {{}}}}, {OUT}"
    define(app, ROWS % steps, onError={"action": "deadLetter", "topic": app.topic("dead")})
    run_on(app, "rows", [("more", {"n": 2})])
    assert final_table(app.read("out")) == {"5": 2}
    assert [letter.key for letter in app.read("dead")] == ["bad"]


def test_a_renamed_flow_keeps_its_state_only_when_it_says_so(app):
    app.create_topics(2, "events", "out")
    count = "{groupBy: value.team}, {count: {%s}}, " + OUT
    define(app, EVENTS % ("before", count % ""))
    run_on(app, "events", [("k", {"team": "a"})] * 3)
    topics = app.kafka.topics().keys()

    define(app, EVENTS % ("after", count % ""))
    assert "write `store: {renamedFrom: before-count}`" in app.start().failure()
    define(app, EVENTS % ("after", count % "store: {renamedFrom: before-count}"))
    assert "after replaying 0 changelog records" in run_on(app, "events", [("k", {"team": "a"})]).log()

    define(app, EVENTS % ("after", count % ""))
    app.produce("events", [("k", {"team": "a"})])
    worker = app.start("elsewhere")
    app.wait_until_drained("events")
    assert final_table(app.read("out")) == {"a": 5}
    query = [MILLRACE, "query", "--worker", f"127.0.0.1:{worker.port}", "after-count", "a"]
    assert json.loads(subprocess.check_output(query))["value"] == 5
    assert {t for t in app.kafka.topics() if t.startswith(app.id)} <= topics


def test_a_store_comes_back_with_its_state_only_if_it_has_missed_nothing(app):
    app.create_topics(2, "events", "out")
    counting, copying = EVENTS % ("f", "{count: {store: s}}, " + OUT), EVENTS % ("f", "")
    define(app, counting)
    run_on(app, "events", [("a", 0)] * 3)
    for missed, wanted in ([], 4), ([("a", 0)], 1):
        define(app, copying)
        app.produce("events", missed)
        worker = app.start()
        app.wait_until_running(worker)
        app.wait_until_consumed("events")
        assert worker.stop() == 0
        define(app, counting)
        assert ("store s starts empty" in run_on(app, "events", [("a", 0)]).log()) == bool(missed)
        assert final_table(app.read("out")) == {"a": wanted}
    assert f"{app.id}-s-2-changelog" in app.kafka.topics()


def test_records_that_wait_in_a_dropped_topic_are_finished_by_the_old_topology(app):
    app.create_topics(2, "events", "out", "copies")
    old = "{groupBy: value.team}, {window: {tumbling: 1000000h}}, {count: {}}, {toStream: {}}, {selectKey: key}, " + OUT
    sent = leave_records_waiting(app, [EVENTS % ("f", old)])
    define(app, EVENTS % ("f", "{to: {topic: $copies}}"))
    app.produce("events", [("later", {"team": "a"})])
    app.start("b")
    app.start("c")
    app.wait_until_consumed("events")
    assert final_table(app.read("out")) == {"a": sent // 2, "b": sent // 2}
    assert [record.key for record in app.read("copies")] == ["later"]


@pytest.mark.parametrize("bad_record", [False, pytest.param(True, marks=pytest.mark.soak)])
def test_finishing_makes_no_record_of_a_slower_partition_late(app, bad_record):
    app.create_topics(2, "events", "out")
    steps = "{mapValues: \"{'%s': value.n * 1}\"}, {groupBy: \"'all'\"}, {window: {tumbling: 10s}}, "
    steps += "{aggregate: {store: s, fields: {n: {sum: value.%s}}}}, " + OUT
    start = (int(time.time()) // 10 * 10 - 10_000) * 1000

    def minute(number, partition):
        return [Row("k", {"n": 1}, start + 60_000 * number + 1000 * second, partition) for second in range(60)]

    def sums():
        return {record.window[0] - start: record.value["n"] for record in app.read("out")}

    # The app is stopped with one partition a minute ahead, and that minute still in the repartition topic.
    define(app, EVENTS % ("f", steps % ("a", "a")), commitInterval="2s", sessionTimeout="2s")
    for ahead in range(1, 10, 2):
        kill_once_read(app, minute(ahead - 1, 0) + minute(ahead - 1, 1), minute(ahead, 0))
        if 60_000 * ahead + 50_000 not in sums():
            break
        app.produce("events", minute(ahead, 1))
    else:
        raise AssertionError("the worker was always too quick")

    app.produce("events", [Row("k", {"n": "x"}, start + 60_000 * ahead, 1)] if bad_record else [])
    app.produce("events", minute(ahead, 1) + minute(ahead + 1, 0) + minute(ahead + 1, 1))
    define(app, EVENTS % ("f", steps % ("b", "b")))
    if bad_record:
        assert "first apply an edit that does only that" in app.start("c").failure()
        define(app, EVENTS % ("f", "{filter: value.n == 1}, " + steps % ("a", "a")))
    worker = app.start("b")
    app.wait_until_drained("events")
    assert ("finishes that first" in worker.log()) != bad_record
    since = {at: n for at, n in sums().items() if at >= 60_000 * ahead}
    assert since == {60_000 * ahead + 10_000 * window: 20 for window in range(12)}


def test_a_check_refuses_what_a_worker_would_and_disturbs_no_running_one(app):
    app.create_topics(2, "events", "out")
    app.create_topics(3, "wider")
    fields = EVENTS % ("f", "{aggregate: {store: s, fields: {n: {count: {}}%s}}}, " + OUT)
    define(app, fields % ", x: {sum: value}")
    run_on(app, "events", [("a", 1)])
    define(app, fields % "")
    app.wait_until_running(worker := app.start())
    recorded = [record.value for record in app.kafka.read(f"{app.id}-control") if record.key == "app"]

    # Neither of these shows in two manifests.
    define(app, fields % ", x: {max: value}")
    refused = app.command("worker", "--check")
    assert refused.returncode == 1 and "IncompatibleState: " in refused.stderr and "field x" in refused.stderr
    define(app, "{name: t, table: {topic: $wider}}", EVENTS % ("g", "{join: {with: t, value: left}}, " + OUT))
    assert "NotCopartitioned: " in app.command("worker", "--check").stderr
    define(app, fields % ", y: {max: value}")
    assert app.command("worker", "--check").returncode == 0

    assert recorded and recorded == [each.value for each in app.kafka.read(f"{app.id}-control") if each.key == "app"]
    app.produce("events", [("a", 2)])
    app.wait_until_consumed("events")
    assert final_table(app.read("out")) == {"a": {"n": 2}} and worker.log().count("joining ") == 1


def test_a_worker_that_cannot_finish_them_is_refused_until_the_old_version_has(app):
    app.create_topics(2, "events", "out", "copies")
    old = EVENTS % ("f", "{groupBy: params.prefix + value.team}, {count: {}}, " + OUT)
    sent = leave_records_waiting(app, [old], params={"prefix": "team-"})
    old_manifest = app.manifest.read_text()
    define(app, EVENTS % ("f", "{to: {topic: $copies}}"))
    new_manifest = app.manifest.read_text()
    app.produce("events", [("later", {"team": "a"})])
    assert "IncompatibleState: records wait in topic" in app.command("worker", "--check").stderr
    assert "IncompatibleState: records wait in topic" in app.start().failure()

    app.manifest.write_text(old_manifest)
    assert app.start("a", "--finish").wait() == 0
    assert final_table(app.read("out")) == {"team-a": sent // 2, "team-b": sent // 2}
    app.manifest.write_text(new_manifest)
    run_on(app, "events", [])
    assert [record.key for record in app.read("copies")] == ["later"]


def test_a_longer_grace_opens_no_window_again(app):
    app.create_topics(1, "events", "out")
    start = (int(time.time()) // 10 * 10 - 1000) * 1000
    windowed = EVENTS % ("f", "{window: {tumbling: 10s, grace: %s}}, {count: {store: s}}, " + OUT)
    define(app, windowed % "0s")
    run_on(app, "events", [Row("a", 0, start + offset) for offset in (0, 1, 600_000)])
    define(app, windowed % "1h")
    run_on(app, "events", [Row("a", 0, start + offset) for offset in (2, 700_000, 600_001)])
    counts = {record.window[0] - start: record.value for record in app.read("out")}
    assert counts == {0: 2, 600_000: 2, 700_000: 1}
