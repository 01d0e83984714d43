"""`stateful` and `sort`, through `millrace run`."""

from random import Random

import pytest

from tests.cli.command import flow, manifest, millrace, output_of, save, to_lines

OUT = "to: {topic: out}"
DEAD_LETTERS = "onError: {action: deadLetter, topic: dead}\n"
SILENCE = """stateful: {update: value, emit: "[]", timeout: {after: 1h, emit: "['silent after ' + state]"}}"""
HOUR = 3_600_000
# As workers run: with commits, slices and restores in between.
RESTARTS = [("--commit-seed", seed, "--restarts") for seed in range(3)]


@pytest.fixture
def run(tmp_path):
    def run(spec, rows, *flags):
        records = [row if isinstance(row, dict) else dict(zip(("key", "value", "timestamp"), row)) for row in rows]
        return millrace("run", save(tmp_path, manifest(spec)), "--input", "-", *flags, stdin=to_lines(records))

    return run


def rows(result, topic="out"):
    return [(each["key"], each["value"], each["timestamp"]) for each in output_of(result) if each["topic"] == topic]


def test_a_running_total(run):
    step = 'stateful: {init: "0", update: state + value}'
    got = rows(run(flow(step, OUT), [("a", 5, 1), ("b", 1, 2), ("a", -2, 3), (None, 9, 4), ("a", None, 5)]))
    assert got == [("a", 5, 1), ("b", 1, 2), ("a", 3, 3)]


def test_change_detection(run):
    step = 'stateful: {update: value, emit: "state == previous ? [] : [[previous, state]]"}'
    values = ["shut", "shut", "open", None, "open"]
    got = rows(run(flow(step, OUT), [("door", value, time) for time, value in enumerate(values)]))
    assert [value for _, value, _ in got] == [[None, "shut"], ["shut", "open"], ["open", None], [None, "open"]]


def test_a_state_machine(run):
    step = """stateful:
        init: "'new'"
        update: "{'new pay': 'paid', 'paid ship': 'shipped'}[?(state + ' ' + value)].orValue(state)"
        emit: "state == previous ? ['refused ' + value] : [state]" """
    events = [("1", "ship", 0), ("1", "pay", 1), ("2", "pay", 2), ("1", "ship", 3), ("1", "pay", 4)]
    got = [(key, value) for key, value, _ in rows(run(flow(step, OUT), events))]
    assert got == [("1", "refused ship"), ("1", "paid"), ("2", "paid"), ("1", "shipped"), ("1", "refused pay")]


def test_a_then_b_within_a_minute(run):
    step = """stateful:
        update: "value == 'A' ? timestamp : null"
        emit: "value == 'B' && previous != null ? [timestamp - previous] : []"
        timeout: {after: 1m}"""
    events = [("soon", "A", 0), ("slow", "A", 1000), ("never", "B", 2000), ("soon", "B", 59_999)]
    events += [("soon", "B", 59_999), ("slow", "B", 61_000)]
    assert rows(run(flow(step, OUT), events)) == [("soon", 59_999, 59_999)]


def test_no_heartbeat_for_an_hour(run):
    beats = [("a", "a1", 0), ("b", "b1", 10), ("a", "a2", HOUR - 1), ("a", "a3", 3 * HOUR)]
    fired = [("b", "silent after b1", HOUR + 10), ("a", "silent after a2", 2 * HOUR - 1)]
    assert rows(run(flow(SILENCE, OUT), beats)) == fired
    assert rows(run(flow(SILENCE, OUT), beats, "--drain")) == [*fired, ("a", "silent after a3", 4 * HOUR)]


def test_the_wall_clock_stands_still_until_the_input_is_drained(run):
    spec, beats = flow(SILENCE.replace("1h", "1h, clock: wall"), OUT), [("a", "1", 0), ("a", "2", 5 * HOUR)]
    assert rows(run(spec, beats)) == []
    assert rows(run(spec, beats, "--drain")) == [("a", "silent after 2", 6 * HOUR)]


def test_a_timeout_sees_the_key_as_the_records_had_it(run):
    step = 'stateful: {update: value, emit: "[]", timeout: {after: 1s, emit: "[key + 1, timestamp]"}}'
    got = rows(run(flow("selectKey: value", step, OUT), [("x", 41, 0)], "--drain", *RESTARTS[0]))
    assert got == [("41", 42, 1000), ("41", 1000, 1000)]


def test_a_delete_that_an_earlier_step_fails_on_can_only_delete(run):
    events = [("a", {"n": 1}, 0), ("a", None, 1), ("a", {"n": 2}, 2)]
    forgets = 'stateful: {init: "0", update: "value == null ? null : state + value"}'
    assert rows(run(flow("mapValues: value.n", forgets, OUT), events)) == [("a", 1, 0), ("a", None, 1), ("a", 2, 2)]
    counts = 'stateful: {init: "0", update: state + 1}'
    assert rows(run(flow("mapValues: value.n", counts, OUT), events)) == [("a", 1, 0), ("a", 2, 2)]


def test_a_record_that_fails_changes_no_state_and_a_timeout_that_fails_still_deletes(run):
    step = """stateful:
        init: "0"
        update: state + value
        emit: "[state, 6 / value]"
        timeout: {after: 1s, emit: state}"""
    result = run(DEAD_LETTERS + flow(step, OUT), [("a", 1, 0), ("a", 0, 900), ("a", 2, 950), ("a", 3, 5000)])
    assert [value for _, value, _ in rows(result)] == [1, 6, 3, 3, 3, 2]
    record, timeout = (each for each in output_of(result) if each["topic"] == "dead")
    assert (record["value"], record["headers"]["error.offset"]) == (0, "1")
    assert (timeout["key"], timeout["value"]) == ("a", 3)
    assert "emit needs a list, not int" in timeout["headers"]["error.message"]
    assert "error.offset" not in timeout["headers"]


def disordered(rng, behind):
    time, events = 100, []
    for number in range(300):
        time += rng.choice([0, 1, 2, 3, 5, 40])
        events.append((f"k{rng.randrange(12)}", number, time - rng.choice([0, 0, rng.randint(0, behind)])))
    return events


@pytest.mark.parametrize("flags", [(), *RESTARTS])
def test_timeouts_follow_a_model(run, flags):
    step = """stateful:
        init: "0"
        update: "value % 7 == 0 ? null : state + value"
        emit: "[[previous, state, offset]]"
        timeout: {after: 30ms, emit: "[state]"}"""
    events, want, states, now = disordered(Random(1), 45), [], {}, 0

    def fire():
        for heard, key in sorted((heard, key) for key, (_, heard) in states.items() if heard + 30 <= now):
            want.append((key, states.pop(key)[0], heard + 30))

    for key, value, time in events:
        now = max(now, time)
        fire()
        previous, heard = states.pop(key, (0, time))
        if value % 7:
            states[key] = (previous + value, max(heard, time))
        want.append((key, [previous, previous + value if value % 7 else None, value], time))
        fire()
    assert rows(run(flow(step, OUT), events, *flags)) == want


@pytest.mark.parametrize("flags", [(), *RESTARTS])
def test_sort_follows_a_model(run, flags):
    events, kept, late, now = disordered(Random(2), 30), [], [], 0
    for event in events:
        now = max(now, event[2])
        (late if event[2] < now - 20 else kept).append(event)
    kept.sort(key=lambda event: event[2])
    spec = flow("sort: {grace: 20ms, late: {topic: late}}", OUT)
    result = run(spec, events, *flags)
    assert rows(result) == [event for event in kept if event[2] + 20 <= now]
    assert late and rows(result, "late") == late
    assert rows(run(spec, events, "--drain", *flags)) == kept


def test_sort_keeps_headers_tombstones_and_origins(run):
    events = [
        {"key": "a", "value": 1, "timestamp": 20, "headers": {"h": "first"}},
        {"key": None, "value": 0, "timestamp": 10, "headers": {"h": "second"}},
        {"key": "c", "value": None, "timestamp": 15},
    ]
    spec = DEAD_LETTERS + flow(
        "sort: {grace: 1s}", "to: {topic: as-is}", "mapValues: '[topic, offset, 1 / value]'", OUT
    )
    result = run(spec, events, "--drain", *RESTARTS[0])
    sent = [each for each in output_of(result) if each["topic"] == "as-is"]
    assert [(each["value"], each.get("headers", {}).get("h")) for each in sent] == [
        (0, "second"),
        (None, None),
        (1, "first"),
    ]
    assert rows(result)[-1] == ("a", ["in", 0, 1], 20)
    (letter,) = (each["headers"] for each in output_of(result) if each["topic"] == "dead")
    assert (letter["h"], letter["error.topic"], letter["error.offset"]) == ("second", "in", "1")


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        (["sort: {}"], ["grace", "10s"]),
        (["sort: {grace: 1s, store: {value: json}}"], ["whole records", "remove the store's key and value"]),
        (["groupBy: value", "sort: {grace: 1s}"], ["grouped records", "before the groupBy"]),
        (["toTable: {}", "sort: {grace: 1s}"], ["a table", "toStream"]),
        (["stateful: {}"], ["update"]),
        (["groupBy: value", "stateful: {update: value}"], ["selectKey"]),
        (["stateful: {init: value, update: value}"], ["value"]),
        (["stateful: {update: previous}"], ["previous"]),
        (["stateful: {update: value, timeout: {}}"], ["after", "1h"]),
        (["stateful: {update: value, timeout: {after: 0s}}"], ["after"]),
        (["stateful: {update: value, timeout: {after: 1s, clock: system}}"], ["event", "wall"]),
        (['stateful: {update: value, timeout: {after: 1s, emit: "[value]"}}'], ["value"]),
        (['stateful: {update: value, timeout: {after: 1s, emit: "[headers]"}}'], ["no record comes", "in the state"]),
    ],
)
def test_a_mistake_is_named_with_its_line(steps, words):
    result = millrace("validate", "-", stdin=manifest(flow(*steps, OUT)))
    assert result.returncode != 0
    assert f":{10 + len(steps)}:" in result.stderr
    assert [word for word in words if word not in result.stderr] == [], result.stderr


def test_describe_shows_the_expressions_and_the_stores():
    result = millrace("describe", "-", stdin=manifest(flow("sort: {grace: 1s}", "selectKey: value", SILENCE, OUT)))
    wanted = ["update: value", "timeout.emit: ['silent", "main-sort-changelog", "main-stateful-timeouts-changelog"]
    assert [text for text in [*wanted, "main-stateful-repartition"] if text not in result.stdout] == []
