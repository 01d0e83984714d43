"""What `millrace run` says that each sink must get, and how a worker's results differ from that."""

import json
import subprocess
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tests.harness.paths import MILLRACE
from tests.harness.wait import DEADLINE_SECONDS
from tests.parity.case import Json, from_lines, to_lines
from tests.parity.workers import service
from tests.parity.workers.inputs import Input
from tests.parity.workers.scenario import Scenario
from tests.parity.workers.topology import Sink


@dataclass(frozen=True)
class Bounds:
    """A sink must get all of `least` and nothing beyond `most`. They are equal unless the Sink says why not."""

    least: Counter[str]
    most: Counter[str]


@dataclass(frozen=True)
class Difference:
    detail: str
    is_final: bool  # No further output can mend it.


@dataclass(frozen=True)
class Expectation:
    records: list[Json]  # As `millrace run` printed them.
    bounds: dict[Sink, Bounds]

    def difference(self, records: list[Json]) -> Difference | None:
        details, is_final = [], False
        for sink, bounds in self.bounds.items():
            got = results(sink, records)
            missing, extra = bounds.least - got, got - bounds.most
            is_final |= bool(extra) and not sink.is_table
            for word, wrong in (("lacks", missing), ("should not have", extra)):
                if wrong:
                    count = f"{wrong.total()} results ({bounds.least.total()} are expected)"
                    details.append(f"{sink.topic} {word} {count}, such as {next(iter(wrong))}")
        return Difference("\n".join(details), is_final) if details else None


def results(sink: Sink, records: Iterable[Json]) -> Counter[str]:
    """A stream's records with their timestamps, in any order; or a table's final rows."""
    own = [record for record in records if record["topic"] == sink.topic]
    if sink.is_table:
        last = {_text(record, "key", "window"): record for record in own}
        return Counter(_text(row, "key", "window", "value") for row in last.values() if row["value"] is not None)
    return Counter(_text(record, "key", "window", "value", "timestamp") for record in own)


def _text(record: Json, *fields: str) -> str:
    return json.dumps({name: record[name] for name in fields if name in record}, sort_keys=True)


def in_timestamp_order(inputs: Iterable[Input]) -> list[Input]:
    return sorted(inputs, key=lambda each: each.timestamp)


def input_lines(inputs: Iterable[Input]) -> str:
    return to_lines([{k: v for k, v in each._asdict().items() if k != "partition"} for each in inputs])


def run(manifest: Path, inputs: Iterable[Input], *flags: str) -> list[Json]:
    answers = manifest.with_name("answers.jsonl")
    answers.write_text(to_lines(service.ANSWERS))
    command = [str(MILLRACE), "run", str(manifest), "--input", "-", "--answers", str(answers), *flags]
    done = subprocess.run(command, input=input_lines(inputs), capture_output=True, text=True, timeout=DEADLINE_SECONDS)
    if done.returncode != 0:
        raise RuntimeError(f"millrace run failed on {manifest}: {done.stderr}")
    return from_lines(done.stdout)


def expect(scenario: Scenario, manifest: Path) -> Expectation:
    inputs = in_timestamp_order(scenario.inputs)
    sinks = scenario.topology.sinks
    whole = run(manifest, inputs)
    drained = run(manifest, inputs, "--drain") if any(sink.ends_with_unmatched for sink in sinks) else []
    apart: list[Json] = []
    if any(sink.by_partition_time for sink in sinks):
        tables = {topic.name for topic in scenario.topology.topics if topic.is_looked_up}  # They may be re-keyed.
        for partition in {each.partition for each in inputs if each.topic not in tables}:
            apart += run(manifest, [each for each in inputs if each.partition == partition or each.topic in tables])

    def bounds(sink: Sink) -> Bounds:
        least = results(sink, apart if sink.by_partition_time else whole)
        return Bounds(least, results(sink, drained if sink.ends_with_unmatched else whole))

    return Expectation(whole, {sink: bounds(sink) for sink in sinks})
