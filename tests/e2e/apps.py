"""A small app for the pod tests, live input for it, and ways to watch it."""

import base64
import json
import re
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tests.e2e.cluster import Cluster, is_check
from tests.harness.feeder import Feeder
from tests.harness.kafka import Row, final_table
from tests.harness.process import Process
from tests.harness.wait import wait_for

Pods = dict[str, Any]  # By uid.


def stream_app(name: str, **spec: Any) -> dict[str, Any]:
    return {"apiVersion": "millrace.dev/v1alpha1", "kind": "StreamApp", "metadata": {"name": name}, "spec": spec}


def unchecked(app: dict[str, Any]) -> dict[str, Any]:
    """The webhook lets it through, as it would any app while the operator is away."""
    return app | {"metadata": app["metadata"] | {"labels": {"millrace.dev/webhook": "skip"}}}


def apply_policy(cluster: Cluster, name: str = "tenants", **spec: Any) -> None:
    """For the namespaces labelled tier=tenant."""
    spec["namespaceSelector"] = {"matchLabels": {"tier": "tenant"}}
    head = {"apiVersion": "millrace.dev/v1alpha1", "kind": "StreamAppPolicy"}
    cluster.apply(head | {"metadata": {"name": name}, "spec": spec})


def counting(topics: str, keep: str = "value.n > 0", store: str = "counts") -> list[Any]:
    """A topology that counts the records of TOPICS-in by key, into TOPICS-out."""
    steps = [{"filter": keep}, {"count": {"store": store}}, {"to": {"topic": f"{topics}-out"}}]
    return [{"name": "counts", "stream": {"topic": f"{topics}-in"}, "steps": steps}]


def counter(cluster: Cluster, name: str, *, keep: str = "value.n > 0", store: str = "counts", **spec: Any) -> Any:
    defaults = {"kafka": {"bootstrapServers": cluster.kafka.bootstrap}, "topology": counting(name, keep, store)}
    return stream_app(name, **defaults | spec)


def create_topics(cluster: Cluster, name: str, partitions: int = 2) -> None:
    for topic in (f"{name}-in", f"{name}-out"):
        cluster.kafka.create_topic(topic, partitions)


def wait_for_counts(cluster: Cluster, name: str, counts: dict[str, int]) -> None:
    with cluster.kafka.reader(f"{name}-out") as reader:
        reader.until(str(counts), lambda records: final_table(records) == counts)


@contextmanager
def live_input(cluster: Cluster, name: str) -> Iterator[Callable[[], None]]:
    """Feeds a `counter` for the length of a `with` block, and then requires exact counts.

    Gives a function that waits until the app has counted all that has been sent so far.
    """

    def key(number: int) -> str:
        return f"k{number % 40}"

    with cluster.kafka.reader(f"{name}-out") as results:

        def catch_up() -> None:
            sent = max(1, feeder.count)
            cluster.wait_for(name, f"{sent} to be counted", lambda: sum(final_table(results.poll()).values()) >= sent)

        with Feeder(cluster.kafka, f"{name}-in", lambda n: Row(key(n), {"n": 1}), 100, batch_seconds=0.2) as feeder:
            yield catch_up
        ends = cluster.kafka.end_offsets(f"{name}-in")
        group = cluster.status(name)["applicationId"]
        cluster.wait_for(name, "all to be committed", lambda: cluster.kafka.committed(group, f"{name}-in") == ends)
        assert final_table(results.read_to_end()) == Counter(map(key, range(feeder.count)))


def uids(cluster: Cluster, name: str) -> set[str]:
    return {pod["metadata"]["uid"] for pod in cluster.pods(name).values()}


@contextmanager
def pod_history(cluster: Cluster, name: str) -> Iterator[list[Pods]]:
    """After the `with` block, the list has every state that the app's pods, but for checks', went through during it."""
    path = f"/api/v1/namespaces/{cluster.namespace}/pods?labelSelector=millrace.dev/app={name}"
    listed = json.loads(cluster.kubectl("get", "--raw", path))
    history: list[Pods] = []
    yield history
    watch = f"{path}&watch=true&timeoutSeconds=1&resourceVersion={listed['metadata']['resourceVersion']}"
    pods = {pod["metadata"]["uid"]: pod for pod in listed["items"]}
    for event in map(json.loads, cluster.kubectl("get", "--raw", watch).splitlines()):
        pods[event["object"]["metadata"]["uid"]] = None if event["type"] == "DELETED" else event["object"]
        history.append({uid: pod for uid, pod in pods.items() if pod and not is_check(pod)})


def serves(pod: Any) -> bool:
    ready = any(each["type"] == "Ready" and each["status"] == "True" for each in pod["status"].get("conditions", []))
    return ready and "deletionTimestamp" not in pod["metadata"]


def events(cluster: Cluster, name: str) -> dict[tuple[str, str], str]:
    """A message of each type and reason."""
    items = cluster.get("events", "--field-selector", f"involvedObject.kind=StreamApp,involvedObject.name={name}")
    return {(event["type"], event["reason"]): event.get("message", "") for event in items["items"]}


def ask_worker(cluster: Cluster, pod: str, path: str, token: str | None = None) -> Any:
    """Through a forwarded port, since the API server's proxy drops the token, which is by default the app's."""
    secret = cluster.get("secret", f"{pod.rpartition('-')[0]}-token")
    headers = {"Authorization": f"Bearer {token or base64.b64decode(secret['data']['token']).decode()}"}
    command = ["kubectl", "--namespace", cluster.namespace, "port-forward", pod, ":8080"]
    forward = Process(command, cluster.folder / "forward.log", cluster.env)
    try:
        address = wait_for("a port", lambda: re.search(r"127\.0\.0\.1:\d+", forward.log()), explain=forward.log)[0]
        request = urllib.request.Request(f"http://{address}{path}", headers=headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
            return json.load(response)
    finally:
        forward.kill()


def restore_sources(cluster: Cluster, name: str) -> set[str]:
    """Where the running tasks had their state from."""
    tasks = [task for pod in cluster.pods(name) for task in ask_worker(cluster, pod, "/v1/status")["tasks"]]
    return {task["restoredFrom"] for task in tasks if task["role"] == "active" and task["id"].startswith("counts_")}


def fences(cluster: Cluster, name: str) -> int:
    """How many workers have lost their tasks without handing them over."""
    records = cluster.kafka.read(f"{cluster.status(name)['applicationId']}-control")
    plan = [record.value for record in records if record.key == "plan"][-1]
    return len(plan["fenced"])
