"""From runs to figures."""

from collections.abc import Mapping
from statistics import median

from tests.bench.throughput import Run

type Runs = Mapping[str, list[Run]]  # By engine.


def rounded(value: float) -> float:
    return round(value) if value >= 100 else float(f"{value:.3g}")


def values(runs: list[Run], figure: str) -> list[float]:
    return [getattr(run, figure) for run in runs]


def ratio(runs: Runs, figure: str, peer: str) -> float:
    """Millrace's median over the peer's."""
    return median(values(runs["millrace"], figure)) / median(values(runs[peer], figure))


def spread(name: str, each: list[float]) -> dict[str, float]:
    return {name: rounded(median(each)), f"{name}_min": rounded(min(each)), f"{name}_max": rounded(max(each))}
