"""The benchmark on a small input: that it runs and that its checks work, not how fast anything is."""

from dataclasses import replace

import pytest

from tests.bench import (
    event_time,
    footprint,
    handover,
    instructions,
    latency,
    paired,
    report,
    restore,
    throughput,
    tool,
)
from tests.bench.engines import ENGINES
from tests.bench.throughput import Comparison, Run
from tests.bench.workloads import WORKLOADS
from tests.harness.paths import MILLRACE


def small(broker, folder, name, records=20_000):
    """With little input to a second of event time, so that windows close."""
    workload = WORKLOADS[name]
    records = replace(workload.input.scaled(records / workload.input.records), per_second=100)
    return Comparison(broker, folder, replace(workload, input=records), warm_up=0)


@pytest.mark.parametrize("name", WORKLOADS)
def test_all_engines_agree(broker, tmp_path, name):
    comparison = small(broker, tmp_path, name)
    for engine in [*ENGINES, *comparison.workload.more_engines]:
        assert comparison.run(engine).outputs_per_thousand > 0


@pytest.mark.parametrize("name, right, wrong", [("tumbling", "max:", "min:"), ("filter", "value.id", "value.id + 1")])
def test_a_wrong_result_gives_no_figure(broker, tmp_path, monkeypatch, name, right, wrong):
    def start_wrong(job, *where):
        return ENGINES["millrace"](replace(job, topology=job.topology.replace(right, wrong)), *where)

    monkeypatch.setitem(throughput.CONTENDERS, "wrong", start_wrong)
    comparison = small(broker, tmp_path, name, 5_000)
    comparison.run("millrace")
    with pytest.raises(AssertionError, match="disagrees"):
        comparison.run("wrong")


def test_a_paired_run_needs_the_same_results_from_the_other_build(broker, tmp_path):
    comparison = small(broker, tmp_path, "tumbling", 5_000)
    assert paired.cost_ratio(comparison, MILLRACE, other_first=True) > 0
    wrong = tmp_path / "wrong"
    wrong.write_text(f'#!/bin/sh\nsed -i s/max/min/ "$2"\nexec "{MILLRACE}" "$@"\n')
    wrong.chmod(0o755)
    with pytest.raises(AssertionError, match="disagrees"):
        paired.cost_ratio(comparison, wrong, other_first=False)


@pytest.mark.soak
def test_instructions_are_counted_for_each_program(broker, tmp_path):
    figures = instructions.measure(broker, tmp_path, ["filter"], MILLRACE, scale=0.02)
    assert figures["filter_instructions"] > 1000 and figures["filter_other_instructions"] > 1000


def test_the_many_keys_are_all_different(kafka, unique_name):
    kafka.create_topic(f"{unique_name}.visits", 4)
    tool.write(kafka, f"{unique_name}.", tool.Input("visits", 6000, keys=5000))
    assert tool.digest(kafka, f"{unique_name}.visits", table=True)[:2] == (6000, 5000)


def test_the_summary_compares_medians():
    def runs(*rates, mib):
        return [Run(rate, 1, mib, 1, 1) for rate in rates]

    first = {"millrace": runs(1, 8, 90, mib=10), "kafka_streams": runs(1, mib=100), "copy_loop": runs(10, mib=1)}
    second = {"millrace": runs(4, mib=40), "kafka_streams": runs(2, mib=100)}
    assert report.summary({"first": first, "second": second}) == {
        "workloads": 2,
        "speedup_geomean": 4,
        "speedup_min": 2,
        "rss_share_geomean": 0.2,
        "rss_share_max": 0.4,
        "stateless_share_of_copy_loop": 0.8,
    }


@pytest.mark.soak
def test_latency_and_footprints_can_be_measured(broker, tmp_path):
    delays = latency.measure(small(broker, tmp_path, latency.WORKLOAD), "millrace", True, 1000, seconds=2)
    assert 1500 < delays.results <= 2000 and 0 < delays.median_ms <= delays.p99_ms
    assert footprint.measure_idle(broker, tmp_path, seconds=1)["idle_rss_mib"] > 0
    assert footprint.measure_endurance(broker, tmp_path, scale=0.005)["open_files_growth"] > 0


def test_the_event_time_summary_takes_the_worse_of_two_parts_and_needs_both():
    delays = {"rekeyed_stream_delay_ms_p99_added": 80, "rekeyed_table_delay_ms_p99_added": 120}
    rates = {"windows_rate_share": 0.7, "stream_join_rate_share": 1.1}
    assert event_time.summary(delays | rates) == {"join_delay_ms_p99_added": 120, "backlog_rate_share": 0.7}
    assert event_time.summary({"windows_rate_share": 0.7}) == {}


@pytest.mark.soak
def test_the_event_time_parts_get_the_right_results(broker, tmp_path):
    figures = event_time.measure(broker, tmp_path, list(event_time.PARTS), rounds=1, scale=0.02)
    assert {"close_delay_ms_p99_added", "join_delay_ms_p99_added", "backlog_rate_share"} <= figures.keys()


def test_a_pause_counts_whole_if_it_overlaps_the_span():
    arrivals = [0, 9, 10, 13, 14, 22]
    assert handover.longest_gap_ms(arrivals, handover.Span(12, 13.5, set())) == 3000


@pytest.mark.soak
def test_the_hand_over_scenario_ends_with_the_right_counts(broker, tmp_path):
    figures = handover.measure(broker, tmp_path, ["millrace"], scale=0.001)
    assert figures["moves"] >= 4 and figures["failovers"] == 1


@pytest.mark.soak
def test_the_restore_scenario_gets_the_right_answers(broker, tmp_path):
    figures = restore.measure_size(broker, tmp_path / "run", ENGINES, scale=0.03)
    assert 0 < figures["second_upload_fraction"] < 1
    assert figures["savepoint_pause_ms"] > 0 and figures["rewind_seconds_over_replay"] > 0
