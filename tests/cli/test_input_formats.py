"""`millrace run` on bare values, and on the output of `kcat -J`."""

import base64
import json
from pathlib import Path

import pytest

from tests.cli.command import COPY, flow, manifest, millrace, output_of, save, to_lines

# What kcat 1.7.1 printed of a topic with these records.
SAMPLE = Path(__file__).parent / "samples/kcat.jsonl"
EVERY_BYTE = bytes(range(256))
SAMPLED = [
    (b"a", b'{"price": 1.10, "note": "caf\xc3\xa9\\n"}', {"trace": "t1", "none": None}),
    (None, None, None),
    (b"", b"", None),
    (b"\x00\x00\x00\x00\x00\x00\x00\xff", EVERY_BYTE, None),
    (b"private", "\U0010f041\U0010ffff".encode(), None),
]


@pytest.fixture
def run(tmp_path):
    def run(spec, text, *flags):
        path = tmp_path / "input.jsonl"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return millrace("run", save(tmp_path, manifest(spec)), "--input", path, *flags)

    return run


def values(result):
    return [record["value"] for record in output_of(result)]


def kcat(payload, **more):
    return {"topic": "in", "partition": 0, "offset": 0, "ts": 1000, "key": None, "payload": payload} | more


@pytest.mark.parametrize("lines", [[{"amount": 1}, {"timestamp": 2}, None], [7, "a", [1]], [{"id": 1, "timestamp": 5}]])
def test_bare_values_are_recognised(run, lines):
    assert values(run(COPY, "\ufeff\r\n" + to_lines(lines))) == lines


@pytest.mark.parametrize("line", [{"key": "a", "amount": 1}, {"valeu": 1}, {"timestamp": 1}, {}, [1]])
def test_what_may_be_a_broken_record_is_not_guessed_at(run, line):
    assert run(COPY, to_lines([line])).returncode == 1
    assert values(run(COPY, to_lines([line]), "--input-format", "values")) == [line]


@pytest.mark.parametrize("line", [{"key": "a", "value": 1}, kcat("1")])
def test_a_record_among_recognised_values_stops_the_run(run, line):
    result = run(COPY, to_lines([{"amount": 1}, line]))
    assert result.returncode == 1 and "input.jsonl:2: " in result.stderr and "--input-format values" in result.stderr


def test_the_flag_overrules_what_would_be_recognised(run):
    assert 'has no "value"' in run(COPY, '{"amount": 1}', "--input-format", "records").stderr
    assert values(run(COPY, '{"value": 1}', "--input-format", "values")) == [{"value": 1}]
    assert "kcat -C -J" in run(COPY, '{"value": 1}', "--input-format", "kcat").stderr


def test_values_of_a_topic_of_strings_may_be_plain_text(run):
    spec = flow("to: {topic: out, value: string}", source="stream: {topic: in, value: string}")
    assert values(run(spec, 'two words\n"quoted"\n', "--input-format", "values")) == ["two words", "quoted"]


def test_the_topic_is_needed_where_there_are_several(run):
    spec = "topology: [{name: a, stream: {topic: a}, steps: [{to: {topic: x}}]}, {name: b, stream: {topic: b}, steps: [{to: {topic: y}}]}]"  # noqa: E501
    assert "give --topic" in run(spec, "1").stderr
    assert [record["topic"] for record in output_of(run(spec, "1", "--topic", "b"))] == ["y"]
    assert "--topic names" in run(spec, to_lines([kcat("1")])).stderr
    assert [record["topic"] for record in output_of(run(spec, to_lines([kcat("1")]), "--topic", "a"))] == ["x"]


def test_a_real_sample_keeps_every_byte(run):
    spec = flow("to: {topic: out, key: bytes, value: bytes}", source="stream: {topic: in, key: bytes, value: bytes}")
    got = output_of(run(spec, SAMPLE.read_bytes()))

    def decoded(text):
        return None if text is None else base64.b64decode(text)

    assert [(decoded(each["key"]), decoded(each["value"]), each.get("headers")) for each in got] == SAMPLED
    assert [each["timestamp"] for each in got] == [1_700_000_000_000 + n for n in range(len(SAMPLED))]


def test_a_payload_is_decoded_as_a_worker_would(run):
    first = SAMPLE.read_bytes().split(b"\n")[0]
    assert '"value":1.10,' in run(flow("mapValues: value.price", "to: {topic: out}"), first).stdout
    result = run(flow("filter: value.n > 0", "to: {topic: out}"), to_lines([kcat('{"n": 1}'), kcat("{")]))
    assert result.returncode == 1 and "input.jsonl:2: " in result.stderr


@pytest.mark.parametrize("headers", [["a", "1", "b", None], {"a": ["1"], "b": [None]}, {"a": "1", "b": None}])
def test_headers_as_each_version_of_kcat_writes_them(run, headers):
    assert output_of(run(COPY, to_lines([kcat("1", headers=headers)])))[0]["headers"] == {"a": "1", "b": None}


def test_what_kcat_has_decoded_is_taken_and_what_it_could_not_is_no_tombstone(run):
    assert values(run(COPY, to_lines([kcat({"n": 1}), kcat("text", value_schema_id=7)]))) == [{"n": 1}, "text"]
    result = run(COPY, to_lines([kcat(None, payload_error="unknown schema")]))
    assert result.returncode == 1 and "unknown schema" in result.stderr


def test_binary_avro_is_refused_with_the_way_round(run):
    spec = 'schemaRegistry: {url: "http://registry.test"}\n' + flow(
        "to: {topic: out}", source="stream: {topic: in, value: avro}"
    )
    result = run(spec, to_lines([kcat("\0\0\0\0\x07\x02a")]))
    assert result.returncode == 1 and "millrace tap" in result.stderr


def test_partitions_are_merged_by_time_and_each_keeps_its_order(run):
    places = [(0, 10), (0, 40), (0, 35), (1, 20), (1, 50)]
    lines = [kcat(json.dumps(time), partition=partition, ts=time) for partition, time in places]
    assert values(run(COPY, to_lines(lines))) == [10, 20, 40, 35, 50]
