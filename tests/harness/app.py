"""One app under test: its manifest, its topics and its workers."""

import os
import shutil
import subprocess
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from string import Template
from typing import Any, Self

import yaml

from tests.harness.kafka import Kafka, Reader, Record, Row
from tests.harness.paths import MILLRACE
from tests.harness.process import Process
from tests.harness.wait import DEADLINE_SECONDS, wait_for
from tests.harness.worker import Worker


class App:
    """Kills its workers at the end of a `with` block.

    Apps share a broker, so each has its own topics: the topic `orders` is `<id>.orders` on the broker, and `$orders`
    in the manifest. Methods take the short name.
    """

    def __init__(self, kafka: Kafka, folder: Path, application_id: str) -> None:
        self.kafka = kafka
        self.bootstrap = kafka.bootstrap  # Where the app connects; it may be another listener than the test's.
        self.folder = folder
        self.id = application_id
        self.manifest = folder / "app.yaml"
        self.workers: list[Worker] = []
        self.other_processes: list[Process] = []  # Ended with the workers.
        folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes():
            process.kill()

    def _processes(self) -> list[Process]:
        return [*self.workers, *self.other_processes]

    def remove(self) -> None:
        """Deletes its topics and its folder."""
        self.kafka.delete_topics(
            [name for name in self.kafka.topics() if name.startswith((f"{self.id}.", f"{self.id}-"))]
        )
        shutil.rmtree(self.folder)

    def topic(self, name: str) -> str:
        return f"{self.id}.{name}"

    def create_topics(self, partitions: int, *names: str, config: Mapping[str, str] | None = None) -> None:
        for name in names:
            self.kafka.create_topic(self.topic(name), partitions, config)

    def define(self, topology: str, **spec: object) -> None:
        """Writes the manifest, from the YAML of `spec.topology` and the spec's other fields."""
        template = Template(topology)
        flows = yaml.safe_load(template.substitute({name: self.topic(name) for name in template.get_identifiers()}))
        manifest = {
            "apiVersion": "millrace.dev/v1alpha1",
            "kind": "StreamApp",
            "metadata": {"name": "test"},
            "spec": {
                "applicationId": self.id,
                "kafka": {"bootstrapServers": self.bootstrap},
                **spec,
                **({} if flows is None else {"topology": flows}),
            },
        }
        self.manifest.write_text(yaml.safe_dump(manifest, sort_keys=False, width=1000))

    def start(
        self, name: str = "a", *flags: str, env: Mapping[str, str] | None = None, program: Path = MILLRACE
    ) -> Worker:
        self.workers.append(Worker(self.manifest, self.bootstrap, self.folder, name, flags, env=env, program=program))
        return self.workers[-1]

    def command(
        self, name: str, *flags: str, env: Mapping[str, str] | None = None, program: Path = MILLRACE
    ) -> subprocess.CompletedProcess[str]:
        """Runs `millrace NAME` on the manifest, to its end."""
        return subprocess.run(
            [program, name, self.manifest, *flags],
            capture_output=True,
            text=True,
            timeout=2 * DEADLINE_SECONDS,
            env={**os.environ, **(env or {})},
        )

    def produce(self, topic: str, rows: Iterable[Row | tuple[Any, ...]]) -> None:
        self.kafka.produce(self.topic(topic), rows)

    def read(self, topic: str) -> list[Record]:
        return self.kafka.read(self.topic(topic))

    def reader(self, topic: str) -> Reader:
        return self.kafka.reader(self.topic(topic))

    def committed(self, topic: str) -> dict[int, int]:
        return self.kafka.committed(self.id, self.topic(topic))

    def wait_for[T](self, what: str, probe: Callable[[], T | None], timeout: float = DEADLINE_SECONDS) -> T:
        """As tests.harness.wait.wait_for, showing the workers' status on a timeout."""
        return wait_for(what, probe, timeout=timeout, explain=lambda: [w.status() for w in self.workers if w.running])

    def wait_until_running(self, *workers: Worker) -> None:
        """Until each task runs on exactly one of `workers`, and each of them runs some."""

        def is_shared() -> bool:
            owned = [list(worker.tasks()) for worker in workers]
            tasks = [task for each in owned for task in each]
            return all(owned) and len(tasks) == len(set(tasks)) == workers[0].status().get("totalTasks")

        self.wait_for(f"{[worker.name for worker in workers]} to run every task", is_shared)

    def start_in_turn(self, start: Callable[[str], Worker]) -> tuple[Worker, Worker]:
        """Starts a, and b once a runs every task. Returns when b has its share, which is of stateless tasks first."""
        first = start("a")
        self.wait_until_running(first)
        second = start("b")
        self.wait_until_running(first, second)
        self.wait_for("the moves to end", lambda: all(w.status().get("tasksMoving") is False for w in (first, second)))
        self.wait_until_running(first, second)
        return first, second

    def wait_until_consumed(self, *topics: str, timeout: float = DEADLINE_SECONDS) -> None:
        """Until all of these inputs, which must not end in a transaction, are committed."""
        for topic in topics:
            ends = {partition: end for partition, end in self.kafka.end_offsets(self.topic(topic)).items() if end}

            def is_consumed(topic: str = topic, ends: dict[int, int] = ends) -> bool:
                if ends.items() <= self.committed(topic).items():
                    return True
                started = self._processes()
                assert not started or any(process.running for process in started), "every worker has ended"
                return False

            self.wait_for(f"{topic} to be committed up to {ends}", is_consumed, timeout)

    def repartition_topics(self) -> list[str]:
        """By their names on the broker."""
        own = [topic for topic in self.kafka.topics() if topic.startswith(f"{self.id}-")]
        return sorted(topic for topic in own if topic.endswith("-repartition"))

    def lag(self, topics: Iterable[str]) -> int:
        """In offsets, of topics by their names on the broker."""
        total = 0
        for topic in topics:
            committed = self.kafka.committed(self.id, topic)
            total += sum(end - committed.get(part, 0) for part, end in self.kafka.end_offsets(topic).items())
        return total

    def wait_until_drained(self, *inputs: str, prefix: str = "", timeout: float = DEADLINE_SECONDS) -> None:
        """Until these inputs and every repartition topic are committed to their ends.

        Windows that close because a quiet task takes its siblings' time may still follow. `prefix` is for inputs that
        are not the app's own.
        """
        topics = [prefix + name if prefix else self.topic(name) for name in inputs]

        def is_drained() -> bool:
            assert any(process.running for process in self._processes()), "every worker has ended"
            if self.lag(topics):
                return False
            # Records may move from a topic that is yet to be looked at to one that has been.
            every = [*topics, *self.repartition_topics()]
            ends = [self.kafka.end_offsets(topic) for topic in every]
            return not self.lag(every) and ends == [self.kafka.end_offsets(topic) for topic in every]

        self.wait_for(f"{topics} and the repartition topics to be drained", is_drained, timeout)
