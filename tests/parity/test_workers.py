"""A slice of the second half of `make parity`, proof that it can fail, and checks of its generator."""

from collections import Counter
from random import Random

import pytest

from tests.parity.workers.campaign import campaign
from tests.parity.workers.expectation import expect, run
from tests.parity.workers.inputs import SPREADS
from tests.parity.workers.scenario import generate
from tests.parity.workers.trial import Build


@pytest.fixture(scope="module")
def on_broker(tmp_path_factory):
    with campaign(tmp_path_factory.mktemp("differences")) as on_broker:
        yield on_broker


def expectation_of(scenario, folder):
    manifest = folder / f"{scenario.name}.yaml"
    manifest.write_text(scenario.manifest())
    return manifest, expect(scenario, manifest)


def test_workers_give_the_results_of_run(on_broker):
    outcomes = list(on_broker.run(range(16), Build()))
    assert {each.scenario.seed: each.difference for each in outcomes if each.difference} == {}, on_broker.evidence
    assert sum(bool(each.results) for each in outcomes) >= 14


def test_workers_without_watermarks_differ_and_leave_evidence(on_broker):
    wrong = [each for each in on_broker.run_without_watermarks(4) if each.has_ended and each.difference]
    assert wrong
    kept = {path.name for path in (on_broker.evidence / wrong[0].scenario.name).iterdir() if path.stat().st_size}
    assert kept >= {"app.yaml", "input.jsonl", "written.jsonl", "expected.jsonl", "difference.txt", "a.1.log"}


def test_the_default_seeds_reach_every_step_behind_repartitions():
    scenarios = [generate(seed) for seed in range(300)]
    assert scenarios[:10] == [generate(seed) for seed in range(10)]
    anywhere = [f"{kind} window" for kind in ("tumbling", "hopping", "sliding", "session", "cumulating", "offset")]
    anywhere += [f"{how} join of streams" for how in ("inner", "left", "outer")]
    anywhere += ["untilWindowCloses", "timeLimit", "dedupe", "toTable", "join of tables", "foreign-key join"]
    anywhere += ["stateful", "time-out", "sort", "cogroup", "ttl"]
    anywhere += [f"join with a table that has {what}" for what in ("ttl", "history")]
    behind = [f"join with a table, {side} re-keyed" for side in ("stream", "table", "both sides")]
    behind += ["grouped table", "grouped windows"]
    wanted = {f"{kind}, {count} repartitions" for kind in anywhere for count in (0, 1, 2)}
    wanted |= {f"{kind}, {count} repartitions" for kind in behind for count in (1, 2)}
    wanted |= {"join with a table, neither side re-keyed, 0 repartitions", "input out of order"}
    wanted |= {f"{which} partitions" for which in (1, 16, *SPREADS)}
    wanted |= {"1 workers", "2 workers", "3 workers", "exactlyOnce", "atLeastOnce"}
    disturbances = ("nothing", "kill", "restart", "scale out", "scale in")
    wanted |= {f"{pace}, {disturbance}" for pace in ("live", "backlog") for disturbance in disturbances}
    assert wanted - set().union(*(scenario.features() for scenario in scenarios)) == set()


def test_neither_the_written_order_nor_commits_change_what_is_expected(tmp_path):
    """Or the generator would ask more of workers than event time decides."""
    for scenario in map(generate, range(50)):
        manifest, expectation = expectation_of(scenario, tmp_path)
        difference = expectation.difference(run(manifest, scenario.inputs, "--commit-seed", str(scenario.seed)))
        assert difference is None or scenario.topology.sinks[-1].ends_with_unmatched, scenario.seed


def test_one_lost_repeated_or_changed_result_is_a_difference(tmp_path):
    checked = Counter()
    for scenario in map(generate, range(20)):
        _, expectation = expectation_of(scenario, tmp_path)
        sink, records = scenario.topology.sinks[-1], expectation.records
        own = [record for record in records if record["topic"] == sink.topic]
        if not own or sink.by_partition_time or sink.ends_with_unmatched:
            continue
        checked[sink.is_table] += 1
        one = Random(scenario.seed).choice(own)
        assert expectation.difference(records) is None
        assert expectation.difference([*records, one | {"value": "other"}])
        if not sink.is_table:
            rest = [record for record in records if record is not one]
            assert not expectation.difference(rest).is_final
            assert expectation.difference([*records, one]).is_final
            assert expectation.difference([*rest, one | {"timestamp": one["timestamp"] + 1}])
    assert checked[True] and checked[False]
