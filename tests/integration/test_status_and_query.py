"""`millrace status` and `query` on real workers, and what `reset` asks of someone at a terminal."""

import json
import os
import random
import re
import socket
import subprocess

from tests.harness.kafka import Row
from tests.harness.paths import MILLRACE
from tests.harness.process import Process
from tests.harness.terminal import run_typing
from tests.harness.tollgate import Tollgate
from tests.harness.wait import DEADLINE_SECONDS

COUNT = "[{name: counts, stream: {topic: $events}, steps: [{count: {store: counts}}]}]"
STORES = """
- {name: latest, table: {topic: $facts, store: latest}}
- {name: minutes, stream: {topic: $events}, steps: [{window: {tumbling: 1m, grace: 1h}}, {count: {store: minutes}}]}
"""
BY_CITY = """
- name: visits
  stream: {topic: $events}
  steps:
  - selectKey: value.city
  - repartition: {partitions: 1}
  - window: {tumbling: 1m, grace: 0s}
  - count: {store: minutes}
"""
MINUTES = """
- name: visits
  stream: {topic: $events}
  steps: [{window: {tumbling: 1m, grace: 0s}}, {count: {store: minutes}}]
"""
NOON = 1_740_830_400_000  # 2025-03-01T12:00:00Z
TOKEN = {"MILLRACE_TOKEN": "the-token"}


def ask(command, worker, *arguments, env=None):
    line = [MILLRACE, command, "--worker", f"127.0.0.1:{worker.port}", *arguments]
    return subprocess.run(line, capture_output=True, text=True, env=os.environ | (env or {}), timeout=DEADLINE_SECONDS)


def status(worker, env=None):
    """Empty while the worker does not answer."""
    return json.loads(ask("status", worker, "-o", "json", env=env).stdout or "{}")


def watch(app, worker, env):
    command = [MILLRACE, "status", "--worker", f"127.0.0.1:{worker.port}", "--watch"]
    app.other_processes.append(Process(command, app.folder / "watch.log", env))
    return app.other_processes[-1]


def test_status_shows_the_whole_app_through_any_worker(app):
    app.define(COUNT, standby={"minReplicas": 1}, sessionTimeout="1m")
    a, b = app.start("a", env=TOKEN), app.start("b", env=TOKEN)
    watching = watch(app, a, TOKEN)
    app.wait_for("the missing topic to show", lambda: "a: TopicMissing" in watching.log())
    app.create_topics(2, "events")
    app.produce("events", [(f"k{n}", 1) for n in range(20)])
    app.wait_until_consumed("events")

    def settled():
        found = status(b, TOKEN)
        copies = [copy for task in found.get("tasks", []) for copy in (task.get("owner", {}), *task["standbys"])]
        shared = {task.get("owner", {}).get("worker") for task in found.get("tasks", [])} == {"a", "b"}
        return shared and [(copy["state"], copy.get("lag")) for copy in copies] == [("running", 0)] * 4 and found

    found = app.wait_for("a task and a standby on each worker", settled)
    assert (found["applicationId"], found["lag"]) == (app.id, 0)
    assert [(w["name"], w["endpoint"]) for w in found["workers"]] == [(w.name, f"127.0.0.1:{w.port}") for w in (a, b)]
    assert sum(worker["leader"] for worker in found["workers"]) == 1
    for task in found["tasks"]:
        owner, standby = task["owner"]["worker"], task["standbys"][0]["worker"]
        assert owner != standby
        assert re.search(rf"{task['id']} +{owner} +running +0 +{standby} \(lag 0\)", ask("status", a, env=TOKEN).stdout)

    for env, words in [({}, "set MILLRACE_TOKEN"), ({"MILLRACE_TOKEN": "mistyped"}, "MILLRACE_TOKEN is wrong")]:
        for arguments in (["status", a, "--watch"], ["query", a, "counts"]):
            refused = ask(*arguments, env=env)
            assert refused.returncode == 1 and words in refused.stderr and "mistyped" not in refused.stderr

    b.kill()
    app.wait_for("the loss to show", lambda: re.search(r"Lag: +unknown\n\n.*\n.*\nb +unreachable", watching.log()))
    assert "b: Unreachable" in ask("status", a, env=TOKEN).stdout
    a.kill()
    app.wait_for("the watch to say so", lambda: watching.log().endswith("its --listen address\n"))
    assert watching.running


def test_status_draws_the_download_of_a_snapshot(app, object_store):
    app.create_topics(1, "events")
    numbers = random.Random(1)
    app.produce("events", [(numbers.randbytes(50).hex(), 1) for _ in range(5000)])
    with Tollgate(object_store.endpoint) as tollgate:
        app.define(COUNT, snapshots=object_store.spec("apps") | {"endpoint": tollgate.endpoint})
        worker = app.start(env=object_store.env)
        app.wait_until_consumed("events")
        subprocess.run([MILLRACE, "snapshot", "take", "--worker", f"127.0.0.1:{worker.port}"], check=True)
        assert worker.stop() == 0
        worker.wipe_disk()

        tollgate.bytes_per_second = 30_000
        worker = app.start(env=object_store.env)
        bar = r"counts_0 +a +owner +\[#+\.+\] +\d+%  downloading a snapshot: 0\.\d of 0\.\d MiB"
        app.wait_for("a bar that is partly full", lambda: re.search(bar, ask("status", worker).stdout))
        tollgate.bytes_per_second = None
        app.wait_until_running(worker)
    assert "RESTORING" not in ask("status", worker).stdout
    assert status(worker)["tasks"][0]["owner"]["restoredFrom"] == "snapshot"


def test_query_reads_keys_ranges_and_windows(app):
    app.create_topics(2, "facts", "events")
    app.define(STORES)
    odd = ["", "..", "a/b c&d=%2F+?#", "-x", "[[11]]", "{}", "status", "żółw\n"]
    plain = [f"k{n:04}" for n in range(2500)]
    huge = b'{"n":123456789012345678901234567890,"x":1.10}'
    app.produce("facts", [*((key, {"of": key}) for key in odd + plain), ("huge", huge)])
    app.produce("events", [Row(key, 1, NOON + minute * 60_000) for minute in (0, 1, 1, 2) for key in "ab"])
    a, b = app.start("a"), app.start("b")
    app.wait_until_running(a, b)

    def rows(*arguments):
        done = ask("query", a, *arguments)
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    def keys(*arguments):
        return [row["key"] for row in rows("latest", *arguments)]

    def windows(*arguments):
        return [(row["key"], (row["window"]["start"] - NOON) // 60_000, row["value"]) for row in rows(*arguments)]

    app.wait_for("every fact", lambda: ask("query", a, "latest").stdout.count("\n") == len(odd + plain) + 1)
    assert keys() == sorted([*odd, *plain, "huge"])
    assert keys("--from-key", "k0500", "--to-key", "k1700") == plain[500:1701]
    assert keys("--from-key", "k", "--limit", "1001") == plain[:1001]
    for key in odd:
        assert [row["value"] for row in rows("latest", "--", key)] == [{"of": key}]
        assert keys("--from-key", key, "--to-key", key) == [key]
    for arguments in (["huge"], ["--from-key=huge", "--limit=1"]):
        assert huge.decode() in ask("query", b, "latest", *arguments).stdout

    app.wait_for("every event", lambda: sum(count for _, _, count in windows("minutes")) == 8)
    assert windows("minutes", "b") == [("b", 0, 1), ("b", 1, 2), ("b", 2, 1)]
    second_minute = ["--from", "2025-03-01T13:01:00+01:00", "--to", str(NOON + 60_000)]
    assert windows("minutes", *second_minute, "--stale") == [("a", 1, 2), ("b", 1, 2)]

    for arguments, words in [
        (["latest", "nobody"], "no such key"),
        (["lastest"], 'did you mean "latest"? The stores are: latest, minutes'),
        (["latest", "--from", "0"], "has no windows"),
        (["latest", "k" * 9000], "too long"),
    ]:
        refused = ask("query", a, *arguments)
        assert (refused.returncode, refused.stdout) == (1, "") and words in refused.stderr, refused.stderr


def test_an_address_that_is_no_workers_is_named(object_store):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address, code, words in [
            ("8080", 2, "write host:port"),
            (f"127.0.0.1:{closed.getsockname()[1]}", 1, "does not answer"),
            (object_store.endpoint, 1, "is not a Millrace worker"),
        ]:
            for command in (["status"], ["query", "counts"], ["snapshot", "take"]):
                done = subprocess.run([MILLRACE, *command, "--worker", address], capture_output=True, text=True)
                assert done.returncode == code and words in done.stderr, done.stderr


def test_on_a_terminal_state_is_deleted_only_for_the_apps_id(app):
    app.create_topics(1, "events")
    app.define(COUNT)
    app.produce("events", [("a", 1)])
    worker = app.start()
    app.wait_until_consumed("events")
    assert worker.stop() == 0

    for command in ("reset", "cleanup"):
        refused = run_typing("y", [MILLRACE, command, app.manifest, "--wait", "1m"])
        assert refused.returncode == 1 and f"Type {app.id} to go on" in refused.stderr
    assert app.committed("events") == {0: 1}
    assert run_typing(app.id, [MILLRACE, "reset", app.manifest, "--wait", "1m"]).returncode == 0
    assert app.committed("events") == {0: 0}
    assert "deleted group" in run_typing("no", [MILLRACE, "cleanup", app.manifest, "--yes"]).stdout


def test_late_and_null_key_drops_show_in_the_log_the_status_and_the_metrics(app):
    app.create_topics(2, "events")
    app.define(MINUTES)
    late, on_time = Row("k", 1, NOON, 1), Row("k", 1, NOON + 600_000, 1)
    app.produce("events", [on_time, late, late, Row(None, 1, NOON, 0), Row(None, 1, NOON + 600_000, 1)])
    worker = app.start()

    dropped = [
        {"flow": "visits", "step": "count", "reason": "late", "records": 2},
        {"flow": "visits", "step": "count", "reason": "null_key", "records": 2},
    ]
    app.wait_for("the drops", lambda: status(worker).get("dropped") == dropped)
    assert re.search(
        r"^2 +late +visits +count\n2 +null_key +visits +count$", ask("status", worker).stdout, re.MULTILINE
    )
    assert worker.tasks()["visits_0"]["dropped"] == [dropped[1] | {"records": 1}]
    for reason in ("late", "null_key"):
        assert worker.metric("millrace_dropped_records_total", flow="visits", step="count", reason=reason) == 2

    (first_late,) = [line for line in worker.log().splitlines() if "is late" in line]
    assert f"topic {app.topic('events')}, partition 1, offset 1" in first_late
    assert "10m behind" in first_late and "grace" in first_late
    assert re.search(rf"topic {app.topic('events')}, partition 0, offset 0: .* null key", worker.log())


def test_a_watermark_shows_with_the_task_that_holds_it_back(app):
    app.create_topics(3, "events")
    app.define(BY_CITY, sessionTimeout="5m")
    workers = app.start_in_turn(app.start)
    app.wait_for("two tasks each", lambda: all(len(worker.tasks()) == 2 for worker in workers))

    def visit(partition, time):
        app.produce("events", [Row("k", {"city": f"city-{n}"}, time, partition) for n in range(20)])

    def readers():
        return {name: task["watermark"] for name, task in a.tasks().items() if "watermark" in task}

    def upstream_of(worker):
        return [name for name in worker.tasks() if re.fullmatch(r"visits_\d", name)]

    # Whichever has the one task that reads the repartition topic has one upstream task too.
    a, b = sorted(workers, key=lambda worker: len(upstream_of(worker)))
    (fast,), slow = upstream_of(a), min(upstream_of(b))
    (reader,), behind = a.tasks().keys() - {fast}, int(slow[-1])
    for partition in range(3):
        visit(partition, NOON)
    app.wait_until_drained("events")

    b.pause()
    visit(behind, NOON + 60_000)
    visit(int(fast[-1]), NOON + 3_600_000)
    app.wait_for(
        "records to wait", lambda: readers()[reader].get("heldBy") == slow and readers()[reader]["waitingRecords"]
    )
    # With records to read, it may yet send another at noon, unless noon was already known to be complete.
    time = readers()[reader]["timeMs"]
    shown = {NOON - 1: "11:59:59.999", NOON: "12:00:00"}[time]
    assert re.search(rf"^{reader} +2025-03-01T{shown}Z +{slow} +[1-9]\d*$", ask("status", a).stdout, re.MULTILINE)
    assert a.metric("millrace_task_watermark_timestamp_seconds", task=reader) == time / 1000
    assert 0 < a.metric("millrace_task_waiting_records", task=reader) <= 20
    assert re.search(
        rf'^millrace_task_watermark_held_by_partition{{.*upstream="visits".*}} {behind}$',
        a.get("/metrics")[1],
        re.MULTILINE,
    )

    b.resume()
    app.wait_for(
        "the watermark to move on", lambda: readers()[reader] == {"timeMs": NOON + 3_600_000, "waitingRecords": 0}
    )
    assert "dropped" not in status(a)
