"""A worker's zone, and IPv6, on real sockets."""

import json
import socket

import pytest

from tests.harness.app import App
from tests.harness.kafka import Kafka, final_table
from tests.harness.paths import MILLRACE
from tests.harness.process import Process
from tests.harness.prometheus import http_get
from tests.harness.request_proxy import RequestProxy
from tests.harness.scripted_api import running_operator
from tests.harness.stack import Broker
from tests.harness.wait import wait_for
from tests.harness.wire import Api
from tests.harness.worker import free_port

COUNT = "[{name: counts, stream: {topic: $events}, steps: [{count: {store: counts}}, {to: {topic: $counts}}]}]"


def has_ipv6():
    try:
        socket.getaddrinfo("::1", 1, flags=socket.AI_ADDRCONFIG)
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


needs_ipv6 = pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6 address")


@pytest.mark.parametrize("config, rack", [({}, b"zone-north"), ({"client.rack": "rack-seven"}, b"rack-seven")])
def test_fetches_name_the_zone_unless_the_manifest_names_a_rack(app, tmp_path, config, rack):
    app.create_topics(1, "events", "counts")
    (tmp_path / "zone").write_text("zone-north")
    with RequestProxy(app.bootstrap) as proxy:
        app.bootstrap = proxy.bootstrap
        app.define(COUNT, kafka={"bootstrapServers": proxy.bootstrap, "config": config})
        fetch = proxy.on_request(Api.FETCH, lambda _: None, lambda exchange: rack in exchange.request)
        worker = app.start("a", "--zone", "", env={"MILLRACE_ZONE_FILE": str(tmp_path / "zone")})
        app.wait_until_running(worker)
        app.wait_for("a fetch with the rack", lambda: fetch.sprung)
        assert json.loads(worker.get("/v1/app")[1])["workers"][0]["zone"] == "zone-north"
        status = worker.status()
        assert (status["reads"], status["writes"]) == (
            [{"topic": app.topic("events")}],
            [{"topic": app.topic("counts")}],
        )
        worker.kill()


@needs_ipv6
def test_workers_with_the_flags_of_an_ipv6_pod_reach_each_other(app, tmp_path):
    app.create_topics(2, "events", "counts")
    app.define(COUNT)
    ports = [free_port(), free_port()]

    def start(port):
        flags = ["--name", f"w{port}", "--state-dir", tmp_path / str(port)]
        flags += ["--listen", f"0.0.0.0:{port}", "--advertise", f"::1:{port}"]
        return Process([MILLRACE, "worker", app.manifest, *flags], tmp_path / f"{port}.log")

    def states():
        body = http_get(ports[0], "/v1/app")
        workers = json.loads(body).get("workers", []) if body.startswith("{") else []
        return {worker.get("endpoint"): worker["state"] for worker in workers}

    workers = [start(port) for port in ports]
    try:
        wait_for("both", lambda: states() == {f"[::1]:{port}": "running" for port in ports}, explain=states)
    finally:
        for worker in workers:
            worker.kill()


@pytest.mark.soak
@needs_ipv6
def test_both_data_clients_reach_a_broker_that_has_only_an_ipv6_address(tmp_path):
    with Broker(tmp_path / "kafka", host="[::1]") as broker, App(Kafka(broker.bootstrap), tmp_path, "shop") as app:
        app.create_topics(1, "events", "counts")
        for count, client in enumerate(["librdkafka", "builtIn"], 1):
            app.define(COUNT, kafka={"bootstrapServers": app.bootstrap, "dataClient": client})
            app.produce("events", [("k", 1)])
            worker = app.start(client.lower())  # With an empty disk, so the second restores what the first wrote.
            app.wait_until_consumed("events")
            assert worker.stop() == 0
            assert final_table(app.read("counts")) == {"k": count}


@needs_ipv6
def test_the_operator_reaches_an_api_server_at_an_ipv6_address(tmp_path):
    with running_operator(tmp_path, host="::1") as (api, operator):
        wait_for("both apps", lambda: api.reconciled >= {"a", "b"}, explain=operator.log)
