"""The layers that CMakeLists.txt declares. The linker checks the calls, and these tests check the includes."""

import graphlib
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from tests.harness.paths import BUILD, ROOT

PRODUCT = ["common", "include", "operator", "state-backup", "worker"]


def includes(root):
    """Pairs of a source and a header of ours that it includes."""
    for source in (path for top in PRODUCT for path in sorted((root / top).rglob("*.[ch]*"))):
        for name in re.findall(r'^#include ["<](.+)[">]', source.read_text(), re.MULTILINE):
            for header in (Path(name), "include" / Path(name)):
                if (root / header).is_file():
                    yield source.relative_to(root), header


def folder_cycle(root):
    used = defaultdict(set)
    for source, header in includes(root):
        used[source.parent] |= {header.parent} - {source.parent}
    try:
        graphlib.TopologicalSorter(used).prepare()
    except graphlib.CycleError as error:
        return sorted({str(folder) for folder in error.args[1]})
    return None


def parts(root):
    """The part of each folder, and the parts that each may use: itself, those that it links, and what they show."""
    owners, shown, allowed = {}, {}, {}
    for name, text in re.findall(
        r"^millrace_part\((\w+)([^)]*)\)", (root / "CMakeLists.txt").read_text(), re.MULTILINE
    ):
        words = dict(re.findall(r"(FOLDERS|USES|HIDES)(.*?)(?=FOLDERS|USES|HIDES|$)", text, re.DOTALL))
        owners |= {Path(folder): name for folder in words["FOLDERS"].split()}
        uses, hides = (re.findall(r"millrace_(\w+)", words.get(word, "")) for word in ("USES", "HIDES"))
        shown[name] = {name}.union(*(shown[part] for part in uses))
        allowed[name] = shown[name].union(*(shown[part] for part in hides))
    return owners, allowed


def includes_across_layers(root):
    owners, allowed = parts(root)

    def part(file):
        return next((owners[folder] for folder in file.parents if folder in owners), None)

    return [
        f"{source} includes {header}"
        for source, header in includes(root)
        if part(header) not in allowed.get(part(source), ())
    ]


def test_no_folders_include_each_other():
    assert folder_cycle(ROOT) is None


def test_a_part_includes_only_the_parts_that_it_links():
    assert includes_across_layers(ROOT) == []


def test_the_checks_find_a_cycle_and_an_include_that_goes_up(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "millrace_part(low FOLDERS worker/low)\nmillrace_part(high HOT FOLDERS worker/high\n  USES millrace_low)\n"
    )
    for folder, other in [("low", "high"), ("high", "low")]:
        (tmp_path / "worker" / folder).mkdir(parents=True)
        (tmp_path / "worker" / folder / "a.h").write_text(f'#include "worker/{other}/a.h"\n')
    assert folder_cycle(tmp_path) == ["worker/high", "worker/low"]
    assert includes_across_layers(tmp_path) == ["worker/low/a.h includes worker/high/a.h"]


@pytest.mark.parametrize("program, runs_topologies", [("millrace-operator", False), ("millrace", True)])
def test_only_the_worker_has_the_engine_and_rocksdb(program, runs_topologies):
    symbols = subprocess.run(["nm", "-C", BUILD / "bin" / program], capture_output=True, text=True, check=True).stdout
    assert ("rocksdb::" in symbols) == runs_topologies
    assert ("millrace::topology::Engine::" in symbols) == runs_topologies
