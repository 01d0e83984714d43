"""Records as other producers write them: compressed, in transactions, with prefixes, and large."""

import json
import random

import pytest

from tests.harness.kafka import Row

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]  # As Kafka numbers them.


def codecs_in_log(broker, topic):
    """Of the batches of records in the topic's first segment, read from the broker's disk."""
    (segment,) = broker.folder.glob(f"**/{topic}-0/{0:020}.log")
    log, codecs = segment.read_bytes(), set()
    while log:
        attributes = int.from_bytes(log[21:23])
        if not attributes & 0x20:  # A transaction's marker.
            codecs.add(CODECS[attributes & 7])
        log = log[12 + int.from_bytes(log[8:12]) :]
    return codecs


@pytest.mark.parametrize("codec", ["uncompressed", "zstd"])
def test_headers_pass_whatever_the_value(app, codec):
    app.create_topics(1, "in", config={"compression.type": codec})
    app.create_topics(1, "copies")
    app.define("[{name: copy, stream: {topic: $in, value: bytes}, steps: [{to: {topic: $copies, value: bytes}}]}]")
    rows = [(value, headers) for value in (b"text", b"\0", b"", None) for headers in ({}, {"": ""}, {"trace": "1"})]
    app.produce("in", [Row("key", value, headers=headers) for value, headers in rows])
    app.start()
    app.wait_until_consumed("in")
    assert [(copy.raw_value, copy.headers) for copy in app.read("copies")] == rows


@pytest.mark.parametrize("codec", CODECS[1:])
def test_compressed_transactions_are_read_and_results_compressed(app, broker, codec):
    # A broker that compresses does so with Java's libraries, whose framing differs from librdkafka's.
    app.create_topics(1, "broker", config={"compression.type": codec})
    app.create_topics(1, "client", "copies")
    app.define(
        """
        - name: copy
          stream: {topic: [$broker, $client]}
          steps: [{set: {seen: "true"}}, {to: {topic: $copies}}]
        """,
        kafka={"bootstrapServers": app.bootstrap, "config": {"compression.type": codec}},
    )
    values = [{"n": n, "text": "again and " * 100} for n in range(200)]
    for topic, compression in (("broker", "none"), ("client", codec)):
        producer = app.kafka.producer({"transactional.id": app.topic(topic), "compression.type": compression})
        producer.init_transactions()
        for key, end in (("aborted", producer.abort_transaction), (topic, producer.commit_transaction)):
            producer.begin_transaction()
            app.kafka.produce(app.topic(topic), [(key, value) for value in values], producer)
            end()
    app.start()
    with app.reader("copies") as reader:
        copies = reader.until("both transactions", lambda records: len(records) >= 2 * len(values))
    for topic in ("broker", "client"):
        assert [copy.value for copy in copies if copy.key == topic] == [value | {"seen": True} for value in values]
    for topic in ("broker", "client", "copies"):
        assert codecs_in_log(broker, app.topic(topic)) == {codec}


def test_prefixed_and_large_json_is_read_and_unchanged_text_is_kept(app):
    large = {"max.message.bytes": str(16 << 20)}
    app.create_topics(1, "events", "kept", "changed", config=large)
    app.define("""
    - name: events
      stream: {topic: $events}
      steps: [{filter: value.id > 0}, {to: {topic: $kept}}, {set: {id: value.id + 1}}, {to: {topic: $changed}}]
    """)
    rest = b'"serial":123456789012345678901,"price":1.50,"name":"\\u00e9"}'
    text = b'{ "id": 9223372036854775806,\r\n' + rest
    blob = random.Random(1).randbytes(4 << 20).hex()
    values = [text, b"\xef\xbb\xbf" + text, b"\0\0\0\0\x07" + text, json.dumps({"id": 1, "blob": blob}).encode()]
    producer = app.kafka.producer({"message.max.bytes": large["max.message.bytes"]})
    app.kafka.produce(app.topic("events"), [("k", value) for value in values], producer)
    app.start()
    app.wait_until_consumed("events")
    assert [record.raw_value for record in app.read("kept")] == values
    *small, last = app.read("changed")
    assert [record.raw_value for record in small] == [b'{"id":9223372036854775807,' + rest] * 3
    assert last.value == {"id": 2, "blob": blob}
