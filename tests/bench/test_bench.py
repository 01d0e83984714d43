"""The benchmark on a small input: that it runs and that its checks work, not how fast anything is."""

import json
import os
import time
from dataclasses import replace

import pytest

from tests.bench import (
    event_time,
    figures,
    footprint,
    handover,
    instructions,
    latency,
    paired,
    presentation,
    restore,
    suite,
    tool,
)
from tests.bench.broker_meter import BrokerMeter, Reading, beyond_rest
from tests.bench.engines import ENGINES, start_millrace
from tests.bench.ledger import Ledger, MixedResults
from tests.bench.sides import SIDES, starters
from tests.bench.throughput import Comparison, Run
from tests.bench.workloads import WORKLOADS
from tests.harness.paths import MILLRACE

SHARED = {"commit": "a1", "program_sha256": "b2", "machine": "2 cores", "host": "here", "scale": 1}


def small(broker, folder, name, records=20_000, warm_up=0):
    """With little input to a second of event time, so that windows close, and JVMs that compile only cheaply."""
    workload = suite.tuned(WORKLOADS[name])
    records = replace(workload.input.scaled(records / workload.input.records), per_second=100)
    job = replace(workload.job, peer_jvm_flags=("-XX:TieredStopAtLevel=1",))
    return Comparison(broker, folder, replace(workload, job=job, input=records), warm_up)


@pytest.mark.parametrize("name", WORKLOADS)
def test_all_engines_agree(broker, tmp_path, name):
    comparison = small(broker, tmp_path, name)
    peer = figures.KAFKA_STREAMS[list(WORKLOADS).index(name) % 2]  # They have the same topologies.
    for engine in ["millrace", peer, *comparison.workload.more_engines]:
        assert comparison.run(engine).outputs_per_thousand > 0


@pytest.mark.soak
@pytest.mark.parametrize("name", WORKLOADS)
def test_flink_agrees_on_both_backends(broker, tmp_path, name):
    suite.install_flink()
    comparison = small(broker, tmp_path, name)
    comparison.run("millrace")
    for backend in ["hashmap", "rocksdb"] if comparison.workload.has_state else ["hashmap"]:
        assert comparison.run("flink", replace(comparison.job, flink_backend=backend)).outputs_per_thousand > 0


@pytest.mark.soak
def test_a_workload_runs_on_every_side_after_a_warm_up(broker, tmp_path):
    suite.install_flink()
    measured = suite.compare(small(broker, tmp_path, "tumbling", warm_up=8), rounds=1)
    assert all(figures.Measured(measured, "tumbling").has(side) for side in SIDES)


def test_only_the_sides_that_say_so_leave_the_defaults(app, monkeypatch):
    workload, flags = WORKLOADS["tumbling"], []
    monkeypatch.setattr(app, "start", lambda _name, *given, **_: flags.append(given))
    manifests = []
    for side in ("millrace", "millrace_limited", "millrace_librdkafka"):
        starters(workload)[side](workload.job, app, "in.", "a")
        manifests.append(app.manifest.read_text())
    assert ["--memory-limit" in each for each in flags] == [False, True, False]
    assert ["dataClient: librdkafka" in each for each in manifests] == [False, False, True]


@pytest.mark.parametrize("name, right, wrong", [("tumbling", "max:", "min:"), ("filter", "value.id", "value.id + 1")])
def test_a_wrong_result_gives_no_figure(broker, tmp_path, name, right, wrong):
    comparison = small(broker, tmp_path, name, 5_000)
    comparison.run("millrace")
    wrong_job = replace(comparison.job, topology=comparison.job.topology.replace(right, wrong))
    with pytest.raises(AssertionError, match="disagrees"):
        comparison.run_with("wrong", start_millrace, wrong_job)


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
    measured = instructions.measure(broker, tmp_path, ["filter"], MILLRACE, scale=0.02)
    assert measured["filter_instructions"] > 1000 and measured["filter_other_instructions"] > 1000


def test_the_many_keys_are_all_different(kafka, unique_name):
    kafka.create_topic(f"{unique_name}.visits", 4)
    tool.write(kafka, f"{unique_name}.", tool.Input("visits", 6000, keys=5000))
    assert tool.digest(kafka, f"{unique_name}.visits", table=True)[:2] == (6000, 5000)


def test_the_brokers_time_at_rest_counts_against_no_side():
    assert beyond_rest(Reading(at=10, cpu_seconds=3), Reading(at=50, cpu_seconds=7), cores_at_rest=0.025) == 3


def test_the_brokers_meter_reads_the_cpu_time_of_a_process():
    before = time.process_time()
    assert before <= BrokerMeter(os.getpid()).read().cpu_seconds <= time.process_time()


def made_up(name, faster="roomy", millrace=(1000, 80_000, 900_000)):
    """Eight times the faster set-up's speed for half its broker, and a fifth of the smaller one's memory."""

    def runs(*rates, mib=1000, broker=100):
        return [Run(rate, 1, mib, broker, 1) for rate in rates]

    slower = "tight" if faster == "roomy" else "roomy"
    sides = {
        "millrace": runs(*millrace, broker=1),
        "millrace_limited": runs(1, mib=20),
        "millrace_librdkafka": runs(40_000),
        f"kafka_streams_{faster}": runs(10_000, broker=2),
        f"kafka_streams_{slower}": runs(5000, mib=100),
        "flink": runs(20_000),
        **({"wire_loop": runs(100_000)} if name == "filter" else {}),
    }
    return {f"{figures.prefix(name)}memory_limit_mib": 80, **figures.of_runs(name, sides)}


def test_the_summary_counts_against_the_faster_and_the_smaller_set_up():
    every = {}
    for place, name in enumerate(WORKLOADS):
        every |= made_up(name, faster=["roomy", "tight"][place % 2])
    every |= made_up("q11", millrace=[80_000 / 1024])
    assert figures.summary(every) == {
        "workloads": 10,
        "speedup_geomean": pytest.approx(4, rel=0.01),
        "speedup_geomean_without_q11": 8,
        "speedup_min": pytest.approx(8 / 1024, rel=0.01),
        "flink_speedup_geomean": pytest.approx(2, rel=0.01),
        "flink_speedup_min": pytest.approx(4 / 1024, rel=0.01),
        "stateless_share_of_wire_loop": 0.8,
        "rss_share_geomean": 0.2,
        "rss_share_max": 0.2,
        "broker_cpu_share_geomean": 0.5,
        "broker_cpu_share_max": 0.5,
        "data_client_speedup_geomean": pytest.approx(1, rel=0.01),
    }


def test_workloads_fill_the_results_in_turn_and_the_summary_needs_all(tmp_path):
    path = tmp_path / "throughput.json"
    for name in WORKLOADS:
        assert not path.exists() or "speedup_geomean" not in json.loads(path.read_text())
        Ledger(path, SHARED).record(name, {**made_up(name), f"{figures.prefix(name)}stale": 1})
    Ledger(path, SHARED).record("q5", made_up("q5", millrace=[20_000]))
    results = json.loads(path.read_text())
    assert (results["commit"], results["workloads"], results["speedup_min"]) == ("a1", 10, 2)
    assert "q5_stale" not in results and "q11_stale" in results


@pytest.mark.parametrize("changed", SHARED)
def test_results_of_other_circumstances_are_not_mixed(tmp_path, changed):
    path = tmp_path / "throughput.json"
    Ledger(path, SHARED).record("q5", made_up("q5"))
    with pytest.raises(MixedResults, match=changed):
        Ledger(path, SHARED | {changed: 2})
    assert Ledger(path, SHARED | {changed: 2}, anew=True).figures["workloads"] == 0


def test_the_tables_and_the_chart_are_made_from_the_results(tmp_path):
    ledger = Ledger(tmp_path / "throughput.json", SHARED)
    ledger.record("filter", made_up("filter"))
    p99s = {"millrace": 100, "kafka_streams_tight": 125, "kafka_streams_roomy": 200}
    delays = figures.of_latencies({(side, True): [tool.Delays(1, 50, p99)] for side, p99 in p99s.items()})
    ledger.record("latency", {"latency_records_per_second": 1000, **delays})
    tables = presentation.markdown(ledger.figures).splitlines()
    assert "| `filter` | 80 (1 to 900) | 5 | 10 | 8 | 20 | 4 |" in tables
    assert "| exactly once, 99th percentile | 100 | 125 | 200 | 0.8 |" in tables
    presentation.draw(ledger.figures, tmp_path / "chart.png")
    assert (tmp_path / "chart.png").stat().st_size > 0


def test_every_workload_with_state_has_been_tuned():
    tuning = json.loads(suite.TUNING.read_text())
    assert tuning.keys() == {name for name, workload in WORKLOADS.items() if workload.has_state}
    assert all(each[field] in options for each in tuning.values() for field, (_, options) in suite.CHOICES.items())


@pytest.mark.soak
def test_latency_and_footprints_can_be_measured(broker, tmp_path):
    delays = latency.measure(small(broker, tmp_path, latency.WORKLOAD), "millrace", True, 1000, seconds=2)
    assert 1500 < delays.results <= 2000 and 0 < delays.median_ms <= delays.p99_ms
    assert footprint.measure_idle(broker, tmp_path, seconds=1)["idle_rss_mib"] > 0
    assert footprint.measure_endurance(broker, tmp_path, scale=0.005)["open_files_growth"] > 0
    assert footprint.measure_threads(broker, tmp_path, scale=0.01, rounds=1)["two_threads_speedup"] > 0


def test_the_event_time_summary_takes_the_worse_of_two_parts_and_needs_both():
    delays = {"rekeyed_stream_delay_ms_p99_added": 80, "rekeyed_table_delay_ms_p99_added": 120}
    rates = {"windows_rate_share": 0.7, "stream_join_rate_share": 1.1}
    assert event_time.summary(delays | rates) == {"join_delay_ms_p99_added": 120, "backlog_rate_share": 0.7}
    assert event_time.summary({"windows_rate_share": 0.7}) == {}


@pytest.mark.soak
def test_the_event_time_parts_get_the_right_results(broker, tmp_path):
    measured = event_time.measure(broker, tmp_path, list(event_time.PARTS), rounds=1, scale=0.02)
    assert {"close_delay_ms_p99_added", "join_delay_ms_p99_added", "backlog_rate_share"} <= measured.keys()


def test_a_pause_counts_whole_if_it_overlaps_the_span():
    arrivals = [0, 9, 10, 13, 14, 22]
    assert handover.longest_gap_ms(arrivals, handover.Span(12, 13.5, set())) == 3000


@pytest.mark.soak
def test_the_hand_over_scenario_ends_with_the_right_counts(broker, tmp_path):
    measured = handover.measure(broker, tmp_path, ["millrace"], scale=0.001)
    assert measured["moves"] >= 4 and measured["failovers"] == 1


@pytest.mark.soak
def test_the_restore_scenario_gets_the_right_answers(broker, tmp_path):
    measured = restore.measure_size(broker, tmp_path / "run", ENGINES, scale=0.03)
    assert 0 < measured["second_upload_fraction"] < 1
    assert measured["savepoint_pause_ms"] > 0 and measured["rewind_seconds_over_replay"] > 0
