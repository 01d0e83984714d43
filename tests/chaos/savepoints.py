"""Takes savepoints throughout a chaos run, and afterwards checks some by starting a clone from each."""

import threading
from concurrent.futures import ThreadPoolExecutor
from random import Random
from typing import Self

from tests.chaos import model
from tests.chaos.load_faults import UNBOUNDED
from tests.chaos.scene import RECOVERY_DEADLINE_SECONDS, Scene
from tests.chaos.strike import within
from tests.harness import savepoints
from tests.harness.app import App

MOST = 24  # Each holds all of the state.
SECONDS_BETWEEN = 5
SETTLING_SECONDS = 60


class Savepoints:
    """Takes them for the length of a `with` block, unless none is `to_check`. The last is waited for at its end."""

    def __init__(self, scene: Scene, to_check: int) -> None:
        self._scene = scene
        self._to_check = to_check
        self._taken: dict[str, dict[tuple[str, int], int]] = {}  # With where the outputs ended some time afterwards.
        self._stopping = threading.Event()
        self._thread = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        self._taking = self._thread.submit(self._take_all)
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._stopping.set()
        self._thread.shutdown()
        self._taking.result()
        if self._to_check and not failure and len(self._taken) < MOST:
            self._scene.wait_for("the last savepoint", self._take_next)

    def _take_all(self) -> None:
        wait: float = SECONDS_BETWEEN
        while self._to_check and len(self._taken) < MOST and not self._stopping.wait(wait):
            wait = SECONDS_BETWEEN if self._take_next() else 0.5

    def _take_next(self) -> bool:
        """Asks one worker. Says whether the savepoint is done."""
        scene, name = self._scene, f"chaos-{len(self._taken)}"
        serving = scene.serving()
        if not serving or not savepoints.ask(Random().choice(serving).worker, name).get("done"):
            return False
        self._taken[name] = scene.ends([scene.app.topic(output) for output in scene.feed.flows.outputs])
        return True

    def check(self, verdict: model.Verdict, seed: int, *, exactly_once: bool) -> dict[str, int]:
        """For when the input has ended. It stops the app's workers. Returns the figures."""
        app, outputs = self._scene.app, self._scene.feed.flows.outputs
        chosen = Random(seed).sample(sorted(self._taken), min(self._to_check, len(self._taken)))
        for host in self._scene.serving() if chosen else []:
            host.worker.kill()
        for name in chosen:
            with savepoints.define_clone(app, name, outputs, model.PARTITIONS, UNBOUNDED) as clone:
                found = self._check_clone(clone, name, exactly_once)
            verdict.lost += found.lost
            verdict.duplicated += found.duplicated if exactly_once else 0
            verdict.wrong_state += found.wrong_state
            verdict.examples += [f"after savepoint {name}: {example}" for example in found.examples]
        return {"savepoints_taken": len(self._taken), "savepoints_checked": len(chosen)}

    def _check_clone(self, clone: App, name: str, exactly_once: bool) -> model.Verdict:
        app, feed, env = self._scene.app, self._scene.feed, self._scene.store.env
        flags = f"--from-app={app.id}", f"--from-snapshot={name}", f"--state-dir={clone.folder}/load"
        done = clone.command("clone", *flags, env=env)
        assert done.returncode == 0, done.stdout + done.stderr
        worker = clone.start(env=env)
        clone.wait_until_drained(*feed.flows.inputs, prefix=app.topic(""), timeout=RECOVERY_DEADLINE_SECONDS)
        expected, ends = model.Model(feed.ticks), self._taken[name]
        before = {
            output: [record for record in app.read(output) if record.offset < ends[app.topic(output), record.partition]]
            for output in feed.flows.outputs
        }

        found = model.Verdict()

        def is_whole() -> bool:
            nonlocal found
            found = model.Verdict()
            outputs = model.continued_outputs(before, {output: clone.read(output) for output in before})
            model.check_outputs(found, expected, outputs, exactly_once=exactly_once)
            stores = {store: worker.read_store(store) for store in feed.flows.stores}
            model.check_state(found, expected, "in the clone", stores, exactly_once=exactly_once)
            return not found.lost and not found.wrong_state

        within(SETTLING_SECONDS, is_whole)  # A task closes its last windows when it hears of its siblings' time.
        return found
