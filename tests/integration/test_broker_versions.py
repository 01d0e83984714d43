"""The built-in client on the oldest, the usual and the newest broker, with librdkafka at the other end."""

from collections import Counter

import pytest

from tests.harness import wire
from tests.harness.app import App
from tests.harness.kafka import Kafka, Row, final_table
from tests.harness.stack import Broker

pytestmark = pytest.mark.soak

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]  # By their numbers in a batch.
KEYS = 20
COUNTING = """
- name: events
  stream: {topic: $events}
  steps: [{to: {topic: $copies}}, {count: {store: counts}}, {to: {topic: $counts, value: json}}]
"""
COPYING = "[{name: events, stream: {topic: $events}, steps: [{to: {topic: $copies}}]}]"
QUICK_CLEANER = {"log.cleaner.backoff.ms": 200}
COMPACTED = {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0.001"}


@pytest.fixture(scope="module", params=["oldest", "usual", "newest"])
def broker(request, tmp_path_factory):
    version = {"oldest": request.param == "oldest", "newest": request.param == "newest"}
    with Broker(tmp_path_factory.mktemp("kafka"), settings=QUICK_CLEANER, **version) as broker:
        yield broker


@pytest.fixture
def app(broker, tmp_path, unique_name):
    with App(Kafka(broker.bootstrap, replicas=1), tmp_path, unique_name) as app:
        yield app


def define(app, flows, codec="none"):
    kafka = {"bootstrapServers": app.bootstrap, "dataClient": "builtIn", "config": {"compression.type": codec}}
    app.define(flows, kafka=kafka | {"replicationFactor": 1}, sessionTimeout="3s")


def rows(numbers):
    return [Row(f"k{n % KEYS}", {"n": n, "pad": "x" * 100}, 1000 + n, headers={"n": str(n)}) for n in numbers]


def contents(records):
    return sorted((record.timestamp, record.key, record.raw_value, record.headers) for record in records)


def codecs_on_disk(broker, topic):
    logs = [path.read_bytes() for path in broker.folder.glob(f"1/data/{topic}-*/*.log")]
    return {CODECS[log[batch.start + wire.CRC_COVERS_FROM + 1] & 7] for log in logs for batch in wire.batches_in(log)}


def copy_all(app, topics):
    app.create_topics(1, "copies")
    flow = "- {name: TOPIC, stream: {topic: $TOPIC, timestamp: value.at}, steps: [{to: {topic: $copies}}]}\n"
    define(app, "".join(flow.replace("TOPIC", topic) for topic in topics))
    sent = [
        Row(f"{topic}-{n}", {"at": 1_700_000_000_000 + n, "pad": "x" * 100}) for topic in topics for n in range(1000)
    ]
    producer = app.kafka.producer({"enable.idempotence": False})
    for topic in topics:
        app.kafka.produce(app.topic(topic), [row for row in sent if row.key.startswith(f"{topic}-")], producer)
    app.start()
    app.wait_until_consumed(*topics)
    assert final_table(app.read("copies")) == {row.key: row.value for row in sent}


@pytest.mark.parametrize("codec", CODECS)
def test_a_codec_passes_both_ways(app, broker, codec):
    app.create_topics(2, "events", "copies")
    define(app, COPYING, codec)
    app.kafka.produce(app.topic("events"), rows(range(5000)), app.kafka.producer({"compression.type": codec}))
    app.start()
    app.wait_until_consumed("events")
    assert contents(app.read("copies")) == contents(app.read("events"))
    assert codec in codecs_on_disk(broker, app.topic("events")) & codecs_on_disk(broker, app.topic("copies"))


def test_every_codec_is_read_as_java_writes_it(app):
    """A broker compresses anew for a topic that names a codec, and frames snappy as librdkafka does not."""
    for codec in CODECS[1:]:
        app.create_topics(1, codec, config={"compression.type": codec})
    copy_all(app, CODECS[1:])


def test_messages_from_before_record_batches_are_read(app, request):
    if "oldest" not in request.node.name:
        pytest.skip("Kafka 4 writes none")
    formats = [(codec, version) for codec in ("uncompressed", *CODECS[1:4]) for version in ("0.9.0", "0.10.2")]
    for number, (codec, version) in enumerate(formats):
        app.create_topics(1, f"old{number}", config={"compression.type": codec, "message.format.version": version})
    copy_all(app, [f"old{number}" for number in range(len(formats))])


def test_a_crash_and_aborted_input_leave_exact_counts(app):
    app.create_topics(4, "events", "copies", "counts")
    define(app, COUNTING, "lz4")
    producer = app.kafka.producer({"transactional.id": app.id})
    producer.init_transactions()

    def send(numbers, end):
        producer.begin_transaction()
        app.kafka.produce(app.topic("events"), rows(numbers), producer)
        end()

    worker = app.start()
    with app.kafka.reader(app.topic("copies"), committed=False) as written:
        for start in range(0, 9000, 3000):
            send(range(start, start + 1000), producer.commit_transaction)
            send(range(start + 1000, start + 2000), producer.abort_transaction)
            before = len(written.poll())
            send(range(start + 2000, start + 3000), producer.commit_transaction)
            written.until("more copies", lambda records, before=before: len(records) > before)
            if start == 3000:
                worker.kill()
                worker = app.start("b")  # With an empty disk.
    app.wait_until_drained("events")

    committed = app.read("events")
    assert len(committed) == 6000
    assert contents(app.read("copies")) == contents(committed)
    assert final_table(app.read("counts")) == Counter(record.key for record in committed)


def test_a_compacted_input_is_read_across_its_gaps(app):
    app.create_topics(1, "events", config=COMPACTED)
    app.create_topics(1, "copies")
    define(app, COPYING)
    producer = app.kafka.producer({"compression.type": "lz4"})
    app.kafka.produce(app.topic("events"), [*rows(range(500)), Row("once", 1, 1500), *rows(range(501, 1000))], producer)
    later = iter(range(2000, 10**9, 1000))

    def is_compacted():
        app.produce("events", [Row(f"roll{(time := next(later))}", 0, time)])  # The last segment is never cleaned.
        return sum(record.key.startswith("k") for record in app.read("events")) == KEYS

    app.wait_for("the cleaner", is_compacted)
    app.start()
    app.wait_until_consumed("events")
    assert contents(app.read("copies")) == contents(app.read("events"))
