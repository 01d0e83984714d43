"""Follows docs/undo-a-deploy.md on real pods and under load, with a pod killed at each stage."""

import json
import subprocess
from contextlib import ExitStack
from string import Template

import pytest
import yaml

from tests.e2e.apps import ask_worker, events, stream_app
from tests.e2e.cluster import run
from tests.harness.feeder import Feeder
from tests.harness.kafka import final_table
from tests.harness.paths import BUILD, ROOT
from tests.integration import shops
from tests.manual.pages import blocks

APP, CLONE, SAVEPOINT = "orders", "trial", "before-v2"
PAGE = [each for each in blocks(ROOT / "docs/undo-a-deploy.md") if "## Outside Kubernetes" not in each.before]
TAKE, DELETE = (block.text for block in PAGE if block.language == "sh")
REPROCESS, CLONE_FROM = (
    {field: value for field, value in yaml.safe_load(block.text)["spec"].items() if field != "snapshots"}
    for block in PAGE
    if block.language == "yaml"
)
CUT_STAGES = "its tasks run", "its tasks are held", "uploading"
LOAD_STAGES = "downloading", "replacing", "writing the changelogs: 0"


def wait_until_logged(cluster, pod, words):
    command = ["kubectl", "--namespace", cluster.namespace, "logs", "--follow", pod["metadata"]["name"]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=cluster.env) as logs:
        found = any(words in line for line in logs.stdout)
        logs.kill()
    assert found, f"{pod['metadata']['name']} never logged {words}"


def kill_at_each_stage_of_the_job(cluster, app, store):
    """Applies the app. The object store stands still except on the way to a stage, so that no pod finishes early."""
    name = app["metadata"]["name"]
    killed = set()

    def running():
        pods = cluster.get("pods", "--selector", f"millrace.dev/app={name},millrace.dev/role=job")["items"]
        new = [pod for pod in pods if pod["metadata"]["uid"] not in killed and pod["status"]["phase"] == "Running"]
        return new[0] if new else None

    def message():
        return cluster.status(name).get("Ready", {}).get("message", "")

    with ExitStack() as paused:
        paused.enter_context(store.paused())
        was_running = bool(cluster.pods(name))
        cluster.apply(app)
        if was_running:
            checking = cluster.wait_for(name, "the pod that checks the savepoint", running)
            assert "--check" in checking["spec"]["containers"][0]["args"] and "checking savepoint" in message()
            killed.add(checking["metadata"]["uid"])
            cluster.kill(checking)
        for stage in LOAD_STAGES:
            pod = cluster.wait_for(name, "the Job's pod", running)
            killed.add(pod["metadata"]["uid"])
            if stage == LOAD_STAGES[0]:
                cluster.wait_for(name, "its progress to show", lambda: "reading the savepoint" in message())
            paused.close()
            wait_until_logged(cluster, pod, stage)
            paused.enter_context(store.paused())
            cluster.kill(pod)
            # Kubernetes would wait ever longer before the next pod.
            cluster.kubectl("delete", "job", pod["metadata"]["ownerReferences"][0]["name"])


@pytest.mark.soak
def test_a_bad_deploy_is_undone_and_a_clone_runs_beside_the_mended_app(cluster, tenant, pod_store):
    shop = tenant("savepoints")
    kafka, settings = cluster.kafka, shop.snapshot_settings(pod_store)
    env = cluster.env | {"PATH": f"{BUILD}/bin:{cluster.env['PATH']}"}
    kafka.create_topic("saved-sales", shops.PARTITIONS)
    for name in (APP, CLONE):
        for output in shops.OUTPUTS:
            kafka.create_topic(f"saved-{name}-{output}", shops.PARTITIONS)

    def manifest(name, amount="value.n", **spec):
        topics = {output: f"saved-{name}-{output}" for output in shops.OUTPUTS} | {"sales": "saved-sales"}
        flows = yaml.safe_load(Template(shops.TOPOLOGY.replace("AMOUNT", amount)).substitute(topics))
        common = {"kafka": {"bootstrapServers": kafka.bootstrap}, "snapshots": settings, "sessionTimeout": "3s"}
        return stream_app(name, topology=flows, **common | spec)

    def type_in(command):
        return run("sh", "-c", f"{command.strip()} --namespace {shop.namespace}", stdin="", env=env)

    def phase(name):
        return shop.get("streamsnapshot", name).get("status", {}).get("phase")

    def digests(name):
        return final_table(kafka.read(f"saved-{name}-digests"))

    shop.apply(manifest(APP, replicas=2))
    shop.wait_for_reason(APP, "Running")
    with Feeder(kafka, "saved-sales", shops.sale, 30, batch_seconds=0.1, most_at_once=50) as feeder:
        assert f"savepoint {SAVEPOINT} is kept" in type_in(TAKE)
        for number, stage in enumerate(CUT_STAGES):
            name, pod = f"cut-{number}", shop.pods(APP)[f"{APP}-{number % 2}"]
            head = {"apiVersion": "millrace.dev/v1alpha1", "kind": "StreamSnapshot", "metadata": {"name": name}}
            shop.apply(head | {"spec": {"appName": APP, "consistent": True}})
            asked = shop.wait_for(APP, "its name", lambda name=name: shop.get("streamsnapshot", name).get("status"))
            wait_until_logged(shop, pod, f"savepoint {asked['request']}: {stage}")
            shop.kill(pod)
            shop.wait_for(APP, f"{name} to be completed", lambda name=name: phase(name) == "Completed")
            shop.wait_for_reason(APP, "Running")

        shop.apply(manifest(APP, "2 * value.n", replicas=2))
        shop.wait_for_reason(APP, "Running")
        shop.wait_for(APP, "wrong results", lambda: is_wrong(digests(APP), feeder.count + 100))

        # Neither the mended version nor a clone runs without its savepoint, and another namespace has none.
        shop.apply(manifest(APP, replicas=2, reprocess={"id": "typo", "fromSnapshot": "before-v3"}))
        shop.wait_for_reason(APP, "SavepointUnusable")
        assert len(shop.pods(APP)) == 2
        other = tenant("elsewhere")
        other.apply(manifest(CLONE, **CLONE_FROM))
        other.wait_for_reason(CLONE, "SavepointUnusable")
        assert not other.get("pods")["items"]
        other.kubectl("delete", "streamapp", CLONE)

        for name, spec in (APP, REPROCESS | {"replicas": 2}), (CLONE, {"cloneFrom": {"snapshot": "cut-1"}}):
            kill_at_each_stage_of_the_job(shop, manifest(name, **spec), pod_store)
            shop.wait_for_reason(name, "Running")
    assert SAVEPOINT in events(shop, APP)["Normal", "Reset"] and ("Normal", "Cloned") in events(shop, CLONE)

    # A clone writes only the rows that change, so every one is changed once more.
    kafka.produce("saved-sales", map(shops.sale, range(feeder.count, feeder.count + 100)))
    expected = shops.expected_tables(feeder.count + 100)

    def tables(name):
        return {output: final_table(kafka.read(f"saved-{name}-{output}")) for output in shops.TABLES}

    def windows(name):
        page = ask_worker(shop, f"{name}-0", "/v1/stores/windows/range?limit=1000")
        assert not page.get("next")
        return {(row["key"], row["window"]["start"], row["window"]["end"]): row["value"] for row in page["rows"]}

    for name in (APP, CLONE):
        # Each has every sale since the savepoint to catch up with, the clone on one worker.
        shop.wait_for(name, "exact tables", lambda name=name: tables(name).items() <= expected.items(), timeout=400)
        shop.wait_for(name, "exact windows", lambda name=name: windows(name) == expected["windows"])

    def stored(name):
        return [key for key in pod_store.objects(f"{shop.namespace}/") if f"/streamsnapshot.{name}." in key]

    assert phase(SAVEPOINT) == "Completed" and stored(SAVEPOINT)
    type_in(DELETE)
    shop.wait_for(APP, "the savepoint's files to go", lambda: not stored(SAVEPOINT))
    shop.kubectl(
        "patch", "streamapp", APP, "--type=merge", "--patch", json.dumps({"spec": {"deletionPolicy": "Delete"}})
    )
    shop.wait_for(APP, "the finalizer", lambda: shop.get("streamapp", APP)["metadata"].get("finalizers"))
    shop.kubectl("delete", "streamapp", APP)
    assert phase("cut-0") == "Completed" and stored("cut-0")


def is_wrong(digests, most):
    """Whether any shop has a digest that it never should have, within that many sales."""
    right, latest = set(), {}
    for row in map(shops.sale, range(most)):
        seen, digest = latest.get(row.value["shop"], (0, 0))
        latest[row.value["shop"]] = seen + 1, (digest * 31 + row.value["n"]) % 1_000_003
        right.add(latest[row.value["shop"]])
    return any(tuple(each) not in right for each in digests.values())
