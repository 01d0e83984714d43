"""Short slices of the operator's simulation, which `make chaos` runs at length."""

import subprocess

import pytest

from tests.chaos.operator_simulation import GUARDS, OPERATOR_SIMULATOR, simulate_operator


def test_every_app_ends_running_its_manifest_or_naming_the_cause():
    outcome = simulate_operator(first_seed=1, runs=60)
    assert outcome.violations == []
    assert all(outcome.faults.values()), outcome.faults
    assert outcome.endings["Running"] > 10 and len(outcome.endings) > 5, outcome.endings


@pytest.mark.parametrize("seed", [706, 768], ids=["a stand-in's volume is on the lost node", "an old pod will not go"])
def test_a_sound_version_is_not_rolled_back(seed):
    assert simulate_operator(first_seed=seed, runs=1).violations == []


@pytest.mark.parametrize("seed", [1243, 1877], ids=["it is back, but cordoned", "a change fits no node"])
def test_a_node_is_not_blamed_for_what_it_does_not_cause(seed):
    assert simulate_operator(first_seed=seed, runs=1).violations == []


@pytest.mark.parametrize("switch", GUARDS)
def test_without_a_guard_the_simulator_finds_what_it_is_for(switch):
    (violation,) = simulate_operator(first_seed=1, runs=300, switch=switch).violations
    assert GUARDS[switch] in violation


def test_a_run_of_the_operator_replays_from_its_seed():
    def trace(seed):
        command = [OPERATOR_SIMULATOR, str(seed), "1", "--trace"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr

    assert trace(7) == trace(7) != trace(8)
