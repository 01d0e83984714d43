"""One of three brokers stops answering and keeps its connections open, as a lost node does."""

import re

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.cimpl import NewTopic

from tests.harness.app import App
from tests.harness.kafka import Kafka, final_table
from tests.harness.stack import Broker
from tests.harness.wait import DEADLINE_SECONDS, wait_for

NODES = {1, 2, 3}
GROUPS, TRANSACTIONS = "__consumer_offsets", "__transaction_state"
SETTINGS = {
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
}
COUNT = "[{name: counts, stream: {topic: $events}, steps: [{count: {store: n}}, {to: {topic: $counts}}]}]"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("three-brokers"), count=3, settings=SETTINGS) as cluster:
        kafka = Kafka(cluster.bootstrap)
        kafka.producer({"transactional.id": "first"}).init_transactions(DEADLINE_SECONDS)
        kafka.committed("first", TRANSACTIONS)
        yield cluster


@pytest.fixture
def app(cluster, tmp_path, unique_name):
    with App(Kafka(cluster.bootstrap), tmp_path, unique_name) as app:
        yield app


def wait_for_metadata(bootstrap, what, holds):
    def ask():
        try:  # On a new client, since an old one may be waiting for the silent broker itself.
            metadata = Kafka(bootstrap).admin.list_topics(timeout=2)
        except KafkaException:
            return None
        return metadata if holds(metadata) else None

    return wait_for(what, ask)


def coordinators(cluster):
    """By internal topic, once every broker is in sync."""

    def in_sync(metadata):
        return all(set(each.isrs) == NODES for topic in metadata.topics.values() for each in topic.partitions.values())

    topics = wait_for_metadata(cluster.bootstrap, "every replica to be in sync", in_sync).topics
    return {name: topics[name].partitions[0].leader for name in (GROUPS, TRANSACTIONS)}


def create_led_by(app, node, topic, config=None):
    replicas = [node, *sorted(NODES - {node})]
    app.kafka.admin.create_topics([NewTopic(topic, 1, replica_assignment=[replicas], config=config or {})])[
        topic
    ].result()
    # A client that asks a broker too early remembers for minutes that there is no such topic.
    for broker in app.kafka.bootstrap.split(","):
        wait_for_metadata(broker, f"{broker} to know {topic}", lambda metadata: topic in metadata.topics)
    wait_for(f"the leader of {topic}", lambda: app.kafka.end_offsets(topic))


def count_across_a_silence(app, cluster, silent, output_leader):
    """The silent broker leads the input, the changelog and the control topic, which is all that workers read."""
    create_led_by(app, silent, app.topic("events"))
    create_led_by(app, silent, f"{app.id}-n-changelog", {"cleanup.policy": "compact"})
    create_led_by(app, silent, f"{app.id}-control", {"cleanup.policy": "compact"})
    create_led_by(app, output_leader, app.topic("counts"))
    app.define(COUNT)
    workers = [app.start(name, "--standbys", "1", env={"MILLRACE_LOG": "debug"}) for name in "ab"]
    app.produce("events", [("k", 1)])
    app.wait_until_consumed("events")

    def standby_has(records):
        tasks = [task for worker in workers for task in worker.tasks("standby").values()]
        return any(task["restoredRecords"] >= records for task in tasks)

    app.wait_for("a standby", lambda: standby_has(1))
    addresses = dict(zip(sorted(NODES), cluster.bootstrap.split(","), strict=True))
    others = ",".join(address for node, address in addresses.items() if node != silent)
    with cluster.paused(silent):
        wait_for_metadata(others, "the broker to be fenced", lambda metadata: silent not in metadata.brokers)
        app.kafka = Kafka(others)
        app.produce("events", [("k", 1)] * 9)
        app.wait_until_consumed("events")
        assert final_table(app.read("counts")) == {"k": 10}

        def has_caught_up(worker):
            status = worker.status()
            return status["state"] == "running" and all(task.get("lag") == 0 for task in status["tasks"])

        app.wait_for("both workers to catch up", lambda: all(has_caught_up(worker) for worker in workers))
        # This needs the administrative client to have found the input's new leader.
        app.wait_for("new measurements", lambda: any(measured_position(worker) == 10 for worker in workers))

    for worker in workers:
        # Left to itself, librdkafka gives a broker up when a fetch has waited for a minute.
        assert "Timed out FetchRequest" not in worker.log()
    closed = re.findall(r"broker (\S+) is silent and has left", "".join(worker.log() for worker in workers))
    assert addresses[silent] in closed


def measured_position(worker):
    return sum(each["position"] for each in worker.status().get("measured", {}).get("inputs", []))


def test_workers_leave_a_silent_leader(app, cluster):
    leaders = coordinators(cluster)
    count_across_a_silence(app, cluster, min(NODES - set(leaders.values())), output_leader=leaders[GROUPS])


@pytest.mark.soak
@pytest.mark.parametrize("topic", [GROUPS, TRANSACTIONS])
def test_workers_leave_a_silent_coordinator(app, cluster, topic):
    silent = coordinators(cluster)[topic]
    count_across_a_silence(app, cluster, silent, output_leader=silent)


def test_an_idle_worker_commits_again_after_its_groups_coordinator_has_left(app, cluster):
    silent = coordinators(cluster)[GROUPS]
    live = min(NODES - {silent})
    # The producer is connected to the next leader of all that it writes. So no connection opens or closes while it
    # waits for the coordinator that it has cached, which would make librdkafka look again by itself.
    for topic in (app.topic("events"), app.topic("counts")):
        create_led_by(app, live, topic)
    for topic in (f"{app.id}-control", f"{app.id}-n-changelog"):
        create_led_by(app, live, topic, {"cleanup.policy": "compact"})
    app.define(COUNT, sessionTimeout="1m")
    worker = app.start(env={"MILLRACE_LOG": "debug"})
    app.produce("events", [("k", 1)])
    app.wait_until_consumed("events")

    with cluster.paused(silent):
        app.wait_for("the worker to leave the broker", lambda: "is silent and has left" in worker.log())
        app.kafka = Kafka(cluster.bootstrap.split(",")[live - 1])
        app.wait_for("a new coordinator", lambda: app.committed("events"))
        app.produce("events", [("k", 1)])
        app.wait_until_consumed("events")
        assert final_table(app.read("counts")) == {"k": 2}
    assert "has not come round" not in worker.log()


@pytest.mark.soak
def test_polling_for_watermarks_survives_a_change_of_coordinator(app, cluster):
    """The old coordinator is still there, and answers that it no longer is one."""
    old = coordinators(cluster)[GROUPS]
    app.create_topics(1, "events")
    app.define("""[{name: minutes, stream: {topic: $events},
                    steps: [{selectKey: value.city}, {window: {tumbling: 1m, grace: 0s}}, {count: {store: n}}]}]""")
    worker = app.start()

    def visit(time):
        app.produce("events", [("k", {"city": "Oslo"}, time)])
        app.wait_for(
            f"the watermark {time}",
            lambda: any(task.get("watermark", {}).get("timeMs") == time for task in worker.tasks().values()),
        )

    visit(1000)
    cluster.restart(old)
    visit(2000)
