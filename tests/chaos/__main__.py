"""`make chaos`: the simulations and several runs on real processes, which write build/results/chaos.json."""

import argparse
import logging
import math
import os
import shutil
import statistics
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace

from tests.chaos.data_simulation import SWITCHES, DataOutcome, combined, simulate_data
from tests.chaos.faults import FAULTS
from tests.chaos.operator_simulation import simulate_operator_at_length
from tests.chaos.parts import PARTS, TRIALS, Part
from tests.chaos.run import Outcome, run
from tests.chaos.simulation import simulate
from tests.harness.app import App
from tests.harness.kafka import Kafka
from tests.harness.paths import BUILD
from tests.harness.request_proxy import broker_behind_itself
from tests.harness.results import write_results
from tests.harness.stack import Broker, ObjectStore

FOLDER = BUILD / "chaos"
SIMULATED_RUNS = 100_000
SIMULATED_DATA_RUNS = 100_000
DATA_RUNS_PER_PROCESS = 5000
# So that a killed broker's partitions get new leaders in seconds.
QUICK_FAILOVER = {"broker.session.timeout.ms": 4000, "broker.heartbeat.interval.ms": 500}
# So that a quota bites after a few seconds' worth, and not ten.
QUICK_QUOTAS = {"quota.window.num": 3}
AT_LEAST = {
    "faults": 1000,
    "peak_records_per_second": 20_000,
    "restores_from_snapshot": 1,
    "savepoints_checked": len(PARTS),
    "simulated_no_fencing_violations": 1,
    "simulated_data_runs": SIMULATED_DATA_RUNS,
    **{f"simulated_data_{switch.replace('-', '_')}_violations": 1 for switch in SWITCHES},
    **{f"{name}_damage": 1 for name in TRIALS},
}
NONE = "lost", "duplicated", "wrong_state", "simulated_violations", "simulated_data_violations"


def _run_on_own_servers(name: str, part: Part) -> Outcome:
    folder = FOLDER / name
    with ExitStack() as stack:
        proxy = None
        if "offsets_marker_lost" in part.script.faults:
            servers = broker_behind_itself(folder / "kafka", settings=QUICK_QUOTAS, newest=part.newest)
            broker, proxy = stack.enter_context(servers)
        else:
            settings = QUICK_QUOTAS | (QUICK_FAILOVER if part.brokers > 1 else {})
            broker = Broker(folder / "kafka", count=part.brokers, settings=settings, newest=part.newest)
            stack.enter_context(broker)
        store = stack.enter_context(ObjectStore(folder / "minio"))
        app = stack.enter_context(App(Kafka(broker.bootstrap), folder / "app", name.replace("_", "-")))
        return run(app, broker, store, part.script, proxy)


def run_part(name: str, seed: int, share: float = 1) -> Outcome | None:
    """None if the run broke off. The other parts go on, since each may find something else."""
    logging.getLogger("kafka").setLevel(logging.CRITICAL)  # Its clients would report every fault.
    part, started = (PARTS | TRIALS)[name], time.monotonic()
    faults = {kind: math.ceil(count * share) for kind, count in part.script.faults.items()}
    part = replace(part, script=replace(part.script, seed=100 * seed + part.script.seed, faults=faults))
    shutil.rmtree(FOLDER / name, ignore_errors=True)
    (FOLDER / name).mkdir(parents=True)
    print(f"{name}: {sum(faults.values())} faults to go; see {FOLDER / name / 'faults.log'}", flush=True)
    try:
        with (FOLDER / name / "faults.log").open("w") as log, redirect_stdout(log):
            outcome = _run_on_own_servers(name, part)
    except Exception:
        print(f"{name} broke off: {traceback.format_exc()}", flush=True)
        return None
    seconds = time.monotonic() - started
    print(f"{name}: done in {seconds:.0f} s, {outcome.verdict}, {outcome.figures}", flush=True)
    return outcome


def figures_of(outcomes: dict[str, Outcome]) -> dict[str, float]:
    parts = [outcomes[name] for name in PARTS]
    exact = [outcomes[name] for name, part in PARTS.items() if part.script.exactly_once]
    faults = sum((outcome.tally.struck for outcome in parts), Counter[str]())
    recoveries = [seconds for outcome in parts for seconds in outcome.tally.recovery_seconds]
    return {
        "faults": faults.total(),
        "lost": sum(outcome.verdict.lost for outcome in parts),
        "duplicated": sum(outcome.verdict.duplicated for outcome in exact),
        "wrong_state": sum(outcome.verdict.wrong_state for outcome in parts),
        **{
            name: (max if name.startswith("peak_") else sum)([outcome.figures[name] for outcome in parts])
            for name in parts[0].figures
        },
        "rounds": len(recoveries),
        "recovery_seconds_median": round(statistics.median(recoveries), 1),
        "recovery_seconds_max": round(max(recoveries), 1),
        **{f"{name}_faults": outcomes[name].tally.struck.total() for name in PARTS},
        "at_least_once_lost": outcomes["at_least_once"].verdict.lost,
        "at_least_once_duplicated": outcomes["at_least_once"].verdict.duplicated,
        **{f"{name}_damage": outcomes[name].verdict.damage for name in TRIALS},
        **{f"faults_{kind}": faults[kind] for kind in FAULTS},
    }


def data_figures(outcome: DataOutcome, switched_off: dict[str, DataOutcome]) -> dict[str, float]:
    return {
        "simulated_data_runs": outcome.runs,
        "simulated_data_violations": outcome.violations,
        **{f"simulated_data_{name.replace('-', '_')}_violations": off.violations for name, off in switched_off.items()},
        **{f"simulated_data_{kind}": count for kind, count in outcome.faults.items()},
    }


def simulate_data_at_length(seed: int, jobs: int) -> tuple[dict[str, float], list[str]]:
    """Its figures, and what else is wrong."""
    started, first = time.monotonic(), (seed - 1) * SIMULATED_DATA_RUNS + 1
    with ThreadPoolExecutor(jobs) as pool:
        starts = range(first, first + SIMULATED_DATA_RUNS, DATA_RUNS_PER_PROCESS)
        outcome = combined(pool.map(lambda start: simulate_data(start, DATA_RUNS_PER_PROCESS), starts))
        switched_off = dict(zip(SWITCHES, pool.map(lambda off: simulate_data(first, 1000, off), SWITCHES), strict=True))
    figures = data_figures(outcome, switched_off) | {"simulated_data_seconds": round(time.monotonic() - started)}
    print("data simulation:", *(f"  {name}: {value}" for name, value in figures.items()), sep="\n", flush=True)
    wrong = [f"the fault {kind} never struck" for kind in outcome.faults_that_never_struck]
    return figures, wrong + ([outcome.first_violation] if outcome.violations else [])


def out_of_bounds(figures: dict[str, float]) -> list[str]:
    return [name for name, value in figures.items() if (name in NONE and value) or value < AT_LEAST.get(name, 0)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--part", choices=PARTS | TRIALS, help="run only this one, and write no figures")
    parser.add_argument("--data", action="store_true", help="run only the data simulation, and write no figures")
    parser.add_argument("--operator", action="store_true", help="the same for the operator's simulation")
    parser.add_argument("--share", type=float, default=1, help="of each kind's faults, with --part")
    parser.add_argument("--jobs", type=int, default=max(2, os.cpu_count() or 1), help="parts to run side by side")
    arguments = parser.parse_args()
    seed = arguments.seed
    if arguments.part:
        outcome = run_part(arguments.part, seed, arguments.share)
        return 0 if outcome else 1

    if arguments.operator:
        _, wrong = simulate_operator_at_length(seed, arguments.jobs)
        if wrong:
            print(f"failed: {', '.join(wrong)}")
        return 1 if wrong else 0

    started = time.monotonic()
    # By itself, since it would take the cores from workers whose sessions run in real time.
    of_data, wrong_in_data = simulate_data_at_length(seed, arguments.jobs)
    if arguments.data:
        wrong = out_of_bounds(of_data) + wrong_in_data
        if wrong:
            print(f"failed: {', '.join(wrong)}")
        return 1 if wrong else 0

    of_operator, wrong_in_operator = simulate_operator_at_length(seed, arguments.jobs)
    with ProcessPoolExecutor(arguments.jobs) as pool:
        running = {name: pool.submit(run_part, name, seed) for name in PARTS | TRIALS}
        simulation = pool.submit(simulate, (seed - 1) * SIMULATED_RUNS + 1, SIMULATED_RUNS)
    outcomes = {name: outcome for name, future in running.items() if (outcome := future.result())}
    if broken := running.keys() - outcomes.keys():
        print(f"failed: {', '.join(sorted(broken))} broke off. The logs are in {FOLDER}")
        return 1
    simulated = simulation.result()
    figures = figures_of(outcomes) | {
        "simulated_runs": simulated.runs,
        "simulated_faults": simulated.faults,
        "simulated_violations": simulated.violations,
        "simulated_no_fencing_violations": simulate(seed, 1000, fencing=False).violations,
        **of_data,
        **of_operator,
        "seed": seed,
        "seconds": round(time.monotonic() - started),
    }
    write_results("chaos", figures)

    wrong = out_of_bounds(figures) + wrong_in_data + wrong_in_operator
    if wrong:
        print(f"failed: {', '.join(wrong)}. The logs are in {FOLDER}", simulated.first_violation, sep="\n")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
