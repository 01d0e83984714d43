"""A topology with its input, and its form on disk."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

Json = dict[str, Any]
SOURCES = ("stream", "table", "globalTable")
AGGREGATIONS = ("count", "reduce", "aggregate", "cogroup")


@dataclass(frozen=True)
class Case:
    name: str
    flows: list[Json]
    records: list[Json]

    def manifest(self) -> str:
        """The StreamApp, with a line for each step."""
        lines = [
            "apiVersion: millrace.dev/v1alpha1",
            "kind: StreamApp",
            f"metadata: {{name: {self.name}, namespace: parity}}",
            "spec:",
            "  topology:",
        ]
        for flow in self.flows:
            lines.append(f"    - name: {flow['name']}")
            lines += [f"      {field}: {_inline(flow[field])}" for field in flow if field not in ("name", "steps")]
            if flow.get("steps"):
                lines.append("      steps:")
            for step in flow.get("steps", []):
                lines.append("        - " + "\n          ".join(f"{field}: {_inline(step[field])}" for field in step))
        return "\n".join(lines) + "\n"


class _OneLineDumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def choose_scalar_style(self) -> str:
        """Leaves only names and numbers bare, since expressions are full of YAML's punctuation."""
        assert isinstance(self.event, yaml.ScalarEvent)
        bare = self.event.value.replace("-", "").isalnum() and self.event.implicit[0]
        return "" if bare else '"'


def _inline(value: Any) -> str:
    return yaml.dump([value], Dumper=_OneLineDumper, default_flow_style=True, sort_keys=False, width=10_000)[1:-2]


def step_parts(step: Json) -> tuple[str, Any]:
    """A step's kind and its argument."""
    return next((kind, argument) for kind, argument in step.items() if kind != "name")


def to_lines(records: list[Json]) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)


def from_lines(text: str) -> list[Json]:
    return [json.loads(line) for line in text.splitlines() if line.strip()]


def load(folder: Path) -> tuple[Case, list[Json]]:
    """A stored case and the outputs that it expects."""
    flows = yaml.safe_load((folder / "app.yaml").read_text())["spec"]["topology"]
    records = from_lines((folder / "input.jsonl").read_text())
    return Case(folder.name, flows, records), from_lines((folder / "expected.jsonl").read_text())


def save(case: Case, expected: list[Json], source: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "app.yaml").write_text(case.manifest())
    (folder / "input.jsonl").write_text(to_lines(case.records))
    (folder / "expected.jsonl").write_text(to_lines(expected))
    (folder / "source.txt").write_text(source + "\n")
