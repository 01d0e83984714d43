"""Patterns, routed sinks, start times and inputs that gain partitions, on a broker."""

import json
import re
import time
from collections import Counter

import pytest
from confluent_kafka import Consumer, TopicPartition

from tests.harness.feeder import Feeder
from tests.harness.kafka import Row, final_table
from tests.integration.registries import define, framed
from tests.integration.test_skip import BAD, SHARE, good, skip_as_told

HOUR = 3_600_000
START = 1_700_000_000_000
STEP_MS = 10
WINDOWS = """
- name: counts
  stream: {SOURCE}
  steps:
  - window: {tumbling: 1s, grace: 500ms}
  - count: {store: counts}
  - suppress: {untilWindowCloses: {}}
  - to: {topic: $out}
"""


def pattern(app, rest="in-.*"):
    return f"topicPattern: '{re.escape(app.id)}[.]{rest}'"


def copy(source, value="topic"):
    return f"[{{name: f, stream: {{{source}}}, steps: [{{mapValues: '{value}'}}, {{to: {{topic: $out}}}}]}}]"


def wait_for_values(app, expected):
    with app.reader("out") as reader:
        reader.until(f"{len(expected)} records", lambda records: len(records) >= len(expected))
        assert sorted(record.value for record in reader.read_to_end()) == sorted(expected)


class Load:
    """Records in event-time order to within a fifth of a second, spread over `places` whatever their keys."""

    def __init__(self, app, places):
        self.app = app
        self.places = places  # Topics and partitions.
        self.count = 0

    def send(self):
        rows = {}
        for n in range(self.count, self.count + 20):
            topic, partition = self.places[n % len(self.places)]
            rows.setdefault(topic, []).append(Row(f"k{n % 7}", n, START + n * STEP_MS, partition))
        for topic, each in rows.items():
            self.app.produce(topic, each)
        self.count += 20

    def until_windows_close(self, reader):
        """Goes on until a window that starts after now has been sent."""
        now = START + self.count * STEP_MS

        def has_closed():
            for _ in range(3):
                self.send()
            return any(record.window[0] > now for record in reader.poll())

        self.app.wait_for("later windows to close", has_closed)

    def check(self, reader):
        expected = Counter((f"k{n % 7}", START + n * STEP_MS // 1000 * 1000) for n in range(self.count))
        topic, partition = self.places[0]
        self.app.produce(topic, [Row("end", 0, START + HOUR, partition)])
        records = reader.until("every window", lambda records: len(records) >= len(expected))
        assert sorted(((each.key, each.window[0]), each.value) for each in records) == sorted(expected.items())


def test_a_repartitioned_source_takes_new_partitions_under_load(app):
    app.create_topics(2, "in", "out")
    app.define(WINDOWS.replace("SOURCE", "topic: $in, repartition: true, startFrom: latest"))
    workers = app.start_in_turn(app.start)
    load = Load(app, [("in", 0), ("in", 1)])
    with app.reader("out") as reader:
        load.until_windows_close(reader)
        app.kafka.add_partitions(app.topic("in"), 5)
        load.places = [("in", partition) for partition in range(5)]
        load.until_windows_close(reader)
        load.check(reader)
    assert [worker.status()["totalTasks"] for worker in workers] == [7, 7]
    own = {topic: count for topic, count in app.kafka.topics().items() if topic.startswith(f"{app.id}-")}
    assert {count for topic, count in own.items() if not topic.endswith("-control")} == {2}


def test_a_pattern_takes_a_new_topic_under_load_and_none_of_it_is_late(app):
    app.create_topics(2, "in-a", "out")
    app.define(WINDOWS.replace("SOURCE", pattern(app)))
    workers = app.start_in_turn(app.start)
    load = Load(app, [("in-a", 0), ("in-a", 1)])
    with app.reader("out") as reader:
        load.until_windows_close(reader)
        app.create_topics(3, "in-b")
        load.places += [("in-b", partition) for partition in range(3)]
        load.until_windows_close(reader)
        load.check(reader)
    assert [worker.status()["totalTasks"] for worker in workers] == [5, 5]


def test_a_pattern_goes_on_without_a_deleted_topic_and_reads_its_successor_from_the_start(app):
    app.create_topics(1, "in-a", "in-b", "out")
    app.define(copy(pattern(app) + ", startFrom: latest", "value"))
    app.produce("in-a", [("k", "before")])
    worker = app.start()
    app.wait_until_consumed("in-a")
    app.produce("in-b", [("k", "b1")])
    app.wait_until_consumed("in-b")

    app.kafka.delete_topic(app.topic("in-b"))
    app.wait_for("the log to say so", lambda: re.search(f"{app.topic('in-b')}, which .* was deleted", worker.log()))
    app.produce("in-a", [("k", "a1")])
    app.wait_until_consumed("in-a")
    assert worker.stop() == 0

    app.create_topics(2, "in-b")
    app.kafka.produce(app.topic("in-b"), [Row("k", f"b{n}", None, n % 2) for n in (2, 3, 4)], app.kafka.producer())
    app.start()
    wait_for_values(app, ["b1", "a1", "b2", "b3", "b4"])


def test_a_pattern_waits_for_its_first_topic_leaves_internal_ones_out_and_is_reset(app):
    app.create_topics(1, "out")
    steps = "[{groupBy: topic}, {count: {}}, {to: {topic: $out}}]"
    app.define(f"[{{name: f, stream: {{topicPattern: '{re.escape(app.id)}(-|[.]in).*'}}, steps: {steps}}}]")
    worker = app.start()
    app.wait_for("the worker to say why", lambda: worker.problem().startswith("TopicMissing: no topic"))
    app.create_topics(2, "in-a")
    app.produce("in-a", [Row("k", 0, START), Row("k", 0, START + 1000)])
    app.wait_until_drained("in-a")
    assert worker.stop() == 0

    app.create_topics(3, "in-b")
    app.produce("in-b", [Row("k", 0, START), Row("k", 0, START + 1000), Row("k", 0, START + 2000)])
    result = app.command("reset", "--from", "2023-11-14T22:13:21Z")
    assert result.returncode == 0, result.stderr
    app.start()
    app.wait_until_drained("in-a", "in-b")
    assert final_table(app.read("out")) == {app.topic("in-a"): 1, app.topic("in-b"): 2}


def test_a_pattern_and_a_route_keep_out_of_another_app_s_internal_topics(app):
    others = ("other-control", "other-s-changelog", "other-s-repartition")
    app.create_topics(1, "in-a", "dead", "to-a", *(f"{side}-{name}" for side in ("in", "to") for name in others))
    sink = f"{{topicFrom: value, topicPrefix: {app.topic('to-')}}}"
    flows = f"[{{name: f, stream: {{{pattern(app)}}}, steps: [{{to: {sink}}}]}}]"
    app.define(flows, onError={"action": "deadLetter", "topic": app.topic("dead")})
    for name in others:
        app.produce(f"in-{name}", [("theirs", "a")])
    app.produce("in-a", [("ours", name) for name in ("a", *others)])
    worker = app.start()
    app.wait_until_consumed("in-a")

    assert f"leaves out {', '.join(app.topic(f'in-{name}') for name in others)}," in worker.log()
    assert [record.key for record in app.read("to-a")] == ["ours"]
    assert [record.value for record in app.read("dead")] == list(others)


def test_a_policy_holds_for_all_that_a_pattern_or_a_route_could_reach(app, tmp_path):
    policy = tmp_path / "policy.json"
    policy.write_text(json.dumps({"format": 1, "policies": [{"name": "p", "prefixes": [f"{app.id}."]}]}))
    app.create_topics(1, "in-a", "out")
    routed = f"[{{name: f, stream: {{topic: $out}}, steps: [{{to: {{topicFrom: key, topicPrefix: {app.id}}}}}]}}]"
    for flows in (copy(f"topicPattern: '{app.id}.in-a'"), routed):
        app.define(flows)
        assert f"policy p does not allow the topic {app.id}*" in app.start("a", "--policy", str(policy)).failure()


def test_routes_follow_each_topic_s_partitions_and_limits_and_a_missing_one_goes_to_on_error(app):
    app.create_topics(1, "in", "dead", "to-one")
    app.create_topics(3, "to-three")
    app.create_topics(1, "to-small", config={"max.message.bytes": "2000"})
    sink = f"{{topicFrom: value.to, topicPrefix: {app.topic('to-')}}}"
    flows = f"[{{name: f, stream: {{topic: $in}}, steps: [{{to: {sink}}}]}}]"
    app.define(flows, onError={"action": "deadLetter", "topic": app.topic("dead")})
    rows = [(f"k{n}", {"to": to, "pad": "x" * 100}) for n in range(100) for to in ("one", "three", "small")]
    app.produce("in", [*rows, ("large", {"to": "small", "pad": "x" * 3000}), ("early", {"to": "new"})])
    app.start()
    app.wait_until_consumed("in")
    app.create_topics(1, "to-new")
    app.produce("in", [("later", {"to": "new"})])
    app.wait_until_consumed("in")

    for topic in ("to-one", "to-three", "to-small"):
        assert sorted(record.key for record in app.read(topic)) == sorted(f"k{n}" for n in range(100))
    assert {record.partition for record in app.read("to-three")} == {0, 1, 2}
    assert [record.key for record in app.read("to-new")] == ["later"]
    letters = {record.key: record.headers["error.message"] for record in app.read("dead")}
    assert letters.keys() == {"large", "early"}
    assert f"topic {app.topic('to-new')} does not exist; create it" in letters["early"]


@pytest.mark.parametrize(("subject", "suffix"), [({}, "value"), ({"valueSubject": "topicRecord"}, "Order")])
def test_each_routed_topic_has_its_own_subject(app, registry, subject, suffix):
    app.create_topics(1, "in", "to-a", "to-b")
    schema = {"type": "record", "name": "Order", "fields": [{"name": "n", "type": "long"}]}
    sink = {"topicFrom": "key", "topicPrefix": app.topic("to-"), "value": "avro", "valueSchema": schema} | subject
    define(app, registry, [{"name": "f", "stream": {"topic": "$in"}, "steps": [{"to": sink}]}])
    app.produce("in", [(key, {"n": 1}) for key in "aba"])
    app.start()
    app.wait_until_consumed("in")
    assert set(registry.subjects) == {f"{app.topic(name)}-{suffix}" for name in ("to-a", "to-b")}
    assert [record.raw_value[5:] for record in app.read("to-a")] == [b"\x02", b"\x02"]


def test_a_start_before_the_first_start_does_not_move(app):
    app.create_topics(2, "in", "out")
    now = int(time.time() * 1000)
    app.produce("in", [Row("k", "old", now - 3 * HOUR, 0), Row("k", "recent", now - HOUR, 0), Row("k", "after", 1, 0)])
    app.define(copy("topic: $in, startFrom: 2h", "value"))
    worker = app.start()
    app.wait_until_consumed("in")
    app.wait_for("the empty partition's offset", lambda: 1 in app.committed("in"))
    assert worker.stop() == 0

    def first_reads():
        return [record.value for record in app.kafka.read(f"{app.id}-control") if record.key == "app"][-1][
            "first_reads"
        ]

    first = first_reads()
    app.kafka.add_partitions(app.topic("in"), 3)
    app.produce("in", [Row("k", "was empty", now - HOUR, 1), Row("k", "new partition", now - 3 * HOUR, 2)])
    app.start("b")
    wait_for_values(app, ["recent", "after", "was empty", "new partition"])
    assert first_reads() == first


def test_origins_and_untouched_headers_cross_a_repartition_from_a_fixed_start(app):
    app.create_topics(2, "in")
    app.create_topics(1, "out")
    app.define("""
    - name: f
      stream: {topic: $in, startFrom: "2023-11-14T22:13:21Z"}
      steps:
      - selectKey: "'all'"
      - repartition: {}
      - setHeaders: {twice: "topic + ' ' + string(partition) + ' ' + string(offset)"}
      - removeHeaders: [gone]
      - to: {topic: $out}
    """)
    headers = [
        ("z", b"\xff\x00"),
        ("gone", b"1"),
        ("twice", b"1"),
        ("z", None),
        ("twice", b"2"),
        ("gone", b""),
        ("a", b""),
    ]
    producer = app.kafka.producer()
    for timestamp in (START + 999, START + 1000):
        producer.produce(app.topic("in"), b"1", b"k", partition=1, timestamp=timestamp, headers=headers)
    assert producer.flush(60) == 0
    app.start()
    app.wait_until_drained("in")
    assert len(app.read("out")) == 1

    consumer = Consumer(app.kafka.settings | {"group.id": "never-joined"})
    consumer.assign([TopicPartition(app.topic("out"), 0, 0)])
    (message,) = app.wait_for("the result", lambda: consumer.consume(1, 1))
    consumer.close()
    assert message.headers() == [
        ("z", b"\xff\x00"),
        ("twice", f"{app.topic('in')} 1 1".encode()),
        ("z", None),
        ("a", b""),
    ]


@pytest.mark.soak
@pytest.mark.parametrize("before", ["", "{repartition: {}}, "])
def test_a_skip_passes_over_the_first_record_of_one_matching_topic_only(app, before):
    app.create_topics(1, "in-a", "in-b", "out")
    flows = f"[{{name: f, stream: {{{pattern(app)}}}, steps: [{before}{SHARE}, {{to: {{topic: $out}}}}]}}]"
    app.define(flows, sessionTimeout="3s", onError={"action": "fail"})
    app.produce("in-a", [good(1)])
    app.produce("in-b", [Row("k", BAD), good(2)])
    assert skip_as_told(app, app.start()) == (app.topic("in-b"), "0", "0")
    app.start()
    wait_for_values(app, [100, 50])


@pytest.mark.soak
def test_a_matching_topic_that_is_made_anew_under_a_running_app_is_read_once(app):
    app.create_topics(1, "in-a", "in-b", "out")
    app.define(copy(pattern(app), "value"))
    app.wait_until_running(app.start())
    expected = []
    with Feeder(app.kafka, app.topic("in-a"), lambda n: Row("k", f"a{n}"), 100) as feeder, app.reader("out") as reader:
        # The old offset is the new topic's start, lies within it, or lies beyond its end.
        for turn, count in enumerate([3, 6, 2, 4]):
            app.kafka.delete_topic(app.topic("in-b"))
            app.create_topics(1, "in-b")
            values = [f"b{turn}.{n}" for n in range(count)]
            app.kafka.produce(app.topic("in-b"), [("k", value) for value in values], app.kafka.producer())
            expected.extend(values)
            app.wait_for("the new records", lambda: set(expected) <= {record.value for record in reader.poll()})
    app.wait_until_consumed("in-a", "in-b")
    wait_for_values(app, expected + [f"a{n}" for n in range(feeder.count)])


@pytest.mark.soak
def test_a_pattern_reads_as_many_topics_as_the_limit_and_says_so_beyond_it(app):
    names = [f"in-{n}" for n in range(200)]
    app.create_topics(1, "out", *names)
    for name in names:
        app.produce(name, [("k", 0)])
    app.define(copy(pattern(app)))
    worker = app.start()
    wait_for_values(app, [app.topic(name) for name in names])
    app.create_topics(1, "in-more")
    app.wait_for("the worker to say why", lambda: worker.problem().startswith("TooManyTopics"))


@pytest.mark.soak
def test_avro_keys_of_matching_topics_meet_whatever_their_subjects(app, registry):
    app.create_topics(2, "in-a", "out")
    app.create_topics(3, "in-b")
    schema = {"type": "record", "name": "Key", "fields": [{"name": "id", "type": "long"}]}
    for name, doc in (("in-a", "one"), ("in-b", "another")):
        schema_id = registry.register(f"{app.topic(name)}-key", schema | {"doc": doc})
        app.produce(name, [(framed(schema_id, b"\x02"), 0)])
    source = {"topicPattern": f"{re.escape(app.id)}[.]in-.*", "key": "avro", "keySchema": schema | {"doc": "one"}}
    steps = [{"count": {}}, {"to": {"topic": "$out", "key": "json"}}]
    source["keySubject"] = f"{app.topic('in-a')}-key"
    define(app, registry, [{"name": "f", "stream": source, "steps": steps}])
    app.start()
    app.wait_until_drained("in-a", "in-b")
    assert final_table(app.read("out")) == {'{"id":1}': 2}
