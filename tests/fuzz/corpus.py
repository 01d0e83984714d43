"""What each fuzzer starts from: the files in inputs/, and what the examples and the manual hold."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import yaml

from tests.harness.paths import ROOT

TARGETS = (
    "cel",
    "manifest",
    "record",
    "decimal",
    "avro",
    "json_schema",
    "protobuf",
    "control",
    "snapshot",
    "envelope",
    "lines",
    "batches",
    "responses",
)
INPUTS = ROOT / "tests/fuzz/inputs"
PAGES = {
    "decimal": "numbers.md",
    "cel": "expressions.md",
    "manifest": "manifest.md",
    "record": "formats.md",
    "avro": "avro.md",
    "json_schema": "json-schema.md",
    "envelope": "debezium.md",
    "protobuf": "protobuf.md",
}


def _manifests() -> list[str]:
    patterns = ("examples/*/app.yaml", "tests/parity/cases/*/app.yaml")
    return [path.read_text() for pattern in patterns for path in sorted(ROOT.glob(pattern))]


def _strings(tree: object) -> Iterator[str]:
    if isinstance(tree, str):
        yield tree
    elif isinstance(tree, dict | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from _strings(child)


def _code_in_manual(target: str) -> list[str]:
    page = (ROOT / "docs" / PAGES[target]).read_text() if target in PAGES else ""
    return re.findall("`([^`\n]+)`", page)


def _derived(target: str) -> list[str]:
    if target == "manifest":
        return [form for text in _manifests() for form in (text, json.dumps(yaml.safe_load(text)))]
    if target == "cel":
        written = [each for text in _manifests() for each in _strings(yaml.safe_load(text)) if "value" in each]
        return written + _code_in_manual(target)
    if target == "record":
        lines = [line for path in sorted(ROOT.glob("examples/*/input.jsonl")) for line in path.read_text().splitlines()]
        return lines + _code_in_manual(target)
    return []


def seeds(target: str, folder: Path) -> list[Path]:
    """The target's inputs. Those that are no files of their own are written into `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = sorted((INPUTS / target).iterdir())
    for number, text in enumerate(dict.fromkeys(_derived(target))):
        paths.append(folder / f"seed-{number}")
        paths[-1].write_text(text)
    return paths


def dictionary(target: str) -> str:
    """In libFuzzer's format: the words of the target's language, and of its inputs."""
    texts = _code_in_manual(target) + [path.read_text(errors="ignore") for path in (INPUTS / target).iterdir()]
    words = {word for text in texts for word in re.findall(r"[A-Za-z][\w.]{1,30}\(?", text, re.ASCII)}
    return "".join(f'"{word}"\n' for word in sorted(words))
