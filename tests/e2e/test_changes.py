"""Each kind of change, made while input flows. `live_input` requires exact results at the end."""

import json
import time

import pytest

from tests.e2e.apps import (
    counter,
    counting,
    create_topics,
    events,
    fences,
    live_input,
    pod_history,
    restore_sources,
    serves,
    uids,
    unchecked,
    wait_for_counts,
)
from tests.e2e.cluster import ClusterError
from tests.e2e.operator_pods import wait_for_leader
from tests.harness.kafka import Row, final_table
from tests.harness.paths import MILLRACE
from tests.harness.security import make_key_pair


def wait_until_replaced(cluster, name, old):
    cluster.wait_for(name, "every pod to be replaced", lambda: not old & uids(cluster, name))
    cluster.wait_for_reason(name, "Running")


def roll(cluster, name, change):
    old = uids(cluster, name)
    with pod_history(cluster, name) as history:
        change()
        wait_until_replaced(cluster, name, old)
    staying = [sum("deletionTimestamp" not in pod["metadata"] for pod in pods.values()) for pods in history]
    assert min(staying) >= max(1, len(old) - 1), "one pod goes at a time"


def test_a_new_expression_image_resources_or_secret_takes_one_pod_at_a_time(cluster, pod_store, tmp_path):
    def apply(**changes):
        spec.update(changes)
        cluster.apply(counter(cluster, "roll", **spec))

    new_ca = {"ca.crt": make_key_pair(tmp_path, "ca")[0]}
    create_topics(cluster, "roll")
    spec = {"replicas": 2, "image": cluster.image, "snapshots": cluster.snapshot_settings(pod_store)}
    apply()
    cluster.wait_for_reason("roll", "Running")
    with live_input(cluster, "roll") as catch_up:
        for change in (
            lambda: apply(keep="value.n >= 1"),
            lambda: apply(image=cluster.add_image(MILLRACE)),
            lambda: apply(resources={"limits": {"memory": "300Mi"}}),
            lambda: cluster.kubectl("patch", "secret", "s3", "--patch", json.dumps({"stringData": new_ca})),
        ):
            catch_up()
            roll(cluster, "roll", change)
    assert fences(cluster, "roll") == 0
    assert ("Normal", "ReplacingWorker") in events(cluster, "roll")


def test_a_lone_worker_hands_over_to_a_spare_and_an_eviction_drains(cluster):
    create_topics(cluster, "lone")
    cluster.apply(counter(cluster, "lone"))
    with live_input(cluster, "lone") as catch_up:
        catch_up()
        cluster.wait_for_reason("lone", "Running")
        roll(cluster, "lone", lambda: cluster.apply(counter(cluster, "lone", keep="true")))
        assert list(cluster.pods("lone")) == ["lone-0"]

        cluster.apply(counter(cluster, "lone", keep="true", replicas=2))
        cluster.wait_for_reason("lone", "Running")
        cluster.kubectl("wait", "pdb/lone", "--for=jsonpath={.status.disruptionsAllowed}=1", "--timeout=2m")
        evicted = cluster.pods("lone")["lone-0"]["metadata"]["uid"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "lone-0"}}
        path = f"/api/v1/namespaces/{cluster.namespace}/pods/lone-0/eviction"
        cluster.kubectl("create", "--raw", path, "--filename", "-", stdin=json.dumps(eviction))
        wait_until_replaced(cluster, "lone", {evicted})
    assert fences(cluster, "lone") == 0


def test_a_new_flow_and_a_suspension_keep_the_state_through_snapshots(cluster, pod_store):
    create_topics(cluster, "grow")
    cluster.kafka.create_topic("grow-all", 1)
    spec = {"replicas": 2, "snapshots": cluster.snapshot_settings(pod_store) | {"interval": "1d"}}
    cluster.apply(counter(cluster, "grow", **spec))
    cluster.wait_for_reason("grow", "Running")
    total = [{"groupBy": '"all"'}, {"count": {"store": "total"}}, {"to": {"topic": "grow-all"}}]
    spec["topology"] = [*counting("grow"), {"name": "total", "stream": {"topic": "grow-out"}, "steps": total}]

    with live_input(cluster, "grow") as catch_up:
        catch_up()
        old = uids(cluster, "grow")
        with pod_history(cluster, "grow") as history:
            cluster.apply(counter(cluster, "grow", **spec))
            wait_until_replaced(cluster, "grow", old)
        assert all(set(pods) <= old or not set(pods) & old for pods in history), "old and new tasks never overlap"
        catch_up()
        assert restore_sources(cluster, "grow") == {"snapshot"}

        before = set(pod_store.objects(cluster.namespace))
        cluster.apply(counter(cluster, "grow", **spec, suspend=True))
        assert cluster.wait_for_reason("grow", "Suspended")["replicas"] == 0
        assert set(pod_store.objects(cluster.namespace)) - before
        cluster.apply(counter(cluster, "grow", **spec))
        cluster.wait_for_reason("grow", "Running")
    results = len(cluster.kafka.read("grow-out"))
    with cluster.kafka.reader("grow-all") as reader:
        reader.until(f"{results}", lambda records: final_table(records) == {"all": results})

    cluster.kubectl("delete", "streamapp", "grow", "--cascade=foreground")
    assert pod_store.objects(f"{cluster.namespace}/{cluster.namespace}.grow/"), "snapshots outlast their app"


def test_a_change_that_would_misread_state_or_cannot_start_leaves_the_old_version_running(cluster):
    create_topics(cluster, "back")
    cluster.apply(counter(cluster, "back", replicas=2))
    stable = cluster.wait_for_reason("back", "Running")["version"]
    with live_input(cluster, "back") as catch_up:
        old = uids(cluster, "back")
        windowed = counting("back")
        windowed[0]["steps"][0] = {"window": {"tumbling": "1m", "grace": "0s"}}
        misreading = counter(cluster, "back", replicas=2, topology=windowed)
        with pytest.raises(ClusterError, match="store counts would be misread"):
            cluster.apply(misreading)
        cluster.apply(unchecked(misreading))
        assert "counts" in cluster.wait_for_reason("back", "IncompatibleState")["Ready"]["message"]
        catch_up()
        assert uids(cluster, "back") == old

        refused = {"bootstrapServers": cluster.kafka.bootstrap, "topicConfig": {"compression.type": "zip"}}
        with pod_history(cluster, "back") as history:
            cluster.apply(counter(cluster, "back", replicas=2, kafka=refused))
            status = cluster.wait_for_reason("back", "RolledBack")
            cluster.wait_for("back", "both to serve", lambda: sum(map(serves, cluster.pods("back").values())) == 2)
        assert status["version"] == stable and "compression.type" in status["Ready"]["message"]
        assert all(old & set(pods) for pods in history), "a change stops at the first pod that fails"
        catch_up()


def test_the_workers_of_an_own_image_tell_other_tasks_and_misread_state(cluster):
    def apply(topology):
        cluster.apply(counter(cluster, "own", replicas=2, image=cluster.image, topology=topology))

    create_topics(cluster, "own")
    cluster.kafka.create_topic("own-copy", 1)
    apply(counting("own"))
    cluster.wait_for_reason("own", "Running")
    with live_input(cluster, "own") as catch_up:
        catch_up()
        old = uids(cluster, "own")
        grown = [
            *counting("own"),
            {"name": "copy", "stream": {"topic": "own-out"}, "steps": [{"to": {"topic": "own-copy"}}]},
        ]
        apply(grown)
        wait_until_replaced(cluster, "own", old)
        assert cluster.status("own")["tasks"]["active"] == 4

        grown[0]["steps"][0] = {"window": {"tumbling": "1m", "grace": "0s"}}
        apply(grown)

        def has_rolled_back():
            status = cluster.status("own")
            return status and "last version" in status["Ready"]["message"]

        cluster.wait_for("own", "the rollback", has_rolled_back)
        assert cluster.status("own")["Ready"]["reason"] == "IncompatibleState"
        catch_up()


def test_reprocessing_from_a_time_and_from_the_start(cluster):
    now = int(time.time() * 1000)
    create_topics(cluster, "again")
    cluster.kafka.produce("again-in", [Row(f"k{n}", {"n": 1}, now - 60_000) for n in range(40)])
    cluster.apply(counter(cluster, "again"))
    with live_input(cluster, "again") as catch_up:  # Its counts leave those old records out.
        catch_up()
        since = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now / 1000 - 30))
        cluster.apply(counter(cluster, "again", reprocess={"id": "recent", "from": since}))
        cluster.wait_for(
            "again", "the reset", lambda: "recent" in events(cluster, "again").get(("Normal", "Reset"), "")
        )
        cluster.wait_for_reason("again", "Running")

    # Together with a change that the stored state would not allow.
    create_topics(cluster, "redo")
    windowed = counting("redo")
    windowed[0]["steps"] = [{"window": {"tumbling": "1m", "grace": "0s"}}, {"count": {"store": "counts"}}]
    cluster.apply(counter(cluster, "redo", topology=windowed))
    with live_input(cluster, "redo") as catch_up:
        group = cluster.wait_for_reason("redo", "Running")["applicationId"]
        cluster.wait_for(
            "redo", "some input to be taken", lambda: any(cluster.kafka.committed(group, "redo-in").values())
        )
        cluster.apply(counter(cluster, "redo", reprocess={"id": "unwindowed"}))
        catch_up()


def test_deleting_an_app_removes_its_own_data_and_leaves_its_namesake_whole(cluster, pod_store):
    snapshots = cluster.snapshot_settings(pod_store) | {"interval": "2s"}
    gone, kept = (f"{cluster.namespace}.{name}" for name in ("revenue", "revenue-v2"))
    for name in ("revenue", "revenue-v2"):
        create_topics(cluster, name)
        cluster.apply(counter(cluster, name, snapshots=snapshots, deletionPolicy="Delete"))
    cluster.kafka.produce("revenue-in", [("a", {"n": 1})])
    wait_for_counts(cluster, "revenue", {"a": 1})

    def stored(group):
        return pod_store.objects(f"{cluster.namespace}/{group}/")

    with live_input(cluster, "revenue-v2"):
        cluster.wait_for("revenue", "snapshots", lambda: stored(gone) and stored(kept))
        cluster.kubectl("delete", "streamapp", "revenue", "--timeout=2m")
    topics = cluster.kafka.topics()
    assert {topic for topic in topics if topic.startswith(gone)} == {f"{kept}-control", f"{kept}-counts-changelog"}
    assert {"revenue-in", "revenue-out"} <= topics.keys()
    assert not cluster.kafka.committed(gone, "revenue-in") and not stored(gone) and stored(kept)


def test_a_rollout_outlives_the_operators_leader_and_the_api_server(cluster):
    if not cluster.stack_folder:
        pytest.skip("only the local cluster's API server can be restarted")
    create_topics(cluster, "storm", 3)
    cluster.apply(counter(cluster, "storm", replicas=3))
    cluster.wait_for_reason("storm", "Running")
    with live_input(cluster, "storm") as catch_up:
        old = uids(cluster, "storm")
        leader = cluster.get("pod", wait_for_leader(cluster))
        cluster.apply(counter(cluster, "storm", replicas=3, keep="true"))
        cluster.wait_for("storm", "the first pod to go", lambda: old - uids(cluster, "storm"))
        cluster.kill(leader)
        assert old & uids(cluster, "storm"), "the rollout was over before the leader was killed"
        catch_up()
        cluster.restart_api_server(away_seconds=3)
        catch_up()
        wait_until_replaced(cluster, "storm", old)
    assert fences(cluster, "storm") == 0
