"""What event-time order behind a repartition costs: this build beside the last release, which keeps no such order."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from tests.bench import event_time_backlog as backlog
from tests.bench import event_time_live as live
from tests.bench import report
from tests.bench.throughput import Comparison, Run
from tests.bench.workloads import Workload
from tests.harness.app import App
from tests.harness.kafka import Kafka
from tests.harness.paths import MILLRACE
from tests.harness.release import released_millrace
from tests.harness.stack import Broker

LIVE_SECONDS = 6

type Figures = dict[str, float]


class Bench:
    """Each part fails unless this build's results are right."""

    def __init__(self, broker: Broker, folder: Path, rounds: int, scale: float) -> None:
        self._broker = broker
        self._kafka = Kafka(broker.bootstrap)
        self._folder = folder
        self._rounds = rounds
        self._scale = scale
        self._programs = {"released": released_millrace(), "millrace": MILLRACE}
        self._serial = itertools.count(1)

    @contextmanager
    def _new_app(self) -> Iterator[App]:
        name = f"event-time-{next(self._serial)}"
        with App(self._kafka, self._folder / name, name) as app:
            yield app
        app.remove()

    def delays(self, name: str, case: live.Case) -> Figures:
        runs: dict[str, list[live.Outcome]] = {side: [] for side in self._programs}
        for side, program in [*self._programs.items()] * self._rounds:
            with self._new_app() as app:
                outcome = live.measure(case, app, program, max(1, LIVE_SECONDS * self._scale))
                print(f"{name}: {side}: {outcome}", flush=True)
                assert side == "released" or not outcome.wrong_results, f"{app.id} gave wrong results"
            runs[side].append(outcome)
        figures: Figures = {}
        for side, each in runs.items():
            figures |= report.spread(f"{name}_{side}_median_ms", [run.median_ms for run in each])
            figures |= report.spread(f"{name}_{side}_p99_ms", [run.p99_ms for run in each])
        figures[f"{name}_released_wrong_results"] = sum(run.wrong_results for run in runs["released"])
        added = figures[f"{name}_millrace_p99_ms"] - figures[f"{name}_released_p99_ms"]
        return {f"{name}_delay_ms_p99_added": added, **figures}

    def rates(self, name: str, workload_with: Callable[..., Workload], rounds: int | None = None) -> Figures:
        """Both sides with a long grace, then this build with the app's own. All must end with the same results."""
        workload = workload_with(backlog.LONG_GRACE)
        scaled = replace(workload, input=workload.input.scaled(self._scale))
        comparison = Comparison(self._broker, self._folder, scaled, warm_up=0)
        runs: dict[str, list[Run]] = {}
        for side in [*[*self._programs] * (rounds or self._rounds), "own_grace"]:
            run = comparison.run("millrace", workload_with().job) if side == "own_grace" else comparison.run(side)
            print(f"{name}: {side}: {run.records_per_second:,.0f} a second, {run.peak_rss_mib:.0f} MiB", flush=True)
            runs.setdefault(side, []).append(run)
        comparison.remove_input()
        assert workload.job.memory_mib
        figures = {
            f"{name}_rate_share": report.ratio(runs, "records_per_second", "released"),
            f"{name}_rate_per_cpu_second_share": report.ratio(runs, "records_per_cpu_second", "released"),
            f"{name}_memory_limit_mib": workload.job.memory_mib,
        }
        for side, each in runs.items():
            figures |= report.spread(f"{name}_{side}_records_per_second", report.values(each, "records_per_second"))
            figures[f"{name}_{side}_peak_rss_mib"] = max(report.values(each, "peak_rss_mib"))
        return figures

    def week_apart(self, name: str) -> Figures:
        inputs = backlog.WeekApart(self._kafka, "week-apart.", self._scale)
        figures: Figures = {f"{name}_memory_limit_mib": backlog.MEMORY_MIB}
        for side, program in self._programs.items():
            with self._new_app() as app:
                outcome = inputs.run(app, program)
                print(f"{name}: {side}: {outcome}", flush=True)
                assert side == "released" or not outcome.wrong_results, f"{app.id} gave wrong results"
            figures |= {f"{name}_{side}_{figure}": value for figure, value in outcome._asdict().items()}
        return figures


PARTS: dict[str, Callable[[Bench, str], Figures]] = {
    "close": partial(Bench.delays, case=live.CLOSE),
    "rekeyed-stream": partial(Bench.delays, case=live.JOIN_REKEYED_STREAM),
    "rekeyed-table": partial(Bench.delays, case=live.JOIN_REKEYED_TABLE),
    "windows": partial(Bench.rates, workload_with=backlog.windows),
    "stream-join": partial(Bench.rates, workload_with=backlog.stream_join),
    "partitions-256": partial(Bench.rates, workload_with=backlog.wide, rounds=1),
    "week-apart": Bench.week_apart,
}


def summary(figures: Figures) -> Figures:
    """Each is the worse of two parts, and is left out unless both have run."""
    worse_of = {
        "join_delay_ms_p99_added": (max, ["rekeyed_stream_delay_ms_p99_added", "rekeyed_table_delay_ms_p99_added"]),
        "backlog_rate_share": (min, ["windows_rate_share", "stream_join_rate_share"]),
    }
    return {
        name: worse(figures[part] for part in parts)
        for name, (worse, parts) in worse_of.items()
        if all(part in figures for part in parts)
    }


def measure(broker: Broker, folder: Path, parts: Sequence[str], rounds: int, scale: float) -> Figures:
    bench = Bench(broker, folder, rounds, scale)
    figures: Figures = {}
    for part in parts:
        figures |= PARTS[part](bench, part.replace("-", "_"))
    rounded = {name: report.rounded(value) for name, value in (summary(figures) | figures).items()}
    return {"runs": rounds, "scale": scale, **rounded}
