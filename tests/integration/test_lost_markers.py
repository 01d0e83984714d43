"""A commit's marker misses one topic (KAFKA-20734), so that the abort of the next transaction undoes that part."""

import pytest

from tests.chaos.host import Host
from tests.harness.app import App
from tests.harness.kafka import Kafka
from tests.harness.request_proxy import Exchange, broker_behind_itself
from tests.integration.group_offsets import set_offset
from tests.integration.one_by_one import OneByOne

GUARANTEES = ["exactlyOnce", "atLeastOnce"]
OFFSETS = "__consumer_offsets"
WITHOUT_CURE = {"FAULT_SKIP_COMMIT_CHECK": "1"}


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    with broker_behind_itself(tmp_path_factory.mktemp("kafka")) as (broker, proxy):
        yield Kafka(broker.bootstrap), proxy


@pytest.fixture
def proxy(proxied):
    return proxied[1]


@pytest.fixture
def app(proxied, tmp_path, unique_name):
    with App(proxied[0], tmp_path, unique_name) as app:
        yield app


def lose_marker_and_die(flow, host, proxy, topic):
    """Record 0 commits, record 1 commits but for `topic`, and the worker is killed in the transaction of record 2."""
    app = flow.app
    flow.commit()
    app.read("counts"), app.kafka.read(flow.changelog)  # Waits for that commit's markers.
    trap = proxy.drop_marker(topic, then=lambda _: None)
    flow.send()
    app.wait_for("a marker to be lost", lambda: trap.sprung)
    flow.spring(host, "hang", "offsets_sent")
    app.wait_for("its changelog record", lambda: len(app.kafka.read(flow.changelog, committed=False)) >= 3)
    assert app.committed("events") == {0: 1 if topic == OFFSETS else 2}
    host.worker.kill()
    host.clear_trap()


@pytest.mark.parametrize("guarantee", GUARANTEES)
@pytest.mark.parametrize("disk", ["empty", "same"])
def test_state_that_is_ahead_of_the_offsets_goes_on_from_its_own(app, proxy, guarantee, disk):
    flow = OneByOne(app, guarantee)
    with Host(app, "a", env={}) as host:
        host.start()
        lose_marker_and_die(flow, host, proxy, OFFSETS)
        if disk == "empty":
            host.disk.wipe()
        host.start()
        flow.assert_exact()


def test_a_standby_that_is_ahead_of_the_offsets_goes_on_from_its_own(app, proxy):
    flow = OneByOne(app, standby={"minReplicas": 1})
    with Host(app, "a", env={}) as host:
        app.wait_until_running(host.start())
        standby = app.start("b")
        app.wait_for("the standby", lambda: standby.tasks("standby"))
        lose_marker_and_die(flow, host, proxy, OFFSETS)
        flow.assert_exact()
        assert standby.tasks()


@pytest.mark.parametrize("guarantee", GUARANTEES)
def test_state_that_is_behind_the_offsets_stops_the_app_until_they_are_set(app, proxy, guarantee):
    flow = OneByOne(app, guarantee)
    with Host(app, "a", env={}) as host:
        host.start()
        lose_marker_and_die(flow, host, proxy, flow.changelog)
        host.disk.wipe()
        assert "StateBehindOffsets" in host.start().failure()
        assert app.committed("events") == {0: 2}

        set_offset(app, 1)
        host.start()
        flow.commit()
        assert flow.counts()[-1] == flow.sent


def test_a_disk_that_holds_what_the_changelog_lost_does_not_hide_it(app, proxy):
    flow = OneByOne(app)
    with Host(app, "a", env={}) as host:
        worker = host.start()
        flow.commit()
        app.kafka.read(flow.changelog)  # Waits for that commit's marker.
        markers = []
        trap = proxy.drop_marker(flow.changelog, then=markers.append)
        flow.commit()
        app.wait_for("a marker to be lost", lambda: trap.sprung)
        assert worker.stop() == 0
        Exchange(trap.exchange.port, markers[0].aborting().request()).deliver()
        assert "StateBehindOffsets" in host.start().failure()


@pytest.mark.parametrize(("lost", "error"), [("offsets", 1), ("changelog", -1)])
def test_without_the_check_a_lost_marker_makes_the_count_wrong(app, proxy, lost, error):
    flow = OneByOne(app)
    with Host(app, "a", env=WITHOUT_CURE) as host:
        host.start()
        lose_marker_and_die(flow, host, proxy, OFFSETS if lost == "offsets" else flow.changelog)
        host.disk.wipe()
        host.start()
        flow.commit()
        assert flow.counts()[-1] == flow.sent + error
