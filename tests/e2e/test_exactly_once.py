"""An app's results are exact although a pod is killed, the app is scaled and the operator restarts as input flows."""

import contextlib
import gzip
import itertools
import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import yaml

from tests.e2e import orders
from tests.e2e.cluster import OPERATOR
from tests.e2e.operator_pods import wait_for_leader
from tests.harness.kafka import Row, final_table
from tests.harness.paths import SHARED, shared
from tests.harness.results import write_results
from tests.harness.wait import wait_for


@dataclass
class Workload:
    manifest: dict
    topic: str
    rows: list
    expected: dict  # The final table of each output topic.
    tables: dict = field(default_factory=dict)  # Rows that are there before the app starts, by topic.


def flights():
    folder = shared("flights")
    rows, expected = {}, {}
    with gzip.open(folder / "input.jsonl.gz") as lines:
        for record in map(json.loads, lines):
            rows.setdefault(record["topic"], []).append(Row(record["key"], record["value"], record["timestamp"]))
    for record in map(json.loads, (folder / "final.jsonl").read_text().splitlines()):
        window = record.get("window")
        key = (record["key"], window["start"], window["end"]) if window else record["key"]
        expected.setdefault(record["topic"], {})[key] = record["value"]
    return Workload(yaml.safe_load((folder / "app.yaml").read_text()), "flights", rows.pop("flights"), expected, rows)


def generated_orders():
    chance = random.Random(1)
    rows = [orders.order(chance, number, 1_700_000_000_000 + 100 * number) for number in range(25_000)]
    return Workload(orders.manifest(), orders.INPUT, rows, {orders.OUTPUT: orders.revenue(rows)})


class Feed:
    """Hands out the rows a share at a time."""

    def __init__(self, kafka, group, workload):
        self.kafka, self.group, self.topic, self.rows = kafka, group, workload.topic, list(workload.rows)
        self.share = len(self.rows) // 3 + 1

    def committed(self):
        return sum(self.kafka.committed(self.group, self.topic).values())

    def send(self, rows):
        """Rows that are sent at once reach their partitions in any order, so they span less than the app's grace."""
        for batch in itertools.batched(rows, 40):
            self.kafka.produce(self.topic, batch)

    @contextlib.contextmanager
    def flowing(self):
        """A third of the rows is sent, from before the block starts until after it ends."""
        rows, self.rows = self.rows[: self.share], self.rows[self.share :]
        ended = False

        def trickle():
            while not ended:
                count = max(1, len(rows) // 100)  # Ever fewer, so that they last however long the block takes.
                self.send(rows[:count])
                del rows[:count]
                time.sleep(0.1)
            self.send(rows)

        sent = sum(self.kafka.end_offsets(self.topic).values())
        with ThreadPoolExecutor(1) as thread:
            sending = thread.submit(trickle)
            try:
                wait_for("the app to take new input", lambda: self.committed() > sent + self.share // 10)
                yield
            finally:
                ended = True
            sending.result()


def test_results_are_exact_through_a_kill_a_scale_out_and_an_operator_restart(cluster):
    has_flights = (SHARED / "flights").exists() or os.environ.get("CI") == "true"
    workload = flights() if has_flights else generated_orders()
    kafka, name = cluster.kafka, workload.manifest["metadata"]["name"]
    for topic in (workload.topic, *workload.tables, *workload.expected):
        kafka.create_topic(topic, 4)
    for topic, rows in workload.tables.items():
        kafka.produce(topic, rows)
    workload.manifest["spec"] |= {"kafka": {"bootstrapServers": kafka.bootstrap}, "replicas": 2}
    cluster.apply(workload.manifest)
    feed = Feed(kafka, cluster.wait_for_reason(name, "Running")["applicationId"], workload)

    def uids():
        return {pod["metadata"]["uid"] for pod in cluster.pods(name).values()}

    with feed.flowing():
        first = uids()
        cluster.kill(cluster.pods(name)[f"{name}-0"])
        wait_for("a new pod", lambda: len(uids() - first) == 1)
        cluster.wait_for_reason(name, "Running")
    with feed.flowing():
        second = uids()
        cluster.kubectl("scale", "streamapp", name, "--replicas=3")
        assert cluster.wait_for_reason(name, "Running")["readyReplicas"] == 3
    with feed.flowing():
        third = uids()
        cluster.kubectl("delete", "pods", "--selector", OPERATOR)
        wait_for_leader(cluster)

    def tables():
        return {topic: final_table(kafka.read(topic)) for topic in workload.expected}

    wait_for("all input to be committed", lambda: feed.committed() == len(workload.rows))
    with contextlib.suppress(AssertionError):  # Wrong rows are counted below.
        wait_for("the expected results", lambda: tables() == workload.expected)
    # Sums that end too high may have passed through the right values, so look again once nothing is left to process.
    wait_for("no lag", lambda: cluster.status(name).get("lag") == 0, explain=lambda: cluster.describe(name))
    actual = tables()
    wrong = [
        (topic, key, actual[topic].get(key), expected.get(key))
        for topic, expected in workload.expected.items()
        for key in expected.keys() | actual[topic].keys()
        if actual[topic].get(key) != expected.get(key)
    ]
    rows = sum(map(len, actual.values()))
    write_results("e2e", {f"{name}_rows": rows, f"{name}_wrong_rows": len(wrong), "pods_killed": len(first - second)})
    assert not wrong, f"{len(wrong)} wrong rows, such as {wrong[:3]}"
    assert second < third == uids(), "neither scaling nor the operator's restart replaces a pod"
