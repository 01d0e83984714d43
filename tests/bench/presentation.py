"""throughput.json as the tables and the chart of docs/benchmarks.md."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from tests.bench.figures import (
    BROKER,
    KAFKA_STREAMS,
    LATENCY_NAMES,
    MEMORY,
    SPEED,
    Figures,
    Measured,
    measured,
    prefix,
    summary,
)
from tests.bench.report import rounded

# Each side's label and colour.
STYLES = {
    "wire_loop": ("the wire loop", "#444444"),
    "millrace": ("Millrace", "#1f6fb2"),
    "millrace_limited": ("Millrace under a limit", "#6aa9dc"),
    "millrace_librdkafka": ("Millrace on librdkafka", "#b5d4ee"),
    "millrace_dsl": ("Millrace's C++ DSL", "#7d6bb8"),
    "kafka_streams_roomy": ("Kafka Streams, roomy", "#d9822b"),
    "kafka_streams_tight": ("Kafka Streams, tight", "#f0c9a0"),
    "kafka_streams_at_least_once": ("Kafka Streams, at least once", "#8c5418"),
    "flink": ("Flink", "#3d9a62"),
}
HEADLINE_EXTRAS = ["latency_p99_share", "idle_rss_mib", "idle_cpu_percent"]


def _number(value: float) -> str:
    return f"{rounded(value):,g}" if value < 100 else f"{round(value):,}"


def _with_range(figures: Figures, name: str, unit: float = 1) -> str:
    if name not in figures:
        return ""
    middle, least, most = (_number(figures[name + suffix] / unit) for suffix in ("", "_min", "_max"))
    return middle if least == most else f"{middle} ({least} to {most})"


def _labels(*sides: str) -> list[str]:
    return [STYLES[side][0] for side in sides]


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def _speeds(each: Measured, *sides: str) -> list[str]:
    return [_with_range(each.figures, f"{prefix(each.name)}{side}_{SPEED}", 1000) for side in sides]


def _speed_table(every: list[Measured]) -> str:
    sides = ["millrace", *KAFKA_STREAMS]
    header = ["thousand records per CPU-second", *_labels(*sides), "ratio to the faster", "Flink", "ratio"]
    rows = [
        [f"`{each.name}`", *_speeds(each, *sides), _number(each.speedup)]
        + [*_speeds(each, "flink"), _number(each.speedup_over("flink"))]
        for each in every
    ]
    return _table(header, rows)


def _other_speeds_table(every: list[Measured]) -> str:
    others = ["millrace_limited", "millrace_librdkafka", "millrace_dsl", "wire_loop", "kafka_streams_at_least_once"]
    sides = [side for side in others if any(each.has(side) for each in every)]
    rows = [[f"`{each.name}`", *_speeds(each, *sides)] for each in every]
    return _table(["thousand records per CPU-second", *_labels(*sides)], rows)


def _memory_table(every: list[Measured]) -> str:
    sides = ["millrace", "millrace_limited", *KAFKA_STREAMS]
    rows = [
        [f"`{each.name}`", *(_number(each.get(side, MEMORY)) for side in sides), _number(each.rss_share)]
        + [str(each.figures[f"{prefix(each.name)}memory_limit_mib"])]
        for each in every
    ]
    return _table(["peak MiB", *_labels(*sides), "ratio, under a limit to the smaller", "the limit"], rows)


def _costs_table(every: list[Measured]) -> str:
    def row(each: Measured) -> list[str]:
        sides = ["millrace", each.faster_peer, "flink"]
        return [
            f"`{each.name}`",
            "; ".join(_number(each.get(side, "records_per_second") / 1000) for side in sides),
            "; ".join(_number(each.get(side, BROKER)) for side in sides),
            _number(each.broker_cpu_share),
            "; ".join(f"{each.get(side, 'collector_share'):.0%}" for side in sides[1:]),
        ]

    header = ["Millrace; the faster Kafka Streams; Flink", "thousand records a second"]
    header += ["broker's CPU-seconds per million", "ratio of the first two", "the peers' time in garbage collection"]
    return _table(header, map(row, every))


def _latency_table(figures: Figures) -> str:
    sides = ["millrace", *KAFKA_STREAMS]
    rows = [
        [f"{'exactly' if exactly_once else 'at least'} once, {title}"]
        + [_with_range(figures, f"{name}_{side}_{figure}_ms") for side in sides]
        + [_number(figures[f"{name}_{figure}_share"])]
        for exactly_once, name in LATENCY_NAMES.items()
        for figure, title in [("median", "median"), ("p99", "99th percentile")]
        if f"{name}_{figure}_share" in figures
    ]
    rate = f"ms, at {figures['latency_records_per_second']:,} records a second"
    return _table([rate, *_labels(*sides), "ratio to the lower"], rows)


def markdown(figures: Figures) -> str:
    """Medians, with their ranges where there were several runs."""
    headline = summary(figures) | {name: figures[name] for name in HEADLINE_EXTRAS if name in figures}
    tables = [_table(["figure", "value"], [[f"`{name}`", _number(value)] for name, value in headline.items()])]
    if every := measured(figures):
        tables += [table(every) for table in (_speed_table, _other_speeds_table, _memory_table, _costs_table)]
    tables += [_latency_table(figures)] if "latency_p99_share" in figures else []
    return "\n".join([f"Measured on {figures['machine']}.\n", *tables])


def draw(figures: Figures, path: Path) -> None:
    """A bar for each side's median, and whiskers for its range."""
    every = measured(figures)
    bar = 0.9 / max(sum(map(each.has, STYLES)) for each in every)
    chart = Figure(figsize=(11, 1.5 + 0.8 * len(every)), layout="constrained")
    panels = [(SPEED, "thousand records per CPU-second", 1000), (MEMORY, "peak MiB", 1)]
    bars = {}
    for axes, (figure, title, unit) in zip(chart.subplots(1, 2, sharey=True, width_ratios=[3, 2]), panels):
        for row, each in enumerate(every):
            sides = [side for side in STYLES if each.has(side)]
            for place, side in enumerate(sides):
                middle, least, most = (each.get(side, figure + suffix) / unit for suffix in ("", "_min", "_max"))
                whiskers = [[middle - least], [most - middle]] if least < most else None
                height = row + (place - (len(sides) - 1) / 2) * bar
                bars[side] = axes.barh(height, middle, bar, xerr=whiskers, color=STYLES[side][1])
                axes.bar_label(bars[side], [_number(middle)], padding=2, fontsize=6)
        axes.set_yticks(range(len(every)), [each.name for each in every])
        axes.set_xlabel(title)
        axes.margins(x=0.08, y=0.01)
    chart.axes[0].invert_yaxis()
    shown = [side for side in STYLES if side in bars]
    chart.legend([bars[side] for side in shown], _labels(*shown), loc="outside upper center", ncols=4, frameon=False)
    chart.savefig(path, dpi=100)
