"""How steps are wired: repartitions, key formats, stores, windows that stay, and errors past a repartition."""

import re

import pytest

from tests.cli.command import flow, manifest, millrace, output_of, save, to_lines

OUT = "to: {topic: out}"
PAIR = 'value: "[left, right]"'
ROWS = "  - {name: rows, table: {topic: rows}}\n"
PLAIN = "  - {name: plain, stream: {topic: plain}}\n"
LONG_ROWS = "  - {name: rows, table: {topic: rows, key: long}}\n"


@pytest.fixture
def run(tmp_path):
    def run(spec, records, *flags):
        lines = to_lines({"topic": t, "key": k, "value": v, "timestamp": at} for t, k, v, at in records)
        done = millrace("run", save(tmp_path, manifest(spec)), "--input", "-", *flags, stdin=lines)
        return [(r["key"], r["value"], *([r["window"]["start"]] if "window" in r else [])) for r in output_of(done)]

    return run


@pytest.fixture
def describe(tmp_path):
    return lambda spec: millrace("describe", save(tmp_path, manifest(spec)))


def internal_topics(described):
    assert described.returncode == 0, described.stderr
    return set(re.findall(r"^  default\.test-([\w-]+)$", described.stdout, re.MULTILINE))


@pytest.mark.parametrize(
    ("steps", "want"),
    [
        (["selectKey: value", "filter: 'true'"], set()),
        (["mapValues: key", "count: {}"], {"main-count-changelog"}),
        (["selectKey: value", "count: {store: n}"], {"n-changelog", "n-repartition"}),
        (["{groupBy: value, name: by}", "count: {store: n}"], {"n-changelog", "by-repartition"}),
        (["selectKey: value", "repartition: {}", "count: {store: n}"], {"n-changelog", "main-repartition-repartition"}),
        (["toTable: {}", "filter: 'true'"], set()),
        ([f"join: {{with: rows, {PAIR}}}"], {"rows-table-changelog"}),
        (["selectKey: value", f"join: {{with: rows, {PAIR}}}"], {"rows-table-changelog", "main-join-repartition"}),
    ],
)
def test_only_what_is_needed_gets_an_internal_topic(describe, steps, want):
    assert internal_topics(describe(flow(*steps, OUT) + ROWS)) == want


@pytest.mark.parametrize(
    ("step", "shown"),
    [
        ("set: {total: value.a + value.b}", "total: value.a + value.b"),
        ("map: {timestamp: value.at}", "timestamp: value.at"),
        ("peek: value.id", "peek: value.id"),
        ("flatMap: {each: value.items, key: item.id}", "key: item.id"),
        ("reduce: {add: acc + value}", "add: acc + value"),
        ("join: {with: rows, value: right}", "value: right"),
    ],
)
def test_a_step_shows_its_expressions(describe, step, shown):
    assert f"        {shown}\n" in describe(flow(step, OUT) + ROWS).stdout


def test_names_do_not_depend_on_the_order_of_flows(describe):
    flows = [
        ROWS,
        "  - {name: keyed, stream: {topic: in}, steps: [{selectKey: value}]}\n",
        *(f"  - {{name: {name}, from: keyed, steps: [{{join: {{with: rows, {PAIR}}}}}]}}\n" for name in ("x", "y")),
    ]
    for order in (flows, flows[::-1]):
        described = describe("topology:\n" + "".join(order))
        assert internal_topics(described) == {"rows-table-changelog", "x-join-repartition"}
        assert set(re.findall("Sub-topology (.*)", described.stdout)) == {"keyed", "rows"}


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (flow(f"join: {{with: rows, {PAIR}}}") + LONG_ROWS, "same key format"),
        (flow("count: {store: rows-table}", f"join: {{with: rows, {PAIR}}}") + ROWS, "name of its own"),
        (flow("window: {tumbling: 1s}", "count: {}", f"join: {{with: rows, {PAIR}}}") + ROWS, "windows"),
        (
            flow("window: {tumbling: 1s}", "count: {}", "toStream: {}", "merge: [plain]", "toTable: {}") + PLAIN,
            "window",
        ),
        (
            flow("window: {tumbling: 1s}", "count: {}", "toStream: {}", "merge: [plain]", "reduce: {add: acc}") + PLAIN,
            "window",
        ),
        (flow("count: {store: n}", "to: {topic: default.test-n-changelog}"), "internal topics"),
        ("onError: {action: deadLetter, topic: in}\n" + flow(OUT), "dead letter"),
        (flow(OUT) + "  - {name: other, stream: {topic: in, startFrom: latest}}\n", "startFrom"),
        (flow(*(f"dedupe: {{store: s{n}, id: value, within: 1s}}" for n in range(76))), "more than 75"),
    ],
)
def test_what_cannot_work_is_refused(describe, spec, words):
    described = describe(spec)
    assert described.returncode == 2
    assert words in described.stderr


@pytest.mark.parametrize("rekey", [["selectKey: value.id"], ["groupBy: value.id", "reduce: {add: value}"]])
@pytest.mark.parametrize(("rows", "key"), [(ROWS, "42"), (LONG_ROWS, 42)])
def test_a_changed_key_takes_the_format_of_the_flow_it_joins(run, rekey, rows, key):
    spec = flow(*rekey, "join: {with: rows, value: right}", OUT) + rows
    assert run(spec, [("rows", key, "row", 0), ("in", "k", {"id": 42}, 1)]) == [("42", "row")]


def test_a_repartition_keeps_types_and_headers(run):
    rekey = """map: {key: "'a'", value: "[1.0, b'x', duration('1s')]", headers: "{'h': 'kept'}"}"""
    spec = flow(rekey, "repartition: {}", 'mapValues: "value.map(v, type(v)) + [headers.h]"', OUT)
    assert run(spec, [("in", "k", 1, 0)]) == [("a", ["double", "bytes", "google.protobuf.Duration", "kept"])]


@pytest.mark.parametrize(
    ("steps", "want"),
    [
        (["repartition: {}"], [("k", 1, 0), ("k", 1, 1000)]),
        (["selectKey: key"], [("k", 1), ("k", 1)]),
        ([f"join: {{with: rows, {PAIR}}}"], [("k", [1, "row"], 0), ("k", [1, "row"], 1000)]),
        ([f"join: {{with: all, key: key, {PAIR}}}"], [("k", [1, "row"], 0), ("k", [1, "row"], 1000)]),
        (["merge: [plain]", "groupBy: key", "count: {store: any}"], [("k", 1), ("k", 2)]),
        (["toTable: {store: copy}"], [("k", 1, 0), ("k", 1, 1000)]),
        (["aggregate: {store: most, fields: {n: {max: value}}}"], [("k", {"n": 1}, 0), ("k", {"n": 1}, 1000)]),
        (["window: {tumbling: 1m}", "count: {store: again}"], [("k", 1, 0), ("k", 2, 0)]),
    ],
)
def test_a_stream_keeps_its_windows_until_its_key_changes(run, steps, want):
    spec = flow("window: {tumbling: 1s}", "count: {}", "toStream: {}", *steps, OUT) + ROWS + PLAIN
    spec += "  - {name: all, globalTable: {topic: rows}}\n"
    assert run(spec, [("rows", "k", "row", 0), ("in", "k", 1, 0), ("in", "k", 1, 1000)]) == want


@pytest.mark.parametrize("flags", [(), ("--commit-seed", 1), ("--commit-seed", 2, "--restarts")])
def test_drain_closes_windows_on_both_sides_of_a_repartition(run, flags):
    closed = "suppress: {untilWindowCloses: {}}"
    spec = flow(
        *("window: {tumbling: 1s}", "count: {}", closed),
        *("groupBy: \"'all'\"", "count: {store: keys}", f"{{{closed}, name: again}}", OUT),
    )
    assert run(spec, [("in", key, 1, 5) for key in "abca"], "--drain", *flags) == [("all", 3, 0)]


def test_a_dead_letter_past_a_repartition_holds_the_record_as_it_crossed(run):
    steps = flow("selectKey: value.id", "repartition: {}", "mapValues: 1 / value.n", OUT)
    records = [("in", "k", {"id": "a", "n": n}, 0) for n in (0, 1)]
    assert run("onError: {action: deadLetter, topic: dlq}\n" + steps, records) == [("a", {"id": "a", "n": 0}), ("a", 1)]


def test_a_topic_that_the_app_writes_and_reads_comes_round(run):
    spec = flow("filter: value > 0", "mapValues: value - 1", "to: {topic: in}")
    assert run(spec, [("in", "k", 3, 0)]) == [("k", 2), ("k", 1), ("k", 0)]
