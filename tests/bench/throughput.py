"""Runs a workload on one engine after another, and refuses to give figures unless their results agree."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from tests.bench import tool
from tests.bench.broker_meter import BrokerMeter, beyond_rest
from tests.bench.engines import COMMIT_INTERVAL_MS, Flink, Job, Jvm
from tests.bench.sides import Start, starters
from tests.bench.workloads import Workload
from tests.harness.app import App
from tests.harness.kafka import Kafka
from tests.harness.process import Process
from tests.harness.stack import Broker
from tests.harness.wait import DEADLINE_SECONDS, wait_for

WARM_UP_SECONDS = 8
POLL_SECONDS = 0.1


type Ends = dict[str, dict[int, int]]  # By topic and partition.


class Sample(NamedTuple):
    at: float
    records: int


@dataclass(frozen=True)
class Run:
    records_per_cpu_second: float
    records_per_second: float
    peak_rss_mib: float
    broker_cpu_seconds_per_million: float
    outputs_per_thousand: float
    collector_share: float = 0  # Of the CPU time. It shows whether the peer's heap is large enough.
    compiler_share: float = 0  # The JIT's uncounted time, over the CPU time. It shows how warm the JVM was.


def cpu_times(process: Process) -> tuple[float, float, float]:
    """What counts, and of a JVM also its collector's and its compiler's."""
    if isinstance(process, Jvm):
        return process.cpu_seconds(), process.collector_cpu_seconds(), process.compiler_cpu_seconds()
    return process.cpu_seconds(), 0, 0


class Comparison:
    """One workload's input, written once and read by every run."""

    _serial = itertools.count(1)

    def __init__(self, broker: Broker, folder: Path, workload: Workload, warm_up: float = WARM_UP_SECONDS) -> None:
        """`warm_up` is each JVM's, in seconds. With none, the broker's figures include what it spends at rest."""
        self.workload = workload
        self._kafka = Kafka(broker.bootstrap)
        self._broker = BrokerMeter(broker.pid())
        self._folder = folder
        self._prefix = f"input-{next(self._serial)}."
        self._inputs = [self._prefix + name for name in workload.job.inputs]
        self._first_results: tool.Digest | None = None
        self.job = replace(workload.job, peer_warm_up=(warm_up, self._prefix) if warm_up else None)

        for topic in self._inputs:
            self._kafka.create_topic(topic, workload.input.partitions)
        tool.write(self._kafka, self._prefix, workload.input)
        self._ends = {topic: self._kafka.end_offsets(topic) for topic in self._inputs}

    def remove_input(self) -> None:
        self._kafka.delete_topics(self._inputs)

    @contextmanager
    def new_app(self) -> Iterator[App]:
        name = f"{self.job.name}-{next(self._serial)}"
        with App(self._kafka, self._folder / name, name) as app:
            app.create_topics(self.workload.input.partitions, "results")
            yield app
        app.remove()  # So that the broker's cleaner does not compact this run's changelogs during the next.

    def run(self, engine: str, job: Job | None = None) -> Run:
        """`job` is another way to the workload's results."""
        return self.run_with(engine, starters(self.workload)[engine], job or self.job)

    def run_with(self, engine: str, start: Start, job: Job) -> Run:
        """CPU time counts from the app's start, which in a JVM follows the warm-up."""
        with self.new_app() as app:
            process = start(job, app, self._prefix, "a")
            warm_up = cpu_times(process) if isinstance(process, Jvm) else (0, 0, 0)
            broker_before = self._broker.read()
            first, last = self._follow(app, process)
            broker_after = self._broker.read()
            cpu, collector, compiler = (now - before for now, before in zip(cpu_times(process), warm_up))
            cpu, peak_rss_mib = max(cpu, 0.01), process.peak_rss_mib()  # The kernel counts in 10 ms.
            process.stop()
            outputs = self._check_results(app, engine)
            broker = max(beyond_rest(broker_before, broker_after, self._broker_at_rest(app, process)), 0.01)
        records = self.workload.input.records
        return Run(
            records_per_cpu_second=records / cpu,
            records_per_second=(records - first.records) / (last.at - first.at),
            peak_rss_mib=peak_rss_mib,
            broker_cpu_seconds_per_million=1e6 * broker / records,
            outputs_per_thousand=1000 * outputs / records,
            collector_share=collector / cpu,
            compiler_share=compiler / cpu,
        )

    def _broker_at_rest(self, app: App, process: Process) -> float:
        """In cores, while it is asked what `_follow` has asked it."""
        if not self.job.peer_warm_up:
            return 0
        ends = {} if isinstance(process, Flink) else self._ends
        return self._broker.cores_at_rest(lambda: self._reached(app.id, ends), POLL_SECONDS)

    def _reached(self, group: str, ends: Ends) -> int:
        """How many records the group has committed, counting no further than those ends."""
        committed = {topic: self._kafka.committed(group, topic) for topic in ends}
        return sum(min(committed[topic].get(part, 0), end) for topic in ends for part, end in ends[topic].items())

    def _follow(self, app: App, process: Process) -> tuple[Sample, Sample]:
        """Waits until all is committed. Returns the app's first commit of records, and its last."""

        def sample(ends: Ends) -> Sample:
            assert process.running, f"{app.id} ended early\n{process.log_tail()}"
            reached = self._reached(app.id, ends)
            return Sample(time.monotonic(), reached)

        def drain(ends: Ends) -> list[Sample]:
            samples = [sample(ends)]
            while samples[-1].records < sum(sum(each.values()) for each in ends.values()):
                time.sleep(POLL_SECONDS)
                samples += [latest] if (latest := sample(ends)).records > samples[-1].records else []
                assert latest.at - samples[-1].at < DEADLINE_SECONDS, f"{app.id} is stuck\n{process.log_tail()}"
            return samples

        started = Sample(time.monotonic(), 0)
        if isinstance(process, Flink):  # Its offsets are in its checkpoints.
            process.wait_until_finished()
            return started, Sample(time.monotonic(), self.workload.input.records)
        *earlier, last = drain(self._ends)
        first = next((each for each in earlier if each.records), started)  # A small input may take only one commit.
        drained: Ends = {}
        while (ends := self._repartition_ends(app)) != drained:
            drained, last = ends, drain(ends)[-1]
            time.sleep(3 * COMMIT_INTERVAL_MS / 1000)  # Closed windows may still be on their way there.
        return first, last

    def _repartition_ends(self, app: App) -> Ends:
        """Without the last offset, which may be a transaction marker."""
        own = [topic for topic in self._kafka.topics() if topic.startswith(f"{app.id}-")]
        # Kafka Streams names the two topics of a foreign-key join otherwise.
        suffixes = "-repartition", "-topic"
        ends = {topic: self._kafka.end_offsets(topic) for topic in own if topic.endswith(suffixes)}
        return {topic: {part: max(0, end - 1) for part, end in each.items()} for topic, each in ends.items()}

    def _check_results(self, app: App, engine: str) -> int:
        """Compares them with the first run's. Returns how many records were written."""
        topic = app.topic("results")
        wait_for(
            f"{topic} to be committed", lambda: self._kafka.stable_offsets(topic) == self._kafka.end_offsets(topic)
        )
        results = tool.digest(self._kafka, topic, table=self.workload.gives_table)
        if engine == "wire_loop":
            assert results == tool.digest(self._kafka, self._inputs[0], table=False), "the copy disagrees"
            return results.records
        assert results.rows, f"{app.id} wrote no results"
        first = self._first_results = self._first_results or results
        assert results[1:] == first[1:], f"{engine} in {app.id} disagrees with the first run: {results} and {first}"
        return results.records
