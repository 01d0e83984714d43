"""A slice of `make parity`, its stored cases, and proof that the comparison can fail."""

import copy
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from tests.harness.paths import shared
from tests.parity import campaign
from tests.parity.analysis import analyse
from tests.parity.case import from_lines, load, save
from tests.parity.compare import compare, first_difference
from tests.parity.corrections import comparable, corrected, dropping_failed_deletes
from tests.parity.engines import Answer, kafka_streams, run_millrace
from tests.parity.generator import generate

CASES = sorted(Path(__file__).with_name("cases").iterdir())


@pytest.fixture(scope="module")
def oracle():
    with kafka_streams() as oracle:
        yield oracle


def test_random_topologies_give_kafka_streams_answers(oracle):
    *_, tally = campaign.run(oracle, run_millrace, topologies=150)
    assert [(case.name, difference.detail) for case, difference in tally.differences] == []
    assert tally.with_output > 0.9 * tally.topologies
    assert tally.with_random_commits > 0.25 * tally.topologies


def test_the_oracle_gives_the_answers_in_kafka_streams_own_tests(oracle):
    folders = sorted(shared("cases").iterdir())
    assert folders
    for case, expected in map(load, folders):
        assert first_difference(expected, oracle(case).records) is None, case.name


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name)
def test_stored_case(oracle, folder):
    """kafka-streams.jsonl holds the library's answer where Millrace gives another on purpose."""
    case, expected = load(folder)
    assert compare(case, expected, run_millrace) is None
    theirs = folder / "kafka-streams.jsonl"
    answer = oracle(case)
    assert answer.error is None
    assert first_difference(from_lines(theirs.read_text()) if theirs.exists() else expected, answer.records) is None
    if comparable(case, oracle) == case:
        ours = dropping_failed_deletes(run_millrace)(case).records
        assert first_difference(ours, oracle(corrected(case)).records) is None


def test_the_generator_reaches_every_window_and_join():
    kinds = set().union(*(analyse(generate(seed).flows).step_kinds for seed in range(1000)))
    windows = ("tumbling", "hopping", "sliding", "session")
    wanted = {f"{window} window: {step}" for window in windows for step in ("count", "reduce", "aggregate", "fields")}
    joins = [("stream", "stream"), ("table", "table"), ("windowed table", "table")]
    wanted |= {f"{left}: {how} join, {right}" for left, right in joins for how in ("inner", "left", "outer")}
    joins = [("stream", "table"), ("stream", "globalTable"), ("table", "foreign key")]
    wanted |= {f"{left}: {how} join, {right}" for left, right in joins for how in ("inner", "left")}
    steps = "filter mapValues set selectKey map flatMap flatMapValues peek branch merge repartition toTable groupBy"
    wanted |= {f"stream: {step}" for step in steps.split()}
    wanted |= {f"table: {step}" for step in ("filter", "mapValues", "toStream", "count", "reduce", "aggregate")}
    wanted |= {"table: suppress timeLimit", "windowed table: suppress untilWindowCloses", "windowed table: groupBy"}
    wanted |= {"stream: cogroup", *(f"{window} window: cogroup" for window in windows)}
    joins = [("stream", "versioned table"), ("stream", "versioned table, with grace")]
    joins += [("versioned table", right) for right in ("table", "foreign key")]
    joins += [("table", f"versioned {right}") for right in ("table", "foreign key")]
    wanted |= {f"{left}: {how} join, {right}" for left, right in joins for how in ("inner", "left")}
    wanted |= {f"versioned table: {step}" for step in ("filter", "mapValues", "toStream", "groupBy")}
    assert wanted - kinds == set()


def test_a_seed_gives_one_case_and_its_manifest_reads_back():
    for seed in range(30):
        case = generate(seed)
        assert case == generate(seed)
        flows = yaml.safe_load(case.manifest())["spec"]["topology"]
        assert [{"steps": []} | flow for flow in flows] == case.flows


def with_windows_open_a_millisecond_too_long(case, commit_seed=None):
    flows = copy.deepcopy(case.flows)
    for window in (step["window"] for flow in flows for step in flow["steps"] if "window" in step):
        window["grace"] = f"{int(window.get('grace', '0ms').removesuffix('ms')) + 1}ms"
    return run_millrace(replace(case, flows=flows), commit_seed)


def with_the_last_update_lost_at_a_commit(case, commit_seed=None):
    answer = run_millrace(case, commit_seed)
    return answer if commit_seed is None else Answer(answer.records[:-1], answer.error)


@pytest.mark.parametrize(
    ("faulty", "kind"),
    [(with_windows_open_a_millisecond_too_long, "updates"), (with_the_last_update_lost_at_a_commit, "final tables")],
)
def test_a_planted_fault_is_caught_and_shrunk(oracle, tmp_path, faulty, kind):
    tally = next(tally for tally in campaign.run(oracle, faulty, topologies=100) if tally.differences)
    ((case, difference),) = tally.differences
    assert difference.kind == kind

    small, _ = campaign.shrink_difference(case, difference, oracle, faulty)
    assert len(small.records) <= 4 < len(case.records)
    assert sum(len(flow["steps"]) for flow in small.flows) <= 4

    save(small, oracle(corrected(small)).records, "planted", tmp_path / "small")
    stored, expected = load(tmp_path / "small")
    assert compare(stored, expected, run_millrace) is None
    assert compare(replace(stored, flows=small.flows), expected, faulty).kind == kind
