"""`make parity`: compares `millrace run` with Kafka Streams, and then real workers with `millrace run`."""

import argparse
import sys
import textwrap
from collections import Counter

from tests.harness.paths import BUILD
from tests.harness.results import print_table, write_results
from tests.parity import campaign
from tests.parity.case import save
from tests.parity.corrections import corrected
from tests.parity.engines import Oracle, kafka_streams, run_millrace
from tests.parity.workers import campaign as workers
from tests.parity.workers.trial import Build

_EVIDENCE = BUILD / "parity"


def _report_differences(tally: campaign.Tally, oracle: Oracle, to_shrink: int) -> None:
    for number, (case, difference) in enumerate(tally.differences):
        print(f"\n{case.name}: {difference.detail}")
        if number < to_shrink:
            small, remaining = campaign.shrink_difference(case, difference, oracle, run_millrace)
            folder = _EVIDENCE / case.name
            save(small, oracle(corrected(small)).records, f"Kafka Streams 4.4.0, shrunk from {case.name}.", folder)
            print(f"  shrunk to {len(small.records)} records in {folder}: {remaining.detail}")


def _compare_with_kafka_streams(options: argparse.Namespace) -> dict[str, int]:
    tally = campaign.Tally()
    with kafka_streams() as oracle:
        for tally in campaign.run(oracle, run_millrace, options.topologies, options.first_seed):
            if tally.topologies % 200 == 0:
                print(f"{tally.topologies} topologies, {len(tally.differences)} differences", flush=True)
        print_table([("\nstep", "topologies with output"), *sorted(tally.step_kinds.items())])
        _report_differences(tally, oracle, options.shrink)

    return {
        "topologies": tally.topologies,
        "differences": len(tally.differences),
        "topologies_with_output": tally.with_output,
        "topologies_with_random_commits": tally.with_random_commits,
        "topologies_corrected_for_kafka_streams": tally.corrected,
        "topologies_cut_at_a_closed_window": tally.cut_short,
        "records_compared": tally.records,
        "step_kinds": len(tally.step_kinds),
    }


def _compare_workers(options: argparse.Namespace) -> dict[str, int]:
    seeds = options.seed or range(options.first_seed, options.first_seed + options.worker_topologies)
    outcomes = []
    with workers.campaign(_EVIDENCE, options.jobs) as on_broker:
        for outcome in on_broker.run(dict.fromkeys(seeds), Build()):
            outcomes.append(outcome)
            if outcome.difference:
                seed, folder = outcome.scenario.seed, _EVIDENCE / outcome.scenario.name
                print(f"\nseed {seed} differs; see {folder}, and replay it with --seed {seed}")
                print(textwrap.indent(outcome.difference, "  "), flush=True)
            if len(outcomes) % 25 == 0:
                differences = sum(bool(each.difference) for each in outcomes)
                print(f"{len(outcomes)} topologies on workers, {differences} differences", flush=True)
        faulty = [] if options.seed else on_broker.run_without_watermarks(options.without_watermarks)

    covered = Counter(feature for each in outcomes if each.results for feature in each.scenario.features())
    print_table([("\non workers", "topologies with output"), *sorted(covered.items())])
    return {
        "worker_topologies": len(outcomes),
        "worker_differences": sum(bool(each.difference) for each in outcomes),
        "worker_topologies_with_output": sum(bool(each.results) for each in outcomes),
        "worker_results_compared": sum(each.results for each in outcomes),
        "topologies_without_watermarks": len(faulty),
        "differences_without_watermarks": sum(each.has_ended and bool(each.difference) for each in faulty),
    }


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tests.parity", description=__doc__)
    parser.add_argument("--only", choices=["kafka-streams", "workers"], help="run one half")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--topologies", type=int, default=1200, help="how many to compare with Kafka Streams")
    parser.add_argument("--shrink", type=int, default=3, metavar="N", help="how many of their differences to shrink")
    parser.add_argument("--worker-topologies", type=int, default=300, metavar="N", help="how many to run on workers")
    parser.add_argument("--without-watermarks", type=int, default=8, metavar="N", help="and on faulty workers")
    parser.add_argument("--seed", type=int, nargs="+", help="run only these seeds, on workers")
    parser.add_argument("--jobs", type=int, default=workers.DEFAULT_JOBS, help="how many apps run at once")
    options = parser.parse_args()

    figures: dict[str, int] = {}
    if options.only != "workers" and not options.seed:
        figures |= _compare_with_kafka_streams(options)
    if options.only != "kafka-streams":
        figures |= _compare_workers(options)
    write_results("parity", figures)
    if figures.get("topologies_without_watermarks") and not figures["differences_without_watermarks"]:
        print("workers without watermarks gave no difference, so the comparison proves nothing")
        return 1
    return 1 if figures.get("differences") or figures.get("worker_differences") else 0


if __name__ == "__main__":
    sys.exit(main())
