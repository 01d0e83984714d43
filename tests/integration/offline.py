"""Compares what workers wrote with what `millrace run` gives for the same records in timestamp order."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from typing import Any, NamedTuple

from tests.harness.app import App
from tests.harness.kafka import Record, Row
from tests.harness.wait import wait_for

START_MS = 1_700_000_040_000
SECOND, MINUTE, DAY = 1000, 60_000, 86_400_000
LAST_RESULTS_SECONDS = 30  # For windows that close once all input is committed.

type Timeline = list[tuple[str, Row]]  # Each row with its topic.


class Result(NamedTuple):
    key: str | None
    window: tuple[int, int] | None
    value: str  # As JSON.


def in_time_order(timeline: Iterable[tuple[str, Row]]) -> Timeline:
    return sorted(timeline, key=lambda each: each[1].timestamp or 0)


def produce(app: App, timeline: Timeline) -> None:
    """Topic after topic, so it is for a backlog, or for less event time than the grace."""
    for name in dict.fromkeys(topic for topic, _ in timeline):
        app.produce(name, [row for topic, row in timeline if topic == name])


def _run(app: App, timeline: Timeline, flags: Sequence[str]) -> list[Any]:
    path = app.folder / "input.jsonl"
    with path.open("w") as lines:
        for topic, row in in_time_order(timeline):
            record = {"topic": app.topic(topic), "key": row.key, "value": row.value, "timestamp": row.timestamp}
            print(json.dumps(record), file=lines)
    done = app.command("run", "--input", str(path), *flags)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def _printed(line: Any) -> Result:
    window = (line["window"]["start"], line["window"]["end"]) if "window" in line else None
    return Result(line.get("key"), window, json.dumps(line.get("value"), sort_keys=True))


def _written(record: Record) -> Result:
    return Result(record.key, record.window, json.dumps(record.value, sort_keys=True))


def _final(results: Iterable[Result]) -> Iterable[Result]:
    return (result for result in {result[:2]: result for result in results}.values() if result.value != "null")


def assert_same_results(
    app: App, timeline: Timeline, *, streams: Sequence[str] = (), tables: Sequence[str] = (), flags: Sequence[str] = ()
) -> None:
    """Waits for the workers to process it all. Of `tables`, only the last value of each key and window counts.

    `flags` are for `millrace run`.
    """

    def counted(topic: str, results: Iterable[Result]) -> Counter[Result]:
        return Counter(_final(results) if topic in tables else results)

    printed = _run(app, timeline, flags)
    expected = {
        topic: counted(topic, (_printed(line) for line in printed if line["topic"] == app.topic(topic)))
        for topic in (*streams, *tables)
    }
    assert all(expected.values()), "the input must give results"
    inputs = {topic for topic, _ in timeline}
    app.wait_until_drained(*inputs)
    with ExitStack() as stack:
        readers = {topic: stack.enter_context(app.reader(topic)) for topic in expected}

        def written() -> dict[str, Counter[Result]]:
            return {topic: counted(topic, map(_written, each.read_to_end())) for topic, each in readers.items()}

        with suppress(AssertionError):  # The differences are shown below.
            wait_for("the last results", lambda: written() == expected, timeout=LAST_RESULTS_SECONDS)
        actual = written()
    for topic, wanted in expected.items():
        missing, extra = wanted - actual[topic], actual[topic] - wanted
        assert not missing and not extra, (
            f"{topic} lacks {missing.total()} of {wanted.total()} results, such as {list(missing)[:3]}, "
            f"and has {extra.total()} others, such as {list(extra)[:3]}"
        )
