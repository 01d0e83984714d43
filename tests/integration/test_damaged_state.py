"""A worker drops local state that is damaged, wherever it meets that, and restores it without a restart."""

import json
import os
from collections import Counter
from functools import partial

import pytest

from tests.harness.kafka import final_table

KEYS = [f"key-{n:04}" for n in range(1000)]
TASK = "counts_0"
TOPOLOGY = """
- {name: known, globalTable: {topic: $known, store: known}}
- name: counts
  stream: {topic: $events}
  steps:
    - join: {with: known, value: left}
    - count: {store: counts}
    - to: {topic: $counts}
"""
UNLOGGED = """
- name: unlogged
  stream: {topic: $others}
  steps:
    - count: {store: {name: unlogged, changelog: false}}
    - to: {topic: $other_counts}
"""


class Counting:
    def __init__(self, app, env=None, topology=TOPOLOGY, **spec):
        self.app, self.env = app, env
        self.expected = Counter()
        app.create_topics(1, "known", "events", "counts", "others", "other_counts")
        app.produce("known", [(key, 0) for key in KEYS])
        # Damage that passed for a bad record would be skipped, and leave a count too low.
        app.define(topology, sessionTimeout="2s", onError={"action": "skip"}, **spec)

    def start(self, name="a"):
        return self.app.start(name, env=self.env)

    def check(self):
        """Counts each key once more, which shows what the task and the global table held for it."""
        self.app.produce("events", [(key, 0) for key in KEYS])
        self.expected.update(KEYS)
        self.app.wait_until_consumed("events")
        assert final_table(self.app.read("counts")) == self.expected

    def stopped_after_counting(self):
        worker = self.start()
        self.check()
        assert worker.stop() == 0
        return worker

    def copy_of(self, worker, name=f"tasks/{TASK}"):
        return worker.state_dir / self.app.id / name

    def query(self, worker, store, parameters=""):
        def ask():
            code, body = worker.get(f"/v1/stores/{store}/range?limit=1{parameters}")
            return code == 200 and json.loads(body)["rows"]

        return self.app.wait_for("an answer", ask)[0]["value"]


def largest(folder, pattern):
    return max(folder.glob(pattern), key=lambda file: file.stat().st_size)


def flip(pattern, at, folder):
    with largest(folder, pattern).open("r+b") as file:
        byte = file.read()[at]
        file.seek(at)
        file.write(bytes([byte ^ 4]))


def cut(pattern, folder):
    file = largest(folder, pattern)
    os.truncate(file, file.stat().st_size - 30)


def remove(pattern, folder):
    largest(folder, pattern).unlink()


# This one is met only when the first keys are read.
flip_first_rows = partial(flip, "*.sst", 10)
DAMAGES = [
    flip_first_rows,
    partial(cut, "*.sst"),
    partial(remove, "*.sst"),
    partial(flip, "MANIFEST-*", 10),
    partial(remove, "MANIFEST-*"),
    partial(flip, "CURRENT", 1),
    partial(remove, "CURRENT"),
]


@pytest.mark.parametrize("copy", [f"tasks/{TASK}", "global/known"])
def test_a_copy_that_was_damaged_at_rest_is_restored(app, copy):
    counting = Counting(app)
    worker = counting.stopped_after_counting()
    folder = counting.copy_of(worker, copy)
    for damage in DAMAGES:
        damage(folder)
        worker = counting.stopped_after_counting()
        assert f"{folder} is damaged" in worker.log(), damage


def test_a_cut_manifest_and_garbled_side_files_change_no_count(app):
    counting = Counting(app)
    worker = counting.stopped_after_counting()
    for copy in (f"tasks/{TASK}", "global/known"):
        cut("MANIFEST-*", counting.copy_of(worker, copy))
        (counting.copy_of(worker, copy) / "offset-hint.v1").write_text("garbage")
    counting.stopped_after_counting()
    stamps = list(counting.copy_of(worker, "stamps.v1").iterdir())
    for stamp in stamps:
        stamp.write_text("garbage")
    log = counting.stopped_after_counting().log()
    assert len(stamps) == 2 and all(f"{stamp} is damaged" in log for stamp in stamps)


@pytest.mark.parametrize("damage", [flip_first_rows, partial(remove, "*.sst")], ids=["in_a_read", "at_the_open"])
def test_a_store_without_a_changelog_starts_empty(app, damage):
    counting = Counting(app, topology=UNLOGGED)
    for _ in range(2):
        worker = counting.start()
        app.produce("others", [(key, 0) for key in KEYS])
        app.wait_until_consumed("others")
        assert final_table(app.read("other_counts")) == Counter(KEYS)
        assert worker.stop() == 0
        damage(counting.copy_of(worker, "tasks/unlogged_0"))
    assert "unlogged_0 is damaged" in worker.log()


@pytest.mark.parametrize(("copy", "store", "value"), [(f"tasks/{TASK}", "counts", 1), ("global/known", "known", 0)])
def test_a_query_of_an_idle_app_sets_off_the_restore(app, copy, store, value):
    counting = Counting(app)
    folder = counting.copy_of(counting.stopped_after_counting(), copy)
    flip_first_rows(folder)
    worker = counting.start()
    assert counting.query(worker, store) == value
    assert f"{folder} is damaged" in worker.log()


def test_a_standby_is_restored_without_a_rejoin(app):
    counting = Counting(app, standby={"minReplicas": 1})
    counting.start("a")
    counting.check()
    standby = counting.start("b")

    def caught_up():
        task = standby.tasks("standby").get(TASK, {})
        return task.get("lag") == 0 and task

    app.wait_for("the standby", caught_up)
    assert standby.stop() == 0
    flip_first_rows(counting.copy_of(standby))
    standby = counting.start(standby.name)
    app.wait_for("the standby", caught_up)
    assert counting.query(standby, "counts", "&stale=true") == 1
    app.wait_for("the restore", lambda: "is damaged" in (caught_up() or {}).get("restoreNote", ""))
    assert "; trying again" not in "".join(line for line in standby.log().splitlines() if "is damaged" in line)


def test_a_damaged_file_goes_into_no_snapshot(app, object_store):
    counting = Counting(app, object_store.env, snapshots=object_store.spec("apps"))
    flip_first_rows(counting.copy_of(counting.stopped_after_counting()))
    worker = counting.start()
    app.wait_for("the request", lambda: worker.request("PUT", "/v1/snapshots/wanted")[0] == 202)

    def is_taken():
        code, body = worker.get("/v1/snapshots")
        return code == 200 and any(request["done"] for request in json.loads(body)["requests"])

    app.wait_for("the snapshot", is_taken)
    assert ".sst is damaged" in worker.log()
    assert worker.stop() == 0
    worker.wipe_disk()
    worker = counting.start()
    counting.check()
    assert app.wait_for("the task", lambda: worker.tasks().get(TASK))["restoredFrom"] == "snapshot"
    assert "is damaged" not in worker.log()
