"""Sleeping, waking, draining and standbys on real pods. `make bench B=autoscale` follows a changing load."""

import json

import pytest

from tests.e2e.apps import (
    counter,
    create_topics,
    events,
    fences,
    live_input,
    restore_sources,
    stream_app,
    wait_for_counts,
)
from tests.e2e.operator_pods import metrics, wait_for_leader
from tests.harness.kafka import final_table
from tests.harness.paths import BUILD

SLEEPY = {"minReplicas": 0, "maxReplicas": 2, "sleepAfter": "3s"}


def wait_until_asleep(cluster, name):
    status = cluster.wait_for_reason(name, "Asleep")
    assert not cluster.pods(name)
    return status


def test_an_app_sleeps_behind_transaction_markers_and_wakes_with_its_state(cluster, pod_store):
    create_topics(cluster, "nap")
    producer = cluster.kafka.producer({"transactional.id": "nap-feeder"})
    producer.init_transactions()

    def send(*keys):
        producer.begin_transaction()
        cluster.kafka.produce("nap-in", [(key, {"n": 1}) for key in keys], producer)
        producer.commit_transaction()

    send("a", "b", "c", "d")
    snapshots = cluster.snapshot_settings(pod_store) | {"interval": "1d"}
    cluster.apply(counter(cluster, "nap", autoscaling=SLEEPY, snapshots=snapshots))
    asleep = wait_until_asleep(cluster, "nap")
    assert final_table(cluster.kafka.read("nap-out")) == dict.fromkeys("abcd", 1)

    cluster.kubectl("delete", "pod", wait_for_leader(cluster))
    leader = wait_for_leader(cluster)
    cluster.wait_for("nap", "the broker's answer", lambda: metrics(cluster, leader)["reconciles_total"] >= 2)
    assert cluster.status("nap") == asleep, "a new leader lets it sleep"

    cluster.apply(counter(cluster, "nap", autoscaling=SLEEPY | {"sleepAfter": "1h"}, snapshots=snapshots))
    wait_until_asleep(cluster, "nap")
    send("a", "b", "c", "d")
    wait_for_counts(cluster, "nap", dict.fromkeys("abcd", 2))
    cluster.wait_for_reason("nap", "Running")
    assert restore_sources(cluster, "nap") == {"snapshot"}
    assert "nap-in" in events(cluster, "nap")["Normal", "Woke"]


def test_partitions_that_were_never_committed_follow_start_from_and_an_own_image_sleeps_too(cluster):
    create_topics(cluster, "late")
    cluster.kafka.produce("late-in", [(key, {"n": 1}) for key in "abcd"])
    late = counter(cluster, "late", autoscaling=SLEEPY)
    late["spec"]["topology"][0]["stream"]["startFrom"] = "latest"
    cluster.apply(late)

    for topic in ("lines", "word-counts"):
        cluster.kafka.create_topic(topic, 2)
    cluster.kafka.produce("lines", [(None, b"to be")])
    image = cluster.add_image(BUILD / "bin/word-count")
    cluster.apply(stream_app("words", image=image, kafka=late["spec"]["kafka"], autoscaling=SLEEPY))

    for name in ("late", "words"):
        wait_until_asleep(cluster, name)
    cluster.kafka.produce("late-in", [("a", {"n": 1})])
    cluster.kafka.produce("lines", [(None, b"not to be")])
    wait_for_counts(cluster, "late", {"a": 1})
    with cluster.kafka.reader("word-counts") as reader:
        counts = {"to": 2, "be": 2, "not": 1}
        reader.until(str(counts), lambda records: {r.key: int.from_bytes(r.raw_value) for r in records} == counts)


def test_standbys_follow_the_recovery_target_and_the_scale_subresource_drains(cluster):
    def apply(target, **spec):
        settings = {"recoveryTarget": target, "standby": {"maxReplicas": 1}, "sessionTimeout": "10s"}
        cluster.apply(counter(cluster, "spare", replicas=2, **settings | spec))

    def wait_for_standbys(count):
        def probe():
            status = cluster.status("spare")
            return "scaling" in status and status.get("tasks", {}).get("standby") == count and status["scaling"]

        return cluster.wait_for("spare", f"{count} standbys", probe)["standbys"]

    create_topics(cluster, "spare")
    apply("1h")
    with live_input(cluster, "spare") as catch_up:
        catch_up()
        assert "is met without a standby" in wait_for_standbys(0)["message"]
        apply("10s")  # Noticing a loss takes all of that, which leaves no time to restore.
        assert wait_for_standbys(2)["targetMet"]
        apply("1h")
        assert wait_for_standbys(0)["targetMet"]
        apply("5s")
        cluster.wait_for("spare", "a warning", lambda: ("Warning", "RecoveryTargetMissed") in events(cluster, "spare"))
        assert "sessionTimeout" in cluster.status("spare")["scaling"]["standbys"]["message"]

        # As an HPA or KEDA does it.
        patch = json.dumps({"spec": {"replicas": 1}})
        cluster.kubectl("patch", "streamapp", "spare", "--subresource=scale", "--type=merge", "--patch", patch)
        assert cluster.wait_for_reason("spare", "Running")["replicas"] == 1
    assert {("Normal", "StandbysAdded"), ("Normal", "StandbysRemoved"), ("Normal", "Draining")} <= set(
        events(cluster, "spare")
    )
    assert fences(cluster, "spare") == 0


@pytest.mark.soak
def test_a_new_topic_that_matches_its_pattern_wakes_an_app(cluster):
    create_topics(cluster, "wide")
    cluster.kafka.produce("wide-in", [("a", {"n": 1})])
    wide = counter(cluster, "wide", autoscaling=SLEEPY)
    wide["spec"]["topology"][0]["stream"] = {"topicPattern": "wide-in.*"}
    cluster.apply(wide)
    wait_until_asleep(cluster, "wide")

    cluster.kafka.create_topic("wide-in-2", 3)
    cluster.kafka.produce("wide-in-2", [(key, {"n": 1}) for key in "ab"])
    wait_for_counts(cluster, "wide", {"a": 2, "b": 1})
    assert "a new topic that matches /wide-in.*/" in events(cluster, "wide")["Normal", "Woke"]
    assert "wide-in-2" in wait_until_asleep(cluster, "wide")["scaling"]["asleep"]["offsets"]
