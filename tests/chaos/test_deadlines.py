"""What workers do by the clock: the watchdog, the release deadline, and the removal of unused state and windows."""

import json
import os
import signal

import pytest

from tests.chaos.host import Host
from tests.chaos.network import Cut
from tests.harness.app import App
from tests.harness.feeder import Feeder
from tests.harness.kafka import Kafka, Row, final_table
from tests.harness.request_proxy import RequestProxy
from tests.harness.stack import Broker
from tests.harness.wire import Api


def define(app):
    app.create_topics(4, "events", "counts")
    app.define("[{name: counts, stream: {topic: $events}, steps: [{count: {}}, {to: {topic: $counts}}]}]")


def feed(app):
    return Feeder(app.kafka, app.topic("events"), lambda number: Row(f"key-{number % 23}", number), per_second=100)


def hang(app, host):
    host.set_trap("hang", "offsets_sent")
    app.wait_for("a stream thread to hang", lambda: host.trap_sprung)


def assert_counted_once(app, total):
    app.wait_until_consumed("events")
    assert sum(final_table(app.read("counts")).values()) == total


def test_a_stuck_stream_thread_takes_its_worker_out_of_the_group_until_it_goes_on(app):
    define(app)
    with Host(app, "a", env={"FAULT_STUCK_TIMEOUT_MS": "4000"}) as host:
        a, b = host.start(), app.start("b")
        with feed(app) as feeder:
            app.wait_until_running(a, b)
            hang(app, host)
            app.wait_for("/healthz to fail", lambda: a.get("/healthz")[0] == 503)
            app.wait_until_running(b)
            assert a.problem().startswith("Stuck: ")
            assert "a stream thread has not come round" in a.log()
            assert (a.status()["state"], a.tasks(), a.get("/readyz")[0]) == ("waiting", {}, 503)

            host.clear_trap()
            app.wait_until_running(a, b)
            assert a.get("/healthz")[0] == 200
        assert_counted_once(app, feeder.count)


@pytest.mark.soak
def test_a_worker_whose_threads_do_not_end_exits_and_its_next_process_carries_on(app):
    define(app)
    with Host(app, "a", env={"FAULT_STUCK_TIMEOUT_MS": "4000"}) as host:
        a = host.start()
        with feed(app) as feeder:
            app.wait_until_running(a)
            hang(app, host)
            assert "Stuck: this worker could not end its threads" in a.failure().splitlines()[-1]

            host.clear_trap()
            app.wait_until_running(host.start())
        assert_counted_once(app, feeder.count)


@pytest.mark.soak
def test_many_tables_whose_broker_is_silent_do_not_make_a_worker_stuck(tmp_path):
    def is_for_a_table(exchange):
        return b".table" in exchange.request

    with (
        Broker(tmp_path / "kafka") as broker,
        RequestProxy(broker.bootstrap) as proxy,
        App(Kafka(broker.bootstrap), tmp_path, "silent") as app,
    ):
        tables = [f"table{number}" for number in range(40)]
        app.create_topics(1, "events", *tables)
        flows = [f"{{name: {table}, globalTable: {{topic: ${table}}}}}" for table in tables]
        joins = [f"{{join: {{with: {table}, type: left, value: left}}}}" for table in tables]
        flows.append(f"{{name: events, stream: {{topic: $events}}, steps: [{', '.join(joins)}, {{count: {{}}}}]}}")
        app.define(f"[{', '.join(flows)}]")
        app.bootstrap = proxy.bootstrap
        worker = app.start()
        app.wait_until_running(worker)
        pid = broker.pid()
        asked = proxy.on_request(Api.LIST_OFFSETS, lambda _: os.kill(pid, signal.SIGSTOP), where=is_for_a_table)
        try:
            app.wait_for("the first table to ask for its end again", lambda: asked.sprung)
            os.kill(worker.pid, signal.SIGTERM)
            worker.wait(240)
        finally:
            os.kill(pid, signal.SIGCONT)
        assert "Stuck" not in worker.log()


def test_an_owner_that_does_not_release_a_task_is_fenced(app):
    define(app)
    with Host(app, "a", env={"FAULT_STUCK_TIMEOUT_MS": "600000"}) as host:
        a = host.start()
        with feed(app) as feeder:
            app.wait_until_running(a)
            hang(app, host)
            b = app.start("b")
            app.wait_until_running(b)
            assert "did not release a task in time" in a.log() + b.log()

            host.clear_trap()
            app.wait_until_running(a, b)
        assert_counted_once(app, feeder.count)


def test_state_that_no_plan_needs_is_removed(app):
    define(app)
    with Host(app, "a", env={"FAULT_UNUSED_STATE_MS": "500"}) as host:
        a = host.start()

        def on_disk():
            return {folder.name for folder in (a.state_dir / app.id / "tasks").iterdir()}

        with feed(app) as feeder:
            app.wait_until_running(a)
            assert len(on_disk()) == 4
            b = app.start("b")
            app.wait_for(
                "a to keep only its own two tasks", lambda: len(a.tasks()) == 2 and on_disk() == set(a.tasks())
            )
            assert b.stop() == 0
            app.wait_until_running(a)
        assert_counted_once(app, feeder.count)


def test_a_standby_that_the_trimming_of_old_windows_overtakes_carries_on(app):
    app.create_topics(1, "events")
    app.define(
        "[{name: hourly, stream: {topic: $events}, steps: [{window: {tumbling: 1h}}, {count: {store: hourly}}]}]",
        standby={"minReplicas": 1},
        sessionTimeout="2m",
    )
    changelog = f"{app.id}-hourly-changelog"

    def count_on(day):
        app.produce("events", [("a", 1, day * 86_400_000)])
        app.wait_until_consumed("events")

    def standby_has(day):
        code, body = b.get("/v1/stores/hourly/keys/a?stale=true")
        return code == 200 and [row["window"]["start"] for row in json.loads(body)["rows"]] == [day * 86_400_000]

    app.wait_until_running(app.start("a"))
    b = app.start("b")
    count_on(1)
    app.wait_for("the standby", lambda: b.tasks("standby") and standby_has(1))
    b.pause()
    for day in (2, 3):  # A fetch that is under way may bring the first.
        count_on(day)
    overtaken = app.kafka.end_offsets(changelog)[0]
    count_on(4)
    count_on(5)
    app.wait_for("the trim", lambda: app.kafka.start_offsets(changelog)[0] >= overtaken)
    b.resume()
    app.wait_for("the standby", lambda: b.tasks("standby") and standby_has(5))
    assert "out of range" not in b.log()
    assert "is refused" not in b.log()


def test_an_owner_that_hears_of_no_plan_stops_answering_queries(app):
    def answer():
        return a.get("/v1/stores/counts/keys/key")[0]

    app.create_topics(4, "events", "counts")
    app.define("[{name: counts, stream: {topic: $events}, steps: [{count: {store: counts}}, {to: {topic: $counts}}]}]")
    app.produce("events", [("key", 1)])
    with Host(app, "a", env={}) as host:
        a = host.start()
        app.wait_for("the count", lambda: answer() == 200)
        with host.network.cut(Cut.PLANS):
            app.start("b")
            app.wait_for("a refusal", lambda: answer() == 503)
            assert a.metric("millrace_rejoins_total") == 0 and len(a.tasks()) == 4
        app.wait_for("the count again", lambda: answer() == 200)
