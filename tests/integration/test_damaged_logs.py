"""Changelogs and inputs that the broker has cut, damaged or failed to write."""

import time

import pytest
from confluent_kafka import TopicPartition

from tests.harness.kafka import Row, final_table
from tests.harness.request_proxy import RequestProxy, of_a_task
from tests.harness.wire import Api
from tests.integration.group_offsets import set_offset

COUNT = "[{name: counts, stream: {topic: $events}, steps: [{count: {store: counts}}, {to: {topic: $counts}}]}]"
WINDOWS = COUNT.replace("[{count", "[{window: {tumbling: 1h}}, {count")


def count(app, keys, at=None):
    """Returns every key's count, once these are in."""
    app.produce("events", [Row(key, 0, at) for key in keys])
    app.wait_until_consumed("events")
    return {key[0]: value for key, value in final_table(app.read("counts")).items()}


def cut(app, changelog, offset):
    """The broker deletes no records of a topic that is only compacted."""
    app.kafka.set_topic_config(changelog, {"cleanup.policy": "compact,delete"})

    def is_cut():
        (deletion,) = app.kafka.admin.delete_records([TopicPartition(changelog, 0, offset)]).values()
        return deletion.exception() is None

    app.wait_for("the cut", is_cut)


@pytest.mark.parametrize("topology", [COUNT, WINDOWS], ids=["keys", "windows"])
def test_a_changelog_that_was_cut_is_not_restored_as_if_whole(app, topology):
    app.create_topics(1, "events", "counts")
    app.define(topology, sessionTimeout="3s")
    changelog = f"{app.id}-counts-changelog"
    now = int(time.time() * 1000)
    worker = app.start()
    count(app, "aa", now)
    count(app, "b", now)
    assert worker.stop() == 0
    cut(app, changelog, next(record.offset for record in app.kafka.read(changelog) if record.raw_key[:1] == b"b"))

    worker = app.start()
    assert count(app, "b", now) == {"a": 2, "b": 2}, "its own copy is whole"
    assert f"{changelog} has been cut" in worker.log()
    assert worker.stop() == 0

    worker.wipe_disk()
    for _ in range(2):
        last_words = app.start().failure().splitlines()[-1]
        assert changelog in last_words and "has cut it" in last_words

    # The remedy holds for later restores too.
    set_offset(app, app.committed("events")[0])
    for expected in (1, 2):
        worker = app.start()
        assert count(app, "a", now) == {"a": expected, "b": 2}
        assert worker.stop() == 0
        worker.wipe_disk()


@pytest.mark.parametrize("damaged", ["changelog", "input"])
def test_a_flipped_bit_on_the_brokers_disk_is_never_taken_for_data(app, broker, damaged):
    app.create_topics(1, "events", "out")
    steps = "[{reduce: {store: {name: sums, value: json}, add: acc + value}}, {to: {topic: $out}}]"
    app.define(f"[{{name: sums, stream: {{topic: $events}}, steps: {steps}}}]", sessionTimeout="3s")
    worker = app.start()
    app.produce("events", [("k", 1000000)])
    app.wait_until_consumed("events")
    assert worker.stop() == 0
    worker.wipe_disk()
    app.produce("events", [("k", 2000000)])

    topic, digits = (
        (f"{app.id}-sums-changelog", b"1000000") if damaged == "changelog" else (app.topic("events"), b"2000000")
    )
    (segment,) = broker.folder.glob(f"*/data/{topic}-0/*.log")
    place = segment.read_bytes().index(digits)

    def flip():
        with segment.open("r+b") as file:
            file.seek(place)
            byte = file.read(1)[0]
            file.seek(place)
            file.write(bytes([byte ^ 4]))

    flip()
    worker = app.start()
    problem = app.wait_for("a problem", lambda: (said := worker.problem()).startswith("CorruptBatch") and said)
    assert topic in problem and app.committed("events") == {0: 1}
    flip()
    app.wait_until_consumed("events")
    assert [record.value for record in app.read("out")] == [1000000, 3000000]


def test_one_input_of_a_join_that_was_made_anew_stops_the_app(app):
    app.create_topics(1, "events", "rows", "out")
    join = "{name: joined, stream: {topic: $events}, steps: [{join: {with: rows, value: right}}, {to: {topic: $out}}]}"
    app.define(f"[{{name: rows, table: {{topic: $rows}}}}, {join}]", sessionTimeout="3s")
    worker = app.start()
    app.produce("rows", [("k", 1)])
    app.wait_until_consumed("rows")
    control = f"{app.id}-control"
    app.wait_for("its bookmark", lambda: any(record.key.startswith("bookmark/") for record in app.kafka.read(control)))
    worker.kill()
    app.kafka.delete_topic(app.topic("rows"))
    app.create_topics(1, "rows")
    app.wait_for("the offset to go", lambda: not app.committed("rows"))

    last_words = app.start().failure().splitlines()[-1]
    assert app.topic("rows") in last_words and "made anew" in last_words


def test_a_refused_batch_is_not_taken_for_written_because_the_next_one_was(app):
    app.create_topics(1, "events", "out")
    topic = app.topic("out").encode()

    def refuse_once_another_follows(produce):
        app.produce("events", [("second", 0)])
        time.sleep(1)  # Nothing shows when the client has sent the next batch, which waits behind this one.
        produce.request = produce.request.replace(topic, topic.upper())

    with RequestProxy(app.bootstrap) as proxy:
        app.bootstrap = proxy.bootstrap
        copy = "[{name: copy, stream: {topic: $events}, steps: [{to: {topic: $out}}]}]"
        app.define(copy, guarantee="atLeastOnce", commitInterval="5s", sessionTimeout="3s")
        app.wait_until_running(app.start())
        trap = proxy.on_request(Api.PRODUCE, refuse_once_another_follows, of_a_task)
        app.produce("events", [("first", 0)])
        app.wait_for("the refusal", lambda: trap.sprung)
        app.wait_until_consumed("events")
    assert {record.key for record in app.read("out")} == {"first", "second"}
