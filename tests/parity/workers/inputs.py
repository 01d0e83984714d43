"""Random input: a few hundred records over many windows, on partitions that may be hot, sparse, ended or empty."""

from dataclasses import dataclass
from enum import Enum
from itertools import count
from random import Random
from typing import NamedTuple

from confluent_kafka import murmur2

from tests.parity.case import Json

START_MS = 1_700_000_040_000
# Before the closing records. It is longer than any window with its grace.
SILENCE_MS = 30 * 86_400_000
SPREADS = ("even", "skewed", "sparse", "empty", "ended")
_CLOSING_VALUE = {"id": 0, "num": 0, "g": "end", "h": "end"}


class Closing(Enum):
    """Where the input ends with a record that is far later than the rest, and so releases all that steps hold."""

    NOWHERE = "nowhere"
    ONE_PARTITION = "one partition"
    EVERY_PARTITION = "every partition"


@dataclass(frozen=True)
class Shape:
    """What the topology and its input must agree on."""

    partitions: int
    spread: str
    unit_ms: int  # The mean time between records. Every duration is a multiple of it.
    disorder_ms: int  # How far behind the latest one a stream's record may be written.
    closing: Closing


@dataclass
class Topic:
    name: str
    partitions: int
    is_table: bool
    is_looked_up: bool = False  # It feeds the table of a stream's join, so at equal times its records come first.
    is_static: bool = False  # All its records are older than those of other topics.


class Input(NamedTuple):
    topic: str
    partition: int
    key: str
    value: Json | None
    timestamp: int


def random_inputs(rng: Random, shape: Shape, topics: list[Topic]) -> list[Input]:
    """In the order of writing. A stable sort by timestamp gives the order that `millrace run` takes."""
    static = [topic for topic in topics if topic.is_static]
    moving = [topic for topic in topics if not topic.is_static]
    keys = _Keys(rng, shape)
    ids = count(1)

    def record(topic: Topic, timestamp: int, progress: float, key: str | None = None) -> Input:
        own, g, h = (key or keys.pick(progress) for _ in range(3))
        value = {"id": next(ids), "num": rng.randrange(10), "g": g, "h": h}
        deletes = topic.is_table and rng.random() < 0.1
        return Input(topic.name, partition_of(own, topic.partitions), own, None if deletes else value, timestamp)

    rows = [(topic, key) for topic in static for key in [*keys.names, *20 * [None]]]
    first = START_MS - shape.disorder_ms - len(rows)
    inputs = [record(topic, first + number, 0, key) for number, (topic, key) in enumerate(rows)]

    written: list[tuple[int, Input]] = []
    streams = [topic for topic in moving if not topic.is_looked_up]
    weights = [rng.choice([1, 2, 4]) for _ in moving]
    times = _times(rng, shape.unit_ms, rng.randint(150, 350))
    for number, time in enumerate(times):
        topic = rng.choices(moving, weights)[0]
        progress = number / len(times)
        if topic.is_looked_up and rng.random() < 0.2:
            key = keys.pick(progress)
            written += [(time, record(each, time, progress, key)) for each in (topic, rng.choice(streams))]
        else:
            delay = 0 if topic.is_table else rng.choice([0, rng.randint(0, shape.disorder_ms), shape.disorder_ms])
            written.append((time + delay, record(topic, time, progress)))
    inputs += [each for _, each in sorted(written, key=lambda pair: pair[0])]
    return inputs + _closing_records(shape.closing, moving, times[-1] + SILENCE_MS)


def partition_of(key: str, partitions: int) -> int:
    return int(murmur2(key.encode(), partitions))


def _key_in(prefix: str, partition: int, partitions: int, first: int = 0) -> str:
    names = (f"{prefix}{number}" for number in count(first))
    return next(name for name in names if partition_of(name, partitions) == partition)


def _times(rng: Random, unit_ms: int, length: int) -> list[int]:
    """Distinct and rising. On a grid, records often fall exactly on the edge of a window, a gap or a grace."""
    on_grid = rng.random() < 0.4
    times = [START_MS]
    while len(times) < length:
        step = rng.choice([1, 1, 1, 2]) * unit_ms if on_grid else rng.randint(1, 2 * unit_ms)
        times.append(times[-1] + step + (60 * unit_ms if rng.random() < 0.01 else 0))
    return times


def _closing_records(closing: Closing, topics: list[Topic], timestamp: int) -> list[Input]:
    """They share a time and a value, so their order decides nothing."""
    if closing is Closing.NOWHERE:
        return []
    records = []
    for topic in sorted(topics, key=lambda topic: not topic.is_looked_up):
        everywhere = [_key_in("end", partition, topic.partitions) for partition in range(topic.partitions)]
        for key in everywhere if closing is Closing.EVERY_PARTITION else ["end"]:
            records.append(Input(topic.name, partition_of(key, topic.partitions), key, _CLOSING_VALUE, timestamp))
    return records


class _Keys:
    """The keys of records and of their fields `g` and `h`, so that repartition topics are as uneven as the inputs."""

    def __init__(self, rng: Random, shape: Shape) -> None:
        self._rng = rng
        partitions = rng.sample(range(shape.partitions), shape.partitions)
        odd = set(partitions[1 : 1 + max(1, shape.partitions // 2)])
        if shape.spread == "empty":
            partitions = [partition for partition in partitions if partition not in odd]
        homes = [partitions[number % len(partitions)] for number in range(max(len(partitions), rng.randint(4, 12)))]
        self.names = [_key_in("k", home, shape.partitions, rng.randrange(1000)) for home in homes]
        self._weights = [0.03 if shape.spread == "sparse" and home in odd else 1.0 for home in homes]
        if shape.spread == "skewed":
            self._weights[0] = 2 * len(homes)
        self._ends = [rng.uniform(0.1, 0.7) if shape.spread == "ended" and home in odd else 1.0 for home in homes]

    def pick(self, progress: float) -> str:
        weights = [weight * (progress < end) for weight, end in zip(self._weights, self._ends)]
        return self._rng.choices(self.names, weights)[0]
