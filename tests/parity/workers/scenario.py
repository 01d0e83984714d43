"""All that a seed decides: a topology, its input, and how workers are to run it."""

from dataclasses import dataclass
from random import Random

from tests.parity.case import Case
from tests.parity.workers.inputs import SPREADS, Closing, Input, Shape, random_inputs
from tests.parity.workers.topology import Topology, random_topology

NOTHING, KILL, RESTART, SCALE_OUT, SCALE_IN = "nothing", "kill", "restart", "scale out", "scale in"


@dataclass(frozen=True)
class Schedule:
    workers: int
    threads: int
    standbys: int
    guarantee: str
    is_live: bool  # Otherwise the input is on the broker before workers start, up to the disturbance.
    disturbance: str
    loses_disk: bool  # Of the workers that are killed or restarted.
    # The disturbance begins after this many input records, and ends after that many.
    begins_after: int
    ends_after: int


@dataclass(frozen=True)
class Scenario:
    seed: int
    name: str  # The application's id, and the start of its topics' names.
    shape: Shape
    topology: Topology
    inputs: list[Input]
    schedule: Schedule

    def manifest(self) -> str:
        settings = {
            "applicationId": self.name,
            "guarantee": self.schedule.guarantee,
            # Short only where a kill waits for it: a session that a busy machine ends would repeat records.
            "sessionTimeout": "2s" if self.schedule.disturbance == KILL else "45s",
            "threads": self.schedule.threads,
            "standby": f"{{minReplicas: {self.schedule.standbys}}}",
        }
        lines = [f"  {name}: {value}\n" for name, value in settings.items()]
        return Case(self.name, self.topology.flows, []).manifest() + "".join(lines)

    def features(self) -> set[str]:
        """What it covers."""
        schedule = self.schedule
        return {
            *(f"{kind}, {min(count, 2)} repartitions" for kind, count in self.topology.timed_steps),
            f"{self.shape.partitions} partitions",
            *([f"{self.shape.spread} partitions"] if self.shape.partitions > 1 else []),
            *(["input out of order"] if self.shape.disorder_ms else []),
            f"{schedule.workers} workers",
            schedule.guarantee,
            f"{'live' if schedule.is_live else 'backlog'}, {schedule.disturbance}",
        }


def generate(seed: int, prefix: str = "workers") -> Scenario:
    """`prefix` changes only names, so that one broker can take a seed twice."""
    rng = Random(seed)
    name = f"{prefix}-{seed}"
    # The smallest unit keeps all the input within seconds, and the largest spreads it over an hour.
    unit_ms = rng.choice([20, 1000, 1000, 10_000])
    shape = Shape(
        partitions=rng.choice([1, 2, 2, 3, 3, 4, 4, 4, 5, 6, 8, 12, 16]),
        spread=rng.choice(SPREADS),
        unit_ms=unit_ms,
        disorder_ms=rng.choice([0, 0, 0, 0, 0, 0, 3, 8]) * unit_ms,
        closing=rng.choice([Closing.NOWHERE, *Closing]),
    )
    topology = random_topology(rng, shape, name)
    inputs = random_inputs(rng, shape, topology.topics)
    return Scenario(seed, name, shape, topology, inputs, _random_schedule(rng, len(inputs)))


def _random_schedule(rng: Random, records: int) -> Schedule:
    disturbance = rng.choice([NOTHING, NOTHING, KILL, KILL, RESTART, RESTART, SCALE_OUT, SCALE_IN])
    workers = rng.choice({SCALE_OUT: [1, 1, 2], SCALE_IN: [2, 2, 3]}.get(disturbance, [1, 1, 2, 2, 3]))
    begins_after = int(records * rng.uniform(0.3, 0.55))
    return Schedule(
        workers=workers,
        threads=rng.choice([1, 1, 1, 2]),
        standbys=int(workers > 1 and rng.random() < 0.2),
        guarantee="atLeastOnce" if disturbance != KILL and rng.random() < 0.35 else "exactlyOnce",
        is_live=rng.random() < 0.45,
        disturbance=disturbance,
        loses_disk=rng.random() < 0.5,
        begins_after=begins_after,
        ends_after=begins_after + int(records * rng.uniform(0.15, 0.35)),
    )
