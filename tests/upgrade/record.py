"""Runs the last release, and keeps what it stored as a new sample: python -m tests.upgrade.record NAME"""

import argparse
import json
import os
import shutil
import socket
import tempfile
from collections.abc import Iterable
from pathlib import Path

from confluent_kafka import Producer

from tests.harness.app import App
from tests.harness.kafka import Kafka, Row
from tests.harness.paths import ROOT, TOOLCHAIN
from tests.harness.release import released_millrace
from tests.harness.stack import Broker, ObjectStore
from tests.harness.worker import Worker
from tests.integration.offline import MINUTE, SECOND, START_MS, Timeline, in_time_order, produce
from tests.upgrade import sample, shop
from tests.upgrade.sample import Offsets, Sample

PARTITIONS = 2
FLOWS = (*shop.UNTIMED, *shop.TIMED, *shop.SPARSE)
# Event times. The release is right only if it gets less than the grace at a time, and no price changes meanwhile.
SNAPSHOT_MS, LOCAL_MS, TAIL_MS, ANSWERS_MS, RELEASE_MS = (5 * MINUTE + n * 16 * SECOND for n in range(5))
END_MS = 9 * MINUTE


def make_timeline() -> Timeline:
    """The global table gets a row after the local state is copied, and a price changes after the upgrade."""
    rows = shop.catalogue(range(shop.PRODUCTS), 0) + shop.prices(0) + shop.prices(7 * MINUTE)
    rows += shop.catalogue(range(shop.PRODUCTS, shop.PRODUCTS + 1), RELEASE_MS)
    for n, at_ms in enumerate(range(500, END_MS, 2 * SECOND)):
        rows += shop.trade(n, at_ms, shop.PRODUCTS + (at_ms > RELEASE_MS))
    return in_time_order(rows + shop.closing_time(1) + shop.closing_time(2))


def hold_up(kafka: Kafka, name: str, topics: Iterable[str]) -> Producer:
    """Leaves a transaction open in each partition, so that what follows waits until that is aborted."""
    producer = kafka.producer({"transactional.id": name, "transaction.timeout.ms": 15 * MINUTE})
    producer.init_transactions()
    producer.begin_transaction()
    for topic in topics:
        kafka.produce(topic, [Row("aborted", b"", partition=n) for n in range(PARTITIONS)], producer)
    return producer


def waiting_records(app: App, topic: str) -> int:
    committed = app.kafka.committed(app.id, topic)
    return sum(record.offset >= committed.get(record.partition, 0) for record in app.kafka.read(topic))


class Recording:
    """Takes the release through the input, and copies its state on the way, so that each copy has a tail to replay."""

    def __init__(self, app: App, store: ObjectStore, files: Path) -> None:
        self.app, self.store, self.files = app, store, files
        self.timeline = make_timeline()
        self.sent = 0
        self.offsets: dict[str, Offsets] = {}

    def run(self) -> None:
        app = self.app
        app.create_topics(PARTITIONS, *shop.INPUTS, *FLOWS)
        app.define(shop.topology(FLOWS), sessionTimeout="30s", snapshots=self.store.spec(sample.PREFIX))
        self.send_until(1)
        worker = self.start()
        for topic in sample.changelogs(app.kafka):
            app.kafka.set_topic_config(topic, sample.TOMBSTONE_RETENTION)
        for until_ms in range(MINUTE, SNAPSHOT_MS + 1, MINUTE):
            self.process_until(until_ms)
        self.keep_snapshots(worker)
        self.process_until(LOCAL_MS)
        self.keep_local_state(worker)
        worker = self.start()
        self.process_until(TAIL_MS)
        self.leave_waiting_records(worker)

    def start(self) -> Worker:
        worker = self.app.start(env=self.store.env, program=released_millrace())
        self.app.wait_until_running(worker)
        return worker

    def send_until(self, until_ms: int) -> None:
        rows = [each for each in self.timeline[self.sent :] if (each[1].timestamp or 0) < START_MS + until_ms]
        produce(self.app, rows)
        self.sent += len(rows)

    def process_until(self, until_ms: int) -> None:
        self.send_until(until_ms)
        self.app.wait_until_drained(*shop.TASK_INPUTS)

    def note_offsets(self, copy: str) -> None:
        topics = [*sample.changelogs(self.app.kafka), self.app.topic("products")]
        self.offsets[copy] = {topic: self.app.kafka.end_offsets(topic) for topic in topics}

    def keep_snapshots(self, worker: Worker) -> None:
        assert worker.request("PUT", f"/v1/snapshots/{sample.REQUEST}", '{"keep": true}')[0] == 202
        self.app.wait_for(
            "the snapshots",
            lambda: any(each["done"] for each in json.loads(worker.get("/v1/snapshots")[1])["requests"]),
        )
        self.note_offsets("snapshot")
        for name in self.store.objects(f"{sample.PREFIX}/{self.app.id}/"):
            self.store.client.fget_object(self.store.bucket, name, str(self.files / "snapshots" / name))

    def keep_local_state(self, worker: Worker) -> None:
        assert worker.stop() == 0
        self.note_offsets("local")
        shutil.copytree(worker.state_dir, self.files / "state", ignore=shutil.ignore_patterns("LOG*"))

    def leave_waiting_records(self, worker: Worker) -> None:
        """A foreign-key join's answers are held up first, since they come only while its questions get through."""
        app = self.app
        every = app.repartition_topics()
        answers = [topic for topic in every if topic.endswith("-response-repartition")]
        others = [topic for topic in every if topic not in answers]
        holders = [hold_up(app.kafka, "answers", answers)]
        self.send_until(ANSWERS_MS)
        app.wait_until_consumed(*shop.TASK_INPUTS)
        app.wait_for("the other repartition topics to be drained", lambda: not app.lag(others))
        holders.append(hold_up(app.kafka, "others", others))
        self.send_until(RELEASE_MS)
        app.wait_until_consumed(*shop.TASK_INPUTS)
        assert worker.stop() == 0
        for holder in holders:
            holder.abort_transaction()
        assert not (idle := [topic for topic in every if not waiting_records(app, topic)]), idle


def record(folder: Path, scratch: Path, store: ObjectStore) -> Sample:
    """`store` must hold no snapshots of the app."""
    files = scratch / "files"
    with Broker(scratch / "kafka", settings=sample.BROKER_SETTINGS) as broker:
        with App(Kafka(broker.bootstrap), scratch / "app", sample.APPLICATION_ID) as app:
            recording = Recording(app, store, files)
            recording.run()
        broker.stop()
        shutil.copytree(sample.log_directory(broker), files / "kafka", ignore=shutil.ignore_patterns("*.deleted"))
    for path in filter(Path.is_file, files.rglob("*")):
        found = [str(each) for each in (scratch, ROOT, TOOLCHAIN) if bytes(each) in path.read_bytes()]
        assert not found, f"{path} names {found}, which must not be committed"
    return Sample.save(
        folder,
        files,
        topology=shop.topology(FLOWS),
        results=shop.split(FLOWS),
        offsets=recording.offsets,
        timeline=recording.timeline,
        sent=recording.sent,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", help="the release's version or commit")
    folder = sample.SAMPLES / parser.parse_args().name
    if folder.exists():
        parser.error(f"{folder} exists; a sample is never made again, so give another name")
    # RocksDB writes the host's name into each table file, so this process and its children get one of their own.
    try:
        os.unshare(os.CLONE_NEWUTS)
    except PermissionError:
        parser.error("it needs a host name of its own; run it as root, or under `unshare --map-root-user`")
    socket.sethostname("localhost")
    with tempfile.TemporaryDirectory() as scratch, ObjectStore(Path(scratch) / "minio") as store:
        record(folder, Path(scratch), store)
    print(folder)


if __name__ == "__main__":
    main()
