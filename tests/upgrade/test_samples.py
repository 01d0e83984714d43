"""What a release stored goes on under this build, with the results of a run that was never interrupted."""

import json
import shutil
from collections import Counter

import pytest
from confluent_kafka import TopicPartition

from tests.harness.stack import Broker, ObjectStore
from tests.integration.offline import assert_same_results, produce
from tests.upgrade import sample as samples
from tests.upgrade.record import record, waiting_records
from tests.upgrade.restores import assert_no_copy_was_dropped, first_restores
from tests.upgrade.sample import Sample
from tests.upgrade.shop import LATE_CLICKS, Shop

STORED = sorted(path.name for path in samples.SAMPLES.iterdir())


@pytest.fixture(scope="module", params=[*STORED, pytest.param("fresh", marks=pytest.mark.soak)])
def sample(request, tmp_path_factory):
    if request.param in STORED:
        return Sample(samples.SAMPLES / request.param)
    scratch = tmp_path_factory.mktemp("recording")
    with ObjectStore(scratch / "minio") as store:
        return record(scratch / "sample", scratch, store)


@pytest.fixture(scope="module")
def own_broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("kafka"), settings=samples.BROKER_SETTINGS) as broker:
        yield broker


@pytest.fixture
def files(sample, tmp_path):
    sample.unpack(tmp_path / "files")
    return tmp_path / "files"


@pytest.fixture
def app(sample, files, own_broker, tmp_path):
    with Shop(samples.load_broker(files, own_broker), tmp_path, samples.APPLICATION_ID) as app:
        app.define(sample.topology, sessionTimeout="30s")
        yield app


def succeed(requests):
    """A broker that has just started refuses them for a moment."""
    return not any(request.exception() for request in requests.values())


def tails(app, offsets):
    """By changelog, how many records a copy that has reached those offsets lacks."""
    lacking = Counter()
    for topic in samples.changelogs(app.kafka):
        records = app.kafka.read(topic)
        lacking[topic] = sum(each.offset >= offsets[topic][each.partition] for each in records)
        assert lacking[topic] < len(records), f"nothing would show that the copy of {topic} was dropped"
        if "-hopping-count-" in topic:  # It is kept in memory.
            lacking[topic] = len(records)
    return lacking


def go_on(app, sample, source, env=None):
    """Returns the worker, and how many changelog records it replayed."""
    app.produce("clicks", LATE_CLICKS)
    produce(app, sample.unsent)
    worker = app.start(env=env)
    assert_same_results(app, sample.timeline, **sample.results)
    restores = first_restores(worker)
    assert {restore.source for restore in restores} == {source}
    assert_no_copy_was_dropped(worker)
    return worker, sum(restore.replayed for restore in restores)


def test_from_local_state(app, sample, files):
    shutil.copytree(files / "state", app.folder / "a")
    # Only the global table's local copy has these rows now.
    products = app.topic("products")
    cut = [TopicPartition(products, *end) for end in sample.offsets["local"][products].items()]
    app.wait_for("the cut", lambda: succeed(app.kafka.admin.delete_records(cut)))
    tail = tails(app, sample.offsets["local"]).total()
    _, replayed = go_on(app, sample, "local")
    assert replayed == tail


def test_from_snapshots(app, sample, files, tmp_path):
    with ObjectStore(tmp_path / "minio") as store:
        samples.load_snapshots(files, store)
        app.define(sample.topology, sessionTimeout="30s", snapshots=store.spec(samples.PREFIX))
        tail = tails(app, sample.offsets["snapshot"]).total()
        worker, replayed = go_on(app, sample, "snapshot", store.env)
        assert replayed == tail
        requests = json.loads(worker.get("/v1/snapshots")[1])["requests"]
        assert [(each["name"], each["keep"], each["done"]) for each in requests] == [(samples.REQUEST, True, True)]


def test_from_changelogs(app, sample):
    assert all(waiting_records(app, topic) for topic in app.repartition_topics())
    go_on(app, sample, "changelog")


def test_from_the_control_topic_once_the_broker_has_forgotten_the_offsets(app, sample):
    app.wait_for("the group to go", lambda: succeed(app.kafka.admin.delete_consumer_groups([app.id])))
    assert not app.committed("orders")
    go_on(app, sample, "changelog")
