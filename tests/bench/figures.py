"""The names in throughput.json, and the summary that follows from the workloads' figures."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from statistics import geometric_mean
from typing import Any

from tests.bench.report import Runs, rounded, spread, values
from tests.bench.throughput import Run
from tests.bench.tool import Delays
from tests.bench.workloads import WORKLOADS

type Figures = Mapping[str, Any]
type Latencies = Mapping[tuple[str, bool], list[Delays]]  # By side, and whether it ran exactly once.

SPEED, MEMORY, BROKER = "records_per_cpu_second", "peak_rss_mib", "broker_cpu_seconds_per_million"
KAFKA_STREAMS = ("kafka_streams_tight", "kafka_streams_roomy")
LATENCY_NAMES = {True: "latency", False: "latency_at_least_once"}


def prefix(part: str) -> str:
    """What the names of that workload's figures start with."""
    return part.replace("-", "_") + "_"


def of_runs(workload: str, runs: Runs) -> dict[str, float]:
    result: dict[str, float] = {}
    for side, each in runs.items():
        for figure in fields(Run):
            result |= spread(f"{prefix(workload)}{side}_{figure.name}", values(each, figure.name))
    return result


@dataclass(frozen=True)
class Measured:
    """One workload's medians, and how Millrace compares."""

    figures: Figures
    name: str

    def has(self, side: str) -> bool:
        return f"{prefix(self.name)}{side}_{SPEED}" in self.figures

    def get(self, side: str, figure: str) -> float:
        return float(self.figures[f"{prefix(self.name)}{side}_{figure}"])

    @property
    def faster_peer(self) -> str:
        return max(KAFKA_STREAMS, key=lambda side: self.get(side, SPEED))

    @property
    def smaller_peer(self) -> str:
        return min(KAFKA_STREAMS, key=lambda side: self.get(side, MEMORY))

    def speedup_over(self, side: str) -> float:
        return self.get("millrace", SPEED) / self.get(side, SPEED)

    @property
    def speedup(self) -> float:
        return self.speedup_over(self.faster_peer)

    @property
    def rss_share(self) -> float:
        return self.get("millrace_limited", MEMORY) / self.get(self.smaller_peer, MEMORY)

    @property
    def broker_cpu_share(self) -> float:
        """Between the two runs whose speeds are compared."""
        return self.get("millrace", BROKER) / self.get(self.faster_peer, BROKER)


def measured(figures: Figures) -> list[Measured]:
    return [each for name in WORKLOADS if (each := Measured(figures, name)).has("millrace")]


def summary(figures: Figures) -> dict[str, float]:
    """Only the number of workloads, until all are there: a mean of some would pass for the mean of all."""
    every = measured(figures)
    if len(every) < len(WORKLOADS):
        return {"workloads": len(every)}
    over_flink = [each.speedup_over("flink") for each in every]
    result = {
        "workloads": len(every),
        "speedup_geomean": geometric_mean(each.speedup for each in every),
        "speedup_geomean_without_q11": geometric_mean(each.speedup for each in every if each.name != "q11"),
        "speedup_min": min(each.speedup for each in every),
        "flink_speedup_geomean": geometric_mean(over_flink),
        "flink_speedup_min": min(over_flink),
        "stateless_share_of_wire_loop": Measured(figures, "filter").speedup_over("wire_loop"),
        "rss_share_geomean": geometric_mean(each.rss_share for each in every),
        "rss_share_max": max(each.rss_share for each in every),
        "broker_cpu_share_geomean": geometric_mean(each.broker_cpu_share for each in every),
        "broker_cpu_share_max": max(each.broker_cpu_share for each in every),
        "data_client_speedup_geomean": geometric_mean(each.speedup_over("millrace_librdkafka") for each in every),
    }
    if all(each.has("kafka_streams_at_least_once") for each in every):
        speedups = [each.speedup_over("kafka_streams_at_least_once") for each in every]
        result["speedup_over_at_least_once_geomean"] = geometric_mean(speedups)
        result["speedup_over_at_least_once_min"] = min(speedups)
    return {name: rounded(value) for name, value in result.items()}


def of_latencies(latencies: Latencies) -> dict[str, float]:
    """A share is of the set-up of Kafka Streams that has the shorter delays."""
    result: dict[str, float] = {}
    for (side, exactly_once), runs in latencies.items():
        result |= spread(f"{LATENCY_NAMES[exactly_once]}_{side}_median_ms", [run.median_ms for run in runs])
        result |= spread(f"{LATENCY_NAMES[exactly_once]}_{side}_p99_ms", [run.p99_ms for run in runs])
    for name in (name for name in LATENCY_NAMES.values() if f"{name}_millrace_p99_ms" in result):
        for figure in ("median", "p99"):
            theirs = min(result[f"{name}_{side}_{figure}_ms"] for side in KAFKA_STREAMS)
            result[f"{name}_{figure}_share"] = rounded(result[f"{name}_millrace_{figure}_ms"] / theirs)
    return result
