"""Edits random topologies while real workers run them. Each edit is refused, or gives what `diff` said."""

import shutil
import subprocess
import time
from collections import Counter
from dataclasses import replace

import pytest
import yaml

from tests.harness.kafka import Row, final_table
from tests.harness.paths import MILLRACE
from tests.integration.edits import Editor, Model

INPUTS = "events", "rows", "others"
SOURCES = """
- {name: events, stream: {topic: $events}}
- {name: nothing, stream: {topic: $nothing}}
- {name: rows, table: {topic: $rows, store: rows}}
- {name: others, table: {topic: $others, store: others}}
"""


class Trial:
    def __init__(self, app, seed, kills):
        self.app, self.editor, self.model, self.kills = app, Editor(seed), Model(), kills
        self.random = self.editor.random
        self.time = (int(time.time()) // 20 * 20 - 3000) * 1000
        self.running = app.folder / "running.yaml"
        self.seen = Counter()
        app.create_topics(2, *INPUTS, "nothing", "out")
        self.flows = [replace(flow, tag=f"t{flow.number}") for flow in (self.editor.new_flow() for _ in range(4))]
        self.define(self.flows)
        self.worker = app.start()
        self.accept(self.flows)

    def define(self, flows):
        topology = SOURCES + yaml.safe_dump([flow.render("$out") for flow in flows])
        self.app.define(topology, params={f"least{flow.number}": flow.least for flow in self.all(flows)})

    def all(self, flows):
        """A param stays when its flow goes, so that the old topology can be finished."""
        return {flow.number: flow for flow in [*self.editor.removed, *flows]}.values()

    def accept(self, flows):
        self.flows = flows
        shutil.copy(self.app.manifest, self.running)
        for flow in flows:
            self.model.start(flow)

    def feed(self):
        choice, keys = self.random.choice, [f"k{n}" for n in range(16)]

        def value():
            return {"g": choice("abc"), "h": choice("uv"), "n": self.random.randrange(1, 9), "other": choice(keys)}

        for topic, table in (("rows", self.model.rows), ("others", self.model.others)):
            changes = [(key, value() if self.random.random() < 0.8 else None) for key in self.random.sample(keys, 9)]
            self.app.produce(topic, [Row(key, row, self.time) for key, row in changes])
            table |= dict(changes)
            for key in [key for key, row in changes if row is None]:
                del table[key]
        # With one key they stay in order, so the last value of a group is known.
        key = choice(keys)
        events = [(key, value(), self.time + 100 * n) for n in range(1, 30)]
        self.time += 3000
        self.app.produce("events", [Row(*event) for event in events])
        self.model.take(self.flows, events)

    def diff(self, flows):
        """What becomes of each store, or None if the edit is refused; and whether workers roll."""
        self.define(flows)
        done = subprocess.run([MILLRACE, "diff", self.running, self.app.manifest], capture_output=True, text=True)
        assert done.returncode in (0, 1), done.stderr
        lines = [line.split(maxsplit=1) for line in done.stdout.partition("\n\n")[0].splitlines()[1:]]
        outcomes = {store: words.partition(":")[0] for store, words in lines}
        assert ("refused" in outcomes.values()) == bool(done.returncode), done.stdout
        return None if done.returncode else outcomes, "Workers roll" in done.stdout

    def is_refused(self, worker):
        """Waits until the worker has joined, is waiting for its turn, or has ended."""

        def has_decided():
            text = worker.get("/v1/status")[1]
            return not worker.running or "OtherTasksRunning" in text or "joining" in worker.log()

        self.app.wait_for("the new worker's decision", has_decided)
        assert worker.running or "IncompatibleState" in worker.failure()
        return not worker.running

    def choose_edit(self):
        """One that `diff` allows. Workers must refuse the first that it does not."""
        has_tried = False
        while True:
            flows = self.flows
            for _ in range(self.random.randint(1, 3)):
                flows = self.editor.edit(flows)
            outcomes, rolls = self.diff(flows)
            if outcomes is not None:
                return flows, outcomes, rolls
            self.seen["refused"] += 1
            if not has_tried:
                has_tried = True
                assert self.is_refused(self.app.start("refused")), "workers accept what diff refuses"

    def edit(self, number):
        self.app.wait_for("a version to run", lambda: self.worker.get("/readyz")[0] == 200)
        flows, outcomes, rolls = self.choose_edit()
        before = {flow.number: flow for flow in self.flows}
        kept = {flow.number for flow in flows if outcomes[flow.main_store] == "kept"}
        flows = [replace(f, tag=before[f.number].tag if f.number in kept else f"t{f.number}.{number}") for f in flows]
        assert all(outcomes[f.main_store] != "starts empty" for f in flows if f.on_tables), outcomes
        self.define(flows)
        print(f"edit {number}: {outcomes}, rolls: {rolls}", *flows, sep="\n")
        successor = self.app.start("b" if self.worker.name == "a" else "a")
        if self.is_refused(successor):
            self.seen["refused by history"] += 1
            self.feed()
            return
        if not rolls:
            self.feed()
            self.app.wait_until_consumed(*INPUTS)
        # Either version may take the records that wait for a step that has been edited.
        if any(before[f.number].fields != f.fields for f in flows if f.number in kept and not f.on_tables):
            self.app.wait_until_drained(*INPUTS)
        self.app.wait_until_consumed(*INPUTS)
        if self.kills and self.random.random() < 0.3:
            self.worker.kill()
        else:
            assert self.worker.stop() == 0
        self.seen["left waiting"] += bool(self.app.lag(self.app.repartition_topics()))
        self.seen.update(outcomes.values())
        self.worker = successor
        self.accept(flows)
        self.feed()
        self.app.wait_until_consumed(*INPUTS)

    def check(self):
        with self.app.reader("out") as reader:
            records = []
            differences = {}

            def agrees():
                records.extend(reader.next_batch())
                differences.clear()
                differences.update(self.model.differences(final_table(records)))
                assert self.worker.running, self.worker.log_tail()
                return not differences

            try:
                self.app.wait_for("the output to agree with the model", agrees)
            except (AssertionError, TimeoutError):
                print("wanted and found:", differences)
                raise


def run_edits(app, seed, edits, kills):
    trial = Trial(app, seed, kills)
    trial.feed()
    for number in range(1, edits + 1):
        trial.edit(number)
        trial.check()
    print(trial.seen)


def test_each_edit_is_refused_or_gives_what_diff_said(app):
    run_edits(app, seed=1, edits=5, kills=False)


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(2, 8))
def test_so_do_many_while_workers_are_killed(app, seed):
    run_edits(app, seed, edits=12, kills=True)
