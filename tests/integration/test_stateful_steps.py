"""Every stateful step, in one app on several partitions and workers that are killed and lose their disks."""

from contextlib import ExitStack, suppress
from itertools import batched
from pathlib import Path

import pytest

from tests.harness.app import App
from tests.harness.kafka import final_table
from tests.harness.wait import wait_for
from tests.integration import stateful_model as model

PARTITIONS = 3
CHANGES = model.changes(4800)
CHANGING = sorted({topic for topic, _ in CHANGES})
INPUT = model.REFERENCE_DATA | {name: [row for topic, row in CHANGES if topic == name] for name in CHANGING}
TABLES = model.expected_tables(INPUT)
EXPECTED = TABLES | {name: sorted(stream) for name, stream in model.expected_streams(INPUT).items()}


def result(name, records):
    """In the form of EXPECTED[name]."""
    records = [record for record in records if not record.key.startswith(model.CLOSER)]
    if name in TABLES:
        return {key: value for key, value in final_table(records).items() if value != 0}
    return sorted(((record.key, *record.window) if record.window else record.key, record.value) for record in records)


def produce(app, changes):
    for batch in batched(changes, model.CHANGES_WITHIN_GRACE):
        for name in CHANGING:
            app.produce(name, [row for topic, row in batch if topic == name])


def kill_midway(app, changes, victims):
    """Kills with some of `changes` committed, some in flight and some still to come."""
    first, second, third = batched(changes, len(changes) // 3)
    produce(app, first)
    app.wait_until_consumed(*CHANGING)
    produce(app, second)
    for worker in victims:
        worker.kill()
        worker.wipe_disk()
    produce(app, third)


def run_with_faults(app):
    early, late = batched(CHANGES, len(CHANGES) // 2)
    for name, rows in model.REFERENCE_DATA.items():
        app.produce(name, rows)
    a, b = app.start("a"), app.start("b", "--threads", "2")
    app.wait_until_running(a, b)
    kill_midway(app, early, [a])
    a = app.start("a")
    app.wait_until_running(a, b)
    kill_midway(app, late, [a, b])

    workers = app.start("c"), app.start("d")  # Only the changelogs are left.
    app.wait_until_running(*workers)
    assert all(sum(task["restoredRecords"] for task in worker.tasks().values()) > 0 for worker in workers)
    app.wait_until_consumed(*CHANGING)
    for day in (1, 2):
        for name in ("events", "payments"):
            app.produce(name, model.closers(PARTITIONS, day))
    app.wait_until_consumed(*CHANGING)
    return workers


@pytest.fixture(scope="module")
def outputs(kafka, tmp_path_factory):
    with App(kafka, tmp_path_factory.mktemp("steps"), "steps") as app, ExitStack() as stack:
        app.create_topics(PARTITIONS, *INPUT)
        app.create_topics(2, *EXPECTED)
        app.define(Path(__file__).with_name("stateful_steps.yaml").read_text(), sessionTimeout="4s")
        workers = run_with_faults(app)

        # Records may still be passing through repartition topics. Results that never come right fail below, by name.
        readers = {name: stack.enter_context(app.reader(name)) for name in EXPECTED}
        with suppress(AssertionError):
            wait_for("results", lambda: all(result(n, each.poll()) == EXPECTED[n] for n, each in readers.items()))
        app.wait_for("no lag", lambda: all(worker.status().get("lag") == 0 for worker in workers))
        return {name: reader.read_to_end() for name, reader in readers.items()}


@pytest.mark.parametrize("name", EXPECTED)
def test_results_survive_kills_and_lost_disks(outputs, name):
    assert EXPECTED[name]
    assert result(name, outputs[name]) == EXPECTED[name]
