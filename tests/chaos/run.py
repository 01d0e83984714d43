"""One chaos run: overlapping faults under live input, and then the check against the model."""

import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path

from tests.chaos import model
from tests.chaos.feed import Feed, peak_rate
from tests.chaos.host import Client, Host
from tests.chaos.load_faults import AN_HOUR_MS, TIMESTAMP_BOUND, UNBOUNDED, WRONG_SETTINGS
from tests.chaos.savepoints import Savepoints
from tests.chaos.scene import Scene
from tests.chaos.schedule import Schedule, Tally
from tests.chaos.strike import within
from tests.harness.app import App
from tests.harness.request_proxy import RequestProxy
from tests.harness.stack import Broker, ObjectStore

SETTLING_SECONDS = 60


@dataclass(frozen=True)
class Script:
    """The seed fixes the deck of faults, but not what the processes are doing, nor so which target is free when."""

    seed: int
    faults: Mapping[str, int]  # How many of each kind. Scaling must keep to between 3 and 5 workers, from 4.
    exactly_once: bool = True
    flows: model.Flows = model.REPARTITIONED
    without: str = ""  # FENCING, NEW_EPOCH or COMMIT_CHECK: see faulty_worker.cc.
    clients: tuple[Client, ...] = (Client.SECOND_PROTOCOL,)  # The hosts take them in turn.
    session_seconds: int = 2
    savepoints: int = 0  # How many to check, of those that are taken one after another throughout.


@dataclass
class Outcome:
    tally: Tally
    verdict: model.Verdict = field(default_factory=model.Verdict)
    figures: dict[str, int] = field(default_factory=dict)  # Those of several runs add up, but for the peaks.


def _check_state(scene: Scene, script: Script, expected: model.Model, verdict: model.Verdict) -> None:
    def check(into: model.Verdict, host: Host, *, stale: bool) -> model.Verdict:
        stores = {name: host.worker.read_store(name, scene.wait_for, stale=stale) for name in script.flows.stores}
        where = f"as copied on {host.name}" if stale else "on their owners"
        model.check_state(into, expected, where, stores, exactly_once=script.exactly_once)
        return into

    # A commit shows in queries a moment after it shows on the broker, and on standbys later still.
    for host, stale in [(scene.serving()[0], False), *((host, True) for host in scene.serving())]:
        give_up_at = time.monotonic() + (0 if verdict.wrong_state or script.without else SETTLING_SECONDS)
        while check(model.Verdict(), host, stale=stale).examples:
            if time.monotonic() > give_up_at:
                check(verdict, host, stale=stale)
                break
            time.sleep(0.5)


def _check_settings(scene: Scene) -> None:
    """A worker that starts corrects them, if none has yet."""

    def is_wrong(config: Mapping[str, str]) -> bool:
        return WRONG_SETTINGS.items() <= config.items() or config[TIMESTAMP_BOUND] == AN_HOUR_MS

    def wrong() -> list[str]:
        return [topic for topic in scene.internal_topics() if is_wrong(scene.app.kafka.topic_config(topic))]

    if wrong():
        host = scene.serving()[0]
        host.worker.kill()
        host.start()
        assert within(SETTLING_SECONDS, lambda: not wrong()), f"nobody corrected the settings of {wrong()}"


def _judge(scene: Scene, script: Script) -> model.Verdict:
    app, feed = scene.app, scene.feed
    for host in scene.serving():
        if host.disk_was_full:  # It could yet stop, in the middle of a query.
            host.worker.kill()
            host.start()
    _check_settings(scene)
    expected = model.Model(feed.ticks)
    if script.flows is model.REPARTITIONED:
        late = [row for tick in feed.ticks for row in tick.late_payments()]
        app.produce("payments", late)
        feed.records["payments"] += len(late)
    for name, count in feed.records.items():
        assert sum(app.kafka.end_offsets(app.topic(name)).values()) == count, f"the test's own producer repeated {name}"
    scene.wait_until_drained()
    if script.flows is model.REPARTITIONED:  # A task closes its last windows when it hears of its siblings' time.
        within(SETTLING_SECONDS, lambda: len({(r.key, r.window) for r in app.read("totals")}) >= len(expected.totals))

    verdict = model.Verdict()
    outputs = {name: app.read(name) for name in script.flows.outputs}
    model.check_outputs(verdict, expected, outputs, exactly_once=script.exactly_once)
    _check_state(scene, script, expected, verdict)
    return verdict


def _figures(scene: Scene, tally: Tally) -> dict[str, int]:
    logs = "".join(worker.log() for worker in scene.app.workers)
    return {
        "records": scene.feed.records.total(),
        "peak_records_per_second": peak_rate(scene.feed.sent, tally.spans),
        "peak_committed_per_second": peak_rate(scene.feed.committed, tally.spans),
        "fences": logs.count(", which has left the group") + logs.count(", which did not release"),
        "restores_from_snapshot": logs.count("starting from snapshot"),
        "snapshots_passed_over": logs.count("passed over") - logs.count("it would save no time"),
        "unanswered_requests_noticed": logs.count("RequestUnanswered"),
        "corrupt_batches_noticed": logs.count("CorruptBatch"),
    }


def _define(app: App, store: ObjectStore, script: Script) -> None:
    app.create_topics(model.PARTITIONS, "regions", *script.flows.inputs, *script.flows.outputs, config=UNBOUNDED)
    app.produce("regions", model.REGIONS.items())
    app.define(
        "".join(Path(__file__).with_name(name).read_text() for name in script.flows.files),
        guarantee="exactlyOnce" if script.exactly_once else "atLeastOnce",
        sessionTimeout=f"{script.session_seconds}s",
        commitInterval="200ms",
        standby={"minReplicas": 1},
        snapshots=store.spec(app.id) | {"interval": "4s"},
    )


def run(
    app: App, broker: Broker, store: ObjectStore, script: Script, internal_proxy: RequestProxy | None = None
) -> Outcome:
    """Raises AssertionError if a worker ends unasked, or if the app does not recover from a round."""
    _define(app, store, script)
    env = store.env | ({f"FAULT_SKIP_{script.without}": "1"} if script.without else {})
    with ExitStack() as stack:
        hosts = []
        for name, client in zip("abcde", cycle(script.clients)):
            # A second thread could spring the trap that is meant for the first, and so spare a run without a cure.
            flags = "--threads", "2" if name == "b" and not script.without else "1", "--drain-timeout", "3s"
            host = Host(app, name, *flags, env=env, mount="disk_full" in script.faults, client=client)
            hosts.append(stack.enter_context(host))
        scene = Scene(app, broker, store, hosts, script.session_seconds, Feed(app, script.flows), internal_proxy)
        for host in hosts[:4]:
            host.start()
        scene.wait_for("a task to run", lambda: any(host.owns_tasks() for host in scene.serving()))
        if "offsets_marker_lost" in script.faults:  # Losing a task's first offsets stops the app, as documented.
            scene.wait_for(
                "every task's first commit",
                lambda: all(len(app.committed(topic)) == model.PARTITIONS for topic in script.flows.inputs),
            )
        with scene.feed, Savepoints(scene, script.savepoints) as savepoints:
            tally = Schedule(scene, script.faults, script.seed).play()
        verdict = _judge(scene, script)
        figures = _figures(scene, tally) | savepoints.check(verdict, script.seed, exactly_once=script.exactly_once)
        return Outcome(tally, verdict, figures)
