"""Calls tests/bench/tool, which writes and reads records faster than Python can."""

import subprocess
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple, Self

from tests.harness.app import App
from tests.harness.kafka import Kafka
from tests.harness.paths import BUILD
from tests.harness.process import Process
from tests.harness.wait import DEADLINE_SECONDS


@dataclass(frozen=True)
class Input:
    dataset: str  # One of tests/bench/tool/datasets.cc.
    records: int
    keys: int = 10_000
    padding: int = 0
    per_second: int = 10_000  # Of event time.
    partitions: int = 4

    def scaled(self, scale: float) -> Self:
        """Fewer keys come only with fewer records than keys."""
        records = max(1, int(self.records * scale))
        return replace(self, records=records, keys=min(self.keys, records))


class Digest(NamedTuple):
    records: int
    rows: int
    checksum: int  # Of the rows' keys and values, whatever their order.


class Delays(NamedTuple):
    results: int
    median_ms: int
    p99_ms: int


def _command(verb: str, kafka: Kafka, topic: str, **arguments: object) -> list[str]:
    named = {"bootstrap": kafka.bootstrap, "topic": topic, **arguments}
    return [str(BUILD / "bin/bench-tool"), verb, *(f"{name}={value}" for name, value in named.items())]


def _numbers(command: list[str]) -> list[int]:
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=5 * DEADLINE_SECONDS).stdout
    return [int(word) for word in printed.split()]


def write(kafka: Kafka, prefix: str, records: Input) -> None:
    """To the dataset's topics behind that prefix, with event times long ago."""
    _numbers(_command("write", kafka, prefix, live=0, **asdict(records)))


def start_feeding(app: App, records: Input) -> Process:
    """Writes to the app's own topics, each record when the wall clock reaches its event time."""
    feeder = Process(_command("write", app.kafka, app.topic(""), live=1, **asdict(records)), app.folder / "feed.log")
    app.other_processes.append(feeder)
    return feeder


def start_wire_loop(app: App, topic: str, commit_ms: int) -> Process:
    """Copies a topic to the app's results in transactions, as tests/bench/tool/wire_loop.h describes."""
    settings = {"partitions": app.kafka.partitions(topic), "output": app.topic("results"), "commit_ms": commit_ms}
    loop = Process(_command("copy", app.kafka, topic, group=app.id, **settings), app.folder / "copy.log")
    app.other_processes.append(loop)
    return loop


def digest(kafka: Kafka, topic: str, *, table: bool) -> Digest:
    """A table's rows are the last value of each key that is not deleted; a stream's are all its records."""
    return Digest(*_numbers(_command("digest", kafka, topic, partitions=kafka.partitions(topic), table=int(table))))


def watch(kafka: Kafka, topic: str, from_ms: int, until_ms: int) -> Delays:
    """How long after their timestamps the records of that span can be read as committed."""
    span = {"from_ms": from_ms, "until_ms": until_ms}
    return Delays(*_numbers(_command("watch", kafka, topic, partitions=kafka.partitions(topic), **span)))
