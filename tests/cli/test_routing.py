"""Patterns, routed sinks, start times, header steps and the origin variables, through `validate` and `run`."""

import pytest

from tests.cli.command import flow, manifest, millrace, output_of, save, to_lines

OUT = "to: {topic: out}"
ROUTED = "to: {topicFrom: value.to, topicPrefix: out.}"
PATTERN = "stream: {topicPattern: 'in-.*'}"
ORIGIN = 'mapValues: "[topic, partition, offset]"'
DEAD_LETTERS = "onError: {action: deadLetter, topic: dead}\n"
# As workers run: with commits, slices and restores in between.
BOTH_WAYS = pytest.mark.parametrize("flags", [(), ("--commit-seed", 1, "--restarts")])


@pytest.fixture
def run(tmp_path):
    def run(spec, records, *flags):
        text = records if isinstance(records, str) else to_lines(records)
        return millrace("run", save(tmp_path, manifest(spec)), "--input", "-", *flags, stdin=text)

    return run


@pytest.fixture
def check(tmp_path):
    return lambda spec, command="validate": millrace(command, save(tmp_path, manifest(spec)))


def values(result):
    return [record["value"] for record in output_of(result)]


@pytest.mark.parametrize("source", ["stream: {topic: in}", "table: {topic: in}"])
def test_remove_leaves_other_fields_as_they_were_spelt_and_passes_deletes(run, source):
    lines = '{"key":"a","value":{"z":1.50,"card":"x","a":{"card":1}}}\n{"key":"a","value":null}\n'
    result = run(flow("remove: [card, absent]", OUT, source=source), lines)
    assert '"value":{"z":1.50,"a":{"card":1}}' in result.stdout
    assert values(result)[1:] == [None]


def test_remove_takes_a_computed_map_and_blames_what_is_no_object(run):
    assert values(run(flow("set: {b: '2'}", "remove: [a]", OUT), [{"value": {"a": 1}}])) == [{"b": 2}]
    assert "only an object has fields to remove" in run(flow("remove: [a]", OUT), [{"value": [1]}]).stderr


def test_header_steps_see_the_record_as_it_came_and_keep_the_others_in_place(run):
    steps = ["setHeaders: {b: headers.a, a: value, none: 'null'}", "removeHeaders: [c, absent]", OUT]
    (record,) = output_of(run(flow(*steps), [{"value": 7, "headers": {"z": "0", "a": "1", "c": "2", "y": "3"}}]))
    assert list(record["headers"].items()) == [("z", "0"), ("a", "7"), ("y", "3"), ("b", "1"), ("none", None)]


def test_a_delete_passes_a_header_that_cannot_be_computed(run):
    (record,) = output_of(run(flow("setHeaders: {a: value.a + 1}", OUT), [{"key": "k", "value": None}]))
    assert (record["key"], record["value"], record.get("headers")) == ("k", None, None)


def test_change_outlasts_the_header_steps_and_stays_hidden(run):
    steps = ["removeHeaders: [a]", "setHeaders: {op: change.op}", "repartition: {}", "mapValues: change.op", OUT]
    event = {"key": {"id": 1}, "value": {"op": "c", "after": {"id": 1}}, "headers": {"a": "1"}}
    (record,) = output_of(run(flow(*steps, source="stream: {topic: in, envelope: debezium}"), [event]))
    assert (record["value"], record["headers"]) == ("c", {"op": "c"})


@BOTH_WAYS
@pytest.mark.parametrize("source", [PATTERN, "stream: {topic: [in-a, in-b]}"])
@pytest.mark.parametrize(
    "between",
    [
        [],
        ["selectKey: \"'x'\"", "repartition: {}", "{name: again, repartition: {}}"],
        ['flatMapValues: "[value]"', "selectKey: string(value)", "dedupe: {id: value, within: 1h}"],
        ["selectKey: \"'x'\"", "sort: {grace: 1s}"],
        ["stateful: {update: value}"],
    ],
)
def test_the_origin_is_that_of_the_input_record(run, source, between, flags):
    records = [{"topic": f"in-{name}", "key": "k", "value": n, "timestamp": n} for n, name in enumerate("aba")]
    got = values(run(flow(*between, ORIGIN, OUT, source=source), records, "--drain", *flags))
    assert got == [["in-a", 0, 0], ["in-b", 0, 0], ["in-a", 0, 1]]


def test_an_aggregation_and_a_timestamp_see_the_origin(run):
    source = "stream: {topicPattern: 'in-.*', timestamp: 'size(topic) * 1000 + offset', notBefore: '1970-01-01'}"
    spec = flow("groupBy: topic", "aggregate: {fields: {last: {max: offset}}}", OUT, source=source)
    got = output_of(run(spec, [{"topic": topic, "value": 0} for topic in ("in-a", "in-bc", "in-a")]))
    assert [(each["key"], each["value"]["last"], each["timestamp"]) for each in got] == [
        ("in-a", 0, 4000),
        ("in-bc", 0, 5000),
        ("in-a", 1, 4001),
    ]


def test_a_macro_may_still_call_its_variable_offset(run):
    spec = flow("count: {}", 'mapValues: "[1, 2].map(offset, offset + value)"', OUT)
    assert values(run(spec, [{"key": "k", "value": 0}])) == [[2, 3]]


OTHER = "  - {name: other, stream: {topic: other}}\n"


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (flow("count: {}", "toStream: {}", "filter: offset > 0"), ["step count", "set: {offset: offset}"]),
        (flow("filter: topic == ''", source="table: {topic: in}"), ["`stream`", "toTable"]),
        (flow("join: {with: other, within: 1s, value: partition}") + OTHER, ["`partition`", "here"]),
        (flow("join: {with: other, within: 1s, value: left}", "to: {topicFrom: topic}") + OTHER, ["step join"]),
        (flow("stateful: {update: value, timeout: {after: 1s, emit: '[1]'}}", "peek: offset"), ["no single one"]),
        (flow("count: {}", "toStream: {}") + OTHER[:-2] + ", steps: [{merge: [main]}, {peek: topic}]}\n", ["count"]),
        (flow("count: {}", "toStream: {}", "name: s\n      sort: {grace: 1s, late: {topicFrom: topic}}"), ["count"]),
        (flow("setHeaders: {millrace.change: value}"), ["Millrace's own"]),
        (flow("removeHeaders: [millrace.change]"), ["Millrace's own"]),
        (flow("setHeaders: {a: value}", source="table: {topic: in}"), ["toStream"]),
        (flow("remove: []"), ["is empty"]),
        (flow("to: {topic: out, topicFrom: key}"), ["beside `topic`"]),
        (flow("to: {topic: out, topicPrefix: a}"), ["needs `topicFrom`"]),
        (flow("to: {topicFrom: key, topicPrefix: a/}"), ["no topic's name can start"]),
        (
            "schemaRegistry: {url: 'http://registry.invalid'}\n"
            + flow(OUT, source="stream: {topicPattern: in.*, key: avro, keySchema: '\"long\"'}"),
            ["add keySubject"],
        ),
        (flow(OUT, source="stream: {topicPattern: '(in'}"), ["no regular expression", "RE2"]),
        (flow(OUT, source=f"stream: {{topicPattern: {'a' * 1001}}}"), ["1000"]),
        (flow(OUT, source="stream: {topicPattern: in.*, topic: in}"), ["beside `topicPattern`"]),
        (flow(OUT, source="stream: {topicPattern: 'in|out'}"), ["matches out", "step to"]),
        (DEAD_LETTERS + flow(OUT, source="stream: {topicPattern: d.*}"), ["matches dead"]),
        (flow(OUT, source="stream: {topicPattern: oth.*}") + OTHER, ["flow other reads by name"]),
        (flow(OUT) + "  - {name: g, globalTable: {topicPattern: g.*}}\n", ["one topic"]),
        (flow(OUT) + "  - {name: g, globalTable: {topic: g, startFrom: 1h}}\n", ["from its start"]),
        (flow(OUT, source="stream: {topic: in, startFrom: yesterday}"), ["2026-03-01T00:00:00Z", "24h"]),
        (flow(OUT) + "  - {name: b, stream: {topic: in, startFrom: 1h}}\n", ["the same startFrom"]),
    ],
)
def test_a_mistake_is_refused_with_its_place_and_remedy(check, spec, words):
    result = check(spec)
    assert result.returncode == 2
    assert all(word in result.stderr for word in ["app.yaml:", *words]), result.stderr


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (flow(OUT, source="stream: {topicPattern: in-*}"), "write .*"),
        ("applicationId: shop\n" + flow(OUT, source="stream: {topicPattern: shop-.*}"), "internal topics"),
        (flow("remove: [a.b]", OUT), "not as a path"),
    ],
)
def test_a_likely_mistake_gets_a_warning(check, spec, words):
    result = check(spec)
    assert result.returncode == 0
    assert words in result.stderr


def test_describe_shows_patterns_routes_and_why_a_pattern_is_repartitioned(check):
    text = check(
        flow("remove: [a]", "count: {}", "to: {topicFrom: key, topicPrefix: out.}", source=PATTERN), "describe"
    )
    for words in ("read /in-.*/", 'remove: ["a"]', "write out.*", "topicFrom: key", "any number of partitions"):
        assert words in text.stdout
    for steps in ([OUT], ["groupBy: value.a", "count: {}"]):
        assert "stream-repartition" not in check(flow(*steps, source=PATTERN), "describe").stdout


@pytest.mark.parametrize("topic", ["in", "xin-a", "in-control", "in-s-changelog", "/in-.*/", None])
def test_run_refuses_a_topic_that_the_pattern_does_not_read(run, topic):
    result = run("applicationId: in\n" + flow(OUT, source=PATTERN), [{"topic": topic, "value": 1}])
    assert result.returncode == 1
    assert ("no flow reads" if topic else 'no "topic"') in result.stderr


@pytest.mark.parametrize("ending", ["control", "changelog", "repartition"])
def test_a_pattern_reads_a_name_like_another_app_s_internal_topic_only_if_it_spells_the_ending_out(run, ending):
    records = [{"topic": f"in-other-{ending}", "value": 1}]
    assert "no flow reads" in run(flow(OUT, source=PATTERN), records).stderr
    assert values(run(flow(OUT, source=f"stream: {{topicPattern: 'in-.*-{ending}'}}"), records)) == [1]


def test_a_dead_letter_from_behind_a_repartition_names_the_matching_topic(run):
    spec = DEAD_LETTERS + flow("repartition: {}", "mapValues: value + 1", OUT, source=PATTERN)
    (letter,) = output_of(run(spec, [{"topic": "in-a", "key": "k", "value": "text"}]))
    assert letter["headers"]["error.topic"] == "in-a"


def test_each_record_goes_to_its_own_topic(run):
    got = output_of(run(flow(ROUTED), [{"value": {"to": to}} for to in ("eu", 7, "eu")]))
    assert [record["topic"] for record in got] == ["out.eu", "out.7", "out.eu"]


def test_late_records_can_be_routed_too(run):
    spec = flow("window: {tumbling: 1s, late: {topicFrom: topic, topicPrefix: late.}}", "count: {}", source=PATTERN)
    got = output_of(run(spec, [{"topic": "in-a", "key": "k", "value": 1, "timestamp": time} for time in (5000, 1)]))
    assert [record["topic"] for record in got] == ["late.in-a"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        (None, "coalesce"),
        ("", "cannot name a topic"),
        ("a b", "cannot name a topic"),
        ("x" * 250, "cannot name a topic"),
        ("shop-control", "internal"),
        ("shop-any-changelog", "internal"),
        ("shop-any-repartition", "internal"),
        ("__consumer_offsets", "internal"),
        ("bank-control", "other apps' internal"),
        ("bank-totals-changelog", "other apps' internal"),
        ("bank-totals-repartition", "other apps' internal"),
        ("in-new", "reads topic in-new itself"),
        ("other", "reads topic other itself"),
    ],
)
def test_a_bad_name_goes_to_on_error(run, name, words):
    spec = "applicationId: shop\n" + DEAD_LETTERS + flow("to: {topicFrom: value.to}", source=PATTERN) + OTHER
    got = output_of(run(spec, [{"topic": "in-a", "value": {"to": to}} for to in (name, name, "fine")]))
    assert [record["topic"] for record in got] == ["dead", "dead", "fine"]
    assert words in got[0]["headers"]["error.message"]


def test_a_delete_is_routed_by_its_key_or_else_dropped_and_counted(run):
    delete = [{"key": "k", "value": None}]
    assert [record["topic"] for record in output_of(run(flow("to: {topicFrom: key}"), delete))] == ["k"]
    result = run(flow(ROUTED), delete)
    assert output_of(result) == []
    assert "dropped 1 record" in result.stderr


@pytest.mark.parametrize(("start", "offsets"), [("'1970-01-01T00:00:05Z'", [1, 2]), ("1h", [0, 1, 2])])
def test_run_starts_at_the_first_record_of_a_fixed_time(run, start, offsets):
    spec = flow("mapValues: offset", OUT, source=f"stream: {{topic: in, startFrom: {start}}}")
    assert values(run(spec, [{"value": 0, "timestamp": time} for time in (4999, 5000, 1)])) == offsets
