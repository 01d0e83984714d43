"""Memory stays within the limit, and results exact, whatever the size of the producers' batches."""

import pytest

from tests.chaos.host import FAULTY_WORKER
from tests.harness.kafka import Row
from tests.integration.offline import START_MS

LIMIT_MIB = 128
LIMIT = ("--memory-limit", f"{LIMIT_MIB}Mi")
PARTITIONS = 48
LONG_WAIT_SECONDS = 300

# Each event must meet the row just before it. The first and the last of a partition, and any that fails, are results.
JOIN = """
- {name: rows, table: {topic: $rows}}
- name: events
  stream: {topic: $events}
  steps:
    - join: {with: rows, type: left, value: "{'n': left.n, 'met': right != null && right.n == left.n}"}
    - filter: "!value.met || value.n % 100 == 0"
    - to: {topic: $met}
"""
FILTER = """
- name: events
  stream: {topic: $events}
  steps: [{filter: value.n % 100 == 0}, {to: {topic: $met}}]
"""


def keys_by_partition(app, topic):
    """One for each partition. Their records are tombstones."""
    app.produce(topic, [Row(f"k{n}", None, START_MS - 1) for n in range(20 * PARTITIONS)])
    keys = {record.partition: record.key for record in app.read(topic)}
    assert len(keys) == PARTITIONS
    return list(keys.values())


def full_batches(app, codec, **settings):
    return app.kafka.producer({"batch.size": 1_000_000, "linger.ms": 5000, "compression.type": codec, **settings})


def records(topic, keys, numbers, padding):
    text = b"x" * padding
    start = START_MS + (topic == "events")
    return (Row(key, b'{"n":%d,"text":"%s"}' % (n, text), start + 2 * n) for key in keys for n in numbers)


def produce(app, topic, keys, each, padding, codec):
    app.kafka.produce(app.topic(topic), records(topic, keys, range(each), padding), full_batches(app, codec))


def assert_results(app, keys, each):
    met = [(record.key, record.value["n"], record.value.get("met", True)) for record in app.read("met")]
    assert sorted(met) == sorted((key, n, True) for key in keys for n in range(0, each, 100))


@pytest.fixture
def keys(app):
    app.create_topics(PARTITIONS, "rows", "events")
    app.create_topics(1, "met")
    return keys_by_partition(app, "rows")


@pytest.mark.parametrize(
    ("each", "padding", "codec"),
    [(4000, 200, "none"), (6000, 0, "lz4"), (1000, 2000, "zstd"), (3, 900_000, "lz4")],
    ids=["plain", "small-records", "compressed", "large-records"],
)
def test_a_wide_join_works_off_a_backlog(app, keys, each, padding, codec):
    app.define(JOIN)
    produce(app, "rows", keys, each, padding, codec)
    produce(app, "events", keys, each, padding, codec)
    worker = app.start("a", *LIMIT)
    app.wait_until_consumed("rows", "events", timeout=LONG_WAIT_SECONDS)
    assert_results(app, keys, each)
    assert worker.peak_rss_mib() <= LIMIT_MIB


def test_tasks_that_share_a_queue_work_off_a_backlog(app, keys):
    app.define(FILTER)
    produce(app, "events", keys, 6000, 900, "zstd")
    worker = app.start("a", *LIMIT)
    app.wait_until_consumed("events", timeout=LONG_WAIT_SECONDS)
    assert_results(app, keys, 6000)
    assert worker.peak_rss_mib() <= LIMIT_MIB


def test_a_burst_comes_while_the_thread_is_stuck_in_a_commit(app, keys):
    app.define(JOIN, commitInterval="5s")
    trap, sprung = app.folder / "trap", app.folder / "trap.sprung"
    worker = app.start("a", *LIMIT, env={"FAULT_TRAP": str(trap)}, program=FAULTY_WORKER)
    app.wait_until_consumed("rows")
    trap.write_text("hang applied")
    app.produce("rows", [Row(keys[0], None, START_MS - 1)])
    app.wait_for("the thread to be stuck", sprung.exists)
    produce(app, "rows", keys, 1000, 2000, "zstd")
    produce(app, "events", keys, 1000, 2000, "zstd")
    sprung.unlink()
    app.wait_until_consumed("rows", "events", timeout=LONG_WAIT_SECONDS)
    assert_results(app, keys, 1000)
    assert worker.peak_rss_mib() <= LIMIT_MIB


def test_spilled_inputs_pass_over_aborted_records_and_survive_a_crash(app, keys):
    app.define(JOIN)
    produce(app, "rows", keys, 1000, 900, "lz4")
    producer = full_batches(app, "lz4", **{"transactional.id": f"{app.id}.producer"})
    producer.init_transactions()
    for numbers, commits in [(range(500), True), (range(100), False), (range(500, 1000), True), (range(100), False)]:
        producer.begin_transaction()
        app.kafka.produce(app.topic("events"), records("events", keys, numbers, 900), producer)
        (producer.commit_transaction if commits else producer.abort_transaction)()
    trap = app.folder / "trap"
    first = app.start("a", "--memory-limit", "64Mi", env={"FAULT_TRAP": str(trap)}, program=FAULTY_WORKER)
    app.wait_for("a commit of some events", lambda: any(app.committed("events").values()))
    trap.write_text("kill offsets_sent")
    app.wait_for("the crash, or the end", lambda: not first.running or not app.lag([app.topic("events")]))
    first.kill()
    app.start("a", "--memory-limit", "64Mi")
    app.wait_until_drained("rows", "events", timeout=LONG_WAIT_SECONDS)
    assert_results(app, keys, 1000)


def test_global_tables_load_from_many_partitions(app, keys):
    app.define(
        """
        - {name: rows, globalTable: {topic: $rows}}
        - name: events
          stream: {topic: $met}
          steps: [{join: {with: rows, value: right.n}}, {to: {topic: $events}}]
        """
    )
    producer = full_batches(app, "zstd", **{"compression.level": 9})
    app.kafka.produce(app.topic("rows"), records("rows", keys, range(200), 50_000), producer)
    app.produce("met", [Row(key, 1) for key in keys])
    worker = app.start("a", *LIMIT)
    app.wait_until_consumed("met", timeout=LONG_WAIT_SECONDS)
    assert {record.key: record.value for record in app.read("events")} == dict.fromkeys(keys, 199)
    assert worker.peak_rss_mib() <= LIMIT_MIB
