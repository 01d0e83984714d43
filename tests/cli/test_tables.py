"""`ttl`, `history` and `cogroup`, through `millrace run`."""

from collections import Counter
from random import Random

import pytest

from tests.cli.command import flow, manifest, millrace, output_of, save, to_lines

OUT = "to: {topic: out}"
# As workers run: with commits, slices and restores in between.
RESTARTS = [("--commit-seed", seed, "--restarts") for seed in range(3)]
ALL_WAYS = [(), *RESTARTS]


@pytest.fixture
def run(tmp_path):
    def run(spec, rows, *flags):
        records = [dict(zip(("topic", "key", "value", "timestamp"), row)) for row in rows]
        return millrace("run", save(tmp_path, manifest(spec)), "--input", "-", *flags, stdin=to_lines(records))

    return run


def rows(result, topic="out"):
    return [(each["key"], each["value"], each["timestamp"]) for each in output_of(result) if each["topic"] == topic]


def last_values(changes):
    return {key: value for key, value in {key: value for key, value, _ in changes}.items() if value is not None}


def lookup(store, join="", table_steps="", stream_steps=""):
    """A left join of the stream `in` with the table `rows`."""
    return f"""
    topology:
      - {{name: rows, table: {{topic: rows, store: {store}}}, steps: [{table_steps} {{to: {{topic: changes}}}}]}}
      - name: main
        stream: {{topic: in}}
        steps: [{stream_steps} {{join: {{with: rows, type: left, {join} value: "[left, right]"}}}}, {{{OUT}}}]
    """


def random_events(rng, count, disorder=0):
    time, events = 100, []
    for number in range(count):
        time += rng.choice([0, 1, 1, 2, 3, 25])
        topic = rng.choice(["in", "rows"])
        value = None if topic == "rows" and rng.random() < 0.2 else number
        events.append((topic, rng.choice(["a", "ab", "b", "c", "d", "e"]), value, time - rng.randint(0, disorder)))
    return events


# ttl


@pytest.mark.parametrize("flags", ALL_WAYS)
def test_a_row_goes_when_it_has_not_changed_for_its_ttl(run, flags):
    events = [("in", "a", 1, 0), ("in", "b", 2, 1), ("in", "a", 3, 9), ("in", "c", 4, 11), ("in", "c", 5, 100)]
    assert rows(run(flow("toTable: {store: {ttl: 10ms}}", OUT), events, *flags)) == [
        *[("a", 1, 0), ("b", 2, 1), ("a", 3, 9), ("b", None, 11), ("c", 4, 11)],
        *[("a", None, 19), ("c", None, 21), ("c", 5, 100)],
    ]


@pytest.mark.parametrize("seed", range(4))
def test_expiry_and_lookups_agree_with_a_model(run, seed):
    events = random_events(Random(seed), 300)
    table, changes, joined = {}, [], []
    for topic, key, value, time in events:
        for due, expired in sorted((at + 7, each) for each, (_, at) in table.items() if at + 7 <= time):
            changes.append((expired, None, due))
            del table[expired]
        if topic == "in":
            joined.append((key, [value, table.get(key, (None,))[0]], time))
            continue
        changes.append((key, value, time))
        table.pop(key, None)
        table |= {} if value is None else {key: (value, time)}
    result = run(lookup("{ttl: 7ms}"), events, *ALL_WAYS[seed])
    assert (rows(result, "changes"), rows(result)) == (changes, joined)


def test_a_change_that_is_out_of_order_does_not_age_its_row(run):
    events = [("rows", "a", 1, 100), ("rows", "a", 2, 50), ("in", "a", 0, 109), ("in", "a", 0, 110)]
    result = run(lookup("{ttl: 10ms}"), events)
    assert rows(result, "changes") == [("a", 1, 100), ("a", 2, 50), ("a", None, 110)]
    assert [value for _, value, _ in rows(result)] == [[0, 2], [0, None]]


def test_a_row_that_comes_too_old_goes_at_once(run):
    events = [("in", "a", 1, 100), ("in", "b", 2, 5)]
    assert rows(run(flow("toTable: {store: {ttl: 10ms}}", OUT), events))[1:] == [("b", 2, 5), ("b", None, 15)]


@pytest.mark.parametrize("flags", ALL_WAYS)
@pytest.mark.parametrize(
    ("step", "fresh"),
    [
        ("count: {STORE}", 1),
        ("reduce: {STORE, add: acc + value}", 7),
        ("aggregate: {STORE, init: '100', add: acc + value}", 107),
        ("cogroup: {STORE, init: '100', add: {main: acc + value}}", 107),
        (
            "aggregate: {STORE, fields: {d: {countDistinct: value}, t: {topN: {count: 2, by: value, value: value}}}}",
            {"d": 1, "t": [7]},
        ),
    ],
)
def test_an_aggregate_starts_again(run, step, fresh, flags):
    events = [*(("in", "a", value, value) for value in range(12)), ("in", "a", 7, 21)]
    got = rows(run(flow(step.replace("STORE", "store: {ttl: 10ms}"), OUT), events, *flags))
    assert got[-2:] == [("a", None, 21), ("a", fresh, 21)]


def test_a_tombstone_has_the_key_that_its_row_had(run):
    steps = ["selectKey: value", "toTable: {store: {ttl: 10ms}}", "to: {topic: out, key: json}"]
    got = rows(run(flow(*steps), [("in", "a", 42, 0), ("in", "a", 1, 10)], *RESTARTS[0]))
    assert got == [(42, 42, 0), (42, None, 10), (1, 1, 10)]


@pytest.mark.parametrize("flags", ALL_WAYS)
@pytest.mark.parametrize("join", ["", "type: outer,", "foreignKey: key,", "type: left, store: {ttl: 5ms},"])
def test_expired_rows_leave_their_joins_and_groups(run, join, flags):
    spec = f"""
    topology:
      - {{name: rows, table: {{topic: rows, store: {{ttl: 9ms}}}}}}
      - name: main
        table: {{topic: in, store: {{ttl: 13ms}}}}
        steps:
          - join: {{with: rows, {join} value: "(left == null ? 0 : left) + (right == null ? 0 : 1000 * right)"}}
          - to: {{topic: joined}}
          - groupBy: "'all'"
          - aggregate: {{init: "0", add: acc + value, subtract: acc - value}}
          - {OUT}
    """
    events = random_events(Random(1), 200)
    events += [(topic, "z", 1, events[-1][3] + 1000) for topic in ("rows", "in")]
    result = run(spec, events, *flags)
    assert last_values(rows(result, "joined")) == {"z": 1001}
    assert last_values(rows(result)) == {"all": 1001}


def test_a_foreign_key_join_can_forget_its_results(run):
    spec = """
    topology:
      - {name: rows, table: {topic: rows}}
      - name: main
        table: {topic: in}
        steps: [{join: {with: rows, foreignKey: value, store: {ttl: 10ms}, value: right}}, {to: {topic: out}}]
    """
    events = [("rows", "x", 1, 0), ("in", "a", "x", 1), ("in", "b", "x", 20)]
    assert rows(run(spec, events)) == [("a", 1, 1), ("a", None, 11), ("b", 1, 20)]


def test_tables_that_meet_expire_in_the_order_of_time(run):
    spec = """
    topology:
      - {name: main, table: {topic: in, store: {ttl: 10ms}}}
      - {name: rows, table: {topic: rows, store: {ttl: 5ms}}}
      - {name: both, from: main, steps: [{join: {with: rows, type: left, value: "[left, right]"}}, {to: {topic: out}}]}
    """
    got = rows(run(spec, [("rows", "a", 2, 0), ("in", "a", 1, 0), ("rows", "z", None, 99)]))
    assert got == [("a", [1, 2], 0), ("a", [1, None], 5), ("a", None, 10)]


@pytest.mark.parametrize("flags", ALL_WAYS)
@pytest.mark.parametrize("before", ["map: {timestamp: timestamp - 1000}", "sort: {grace: 1s}"])
def test_a_table_behind_a_change_of_time_goes_by_its_own_records(run, before, flags):
    times = [2000, 2005, 2010, 2030, 5000, 7000]
    got = rows(run(flow(before, "count: {store: {ttl: 10ms}}", OUT), [("in", "a", 1, at) for at in times], *flags))
    assert [value for _, value, _ in got if value in (None, 3)][:2] == [3, None]


def test_a_stream_with_other_timestamps_sees_no_expired_row(run):
    spec = lookup("{ttl: 10ms}", stream_steps="{map: {timestamp: value}},")
    result = run(spec, [("rows", "a", "x", 0), ("in", "a", 9, 5000), ("in", "a", 10, 5000)])
    assert [value for _, value, _ in rows(result)] == [[9, "x"], [10, None]]


def test_draining_expires_nothing_and_a_delete_without_a_time_moves_none(run):
    spec = flow(OUT, source="table: {topic: in, timestamp: value.at, store: {ttl: 10ms}}")
    got = rows(run(spec, [("in", "a", {"at": 5}, 5), ("in", "b", None, 9999)], "--drain"))
    assert [(key, value) for key, value, _ in got] == [("a", {"at": 5}), ("b", None)]


# history


@pytest.mark.parametrize("seed", range(4))
def test_a_stream_joins_with_the_version_of_its_time(run, seed):
    events = random_events(Random(seed), 300, disorder=14)
    versions, clock, changes, joined = {}, 0, [], []
    for topic, key, value, time in events:
        own = versions.setdefault(key, {})
        if topic == "rows" and time >= clock - 9:
            own[time], clock = value, max(clock, time)
            changes.append((key, value, time))
        elif topic == "in":
            at = max((at for at in own if at <= time), default=None)
            is_kept = at is not None and (time >= clock - 9 or at == max(own))
            joined.append((key, [value, own[at] if is_kept else None], time))
    result = run(lookup("{history: 9ms}"), events, *ALL_WAYS[seed])
    assert (rows(result, "changes"), rows(result)) == (changes, joined)


@pytest.mark.parametrize("flags", ALL_WAYS)
def test_a_grace_makes_up_for_any_disorder_within_it(run, flags):
    events = random_events(Random(7), 300, disorder=10)
    versions = {(key, time): value for topic, key, value, time in events if topic == "rows"}

    def version(key, time):
        return versions.get(max((each for each in versions if each[0] == key and each[1] <= time), default=None))

    want = Counter(
        repr((key, [value, version(key, time)], time)) for topic, key, value, time in events if topic == "in"
    )
    got = rows(run(lookup("{history: 11ms}", "grace: 11ms,"), events, "--drain", *flags))
    assert Counter(map(repr, got)) == want
    assert [time for _, _, time in got] == sorted(time for _, _, time in got)


def test_a_record_that_waits_goes_on_before_its_version_is_forgotten(run):
    events = [("rows", "a", "old", 0), ("in", "a", 1, 5), ("rows", "a", "new", 6), ("rows", "a", "newer", 15)]
    spec = lookup("{history: 10ms}", "grace: 2ms,")
    assert rows(run(spec, events)) == []
    assert rows(run(spec, [*events, ("rows", "a", "newest", 16)])) == [("a", [1, "old"], 5)]


def test_a_record_that_waits_keeps_its_origin_and_is_blamed_for_its_own_fault(run):
    spec = "onError: {action: deadLetter, topic: dead}\n"
    spec += flow('join: {with: rows, grace: 5ms, value: "[right / left, offset]"}', OUT)
    spec += "  - {name: rows, table: {topic: rows, store: {history: 1s}}}\n"
    events = [("rows", "a", 6, 0), ("in", "a", 0, 1), ("in", "a", 3, 2), ("in", None, 1, 3), ("in", "a", 1, 50)]
    result = run(spec, events)
    assert rows(result) == [("a", [2, 1], 2)]
    assert [each["headers"]["error.offset"] for each in output_of(result) if each["topic"] == "dead"] == ["0"]


def test_filters_and_mappings_keep_the_versions(run):
    spec = lookup("{history: 1s}", table_steps="{filter: value != 2}, {mapValues: value * 10},")
    events = [("rows", "a", 3, 30), ("rows", "a", 1, 10), ("rows", "a", 2, 20)]
    result = run(spec, [*events, *(("in", "a", 0, time) for time in (5, 15, 25, 35))])
    assert [value[1] for _, value, _ in rows(result)] == [None, 10, None, 30]
    assert rows(result, "changes") == [("a", 30, 30), ("a", 10, 10), ("a", None, 20)]


@pytest.mark.parametrize("flags", ALL_WAYS)
@pytest.mark.parametrize(
    "step",
    [
        "{groupBy: key}, {reduce: {add: acc + value, subtract: acc - value}}",
        "{join: {with: other, type: left, value: left}}",
        "{join: {with: other, type: left, foreignKey: key, value: left}}",
    ],
)
def test_an_older_version_changes_no_join_and_no_group(run, step, flags):
    spec = f"""
    topology:
      - {{name: other, table: {{topic: other}}}}
      - {{name: main, table: {{topic: in, store: {{history: 1s}}}}, steps: [{{mapValues: value}}, {step}, {{{OUT}}}]}}
    """
    events = [("in", "a", 2, 20), ("in", "a", 1, 10), ("in", "b", None, 20), ("in", "b", 1, 10)]
    assert last_values(rows(run(spec, events, *flags))) == {"a": 2}


def test_an_aggregate_has_versions_and_expiry_is_one_of_them(run):
    spec = """
    topology:
      - {name: rows, stream: {topic: rows}, steps: [{count: {store: {history: 1s, ttl: 50ms}}}]}
      - name: main
        stream: {topic: in}
        steps: [{join: {with: rows, type: left, value: "[right]"}}, {to: {topic: out}}]
    """
    events = [("rows", "a", 0, time) for time in (10, 20, 30, 200)]
    events += [("in", "a", 0, time) for time in (9, 10, 25, 79, 80, 200)]
    for flags in ALL_WAYS:
        assert [value[0] for _, value, _ in rows(run(spec, events, *flags))] == [None, 1, 2, 3, None, 1]


def test_a_grouped_table_takes_changes_from_before_its_history(run):
    steps = ["groupBy: value", "count: {store: {history: 5ms}}", OUT]
    events = [("in", "a", "x", 0), ("in", "b", "y", 100), ("in", "a", None, 1)]
    assert last_values(rows(run(flow(*steps, source="table: {topic: in}"), events))) == {"x": 0, "y": 1}


def test_a_delete_without_a_time_removes_the_row_and_hides_no_later_one(run):
    spec = flow(
        "groupBy: key", "count: {}", OUT, source="table: {topic: in, timestamp: value.at, store: {history: 1s}}"
    )
    events = [("in", "a", {"at": 5}, 5), ("in", "a", None, 9999), ("in", "a", {"at": 6}, 10_000)]
    assert [value for _, value, _ in rows(run(spec, events))] == [1, 0, 1]


# cogroup

COGROUP = """
topology:
  - {name: orders, stream: {topic: orders}}
  - {name: refunds, stream: {topic: refunds}, steps: [{groupBy: value.customer}]}
  - name: balance
    from: orders
    steps:
      - WINDOW
      - cogroup: {store: balances, init: "0", add: {refunds: acc - value.amount, orders: acc + value} MERGE}
      - to: {topic: out}
"""
PAYMENTS = [("orders", "a", 10, 1), ("refunds", "r", {"customer": "a", "amount": 3}, 9), ("orders", "a", 100, 5)]


def cogroup(window=None):
    spec = COGROUP.replace("MERGE", ", merge: left + right" if window and "session" in window else "")
    if window:
        return spec.replace("WINDOW", f"window: {window}")
    # After a step of its own, a flow no longer has the very records of the one that it continues.
    return spec.replace("WINDOW", "filter: 'true'").replace("orders: acc", "balance: acc")


def test_each_flow_adds_in_its_own_way(run):
    assert rows(run(cogroup(), PAYMENTS)) == [("a", 10, 1), ("a", 7, 9), ("a", 107, 9)]


@pytest.mark.parametrize(
    ("window", "totals"),
    [
        ("{tumbling: 8ms, grace: 1s}", {0: 110, 8: -3}),
        ("{hopping: {size: 8ms, advance: 4ms}, grace: 1s}", {0: 110, 4: 97, 8: -3}),
        ("{cumulate: {size: 1s, step: 1s}}", {0: 107}),
        ("{calendar: month}", {0: 107}),
        ("{sliding: 4ms, grace: 1s}", {0: 10, 1: 110, 2: 100, 5: 97, 6: -3}),
        ("{session: 4ms, grace: 1s}", {1: 107}),
    ],
)
def test_it_works_in_every_kind_of_window(run, window, totals):
    for flags in ALL_WAYS[:2]:
        got = output_of(run(cogroup(window), PAYMENTS, *flags))
        last = {(each["window"]["start"], each["window"]["end"]): each["value"] for each in got}
        assert {start: value for (start, _), value in last.items() if value is not None} == totals


def test_its_windows_can_be_looked_up(run):
    counts = "{name: counts, from: orders, steps: [{window: {tumbling: 1s}}, {count: {}}, JOIN, {to: {topic: both}}]}"
    spec = (
        cogroup("{tumbling: 1s}") + "  - " + counts.replace("JOIN", '{join: {with: balance, value: "[left, right]"}}')
    )
    assert last_values(rows(run(spec, PAYMENTS), "both")) == {"a": [2, 107]}


def test_any_input_closes_the_windows_of_all(run):
    result = run(cogroup("{tumbling: 8ms, late: {topic: late}}"), PAYMENTS)
    assert (rows(result, "late"), len(rows(result))) == ([("a", 100, 5)], 2)


def test_describe_shows_the_expressions_stores_and_repartitions():
    shown = millrace("describe", "-", stdin=manifest(cogroup())).stdout
    assert [
        text for text in ["add.refunds: acc - value.amount", "balances-refunds-repartition"] if text not in shown
    ] == []
    assert "balances-balance-repartition" not in shown
    shown = millrace("describe", "-", stdin=manifest(lookup("{name: r, ttl: 1h, history: 5m}", "grace: 1m,"))).stdout
    wanted = ["ttl 1h, history 5m", "r-expiry-changelog", "r-history-changelog", "main-join-grace-changelog"]
    assert [text for text in wanted if text not in shown] == []


OTHERS = """\
  - {name: events, stream: {topic: events}}
  - {name: windowed, stream: {topic: events}, steps: [{window: {tumbling: 1s}}]}
  - {name: numbered, stream: {topic: numbered, key: long}}
  - {name: plain, table: {topic: plain}}
  - {name: regrouped, from: plain, steps: [{groupBy: value}]}
  - {name: versioned, table: {topic: versioned, store: {history: 1m}}}
  - {name: everywhere, globalTable: {topic: everywhere}}
"""


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (["toTable: {store: {ttl: 0s}}"], ["ttl"]),
        (["toTable: {store: {history: soon}}"], ["history"]),
        (["window: {tumbling: 1s}", "count: {store: {ttl: 1h}}"], ["has windows", "retention"]),
        (["window: {tumbling: 1s}", "count: {store: {history: 1h}}"], ["`history`", "has windows"]),
        (["toTable: {}", "groupBy: value", "count: {store: {ttl: 1h}}"], ["subtracted", "before the groupBy"]),
        (["dedupe: {id: value, within: 1s, store: {ttl: 1h}}"], ["`ttl`", "only a table"]),
        (["stateful: {update: value, store: {ttl: 1h}}"], ["`ttl`", "only a table"]),
        (["join: {with: events, within: 1s, value: left, store: {history: 1h}}"], ["only a table"]),
        (
            ["toTable: {store: {history: 1h}}", "filter: 'true'", "suppress: {timeLimit: 1s}"],
            ["skip versions", "toTable"],
        ),
        (["join: {with: plain, grace: 1s, value: left}"], ["keeps none", "`history`"]),
        (["join: {with: versioned, grace: 2m, value: left}"], ["longer than", "1m"]),
        (["join: {with: everywhere, grace: 1s, value: left}"], ["global table"]),
        (["join: {with: versioned, store: kept, value: left}"], ["unless it has a `grace`"]),
        (["toTable: {}", "join: {with: versioned, grace: 1s, value: left}"], ["only to a stream's join"]),
        (["cogroup: {init: '0'}"], ["add", "main: acc + value"]),
        (["cogroup: {add: {main: acc}}"], ["init"]),
        (["cogroup: {init: '0', add: {events: acc}}"], ["own records", "main: acc + value"]),
        (["cogroup: {init: '0', add: {main: acc, evnts: acc}}"], ["no flow is named", "events"]),
        (["cogroup: {init: '0', add: {main: acc, plain: acc}}"], ["a table", "toStream"]),
        (["cogroup: {init: '0', add: {main: acc, regrouped: acc}}"], ["regrouped is a table"]),
        (["cogroup: {init: '0', add: {main: acc, windowed: acc}}"], ["window of its own"]),
        (["cogroup: {init: '0', add: {main: acc, numbered: acc}}"], ["long", "string"]),
        (["cogroup: {init: '0', add: {main: acc}, merge: left}"], ["sessions"]),
        (["window: {session: 1s}", "cogroup: {init: '0', add: {main: acc}}"], ["merge"]),
        (["toTable: {}", "cogroup: {init: '0', add: {main: acc}}"], ["a table", "toStream"]),
    ],
)
def test_a_mistake_is_named_with_its_line(steps, words):
    result = millrace("validate", "-", stdin=manifest(flow(*steps, OUT) + OTHERS))
    assert result.returncode != 0
    assert f":{10 + len(steps)}:" in result.stderr
    assert [word for word in words if word not in result.stderr] == [], result.stderr


def test_a_global_table_neither_expires_nor_remembers():
    for option in ("ttl", "history"):
        spec = flow(OUT) + f"  - {{name: g, globalTable: {{topic: g, store: {{{option}: 1h}}}}}}\n"
        assert "read the topic as a `table`" in millrace("validate", "-", stdin=manifest(spec)).stderr
