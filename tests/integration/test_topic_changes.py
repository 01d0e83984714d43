"""What a change to a topic costs a running worker."""

from tests.harness.kafka import final_table

COUNTS = """
- {name: rates, globalTable: {topic: $rates}}
- name: counts
  stream: {topic: $events}
  steps: [{join: {with: rates, type: left, value: left}}, {count: {store: counts}}, {to: {topic: $counts}}]
"""
KEYS = [f"key-{number}" for number in range(30)]


def count_keys(app):
    app.produce("events", [(key, 0) for key in KEYS])
    app.wait_until_consumed("events")
    return app.read("counts")


def open_stores(worker):
    """RocksDB begins a new manifest each time that it opens a folder."""
    manifests = {path.parent: path.read_text() for path in worker.state_dir.rglob("CURRENT")}
    assert len(manifests) == 3
    return manifests


def start(app):
    app.create_topics(2, "events")
    app.create_topics(1, "rates", "counts")
    app.produce("rates", [("any", 1)])
    app.define(COUNTS)
    worker = app.start()
    count_keys(app)
    assert worker.stop() == 0  # A new task has no database until it first spills, as it does now.
    app.wait_until_running(worker := app.start())
    return worker, open_stores(worker)


def test_a_wider_output_and_its_new_limit_are_taken_up_by_running_tasks(app):
    worker, stores = start(app)
    app.kafka.add_partitions(app.topic("counts"), 3)
    app.kafka.set_topic_config(app.topic("counts"), {"max.message.bytes": "2000000"})
    for words in ("now has 3 partitions", "have changed"):
        line = f"topic {app.topic('counts')} {words}; going on"
        app.wait_for(line, lambda line=line: line in worker.log())

    second = [record for record in count_keys(app) if record.value == 2]
    assert sorted(record.key for record in second) == sorted(KEYS)
    assert {record.partition for record in second} == {0, 1, 2}
    assert worker.metric("millrace_rejoins_total") == 0
    assert open_stores(worker) == stores


def test_stores_stay_open_through_the_rejoin_for_a_recreated_output(app):
    worker, stores = start(app)
    app.kafka.delete_topic(app.topic("counts"))
    app.wait_for("the worker to miss the topic", lambda: worker.problem().startswith("TopicMissing"))
    app.create_topics(1, "counts")

    assert final_table(count_keys(app)) == dict.fromkeys(KEYS, 2)
    assert worker.metric("millrace_rejoins_total") >= 1
    assert open_stores(worker) == stores
