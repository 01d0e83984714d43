"""Takes real workers through one scenario, and compares what they wrote."""

import os
import signal
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from tests.harness.paths import BUILD, MILLRACE
from tests.harness.wait import wait_for
from tests.harness.worker import Worker
from tests.parity.case import Json, to_lines
from tests.parity.workers.expectation import Expectation, expect, in_timestamp_order, input_lines
from tests.parity.workers.inputs import Input
from tests.parity.workers.scenario import KILL, NOTHING, RESTART, SCALE_IN, SCALE_OUT, Scenario
from tests.parity.workers.service import STAND_IN, Service
from tests.parity.workers.topics import Topics

# A drained app may still close windows, and nothing shows that it will not. So right results count once it has written
# nothing for several commits, and results that more output could mend count as wrong only after much longer.
_QUIET_SECONDS = 0.7
_PATIENCE_SECONDS = 20.0
# Live input comes in bursts of up to this many records, each after a pause of up to two commits.
_BURST_RECORDS = 30
_PAUSE_SECONDS = 0.2


@dataclass(frozen=True)
class Build:
    """The workers' program. `name` starts the names of its apps."""

    name: str = "workers"
    program: Path = MILLRACE
    env: Mapping[str, str] = field(default_factory=dict)


WITHOUT_WATERMARKS = Build("no-watermarks", BUILD / "bin/millrace-faulty", {"FAULT_SKIP_WATERMARKS": "1"})


@dataclass(frozen=True)
class Outcome:
    scenario: Scenario
    results: int  # That the workers had to give.
    difference: str | None
    has_ended: bool  # Whether the workers got through their input. If not, `difference` says why.


def run_trial(scenario: Scenario, build: Build, bootstrap: str, folder: Path) -> Outcome:
    """Leaves the manifest, the input, both outputs and the workers' logs in `folder`."""
    manifest = folder / "app.yaml"
    manifest.write_text(scenario.manifest())
    expectation = expect(scenario, manifest)
    (folder / "input.jsonl").write_text(input_lines(in_timestamp_order(scenario.inputs)))
    (folder / "written.jsonl").write_text(to_lines([each._asdict() for each in scenario.inputs]))
    (folder / "expected.jsonl").write_text(to_lines(expectation.records))
    (folder / "scenario.txt").write_text(f"{scenario.shape}\n{scenario.schedule}\n")

    with Topics(bootstrap, scenario) as topics, Service(scenario.seed) as service:
        manifest.write_text(scenario.manifest().replace(STAND_IN, service.url))
        trial = _Trial(scenario, build, bootstrap, manifest, topics)
        try:
            trial.play()
            difference, has_ended = trial.settle(expectation), True
        except AssertionError as failure:  # A worker has ended, or a wait has run out.
            difference, has_ended = f"{failure}\nlag: {topics.lag()}", False
        finally:
            trial.end()
    (folder / "actual.jsonl").write_text(to_lines(trial.outputs))
    results = sum(bounds.least.total() for bounds in expectation.bounds.values())
    return Outcome(scenario, results, difference, has_ended)


class _Trial:
    def __init__(self, scenario: Scenario, build: Build, bootstrap: str, manifest: Path, topics: Topics) -> None:
        self.outputs: list[Json] = []
        self._scenario = scenario
        self._build = build
        self._bootstrap = bootstrap
        self._manifest = manifest
        self._topics = topics
        self._rng = Random(scenario.seed)
        self._workers: list[Worker] = []  # Those that should be running.
        self._started: list[Worker] = []

    def play(self) -> None:
        """Writes all the input. Some is committed before the disturbance, some written during it, and some after."""
        schedule, inputs = self._scenario.schedule, self._scenario.inputs
        before = inputs if schedule.disturbance == NOTHING else inputs[: schedule.begins_after]
        if not schedule.is_live:
            self._feed(before)
        for name in "abc"[: schedule.workers]:
            self._start(name)
        if schedule.is_live:
            self._wait_until_running()
            self._feed(before)
        if schedule.disturbance == NOTHING:
            return
        self._wait("the first commit", self._topics.committed_inputs)
        disturb = {KILL: self._kill, RESTART: self._restart, SCALE_OUT: self._scale_out, SCALE_IN: self._scale_in}
        disturb[schedule.disturbance](inputs[schedule.begins_after : schedule.ends_after])
        self._feed(inputs[schedule.ends_after :])

    def settle(self, expectation: Expectation) -> str | None:
        """Waits for the workers' last results, and says how they differ."""
        while True:
            ends = self._wait("the app to commit all its input", self._topics.ends_if_drained)
            if not self._stays_at(ends, _QUIET_SECONDS):
                continue
            self.outputs = self._topics.outputs()
            difference = expectation.difference(self.outputs)
            if difference is None:
                return None
            if difference.is_final or self._stays_at(ends, _PATIENCE_SECONDS):
                return difference.detail

    def end(self) -> None:
        for worker in self._started:
            if worker.running:
                worker.log_path.with_suffix(".status.json").write_text(worker.get("/v1/status")[1])
            worker.kill()
            worker.wipe_disk()

    def _stays_at(self, ends: object, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            time.sleep(_QUIET_SECONDS)
            if self._topics.ends_if_drained() != ends:
                return False
        return True

    def _feed(self, inputs: list[Input]) -> None:
        if not self._workers or not self._scenario.schedule.is_live:
            self._topics.write(inputs, in_order=bool(self._workers))
            return
        while inputs:
            time.sleep(self._rng.uniform(0, _PAUSE_SECONDS))
            size = self._rng.randint(1, _BURST_RECORDS)
            self._topics.write(inputs[:size], in_order=True)
            inputs = inputs[size:]

    def _start(self, name: str) -> None:
        folder, build = self._manifest.parent, self._build
        worker = Worker(self._manifest, self._bootstrap, folder, name, program=build.program, env=build.env)
        self._workers.append(worker)
        self._started.append(worker)

    def _start_again(self, worker: Worker) -> None:
        if self._scenario.schedule.loses_disk:
            worker.wipe_disk()
        self._start(worker.name)

    def _wait[T](self, what: str, probe: Callable[[], T | None]) -> T:
        def checked() -> T | None:
            for worker in self._workers:
                assert worker.running, f"{worker.name} ended with status {worker.wait()}\n{worker.log_tail(5)}"
            return probe()

        return wait_for(what, checked)

    def _wait_until_running(self) -> None:
        def is_running() -> bool:
            statuses = [worker.status() for worker in self._workers]
            return all(status.get("state") == "running" and not status.get("tasksMoving") for status in statuses)

        self._wait("every task to run", is_running)

    def _take_an_owner(self) -> Worker:
        worker = self._rng.choice(self._wait("a task to run", lambda: [each for each in self._workers if each.tasks()]))
        self._workers.remove(worker)
        return worker

    def _kill(self, meanwhile: list[Input]) -> None:
        victim = self._take_an_owner()
        victim.kill()
        self._feed(meanwhile)
        if not self._workers or self._rng.random() < 0.5:
            self._start_again(victim)

    def _restart(self, meanwhile: list[Input]) -> None:
        """Of all workers at once, as when an app sleeps."""
        self._wait("every worker to start", lambda: all(worker.status() for worker in self._workers))
        stopped, self._workers = self._workers, []
        for worker in stopped:
            os.kill(worker.pid, signal.SIGTERM)
        for worker in stopped:
            _wait_until_stopped(worker)
        self._feed(meanwhile)
        for worker in stopped:
            self._start_again(worker)

    def _scale_out(self, meanwhile: list[Input]) -> None:
        self._start("added")
        self._feed(meanwhile)
        self._wait_until_running()

    def _scale_in(self, meanwhile: list[Input]) -> None:
        leaver = self._take_an_owner()
        os.kill(leaver.pid, signal.SIGTERM)
        self._feed(meanwhile)
        _wait_until_stopped(leaver)


def _wait_until_stopped(worker: Worker) -> None:
    wait_for(f"{worker.name} to stop", lambda: not worker.running)
    assert worker.wait() == 0, f"{worker.name} stopped with status {worker.wait()}\n{worker.log_tail(5)}"
