"""Short slices of the data simulation that `make chaos` runs at length."""

import subprocess

import pytest

from tests.chaos.data_simulation import DATA_SIMULATOR, simulate_data


def test_workers_give_what_run_gives_under_every_kind_of_fault():
    outcome = simulate_data(first_seed=1, runs=1000)
    assert outcome.violations == 0, outcome.first_violation
    assert outcome.faults_that_never_struck == []


@pytest.mark.parametrize("switch", ["no-fencing", "no-watermarks", "no-commit-wait"])
def test_without_a_cure_the_simulator_finds_wrong_results(switch):
    outcome = simulate_data(first_seed=1, runs=100, switch=switch)
    assert outcome.violations > 0
    assert f"--{switch} --trace" in outcome.first_violation


def test_a_run_replays_from_its_seed():
    def trace(first_seed, runs):
        command = [DATA_SIMULATOR, str(first_seed), str(runs), "--trace"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    # Alone, and after others in one process. A trace ends with a digest of all that the run wrote.
    alone = [trace(seed, 1) for seed in range(1, 31)]
    assert len(set(alone)) == len(alone)
    assert "".join(alone) == trace(1, 30)
