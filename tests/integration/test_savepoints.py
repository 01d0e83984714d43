"""Savepoints, rewinds and clones on real workers and the broker."""

import json
import os
import re
import subprocess
import time
from contextlib import ExitStack

import pytest
from confluent_kafka import TopicPartition

from tests.harness import savepoints
from tests.harness.kafka import Row, final_table
from tests.harness.paths import MILLRACE
from tests.integration.shops import Shops

COUNT = "[{name: counts, stream: {topic: $events}, steps: [{count: {store: STORE}}, {to: {topic: $counts}}]}]"
# What a worker logs as it enters each stage of a cut, and a rewind prints as it enters each of its own.
CUT_STAGES = ["its tasks run", "its stores are flushed", "its tasks are held", "uploading", "its part is stored"]
LOAD_STAGES = ["downloading", "replacing", "writing the changelogs: 0", "downloading tasks 3", "committing"]


def millrace(*arguments, env=None):
    command = [MILLRACE, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, env=os.environ | (env or {}))


def succeeds(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def kill_at(command, stage):
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        printed = []
        for line in process.stdout:
            printed.append(line)
            if line.startswith(stage):
                process.kill()
                return
    raise AssertionError(f"it never said {stage}: {printed}")


def changelog_ids(app):
    plans = [record.value for record in app.kafka.read(f"{app.id}-control") if record.key == "plan"]
    return set(plans[-1]["changelog_ids"].values())


def test_a_bad_version_is_undone_under_a_mended_one_and_a_clone_runs_beside_it(app):
    shops = Shops(app)
    app.create_topics(1, "large")
    with shops.under_load():
        workers = app.start_in_turn(lambda name: app.start(name, "--threads=2"))
        name = shops.take_with_records_in_flight(workers[1])
        for worker in workers:
            assert worker.stop() == 0
        shops.define(amount="2 * value.n", interval="1s")
        bad = app.start("a")
        app.wait_until_running(bad)
        app.wait_for("the bad version's snapshots", lambda: bad.log().count("took snapshot") > 3)
    app.wait_until_drained("sales")
    assert "WorkersRunning" in millrace(*(each for each in shops.loading(app, name)[1:] if each != "--wait=30s")).stderr
    assert bad.stop() == 0
    before = changelog_ids(app)

    shops.define()
    with shops.clone() as clone:
        shops.define(more="- {name: large, from: sales, steps: [{filter: value.n % 50 == 0}, {to: {topic: $large}}]}")
        printed = succeeds(shops.load(app, name))
        assert re.search(r"downloading(?s:.*)writing the changelogs: (\d+) of \1 tasks(?s:.*)is at savepoint", printed)
        succeeds(shops.load(clone, name, "--disk-limit=1"))
        mended, beside = app.start("a"), clone.start()  # On the disk that the bad version has left.
        shops.send(400)
        shops.assert_exact(app, mended)
        shops.assert_exact(clone, beside)
    assert mended.tasks()["digests-repartition_0"]["restoredFrom"] == "snapshot"
    assert not before & changelog_ids(app)
    first = min(record.value["n"] for record in app.read("large"))
    assert len(app.read("large")) == len(range(first, shops.sent, 50))

    # The changelogs are the truth by themselves, and the savepoint has outlasted the rewind.
    assert savepoints.ask(mended, name)["done"]
    assert mended.stop() == 0
    shops.define(url=f"file://{app.folder}/elsewhere")
    shops.send(100)
    shops.assert_exact(app, app.start("empty"))


def kill_when_logged(worker, words):
    deadline = time.monotonic() + 120
    while words not in worker.log():
        assert time.monotonic() < deadline, f"it never logged {words}\n{worker.log_tail()}"
        time.sleep(0.001)
    worker.kill()


@pytest.mark.parametrize("victim", ["leader", pytest.param("other", marks=pytest.mark.soak)])
def test_a_kill_at_each_stage_of_a_cut_changes_nothing(app, victim):
    shops = Shops(app)
    stages = ["beginning", *CUT_STAGES] if victim == "leader" else CUT_STAGES
    with ExitStack() as stack:
        with shops.under_load(per_second=25):
            workers = list(app.start_in_turn(app.start))
            for number, stage in enumerate(stages):
                leader = app.wait_for("a leader", lambda: next((w for w in workers if w.status().get("leader")), None))
                doomed = leader if victim == "leader" else next(worker for worker in workers if worker is not leader)
                workers.remove(doomed)
                workers[0].request("PUT", f"/v1/snapshots/cut-{number}", '{"consistent": true}')
                kill_when_logged(doomed, f"savepoint cut-{number}: {stage}")
                workers.append(app.start(doomed.name))  # Tasks move to it while the next attempts are made.
                savepoints.take(app, workers[0], f"cut-{number}")
                app.wait_until_running(*workers)
        shops.assert_exact(app, workers[0])
        for worker in workers:
            worker.kill()
        clones = [stack.enter_context(shops.clone(f"clone{number}")) for number in range(len(stages))]
        for number, clone in enumerate(clones):
            succeeds(shops.load(clone, f"cut-{number}"))
            clone.start()
        for clone in clones:
            shops.assert_exact(clone, clone.workers[0])
    for folder in (shops.store / app.id / "savepoints/data").iterdir():
        assert {path.relative_to(folder).parts[0] for path in folder.rglob("*.json")} == {
            shops.index(folder.name)["attempt"]
        }


def test_a_kill_at_each_stage_of_a_rewind_or_a_clone_changes_nothing(app):
    shops = Shops(app)
    with shops.under_load():
        worker = app.start()
        app.wait_until_running(worker)
        name = shops.take_with_records_in_flight(worker)
    shops.send(300)
    app.wait_until_drained("sales")
    assert worker.stop() == 0
    with shops.clone() as clone:
        for each, flags in (app, ["--id=once"]), (clone, []):
            for stage in LOAD_STAGES[:-1]:
                kill_at(shops.loading(each, name, "--disk-limit=1", *flags), stage)
            worker = each.start()
            each.wait_for("the worker to wait", lambda worker=worker: worker.problem().startswith("Maintenance"))
            kill_at(shops.loading(each, name, *flags), LOAD_STAGES[-1])
            succeeds(shops.load(each, name, *flags))
            shops.assert_exact(each, worker)
            assert "before; nothing changed" in succeeds(shops.load(each, name, *flags))


class Counting:
    """A counting app with the savepoint `saved`, after which it has counted more and stopped."""

    def __init__(self, app, store="counts", topology=COUNT, config=None, snapshots=None, env=None):
        self.app, self.env = app, env
        self.snapshots = snapshots or {"url": f"file://{app.folder}/store"}
        app.create_topics(2, "events", config=config)
        app.create_topics(2, "counts")
        self.define(store, topology)
        worker = app.start(env=env)
        self.count("abc")
        take = "snapshot", "take", f"--worker=127.0.0.1:{worker.port}", "--consistent", "--keep=saved"
        assert re.search(r"savepoint saved is taken: \d+ bytes, with a pause of \d+ ms\n$", succeeds(millrace(*take)))
        assert "was taken before" in succeeds(millrace(*take))
        self.count("ab")
        assert worker.stop() == 0

    def define(self, store="counts", topology=COUNT):
        self.app.define(topology.replace("STORE", store), sessionTimeout="2s", snapshots=self.snapshots)

    def count(self, keys):
        self.app.produce("events", [Row(key, 0, partition=0) for key in keys])
        self.app.wait_until_consumed("events")
        return final_table(self.app.read("counts"))

    def rewind(self, name="saved"):
        flags = f"--from-snapshot={name}", f"--state-dir={self.app.folder}/load"
        return self.app.command("reset", *flags, env=self.env)

    def clone(self, clone, *flags):
        source = f"--from-app={self.app.id}", "--from-snapshot=saved", f"--state-dir={clone.folder}/load"
        return clone.command("clone", *source, *flags, env=self.env)

    def assert_refused(self, done, words):
        assert done.returncode == 1 and re.search(words, done.stderr), done.stdout + done.stderr
        assert "replacing" not in done.stdout
        record = [each.value for each in self.app.kafka.read(f"{self.app.id}-control") if each.key == "app"][-1]
        assert not record["unfinished"]


def delete_records(app, topic, partition, before):
    for future in app.kafka.admin.delete_records([TopicPartition(app.topic(topic), partition, before)]).values():
        future.result()


def test_a_savepoint_is_checked_while_the_app_runs(app):
    counting = Counting(app)
    app.wait_until_running(app.start())
    assert "nothing changed" in succeeds(app.command("reset", "--from-snapshot=saved", "--check"))
    table = next((app.folder / "store" / app.id / "savepoints/data").rglob("*.sst"))
    table.write_bytes(table.read_bytes()[:-1])
    assert "savepoint saved cannot be read" in app.command("reset", "--from-snapshot=saved", "--check").stderr
    delete_records(app, "events", 0, 4)
    refused = app.command("reset", "--from-snapshot=saved", "--check")
    assert refused.returncode == 1 and "InputGap: " in refused.stderr
    assert counting.count("a") == {"a": 3, "b": 2, "c": 1}


def test_what_cannot_be_done_is_refused_before_anything_is_destroyed(app):
    counting = Counting(app)
    refused, events = counting.assert_refused, re.escape(app.topic("events"))
    refused(counting.rewind("missing"), "SavepointMissing: .* no savepoint missing; it has saved")
    counting.define("{name: counts, value: string}")
    refused(counting.rewind(), "IncompatibleState: .*savepoint saved: .*counts")
    counting.define()

    table = next((app.folder / "store" / app.id / "savepoints/data").rglob("*.sst"))
    whole = table.read_bytes()
    table.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    refused(counting.rewind(), "savepoint saved cannot be read: .* does not match its checksum")
    assert "BAD  savepoint saved" in millrace("snapshot", "verify", app.manifest).stdout
    table.write_bytes(whole)

    with savepoints.define_clone(app, "shared", [], 2) as clone:
        refused(counting.clone(clone), f"SharedOutput: .*{re.escape(app.topic('counts'))}")
    with savepoints.define_clone(app, "other", ["counts"], 2) as clone:
        clone.create_topics(2, "events")
        clone.manifest.write_text(clone.manifest.read_text().replace(app.topic("events"), clone.topic("events")))
        policy = clone.folder / "policy.json"
        policy.write_text(json.dumps({"format": 1, "policies": [{"name": "own", "prefixes": [clone.id]}]}))
        refused(counting.clone(clone, f"--policy={policy}"), f"PolicyViolation: the savepoint .*{events}")
        clone.wait_until_running(worker := clone.start())
        assert worker.stop() == 0
        refused(counting.clone(clone), "AppExists: ")

    delete_records(app, "events", 0, 4)
    refused(counting.rewind(), f"InputGap: .*topic {events} partition 0 from offset 3, but retention has cut that to 4")
    worker = app.start()
    assert counting.count("a") == {"a": 3, "b": 2, "c": 1}
    assert worker.stop() == 0
    app.kafka.delete_topic(app.topic("events"))
    refused(counting.rewind(), f"InputGap: .*{events} has been deleted")
    app.create_topics(2, "events")
    app.produce("events", [Row("z", 0, partition=0)] * 9)
    refused(counting.rewind(), f"InputGap: .*{events} has been made anew")


@pytest.mark.parametrize("engine", ["memory", "rocksdb"])
def test_a_store_without_a_changelog_goes_back_too(app, engine):
    counting = Counting(app, f"{{name: counts, engine: {engine}, changelog: false}}")
    succeeds(counting.rewind())
    app.start()
    assert counting.count("c") == {"a": 2, "b": 2, "c": 2}


def test_a_store_without_a_changelog_goes_back_under_a_manifest_that_adds_or_drops_an_input(app):
    def topology(other):
        return f"""
        - {{name: {other}, stream: {{topic: ${other}, startFrom: latest}}}}
        - name: counts
          stream: {{topic: $events}}
          steps:
            - merge: [{other}]
            - count: {{store: {{name: counts, changelog: false}}}}
            - to: {{topic: $counts}}
        """

    app.create_topics(2, "early", "added")
    for name in ("early", "added"):
        app.produce(name, [Row("unread", 0, partition=0)] * 3)
    counting = Counting(app, topology=topology("early"))
    counting.define(topology=topology("added"))  # That also gives the task another name.
    succeeds(counting.rewind())
    app.start()
    assert counting.count("c") == {"a": 2, "b": 2, "c": 2}


def test_a_savepoint_outlives_retention_a_reset_and_the_app(app, object_store):
    snapshots = object_store.spec("apps") | {"keep": 1}
    counting = Counting(app, snapshots=snapshots, env=object_store.env)
    succeeds(app.command("reset"))
    worker = app.start(env=counting.env)
    for _ in range(2):
        counting.count("c")
        succeeds(millrace("snapshot", "take", f"--worker=127.0.0.1:{worker.port}"))
    savepoints.take(app, worker, "second")
    worker.request("DELETE", "/v1/snapshots/second")
    app.wait_for("the second to go", lambda: not any("/second/" in key for key in object_store.objects("apps/")))
    assert worker.stop() == 0
    assert "kept savepoint saved" in succeeds(app.command("cleanup", env=counting.env))
    assert re.search(r"savepoint .* saved\n", succeeds(millrace("snapshot", "list", app.manifest, env=counting.env)))

    succeeds(counting.rewind())
    worker = app.start(env=counting.env)
    assert counting.count("a") == {"a": 3, "b": 2, "c": 3}
    app.wait_for(
        "the refusal", lambda: "has an earlier savepoint" in savepoints.ask(worker, "saved").get("progress", "")
    )
    delete = "snapshot", "delete", app.manifest, "saved", f"--worker=127.0.0.1:{worker.port}"
    succeeds(millrace(*delete, env=counting.env))
    app.wait_for("its files to go", lambda: not object_store.objects(f"apps/{app.id}/savepoints/"))


def test_a_pattern_takes_the_topics_and_partitions_that_have_come_since(app):
    pattern = re.escape(app.topic("events")) + ".*"
    source = f"topicPattern: '{pattern}', repartition: true, startFrom: '2020-01-01T00:00:00Z'"
    counting = Counting(app, topology=COUNT.replace("topic: $events", source))
    app.kafka.add_partitions(app.topic("events"), 3)
    app.create_topics(1, "events2")
    app.produce("events", [Row("a", 0, 1000, partition=2)])
    app.produce("events2", [Row("c", 0, 1000)] * 2)
    succeeds(counting.rewind())
    worker = app.start()
    app.wait_until_drained("events", "events2")
    assert final_table(app.read("counts")) == {"a": 3, "b": 2, "c": 3}
    assert worker.stop() == 0
    delete_records(app, "events2", 0, 1)
    counting.assert_refused(counting.rewind(), "events2 partition 0 from offset 0, but retention")


def test_a_renamed_store_takes_the_savepoints_state(app):
    counting = Counting(app)
    counting.define("{name: totals, renamedFrom: counts}")
    succeeds(counting.rewind())
    app.start()
    assert counting.count("c") == {"a": 2, "b": 2, "c": 2}


def test_records_that_a_mended_version_would_lose_are_finished_first_or_refused(app):
    shops = Shops(app)
    with shops.under_load():
        worker = app.start()
        app.wait_until_running(worker)
        name = shops.take_with_records_in_flight(worker)
    assert worker.stop() == 0
    app.define("[{name: sales, stream: {topic: $sales}, steps: [{to: {topic: $closed}}]}]", snapshots=shops.snapshots)
    with shops.clone() as clone:
        assert re.search("IncompatibleState: .* has unread records of topic", shops.load(clone, name).stderr)
    succeeds(shops.load(app, name))
    shops.send(50)
    worker = app.start()
    app.wait_until_consumed("sales")
    assert "the last version finishes that first" in worker.log()


def test_a_worker_of_a_clone_does_not_start_empty(app):
    app.create_topics(1, "events", "counts")
    snapshots = {"url": f"file://{app.folder}/store"}
    app.define(COUNT.replace("STORE", "counts"), snapshots=snapshots, cloneFrom={"snapshot": "saved"})
    worker = app.start()
    app.wait_for("the worker to wait", lambda: "millrace clone" in worker.problem())


def test_an_input_that_the_mended_version_leaves_out_goes_on_from_the_savepoint_when_it_returns(app):
    both = COUNT.replace("topic: $events", "topic: [$events, $more]")
    app.create_topics(2, "more")
    app.produce("more", [Row("m", 0, partition=0)])
    counting = Counting(app, topology=both)
    counting.define()
    succeeds(counting.rewind())
    worker = app.start()
    counting.count("c")
    assert worker.stop() == 0
    counting.define(topology=both)
    app.produce("more", [Row("m", 0, partition=0)])
    app.start()
    app.wait_until_drained("events", "more")
    assert final_table(app.read("counts"))["m"] == 2


@pytest.mark.soak
def test_waiting_records_are_finished_although_the_mended_version_drops_a_stores_input(app):
    shops = Shops(app)
    app.create_topics(1, "other")
    app.produce("other", [Row("a", 0)])
    shops.define(more="- {name: other, stream: {topic: $other}, steps: [{count: {store: others}}]}")
    with shops.under_load():
        worker = app.start()
        app.wait_until_consumed("other")
        name = shops.take_with_records_in_flight(worker)
    assert worker.stop() == 0
    app.define("[{name: sales, stream: {topic: $sales}, steps: [{to: {topic: $closed}}]}]", snapshots=shops.snapshots)
    succeeds(shops.load(app, name))
    shops.send(50)
    worker = app.start()
    app.wait_until_consumed("sales")
    assert "the last version finishes that first" in worker.log()


def test_a_clone_does_not_take_its_sources_changelogs_for_input(app):
    pattern = f"topicPattern: '{re.escape(app.topic('events'))}|{re.escape(app.id)}-.*-changelog'"
    counting = Counting(app, topology=COUNT.replace("topic: $events", pattern))
    with savepoints.define_clone(app, "clone", ["counts"], 2) as clone:
        counting.assert_refused(counting.clone(clone), "PatternsOverlap: the clone would read .*-counts-changelog")
