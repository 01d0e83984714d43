"""Each recipe of the cookbook gives the output that the page shows."""

import re

import pytest

from tests.cli.command import from_lines, manifest, millrace, output_of, save
from tests.harness.paths import ROOT

SECTIONS = (ROOT / "docs/cookbook.md").read_text().split("\n### ")[1:]
RECIPES = {section.partition("\n")[0]: section for section in SECTIONS}


def test_there_are_enough():
    assert len(RECIPES) >= 25


@pytest.mark.parametrize("question", RECIPES)
def test_a_recipe(tmp_path, question):
    spec = re.search(r"```yaml\n(.*?)```", RECIPES[question], re.DOTALL)[1]
    samples = dict(re.findall(r"(\w+):\n\n```json\n(.*?)```", RECIPES[question], re.DOTALL))
    flags = ["--input", "-", "--drain"]
    if "Answers" in samples:
        (tmp_path / "answers.jsonl").write_text(samples["Answers"])
        flags += ["--answers", tmp_path / "answers.jsonl"]
    done = millrace("run", save(tmp_path, manifest(spec)), *flags, stdin=samples["Input"])
    shown = from_lines(samples["Output"])
    assert [{name: line.get(name) for name in shown[0]} for line in output_of(done)] == shown
