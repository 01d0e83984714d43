"""`sort` and `stateful` on the broker, through a kill that loses the disk."""

import json

START_MS = 1_700_000_040_000
MINUTE = 60_000
KEYS = [f"sensor-{number}" for number in range(8)]


def test_waiting_records_and_timers_survive_a_kill(app):
    app.create_topics(4, "beats", "alerts")
    topology = """
    - name: beats
      stream: {topic: $beats}
      steps:
        - sort: {grace: 1m}
        - selectKey: value.sensor
        - stateful:
            store: heard
            init: "[]"
            update: state + [value.n]
            emit: "[]"
            timeout: {after: 10m, emit: "[state]"}
        - to: {topic: $alerts}
    """
    app.define(topology, sessionTimeout="2s")
    # Each sensor's beats are spread over the partitions, and each pair is written the wrong way round.
    times = [(n ^ 1, START_MS + (n ^ 1) * MINUTE // 2) for n in range(10)]
    app.produce("beats", [(f"{key}/{n}", {"sensor": key, "n": n}, time) for n, time in times for key in KEYS])
    worker = app.start("a")

    def heard(worker, key):
        status, body = worker.get(f"/v1/stores/heard/keys/{key}")
        return json.loads(body)["value"] if status == 200 else status

    app.wait_for("all but the last minute", lambda: all(heard(worker, key) == list(range(8)) for key in KEYS))
    worker.kill()
    worker.wipe_disk()

    # The other partitions get nothing more.
    app.produce("beats", [("last", {"sensor": "last", "n": n}, START_MS + n * MINUTE) for n in (60, 61)])
    worker = app.start("b")
    app.wait_for(
        "the states to be deleted",
        lambda: heard(worker, "last") == [60] and {heard(worker, key) == 404 for key in KEYS} == {True},
    )
    alerts = sorted((record.key, record.value, record.timestamp) for record in app.read("alerts"))
    assert alerts == [(key, list(range(10)), START_MS + 9 * MINUTE // 2 + 10 * MINUTE) for key in KEYS]


def test_a_wall_timeout_behind_a_repartition_fires_while_other_keys_keep_coming(app):
    app.create_topics(2, "beats", "alerts")
    topology = """
    - name: beats
      stream: {topic: $beats}
      steps:
        - selectKey: value.sensor
        - stateful: {update: value, emit: "[]", timeout: {after: 2s, clock: wall, emit: "[state]"}}
        - to: {topic: $alerts}
    """
    app.define(topology)
    # These timestamps are old, so no watermark says that the task has caught up.
    app.produce("beats", [("first", {"sensor": "dead"}, START_MS)])
    app.start()
    with app.reader("alerts") as alerts:

        def has_fired():
            app.produce("beats", [(key, {"sensor": key}, START_MS) for key in KEYS])
            return any(record.key == "dead" for record in alerts.read_to_end())

        app.wait_for("the time-out", has_fired)
