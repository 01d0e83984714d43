"""Short slices of the run on real processes that `make chaos` does at length."""

from tests.chaos.feed import Reading, peak_rate
from tests.chaos.host import Client
from tests.chaos.model import Verdict
from tests.chaos.parts import PARTS, TRIALS
from tests.chaos.run import Script, run
from tests.chaos.schedule import joined


def once(*kinds):
    return dict.fromkeys(kinds, 1)


def test_faults_lose_and_repeat_nothing(app, broker, object_store):
    faults = once("kill_when_offsets_sent", "kill_when_committed", "pause_when_changelogs_written", "cut_answers")
    faults |= once("zombie", "disk_wiped", "disk_full", "scale_up", "scale_down", "store_objects_damaged")
    faults |= once("late_end_txn_after_results", "late_produce", "fetched_bit_flipped", "task_file_damaged")
    faults |= once("backlog", "large_batches", "topic_retention_altered")
    outcome = run(app, broker, object_store, Script(1, faults, savepoints=1))
    assert outcome.verdict == Verdict()
    assert outcome.tally.struck == faults
    assert outcome.figures["fences"] > 0
    assert outcome.figures["savepoints_checked"] == 1


def test_at_least_once_loses_nothing(app, broker, object_store):
    faults = once("kill_when_offsets_sent", "cut_reset", "late_end_txn_after_offsets")
    outcome = run(app, broker, object_store, Script(2, faults, exactly_once=False, clients=tuple(Client)))
    assert (outcome.verdict.lost, outcome.verdict.wrong_state) == (0, 0), outcome.verdict.examples


def test_without_fencing_the_model_finds_duplicates(app, broker, object_store):
    assert run(app, broker, object_store, TRIALS["no_fencing"].script).verdict.duplicated > 0


def test_the_whole_run_has_a_thousand_faults():
    assert sum(sum(part.script.faults.values()) for part in PARTS.values()) >= 1000


def test_the_whole_run_has_every_client_under_both_guarantees():
    covered = {(client, part.script.exactly_once) for part in PARTS.values() for client in part.script.clients}
    assert covered == {(client, exactly_once) for client in Client for exactly_once in (True, False)}


def test_a_peak_rate_takes_a_second_or_more_while_faults_strike():
    totals = {0: 0, 0.5: 900, 1: 1000, 2: 1100, 3: 9000}
    readings = [Reading(at, at, total) for at, total in totals.items()]
    assert peak_rate(readings, joined([(0, 0.7), (0.6, 2.5), (2.6, 4)])) == 1000
    assert peak_rate(readings, joined([(0, 0.7), (0.8, 2.5)])) == 100
    assert peak_rate(readings, [(0, 4)]) == 7900
