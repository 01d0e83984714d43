"""Choosing the data client, and what its fetches do on real brokers."""

import subprocess
from collections import Counter

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType

from tests.harness import wire
from tests.harness.app import App
from tests.harness.kafka import Kafka, Row, final_table
from tests.harness.paths import MILLRACE
from tests.harness.request_proxy import Exchange, RequestProxy, ports_of
from tests.harness.stack import Broker
from tests.harness.wire import Api

COPY = "[{name: copy, stream: {topic: $events}, steps: [{to: {topic: $out}}]}]"
COUNT = "[{name: counts, stream: {topic: $events}, steps: [{count: {store: n}}, {to: {topic: $out}}]}]"
MIB = 1 << 20
on_both_clients = pytest.mark.parametrize("client", ["builtIn", "librdkafka"])


class FetchWatcher(RequestProxy):
    """Keeps the answered fetches."""

    def __init__(self, bootstrap: str) -> None:
        self.fetches: list[Exchange] = []
        super().__init__(bootstrap)

    def _passing(self, exchange: Exchange) -> None:
        if exchange.answer and wire.api_of(exchange.request) == Api.FETCH:
            self.fetches.append(exchange)

    def carrying(self, text: bytes) -> list[Exchange]:
        return [fetch for fetch in self.fetches if text in fetch.answer]


class OldBroker(RequestProxy):
    """Offers one kind of request only up to that version."""

    def __init__(self, bootstrap: str, api: Api, newest: int) -> None:
        self._limit = api, newest
        super().__init__(bootstrap)

    def _passing(self, exchange: Exchange) -> None:
        if exchange.answer and wire.api_of(exchange.request) == Api.API_VERSIONS:
            exchange.answer = wire.with_newest_version(exchange.answer, *self._limit)


def wait_ms(fetch):
    """Of a Fetch in version 12, whose header ends with the client's id and no tags."""
    at = 10 + int.from_bytes(fetch.request[8:10]) + 1 + 4
    return int.from_bytes(fetch.request[at : at + 4])


def define(app, topology, client, config=None):
    app.define(topology, kafka={"bootstrapServers": app.bootstrap, "dataClient": client, "config": config or {}})


@pytest.mark.parametrize(
    ("field", "variable", "name", "reason"),
    [
        ("auto", "", "builtIn", "it is the default"),
        ("auto", "librdkafka", "librdkafka", "MILLRACE_DATA_CLIENT asks for it"),
        ("librdkafka", "builtIn", "librdkafka", "spec.kafka.dataClient asks for it"),
    ],
)
def test_the_log_and_the_status_say_which_client_is_in_use(app, field, variable, name, reason):
    app.create_topics(1, "events", "out")
    define(app, COPY, field)
    app.produce("events", [("k", 1)])
    worker = app.start(env={"MILLRACE_DATA_CLIENT": variable})
    app.wait_until_consumed("events")
    assert worker.status()["dataClient"] == {"name": name, "reason": reason}
    assert f"the data client is {name}, since {reason}" in worker.log()
    status = subprocess.run(
        [MILLRACE, "status", "--worker", f"127.0.0.1:{worker.port}"], capture_output=True, text=True
    )
    assert f"Data client:  {name}, since {reason}" in status.stdout


@pytest.mark.parametrize(("api", "newest"), [(Api.FETCH, 8), (Api.PRODUCE, 6)], ids=["fetch", "produce"])
def test_a_broker_that_is_too_old_gets_librdkafka_unless_the_manifest_insists(app, api, newest):
    """The versions are those of Kafka 2.0."""
    app.create_topics(1, "events", "out")
    app.produce("events", [("k", 1), ("k", 2)])
    by_manifest = {"MILLRACE_DATA_CLIENT": ""}
    with OldBroker(app.bootstrap, api, newest) as proxy:
        app.bootstrap = proxy.bootstrap
        define(app, COUNT, "auto")
        worker = app.start(env=by_manifest)
        app.wait_until_consumed("events")
        client = worker.status()["dataClient"]
        assert client["name"] == "librdkafka" and "too old" in client["reason"] and api.name.title() in client["reason"]
        assert worker.stop() == 0

        app.produce("events", [("k", 3)])
        define(app, COUNT, "builtIn")
        worker = app.start(env=by_manifest)
        app.wait_for("the refusal", lambda: worker.problem().startswith("BrokerRefused"))
        assert worker.status()["dataClient"]["name"] == "builtIn"
        worker.kill()
    assert final_table(app.read("out")) == {"k": 2}


def test_a_backlog_in_one_partition_takes_few_round_trips_and_waits_for_no_idle_one(app):
    """What a far broker costs is round trips, and they can be counted on a near one."""
    app.create_topics(16, "events", "out")
    app.produce("events", [Row("k", b'"%s"' % (b"backlog " * 125), partition=3)] * 24_000)
    with FetchWatcher(app.bootstrap) as proxy:
        app.bootstrap = proxy.bootstrap
        define(app, COUNT, "builtIn")
        worker = app.start("a", "--memory-limit", "512Mi")
        app.wait_until_consumed("events")
        backlog = proxy.carrying(b"backlog backlog")
        assert len(backlog) <= 12 and {wait_ms(fetch) for fetch in backlog} == {0}
        assert sum(len(fetch.answer) for fetch in backlog) < 30 * MIB

        def in_a_session():
            polls = (fetch for fetch in proxy.fetches if fetch.request[2:4] == b"\0\x0c" and wait_ms(fetch) > 0)
            return any(app.topic("events").encode() not in fetch.request for fetch in polls)

        app.wait_for("a long poll that names no partition", in_a_session)
        proxy.reset_clients()
        app.produce("events", [Row("k", 1, partition=partition) for partition in range(16)])
        app.wait_until_consumed("events")
        worker.kill()
    counts = Counter(record.value for record in app.read("out"))
    assert (counts[24_001], max(counts)) == (1, 24_001) and counts[1] >= 15


@on_both_clients
def test_records_have_the_time_at_which_the_broker_appended_them(app, client):
    app.create_topics(1, "events", config={"message.timestamp.type": "LogAppendTime"})
    app.create_topics(1, "out")
    define(app, COPY, client)
    app.produce("events", [Row("a", 1, 1000), Row("b", 2, 2000, headers={"h": "v"})])
    app.start()
    app.wait_until_consumed("events")
    assert app.read("out") == [
        record._replace(offset=out.offset) for record, out in zip(app.read("events"), app.read("out"), strict=True)
    ]


@pytest.mark.soak
@on_both_clients
def test_a_fetch_quota_slows_a_worker_and_fails_nothing(app, client):
    app.create_topics(4, "events", "out")
    define(app, COUNT, client)
    wire.set_fetch_quota(ports_of(app.bootstrap)[0], f"{app.id}-a", 256 << 10)
    app.produce("events", [(f"k{n % 7}", "x" * 1000) for n in range(6000)])
    worker = app.start(env={"MILLRACE_LOG": "debug"})
    app.wait_until_consumed("events", timeout=180)
    assert final_table(app.read("out")) == Counter(f"k{n % 7}" for n in range(6000))
    assert worker.log().count("joining") == 1
    assert client == "librdkafka" or "holds fetches back" in worker.log()


@pytest.fixture(scope="module", params=["usual", "newest"])
def cluster(request, tmp_path_factory):
    """Only broker 2 is in the zone north."""
    settings = {
        "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
        "log.cleaner.backoff.ms": 200,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.num.partitions": 1,
    }
    folder = tmp_path_factory.mktemp("three-brokers")
    with Broker(folder, count=3, settings=settings, newest=request.param == "newest") as cluster:
        with (cluster.folder / "2/server.properties").open("a") as properties:
            properties.write("broker.rack=north\n")
        cluster.restart(2)
        yield cluster


@pytest.fixture
def on_cluster(cluster, tmp_path, unique_name):
    with App(Kafka(cluster.bootstrap), tmp_path, unique_name) as app:
        yield app


def in_sync(app, topic):
    return set(app.kafka.admin.list_topics(topic, timeout=10).topics[topic].partitions[0].isrs)


@pytest.mark.soak
@on_both_clients
def test_a_compacted_log_with_transactions_reads_as_for_any_consumer(on_cluster, client):
    app = on_cluster
    compacted = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", "segment.ms": "100"}
    app.create_topics(1, "events", config=compacted | {"delete.retention.ms": "0"})
    app.create_topics(1, "out")
    producer = app.kafka.producer({"transactional.id": f"{app.id}.producer", "compression.type": "lz4"})
    producer.init_transactions()
    for turn in range(12):
        producer.begin_transaction()
        rows = [(f"k{n}", turn) for n in range(turn, 60, 1 + turn % 4)]
        app.kafka.produce(app.topic("events"), rows, producer)
        (producer.abort_transaction if turn % 3 == 1 else producer.commit_transaction)()

    def is_compacted():
        app.produce("events", [("roll", 0)])
        keys = Counter(record.key for record in app.read("events") if record.key != "roll")
        return max(keys.values()) == 1

    app.wait_for("the log to be compacted", is_compacted)
    define(app, COPY, client)
    app.start()
    app.wait_until_consumed("events")
    read, copied = ([(r.key, r.value) for r in app.read(topic) if r.key != "roll"] for topic in ("events", "out"))
    assert copied == read and not any(turn % 3 == 1 for _, turn in copied)


@pytest.mark.soak
@on_both_clients
def test_a_worker_fetches_from_the_follower_in_its_zone(on_cluster, cluster, client):
    app = on_cluster
    app.kafka.create_topic_on(app.topic("events"), [1, 2, 3])
    app.create_topics(1, "out")
    app.wait_for("the replicas", lambda: len(in_sync(app, app.topic("events"))) == 3)
    with FetchWatcher(cluster.bootstrap) as proxy:
        app.bootstrap = proxy.bootstrap
        define(app, COUNT, client)
        worker = app.start("a", "--zone", "north")

        def comes_from_the_follower():
            app.produce("events", [("k", "nearby")])
            app.wait_until_consumed("events")
            return proxy.carrying(b'"nearby"')[-1].port == ports_of(cluster.bootstrap)[1]

        app.wait_for("a record from broker 2", comes_from_the_follower)
        worker.kill()
    assert final_table(app.read("out")) == {"k": len(app.read("events"))}


@pytest.mark.soak
def test_a_new_leader_is_followed_and_one_that_has_lost_records_stops_the_app(cluster, tmp_path, unique_name):
    kafka = Kafka(cluster.bootstrap)
    with App(kafka, tmp_path / "a", f"{unique_name}-a") as one, App(kafka, tmp_path / "b", f"{unique_name}-b") as other:
        apps = {"builtIn": one, "librdkafka": other}
        for client, app in apps.items():
            kafka.create_topic_on(app.topic("events"), [1, 2])
            app.create_topics(1, "out")
            define(app, COUNT, client)
            app.start()
            app.produce("events", [("k", 0)])
            app.wait_until_consumed("events")
            cluster.reassign(app.topic("events"), [2, 1])
            app.wait_for("the new order", lambda app=app: replicas(app) == [2, 1])
            kafka.elect_preferred_leader(app.topic("events"))
            app.produce("events", [("k", 0)])
            app.wait_until_consumed("events")

        # Broker 1 misses records, and copies them too slowly to catch up before it is made the leader.
        rate = ConfigEntry("follower.replication.throttled.rate", "1", incremental_operation=AlterConfigOpType.SET)
        throttled = ConfigResource(ResourceType.BROKER, "1", incremental_configs=[rate])
        kafka.admin.incremental_alter_configs([throttled])[throttled].result()
        unsafe = {"unclean.leader.election.enable": "true", "min.insync.replicas": "1"}
        for app in apps.values():
            kafka.set_topic_config(app.topic("events"), unsafe | {"follower.replication.throttled.replicas": "*"})
        cluster.stop(1)
        for app in apps.values():
            app.produce("events", [("k", "x" * 100_000)] * 200)
            app.wait_until_consumed("events")
        cluster.start(1)
        for app in apps.values():
            internal = f"{app.id}-n-changelog"
            app.wait_for("the other logs", lambda app=app, internal=internal: 1 in in_sync(app, internal))
        cluster.stop(2)
        for app in apps.values():
            assert "log truncation detected" in app.workers[0].failure().splitlines()[-1]
        cluster.start(2)


def replicas(app):
    topic = app.topic("events")
    return app.kafka.admin.list_topics(topic, timeout=10).topics[topic].partitions[0].replicas
