"""A program built on the C++ library runs under the operator."""

from tests.harness.paths import BUILD


def test_a_processor_with_a_timer_runs_on_a_pod(cluster):
    for topic in ("heartbeats", "device-status"):
        cluster.kafka.create_topic(topic, 2)
    spec = {
        "image": cluster.add_image(BUILD / "bin/silence-alert"),
        "kafka": {"bootstrapServers": cluster.kafka.bootstrap},
    }
    cluster.apply(
        {"apiVersion": "millrace.dev/v1alpha1", "kind": "StreamApp", "metadata": {"name": "silence"}, "spec": spec}
    )
    cluster.wait_for_reason("silence", "Running")
    cluster.wait_for("silence", "both tasks", lambda: cluster.status("silence").get("tasks", {}).get("active") == 2)

    cluster.kafka.produce("heartbeats", [("pump", b"beat")])
    with cluster.kafka.reader("device-status") as reader:
        records = reader.until("the timer's alert", lambda records: len(records) >= 2)
    assert [(record.key, record.raw_value) for record in records] == [("pump", b"up"), ("pump", b"silent")]
