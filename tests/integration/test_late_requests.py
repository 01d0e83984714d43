"""A request that its client has sent again is delivered after all, in the middle of the next transaction (KIP-890)."""

from itertools import product

import pytest

from tests.chaos.host import Client, Host
from tests.harness import wire
from tests.harness.request_proxy import of_a_task
from tests.harness.wire import Api
from tests.integration.one_by_one import OneByOne

GUARANTEES = ["exactlyOnce", "atLeastOnce"]
QUICK = [
    (Client.SECOND_PROTOCOL, "exactlyOnce"),
    (Client.FIRST_PROTOCOL, "atLeastOnce"),
    (Client.LIBRDKAFKA, "exactlyOnce"),
]
CASES = [pytest.param(*case, marks=() if case in QUICK else pytest.mark.soak) for case in product(Client, GUARANTEES)]
ON_FIRST_PROTOCOL = [Client.FIRST_PROTOCOL, pytest.param(Client.LIBRDKAFKA, marks=pytest.mark.soak)]
WITHOUT_CURE = {"FAULT_SKIP_NEW_EPOCH": "1"}


def lingering(app):
    """Settings under which librdkafka sends a commit's offsets before its records."""
    return {"kafka": {"bootstrapServers": app.bootstrap, "config": {"linger.ms": "1000"}}}


def hold(flow, host, api):
    """Returns the request, once the client's second attempt has committed its transaction."""
    host.start()
    flow.commit()
    trap = host.network.hold(api, of_a_task)
    flow.commit()
    assert trap.disarm(), "no request was held"
    if api is Api.END_TXN:
        assert wire.speaks_second_protocol(trap.exchange.request) == (host.client is Client.SECOND_PROTOCOL)
    return trap.exchange


def assert_rejoined_if_needed(host):
    """Under the second protocol, the broker refuses a late request by its epoch."""
    assert ("RequestUnanswered" in host.worker.log()) == (host.client is not Client.SECOND_PROTOCOL)


def kill_and_start(host):
    host.worker.kill()
    host.clear_trap()
    host.start()


def end_txn_after_records(flow, host, step, topic):
    """It would commit the records in `topic` without their offsets."""
    late = hold(flow, host, Api.END_TXN)
    flow.commit()  # A worker that rejoins may first commit no record, which must not spring the trap.

    def written():
        return len(flow.app.kafka.read(topic, committed=False))

    before = written()
    flow.spring(host, "hang", step)
    flow.app.wait_for("the next transaction's records", lambda: written() > before)
    assert late.deliver()


def end_txn_after_offsets(flow, host):
    """It would commit the offsets without their records."""
    late = hold(flow, host, Api.END_TXN)
    delivery = host.network.on_answer(Api.TXN_OFFSET_COMMIT, lambda _: late.deliver(), of_a_task)
    flow.commit()
    assert delivery.disarm()


def offsets_after_newer_ones(flow, host):
    """They would take the place of the next transaction's, which shows only when another owner starts from them."""
    late = hold(flow, host, Api.TXN_OFFSET_COMMIT)
    flow.spring(host, "hang", "offsets_sent")
    assert late.deliver()
    commit = host.network.on_answer(Api.END_TXN, lambda _: host.worker.kill(), of_a_task)
    host.clear_trap()
    flow.app.wait_for("the commit", lambda: commit.sprung)


@pytest.mark.parametrize(("client", "guarantee"), CASES)
def test_a_late_end_txn_commits_no_records_without_their_offsets(app, client, guarantee):
    flow = OneByOne(app, guarantee)
    with Host(app, "a", env={}, client=client) as host:
        if guarantee == "exactlyOnce":
            end_txn_after_records(flow, host, "flushed", app.topic("copies"))
        else:
            end_txn_after_records(flow, host, "changelogs_written", flow.changelog)
        assert_rejoined_if_needed(host)
        kill_and_start(host)
        flow.assert_exact()


@pytest.mark.parametrize(("client", "guarantee"), CASES)
def test_a_late_end_txn_commits_no_offsets_without_their_records(app, client, guarantee):
    flow = OneByOne(app, guarantee, **lingering(app))
    with Host(app, "a", env={}, client=client) as host:
        end_txn_after_offsets(flow, host)
        flow.assert_exact()
        assert_rejoined_if_needed(host)


@pytest.mark.parametrize(("client", "guarantee"), CASES)
def test_late_offsets_do_not_replace_newer_ones(app, client, guarantee):
    flow = OneByOne(app, guarantee, stateful=guarantee == "atLeastOnce")
    with Host(app, "a", env={}, client=client) as host:
        offsets_after_newer_ones(flow, host)
        assert_rejoined_if_needed(host)
        host.start()
        flow.assert_exact()


@pytest.mark.parametrize(("client", "guarantee"), CASES)
def test_a_late_produce_is_not_written_again(app, client, guarantee):
    flow = OneByOne(app, guarantee)
    with Host(app, "a", env={}, client=client) as host:
        late = hold(flow, host, Api.PRODUCE)
        flow.spring(host, "hang", "offsets_sent")
        assert late.deliver()
        host.clear_trap()
        flow.assert_exact()
        assert late.deliver()  # Between transactions, it would open one that nobody ends.
        flow.assert_exact()


@pytest.mark.parametrize("client", ON_FIRST_PROTOCOL)
def test_without_a_new_epoch_a_late_end_txn_repeats_a_record(app, client):
    flow = OneByOne(app)
    with Host(app, "a", env=WITHOUT_CURE, client=client) as host:
        end_txn_after_records(flow, host, "flushed", app.topic("copies"))
        kill_and_start(host)
        flow.commit()
        assert flow.copies() == [0, 1, 2, 3, 3, 4]


def test_without_a_new_epoch_a_late_end_txn_loses_a_record(app):
    flow = OneByOne(app, stateful=False, **lingering(app))
    with Host(app, "a", env=WITHOUT_CURE, client=Client.LIBRDKAFKA) as host:
        end_txn_after_offsets(flow, host)
        flow.commit()
        assert flow.copies() == [0, 1, 3]


@pytest.mark.parametrize("client", ON_FIRST_PROTOCOL)
def test_without_a_new_epoch_late_offsets_repeat_a_record(app, client):
    flow = OneByOne(app, stateful=False)
    with Host(app, "a", env=WITHOUT_CURE, client=client) as host:
        offsets_after_newer_ones(flow, host)
        host.start()
        flow.commit()
        assert flow.copies() == [0, 1, 2, 2, 3]
