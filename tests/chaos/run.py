"""One chaos run: rounds of overlapping faults under live input, and then the check against the model."""

import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import batched
from pathlib import Path
from random import Random

from tests.chaos import model
from tests.chaos.faults import FAULTS, Strike, Target
from tests.chaos.host import Host
from tests.chaos.scene import Scene
from tests.harness.app import App
from tests.harness.feeder import Feeder
from tests.harness.kafka import Row
from tests.harness.stack import Broker, ObjectStore

ORDERS_PER_SECOND = 200
ORDERS_WITHIN_GRACE = 200  # Of the flow `sales`.
LIVE_PAYMENT_EVERY = 4  # The other orders are paid after the last fault, which shows what the join has kept.
FEWEST_WORKERS = 2
MOST_FAULTS_AT_ONCE = 6


@dataclass(frozen=True)
class Script:
    """The seed fixes the order, the targets and the lengths of the faults, but not what the processes are doing."""

    seed: int
    faults: Mapping[str, int]  # How many of each kind. Scaling must keep to between 2 and 4 workers, from 3.
    exactly_once: bool = True
    fencing: bool = True
    session_seconds: int = 2


@dataclass
class Outcome:
    verdict: model.Verdict = field(default_factory=model.Verdict)
    faults: Counter[str] = field(default_factory=Counter)
    recovery_seconds: list[float] = field(default_factory=list)  # By round: from mending until all tasks caught up.
    orders: int = 0
    restores_from_snapshot: int = 0
    snapshots_passed_over: int = 0
    fences: int = 0


def _deal(scene: Scene, deck: list[str], random: Random) -> list[tuple[str, Strike]]:
    """Takes the first few faults out of `deck` that can strike together."""
    serving = scene.serving()
    free = random.sample(serving, len(serving))
    spare = [host for host in scene.hosts if not host.in_service]
    owners = [host for host in serving if host.worker.running and host.worker.tasks()]
    taken: set[Target] = set()
    hand: list[tuple[str, Strike]] = []
    size = random.randint(3, MOST_FAULTS_AT_ONCE)
    for kind in list(deck):
        target = FAULTS[kind][0]
        hosts = {
            Target.HOST: free,
            Target.OWNER: [host for host in free if host in owners],
            Target.SPARE_HOST: spare,
            Target.SURPLUS_HOST: free if len(serving) > FEWEST_WORKERS else [],
        }.get(target, random.sample(serving, 1))
        if len(hand) == size or target in taken or not hosts:
            continue
        host = hosts[-1]
        if target not in (Target.HOST, Target.OWNER):
            taken.add(target)
        if target in (Target.HOST, Target.OWNER, Target.SURPLUS_HOST):
            free.remove(host)
        deck.remove(kind)
        hand.append((kind, Strike(scene, host, Random(random.random()))))
    return hand


def _inflict(kind: str, strike: Strike) -> bool:
    time.sleep(strike.random.uniform(0, 1))
    return FAULTS[kind][1](strike)


def _play(scene: Scene, script: Script, outcome: Outcome) -> None:
    random = Random(script.seed)
    deck = list(Counter(script.faults).elements())
    random.shuffle(deck)
    misses_left = 20 + 2 * len(deck)
    scene.wait_for_every_task_to_commit()
    while deck:
        hand = scene.wait_for(f"a target for any of {deck}", lambda: _deal(scene, deck, random))
        names = ", ".join(f"{kind} ({strike.host.name})" for kind, strike in hand)
        print(time.strftime("%H:%M:%S"), f"{scene.app.id}: {names}; {len(deck)} to go", flush=True)
        with ThreadPoolExecutor(len(hand)) as pool:
            struck = [(kind, pool.submit(_inflict, kind, strike)) for kind, strike in hand]
        outcome.faults.update(kind for kind, future in struck if future.result())
        missed = [kind for kind, future in struck if not future.result()]
        deck.extend(missed)
        misses_left -= len(missed)
        assert misses_left > 0, f"{missed} keep finding nothing to strike"
        outcome.recovery_seconds.append(scene.wait_for_every_task_to_commit())


def _check_state(scene: Scene, script: Script, expected: model.Model, verdict: model.Verdict) -> None:
    def check(into: model.Verdict, host: Host, *, stale: bool) -> model.Verdict:
        stores = {name: scene.read_store(host.worker, name, stale=stale) for name in ("histories", "sales")}
        where = f"as copied on {host.name}" if stale else "on their owners"
        model.check_state(into, expected, where, stores, exactly_once=script.exactly_once)
        return into

    # A commit shows in queries a moment after it shows on the broker, and on standbys later still.
    for host, stale in [(scene.serving()[0], False), *((host, True) for host in scene.serving())]:
        give_up_at = time.monotonic() + (0 if verdict.wrong_state or not script.fencing else 60)
        while check(model.Verdict(), host, stale=stale).examples and time.monotonic() < give_up_at:
            time.sleep(0.5)
        check(verdict, host, stale=stale)


def _judge(scene: Scene, script: Script, outcome: Outcome) -> None:
    app = scene.app
    for host in scene.serving():
        if host.disk_was_full:  # It could yet stop, in the middle of a query.
            host.worker.kill()
            host.start()
    scene.wait_until_consumed([app.topic(name) for name in model.INPUTS])
    scene.wait_until_consumed(scene.app.repartition_topics())
    for name in model.INPUTS:
        assert len(app.read(name)) == outcome.orders, f"the test's own producer lost or repeated {name}"
    expected = model.Model(outcome.orders)
    outputs = {name: app.read(name) for name in model.OUTPUTS}
    model.check_outputs(outcome.verdict, expected, outputs, exactly_once=script.exactly_once)
    _check_state(scene, script, expected, outcome.verdict)

    logs = "".join(worker.log() for worker in app.workers)
    outcome.restores_from_snapshot = logs.count("starting from snapshot")
    outcome.snapshots_passed_over = logs.count("passed over") - logs.count("it would save no time")
    outcome.fences = logs.count(", which has left the group") + logs.count(", which did not release")


def _feed(app: App, topic: str, row: Callable[[int], Row], *, every: int) -> Feeder:
    per_second = ORDERS_PER_SECOND // every
    return Feeder(
        app.kafka,
        app.topic(topic),
        lambda number: row(number * every),
        per_second,
        batch_seconds=0.1,
        most_at_once=ORDERS_WITHIN_GRACE,
    )


def run(app: App, broker: Broker, store: ObjectStore, script: Script) -> Outcome:
    """Raises AssertionError if a worker ends unasked, or if the app does not recover from a round."""
    app.create_topics(model.PARTITIONS, *model.INPUTS, *model.OUTPUTS)
    app.define(
        Path(__file__).with_name("topology.yaml").read_text(),
        guarantee="exactlyOnce" if script.exactly_once else "atLeastOnce",
        sessionTimeout=f"{script.session_seconds}s",
        commitInterval="200ms",
        standby={"minReplicas": 1},
        snapshots=store.spec(app.id) | {"interval": "2s"},
    )
    env = store.env | ({} if script.fencing else {"FAULT_SKIP_FENCING": "1"})
    outcome = Outcome()
    with ExitStack() as stack:
        hosts = [
            stack.enter_context(Host(app, name, "--threads", threads, env=env, mount="disk_full" in script.faults))
            for name, threads in [("a", "1"), ("b", "2"), ("c", "1"), ("d", "1")]
        ]
        scene = Scene(app, broker, store, hosts, script.session_seconds)
        app.wait_until_running(*[host.start() for host in hosts[:3]])

        with (
            _feed(app, "orders", model.order, every=1) as orders,
            _feed(app, "payments", model.payment, every=LIVE_PAYMENT_EVERY) as payments,
        ):
            _play(scene, script, outcome)
        paid = range(0, payments.count * LIVE_PAYMENT_EVERY, LIVE_PAYMENT_EVERY)
        outcome.orders = max(orders.count, paid.stop)
        for numbers in batched(range(orders.count, outcome.orders), ORDERS_WITHIN_GRACE):
            app.produce("orders", map(model.order, numbers))
        app.produce("payments", (model.payment(number) for number in range(outcome.orders) if number not in paid))
        _judge(scene, script, outcome)
    return outcome
