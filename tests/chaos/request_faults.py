"""Faults of single requests: late, repeated, overtaken, unanswered or altered."""

import time
from contextlib import suppress
from functools import partial

from tests.chaos.host import Client, Host
from tests.chaos.strike import TRAP_PATIENCE_SECONDS, Faults, Strike, Target, springs, within
from tests.harness import wire
from tests.harness.request_proxy import Exchange, Trap, anything, of_a_task, reset
from tests.harness.wire import Api, Marker

OF_A_COMMIT = Api.PRODUCE, Api.ADD_PARTITIONS_TO_TXN, Api.ADD_OFFSETS_TO_TXN, Api.TXN_OFFSET_COMMIT, Api.END_TXN
ONLY_IN_FIRST_PROTOCOL = Api.ADD_PARTITIONS_TO_TXN, Api.ADD_OFFSETS_TO_TXN
READ_ONLY = Api.FETCH, Api.LIST_OFFSETS, Api.OFFSET_FETCH
LONGER_THAN_LINGER_SECONDS = 0.2


def _of_a_commit(host: Host) -> list[Api]:
    left_out = ONLY_IN_FIRST_PROTOCOL if host.client is Client.SECOND_PROTOCOL else ()
    return [api for api in OF_A_COMMIT if api not in left_out]


def _arrives(exchange: Exchange) -> bool:
    """Not if its broker is away."""
    with suppress(OSError):
        return bool(exchange.deliver())
    return False


def _catch(strike: Strike, api: Api, *, retried: bool = True) -> Exchange | None:
    """Holds a request back. With `retried`, returns once the client has its answer to another attempt."""
    network = strike.host.network
    # Reports and plans are written with Produce too.
    held = network.hold(api, anything if api is Api.PRODUCE else of_a_task)
    if not springs(held):
        return None
    if retried:
        springs(network.on_answer(api, anything))
    return held.exchange


def deliver_late(strike: Strike, api: Api) -> bool:
    """At any point of a later transaction."""
    late = _catch(strike, api)
    if late is None:
        return False
    arrived: list[bool] = []
    point = strike.random.choice(_of_a_commit(strike.host))
    trap = strike.host.network.on_answer(point, lambda _: arrived.append(_arrives(late)), of_a_task)
    return arrived[0] if springs(trap, 1) else _arrives(late)


def deliver_at_step(strike: Strike, api: Api, step: str, *, kill_when: str | None) -> bool:
    """While the next commit waits at `step`. A kill, there or later, makes another owner start from what is left."""
    host = strike.host
    late = _catch(strike, api, retried=False)
    if late is None:
        return False
    if api is Api.TXN_OFFSET_COMMIT:  # Its own commit has yet to pass that step.
        springs(host.network.on_request(Api.END_TXN, anything, of_a_task))
    host.set_trap("hang", step)
    within(TRAP_PATIENCE_SECONDS, lambda: host.trap_sprung)
    time.sleep(LONGER_THAN_LINGER_SECONDS)
    arrived = _arrives(late)
    if kill_when not in (None, step):
        commit = host.network.on_answer(Api.END_TXN, lambda _: host.worker.kill(), of_a_task)
        host.clear_trap()
        springs(commit, 1)
    if kill_when:
        host.worker.kill()
    host.clear_trap()
    if kill_when:
        host.start()
    return arrived


def deliver_after_death(strike: Strike) -> bool:
    """The request's only copy arrives before or after its worker is fenced."""
    host = strike.host
    held = host.network.hold(strike.random.choice(_of_a_commit(host)), of_a_task, then=host.worker.kill)
    if not springs(held):
        return False
    host.start()
    strike.linger()
    return _arrives(held.exchange)


def repeat_produce(strike: Strike) -> bool:
    """No other request that changes anything can come again once its client has had the answer."""
    answered = strike.host.network.on_answer(Api.PRODUCE, anything, of_a_task)
    if not springs(answered):
        return False
    time.sleep(strike.random.uniform(0, 0.5))
    return _arrives(answered.exchange)


def delay_request(strike: Strike) -> bool:
    """The worker's other connections overtake it."""
    seconds = strike.random.uniform(0.2, 1.5)
    api = strike.random.choice([*_of_a_commit(strike.host), *READ_ONLY, Api.HEARTBEAT])
    return springs(strike.host.network.on_request(api, lambda _: time.sleep(seconds)))


def lose_answer(strike: Strike) -> bool:
    """The broker has acted, and the client asks again."""
    return springs(strike.host.network.on_answer(strike.random.choice([*_of_a_commit(strike.host), *READ_ONLY]), reset))


def flip_fetched_bit(strike: Strike) -> bool:
    return springs(strike.host.network.flip_bit(strike.random))


def lose_offsets_marker(strike: Strike) -> bool:
    """The worker is killed in its next transaction, whose abort also discards the offsets that had no marker."""
    host, proxy = strike.host, strike.scene.internal_proxy
    assert proxy is not None
    lost: list[Marker] = []
    drops: list[Trap] = []

    def note(marker: Marker) -> None:
        lost.append(marker)
        host.set_trap("kill", "offsets_sent")

    def aim(end_txn: Exchange) -> None:
        drops.append(proxy.drop_marker("__consumer_offsets", note, wire.producer_id(end_txn.request)))

    if not springs(host.network.on_request(Api.END_TXN, aim, of_a_task)) or not springs(drops[0]):
        return False
    within(TRAP_PATIENCE_SECONDS, lambda: host.trap_sprung)
    host.worker.kill()
    host.clear_trap()
    # If that producer began no other transaction, the offsets stay pending for ever. An operator would abort them so.
    abort = Exchange(drops[0].exchange.port, lost[0].aborting().request())
    assert within(60, lambda: _arrives(abort))
    if strike.random.random() < 0.5:
        host.disk.wipe()
    host.start()
    return True


REQUEST_FAULTS: Faults = {
    **{f"late_{api.name.lower()}": (Target.OWNER, partial(deliver_late, api=api)) for api in OF_A_COMMIT},
    "late_end_txn_after_results": (
        Target.OWNER,
        partial(deliver_at_step, api=Api.END_TXN, step="flushed", kill_when="flushed"),
    ),
    "late_end_txn_after_offsets": (
        Target.OWNER,
        partial(deliver_at_step, api=Api.END_TXN, step="offsets_sent", kill_when=None),
    ),
    "late_offsets_after_newer_ones": (
        Target.OWNER,
        partial(deliver_at_step, api=Api.TXN_OFFSET_COMMIT, step="offsets_sent", kill_when="committed"),
    ),
    "late_request_of_the_dead": (Target.OWNER, deliver_after_death),
    "produce_repeated": (Target.OWNER, repeat_produce),
    "request_overtaken": (Target.OWNER, delay_request),
    "answer_lost": (Target.OWNER, lose_answer),
    "fetched_bit_flipped": (Target.HOST, flip_fetched_bit),
    "offsets_marker_lost": (Target.OWNER, lose_offsets_marker),
}
