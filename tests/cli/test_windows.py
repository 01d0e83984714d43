"""Windows on a local clock, by the calendar, with an offset, and cumulating."""

import itertools
import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from tests.cli.command import flow, manifest, millrace, output_of, save, to_lines

HOUR = 3_600_000
FINAL = "suppress: {untilWindowCloses: {}}"


def ms(text):
    time = datetime.fromisoformat(text)
    return int((time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp() * 1000)


def run(tmp_path, window, times, *flags, after=(FINAL,)):
    spec = flow(f"window: {{{window}}}", "count: {}", *after, "to: {topic: out}")
    records = to_lines({"key": "k", "value": 1, "timestamp": time} for time in times)
    return millrace("run", save(tmp_path, manifest(spec)), "--input", "-", "--drain", *flags, stdin=records)


def counts(result):
    return [(line["window"]["start"], line["window"]["end"], line["value"]) for line in output_of(result)]


PARIS = "timeZone: Europe/Paris"


@pytest.mark.parametrize(
    ("window", "time", "bounds"),
    [
        (f"tumbling: 1d, {PARIS}", "2025-03-30T12:00Z", ["2025-03-30T00:00+01 2025-03-31T00:00+02"]),
        (f"calendar: day, {PARIS}", "2025-10-26T22:30Z", ["2025-10-26T00:00+02 2025-10-27T00:00+01"]),
        (f"tumbling: 8h, offset: 6h, {PARIS}", "2025-10-26T01:30Z", ["2025-10-25T22:00+02 2025-10-26T06:00+01"]),
        (f"tumbling: 1h, {PARIS}", "2025-10-26T01:30Z", ["2025-10-26T02:00+01 2025-10-26T03:00+01"]),
        ("tumbling: 1h, timeZone: Asia/Kolkata", "2025-05-01T00:00Z", ["2025-05-01T05:00+0530 2025-05-01T06:00+0530"]),
        ("calendar: week", "2025-01-05T23:59Z", ["2024-12-30 2025-01-06"]),
        ("calendar: week, offset: -1d", "2025-01-05T00:00Z", ["2025-01-05 2025-01-12"]),
        ("calendar: month", "2024-02-29T23:59Z", ["2024-02-01 2024-03-01"]),
        ("calendar: month, offset: 14d", "2024-03-14T23:59Z", ["2024-02-15 2024-03-15"]),
        ("calendar: year, offset: -275d", "2024-03-31T12:00Z", ["2023-04-01 2024-04-01"]),
        ("calendar: year, timeZone: '-05:00'", "1970-01-01T00:00Z", ["1969-01-01T00:00-05 1970-01-01T00:00-05"]),
        ("tumbling: 1h, offset: 15m", "1970-01-01T00:00Z", ["1969-12-31T23:15 1970-01-01T00:15"]),
        (
            f"hopping: {{size: 2d, advance: 1d}}, {PARIS}",
            "2025-03-30T12:00Z",
            ["2025-03-29T00:00+01 2025-03-31T00:00+02", "2025-03-30T00:00+01 2025-04-01T00:00+02"],
        ),
        (
            f"cumulate: {{size: 1d, step: 9h}}, {PARIS}",
            "2025-03-30T07:00Z",
            ["2025-03-30T00:00+01 2025-03-30T18:00+02", "2025-03-30T00:00+01 2025-03-31T00:00+02"],
        ),
        (
            "cumulate: {size: month, step: 1d}",
            "2025-02-27T00:00Z",
            ["2025-02-01 2025-02-28", "2025-02-01 2025-03-01"],
        ),
    ],
)
def test_bounds(tmp_path, window, time, bounds):
    assert counts(run(tmp_path, window, [ms(time)])) == [(*map(ms, pair.split()), 1) for pair in bounds]


# Clocks that skip or repeat an hour in the night, midnight itself, half an hour, and a whole day.
CHANGES = [
    ("Europe/Paris", "2025-03-30"),
    ("Europe/Paris", "2025-10-26"),
    ("America/Havana", "2024-03-10"),
    ("America/Havana", "2024-11-03"),
    ("America/Sao_Paulo", "2018-02-18"),
    ("Australia/Lord_Howe", "2025-04-05"),
    ("Pacific/Apia", "2011-12-30"),
]


@pytest.mark.parametrize(("zone", "day"), CHANGES)
@pytest.mark.parametrize(
    ("size", "advance", "offset"), [(1440, 1440, 0), (120, 120, 30), (1440, 360, -90), (150, 60, 0)]
)
def test_windows_follow_the_clock_through_its_changes(tmp_path, zone, day, size, advance, offset):
    """In minutes. The reference reads the clock every quarter of an hour, and notes when it first reaches a bound."""
    instants = range(ms(day) - 96 * HOUR, ms(day) + 96 * HOUR, HOUR // 4)
    clock = [
        (time + datetime.fromtimestamp(time / 1000, ZoneInfo(zone)).utcoffset() // timedelta(milliseconds=1)) // 60_000
        for time in instants
    ]

    def reaches(minute):
        return next(time for time, shown in zip(instants, clock) if shown >= minute)

    first = clock[0] // advance * advance + advance + offset
    windows = {(reaches(start), reaches(start + size)) for start in range(first, clock[-1] - size, advance)}
    rng = random.Random(size + advance)
    times = sorted(rng.choice(instants[4 * 56 : -4 * 56]) - rng.randint(0, 1) for _ in range(300))
    expected = Counter((start, end) for (start, end), time in itertools.product(windows, times) if start <= time < end)

    window = f"hopping: {{size: {size}m, advance: {advance}m}}, offset: {offset}m, timeZone: {zone}"
    got = counts(run(tmp_path, window, times, "--commit-seed", "1", "--restarts"))
    assert sorted(got) == sorted((*bounds, count) for bounds, count in expected.items())


def test_a_day_of_25_hours_has_25_hourly_totals(tmp_path):
    start = ms("2025-10-26T00:00+02")
    got = counts(run(tmp_path, f"cumulate: {{size: 1d, step: 1h}}, {PARIS}", range(start, start + 25 * HOUR, HOUR)))
    assert got == [(start, start + hours * HOUR, hours) for hours in range(1, 26)]


@pytest.mark.parametrize("after", [(), ("suppress: {timeLimit: 1d}",)])
def test_cumulating_windows_with_one_start_stay_apart(tmp_path, after):
    got = counts(run(tmp_path, "cumulate: {size: 3s, step: 1s}", [0, 1500, 2500], after=after))
    assert {end: count for _, end, count in got} == {1000: 1, 2000: 2, 3000: 3}


def test_a_window_stays_open_for_its_grace_before_a_longer_one(tmp_path):
    end = ms("2025-10-26T00:00+02")
    window = f"calendar: day, {PARIS}, grace: 1h, late: {{topic: late}}"
    lines = output_of(run(tmp_path, window, [end - 1, end + HOUR - 1, end - 2, end + HOUR, end - 3]))
    assert [(line["topic"], line["value"]) for line in lines] == [("out", 2), ("late", 1), ("out", 2)]
    assert lines[1]["timestamp"] == end - 3


@pytest.mark.parametrize(
    ("window", "message"),
    [
        ("calendar: fortnight", "month"),
        ("calendar: day, tumbling: 1d", "calendar"),
        ("calendar: day, timeZone: Paris", "Europe/Paris"),
        ("calendar: month, offset: 28d", "keep it under"),
        ("tumbling: 1h, offset: -soon", "is not a duration"),
        ("session: 1h, timeZone: UTC", "the records decide"),
        ("sliding: 1h, offset: 1m", "the records decide"),
        ("cumulate: {size: 1h, step: 2h}", "step must be from"),
        ("cumulate: {size: year, step: 1s}", "raise step"),
        ("cumulate: {size: 1d}", "step"),
        ("calendar: month, retention: 30d", "raise it to at least"),
    ],
)
def test_mistakes(tmp_path, window, message):
    refused = run(tmp_path, window, [])
    assert refused.returncode == 2 and "app.yaml:11" in refused.stderr and message in refused.stderr, refused.stderr


def test_windows_with_other_bounds_do_not_join(tmp_path):
    spec = """
        topology:
          - {name: a, stream: {topic: a}, steps: [{window: {tumbling: 1d}}, {count: {}}]}
          - name: b
            stream: {topic: b}
            steps: [{window: {tumbling: 1d, offset: 1h}}, {count: {}}, {join: {with: a, value: left}}]
    """
    assert "different windows" in millrace("validate", save(tmp_path, manifest(spec))).stderr


@pytest.mark.parametrize("seed", ["1", "2", "3"])
def test_a_join_finds_records_that_its_tables_windows_took_in_the_same_commit(tmp_path, seed):
    window = "window: {hopping: {size: 4s, advance: 2s}}"
    spec = f"""
topology:
  - name: views
    stream: {{topic: views}}
    steps: [{{{window}}}, {{count: {{store: views}}}}]
  - name: clicks
    stream: {{topic: clicks}}
    steps:
      - {window}
      - count: {{store: clicks}}
      - toStream: {{}}
      - join: {{with: views, value: right}}
      - to: {{topic: out}}
"""
    topics = ["views", "views", "views", "clicks"] * 5
    records = to_lines(
        {"topic": topic, "key": "k", "value": 1, "timestamp": 4000 + at} for at, topic in enumerate(topics)
    )
    result = millrace("run", save(tmp_path, manifest(spec)), "--input", "-", "--commit-seed", seed, stdin=records)
    assert [line["value"] for line in output_of(result)] == [views for views in range(3, 16, 3) for _ in range(2)]
