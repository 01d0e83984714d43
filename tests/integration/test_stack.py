"""tools/stack and the harness, on which every other verdict rests."""

import io
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness.kafka import Kafka
from tests.harness.paths import TOOLS
from tests.harness.stack import Broker, ObjectStore
from tests.harness.worker import free_port


def test_a_port_that_is_not_bound_yet_is_not_given_again():
    # Among so many ports picked at random, two would be the same 39 times in 40.
    with ThreadPoolExecutor(4) as pool:
        ports = list(pool.map(lambda _: free_port(), range(400)))

    assert len(set(ports)) == len(ports)


@pytest.mark.soak
def test_offsets_are_found_though_the_leader_changes_just_after_it_was_looked_up(tmp_path, monkeypatch):
    with Broker(tmp_path, count=3) as cluster:
        kafka, other = Kafka(cluster.bootstrap), Kafka(cluster.bootstrap)
        other.create_topic_on("moving", [1, 2])
        cluster.reassign("moving", [2, 1])

        def look_up_and_move(topic):
            monkeypatch.undo()
            partitions = kafka.partitions(topic)
            other.elect_preferred_leader(topic)
            other.produce(topic, [("key", 1)])
            return partitions

        monkeypatch.setattr(kafka, "partitions", look_up_and_move)
        assert kafka.end_offsets("moving") == {0: 1}


def test_readers_see_only_committed_records(kafka, unique_name):
    topic = kafka.create_topic(unique_name, 2)
    producer = kafka.producer({"transactional.id": unique_name})
    producer.init_transactions()
    for value, end in [("kept", producer.commit_transaction), ("aborted", producer.abort_transaction)]:
        producer.begin_transaction()
        kafka.produce(topic, [("key", value, 1000)], producer)
        end()

    assert [(record.key, record.value, record.timestamp) for record in kafka.read(topic)] == [("key", "kept", 1000)]
    assert [record.value for record in kafka.read(topic, committed=False)] == ["kept", "aborted"]


def test_three_brokers_keep_records_through_the_loss_of_one(tmp_path):
    with Broker(tmp_path, count=3, settings={"message.max.bytes": 54321}) as brokers:
        kafka = Kafka(brokers.bootstrap)
        topic = kafka.create_topic("numbers", 3)
        config = kafka.topic_config(topic)
        assert (config["min.insync.replicas"], config["max.message.bytes"]) == ("2", "54321")
        kafka.produce(topic, [(str(n), n) for n in range(50)])
        brokers.stop(2)
        kafka.produce(topic, [(str(n), n) for n in range(50, 100)])
        brokers.start(2)
        assert sorted(record.value for record in kafka.read(topic)) == list(range(100))


def test_the_object_store_keeps_objects_through_a_kill(tmp_path):
    with ObjectStore(tmp_path) as store:
        store.client.put_object(store.bucket, "app/file", io.BytesIO(b"abc"), 3)
        store.kill()
        store.start()
        assert store.objects("app/") == {"app/file": 3}


def test_a_folder_of_other_files_is_never_taken_for_state(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for verb in ("up", "down"):
        result = subprocess.run([TOOLS / "stack", "kafka", verb, "--dir", tmp_path], capture_output=True, text=True)
        assert result.returncode == 1 and "name an empty folder" in result.stderr
    assert (tmp_path / "notes.txt").read_text() == "mine"
