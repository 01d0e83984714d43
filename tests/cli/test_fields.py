"""An aggregate's `fields`, as a manifest has them."""

from pathlib import Path

import pytest

from tests.cli.command import Record, flow, manifest, millrace, output_of, save, to_lines

FIELDS = """aggregate: {store: bids, fields: {
          best: {topN: {count: 2, by: value.price, value: value.by}},
          worst: {bottomN: {count: 1, by: value.price, value: value.by}},
          bidders: {countDistinct: value.by},
          about: {approxCountDistinct: value.by},
          median: {percentile: {of: decimal(value.price), p: 50}},
          recent: {collect: {value: value.price, limit: 2}},
          high: {count: {}, where: value.price >= 20},
          low: {max: value.price, where: value.price < 20}}}"""


def last_result(folder: Path, spec: str, records: list[Record]) -> object:
    return output_of(millrace("run", save(folder, manifest(spec)), "--input", "-", stdin=to_lines(records)))[-1][
        "value"
    ]


def bid(key: str, by: str, price: float, timestamp: int) -> Record:
    return {"topic": "in", "key": key, "value": {"by": by, "price": price}, "timestamp": timestamp}


@pytest.mark.parametrize("window", [None, "tumbling: 1m", "calendar: day", "session: 1m"])
def test_fields_of_a_stream(tmp_path: Path, window: str | None) -> None:
    steps = [f"window: {{{window}, grace: 1m}}"] if window else []
    bids = [bid("k", "ann", 20, 1), bid("k", "bo", -5, 4), bid("k", "cy", 20, 0), bid("k", "ann", 12.34, 3)]
    assert last_result(tmp_path, flow(*steps, FIELDS, "to: {topic: out}"), bids) == {
        "best": ["ann", "cy"],
        "worst": ["bo"],
        "bidders": 3,
        "about": 3,
        "median": 12.3,
        "recent": [12.34, -5],
        "high": 2,
        "low": 12.34,
    }


def test_fields_of_a_grouped_table_forget_rows_that_leave(tmp_path: Path) -> None:
    rows = [bid("a", "ann", 30, 1), bid("b", "bo", 15, 2), bid("c", "cy", 10, 3), bid("d", "cy", 10, 4)]
    changes = [bid("b", "bo", 5, 5), {"topic": "in", "key": "a", "value": None, "timestamp": 6}]
    spec = flow("groupBy: \"'all'\"", FIELDS, "to: {topic: out}", source="table: {topic: in}")
    assert last_result(tmp_path, spec, rows + changes) == {
        "best": ["cy", "cy"],
        "worst": ["bo"],
        "bidders": 2,
        "about": 2,
        "median": 10,
        "recent": [10, 5],
        "high": 0,
        "low": 10,
    }


def test_a_group_whose_ttl_has_passed_starts_afresh(tmp_path: Path) -> None:
    spec = flow(
        "aggregate: {store: {name: s, ttl: 1m}, fields: {bidders: {countDistinct: value.by}}}", "to: {topic: out}"
    )
    bids = [bid("k", "ann", 1, 0), bid("k", "bo", 1, 1), bid("other", "cy", 1, 600_000), bid("k", "ann", 1, 600_001)]
    assert last_result(tmp_path, spec, bids) == {"bidders": 1}


def test_only_fields_that_keep_rows_add_a_store(tmp_path: Path) -> None:
    def stores(fields: str) -> str:
        return millrace("describe", save(tmp_path, manifest(flow(fields, "to: {topic: out}")))).stdout

    assert "bids-values" in stores(FIELDS)
    listed = stores("aggregate: {store: bids, fields: {best: {topN: {count: 2, by: value.price, value: value}}}}")
    assert "bids" in listed and "bids-values" not in listed


@pytest.mark.parametrize(
    ("field", "place", "message"),
    [
        ("{topN: {by: value.n, value: value}}", "f.topN", "count"),
        ("{topN: {count: 0, by: value.n, value: value}}", "f.topN.count", "10000"),
        ("{collect: {value: value, limit: 10001}}", "f.collect.limit", "10000"),
        ("{percentile: {of: value.n, p: 101}}", "f.percentile.p", "from 0 to 100"),
        ("{percentile: {of: value.n, p: nan}}", "f.percentile.p", "from 0 to 100"),
        ("{countDistinct: {}}", "f.countDistinct", "expression"),
        ("{where: value.ok}", "fields.f", "add one of"),
        ("{count: {}, where: valu.ok}", "f.where", "valu"),
    ],
)
def test_a_mistake_is_reported_with_its_place(tmp_path: Path, field: str, place: str, message: str) -> None:
    result = millrace(
        "validate", save(tmp_path, manifest(flow(f"aggregate: {{fields: {{f: {field}}}}}", "to: {topic: out}")))
    )
    assert result.returncode == 2
    assert place in result.stderr and message in result.stderr, result.stderr
