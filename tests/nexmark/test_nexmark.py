"""examples/nexmark on a broker, from a backlog in 4 partitions, against DuckDB."""

import json
import shutil
from collections import Counter
from contextlib import suppress
from decimal import Decimal

import duckdb
import pytest
import yaml

from tests.harness.app import App
from tests.harness.kafka import Row
from tests.harness.paths import ROOT
from tests.harness.wait import wait_for
from tests.nexmark.events import CLOSED_BY, generate
from tests.nexmark.queries import QUERIES, VIEWS

EXAMPLES = ROOT / "examples/nexmark"
PARTITIONS = 4
PROCESSING_TIME = 12


@pytest.fixture(scope="module", params=[5000, pytest.param(200_000, marks=pytest.mark.soak)])
def database(request, kafka, tmp_path_factory):
    """The events, which are on the broker too."""
    site, folder = generate(request.param, seed=1), tmp_path_factory.mktemp("nexmark")
    side_input = [{"id": key, "value": f"row {key}"} for key in range(10_000) if key % 7]
    for topic, events, key in (
        ("persons", site.persons, "id"),
        ("auctions", site.auctions, "id"),
        ("bids", site.bids, "auction"),
    ):
        kafka.produce(kafka.create_topic(f"nexmark.{topic}", PARTITIONS), (Row(str(e[key]), e) for e in events))
    kafka.produce(kafka.create_topic("nexmark.side-input"), (Row(str(r["id"]), r["value"]) for r in side_input))
    bids = [bid | {"seq": seq} for seq, bid in enumerate(site.bids)]
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        for name, rows in {
            "persons": site.persons,
            "auctions": site.auctions,
            "bids": bids,
            "side_input": side_input,
        }.items():
            (folder / name).write_text(json.dumps(rows))
            database.execute(f"CREATE TABLE {name} AS FROM read_json(?, format = 'array')", [str(folder / name)])
        yield database.execute(VIEWS)
    for topic in kafka.topics():
        if topic.startswith("nexmark."):
            kafka.delete_topic(topic)


def comparable(value):
    """Two ways to divide may differ in a double's last digits."""
    if isinstance(value, dict):
        return tuple(sorted((name, comparable(each)) for name, each in value.items()))
    if isinstance(value, list):
        return tuple(map(comparable, value))
    return float(f"{value:.13g}") if isinstance(value, float | Decimal) else value


def rows_of(records, number, columns):
    """The records in the shape of the SQL's rows."""
    if QUERIES[number].is_table:
        last = {(record.key, record.window): record for record in records}
        records = [record for record in last.values() if record.raw_value is not None]
    if number == PROCESSING_TIME:
        totals = Counter()
        for record in records:
            assert record.window[0] > CLOSED_BY and record.window[1] - record.window[0] == 10_000
            totals[record.key] += record.value["bids"]
        return [{"key": key, "bids": bids} for key, bids in totals.items()]
    rows = []
    for record in records:
        start, stop = record.window or (None, None)
        around = {"key": record.key, "start": start, "stop": stop}
        rows.append(record.value | {name: value for name, value in around.items() if name in columns})
    return rows


def counted(rows, number):
    closed = (row for row in rows if not QUERIES[number].is_suppressed or row["stop"] <= CLOSED_BY)
    return Counter(comparable(row | ({"key": str(row["key"])} if "key" in row else {})) for row in closed)


def test_every_query_has_a_manifest_and_sql():
    assert {path.stem for path in EXAMPLES.glob("*.yaml")} == {f"q{n}" for n in QUERIES} == {f"q{n}" for n in range(23)}


@pytest.mark.parametrize("number", QUERIES, ids="q{}".format)
def test_a_query_agrees_with_duckdb(database, kafka, tmp_path, number):
    answer = database.execute(QUERIES[number].sql)
    columns = [column[0] for column in answer.description]
    expected = counted((dict(zip(columns, row)) for row in answer.fetchall()), number)
    assert len(expected) >= 2

    manifest = yaml.safe_load((EXAMPLES / f"q{number}.yaml").read_text())
    sources = [flow.get("stream") or flow.get("table") for flow in manifest["spec"]["topology"]]
    output = kafka.create_topic(f"nexmark.q{number}", PARTITIONS)
    with App(kafka, tmp_path, f"default.nexmark-q{number}") as app, kafka.reader(output) as reader:
        shutil.copy(EXAMPLES / f"q{number}.yaml", app.manifest)
        worker = app.start()
        inputs = [source["topic"].removeprefix("nexmark.") for source in sources if source]
        app.wait_until_drained(*inputs, prefix="nexmark.", timeout=300)

        def written():
            return counted(rows_of(reader.read_to_end(), number, columns), number)

        with suppress(AssertionError):  # The differences are shown below.
            wait_for("the last results", lambda: written() == expected, timeout=30)
        missing, extra = expected - written(), written() - expected
        assert not missing and not extra, (
            f"lacks {missing.total()} of {expected.total()} rows, such as {list(missing)[:2]}, "
            f"and has {extra.total()} others, such as {list(extra)[:2]}\n{worker.log_tail()}"
        )
    app.remove()
