"""Runs a `millrace` that counts its branches, for `make tuned`. The compiler then knows where records go."""

import logging
import shutil
from dataclasses import replace

from tests.bench.engines import start_millrace
from tests.bench.throughput import Comparison
from tests.bench.workloads import WORKLOADS, Workload
from tests.harness.paths import BUILD
from tests.harness.stack import Broker

FOLDER = BUILD / "training"
SCALE = 0.2


def train(broker: Broker, workload: Workload) -> None:
    """With little memory, so that stores spill to their files. A worker writes its counts as it stops."""
    comparison = Comparison(broker, FOLDER / "runs", replace(workload, input=workload.input.scaled(SCALE)), warm_up=0)
    comparison.run_with("millrace", start_millrace, replace(comparison.job, memory_mib=workload.memory_limit_mib))
    comparison.remove_input()


def main() -> None:
    logging.getLogger("kafka").setLevel(logging.CRITICAL)  # The client logs each retry.
    shutil.rmtree(FOLDER / "runs", ignore_errors=True)
    with Broker(FOLDER / "kafka", fast=True) as broker:
        for name, workload in WORKLOADS.items():
            print(f"training on {name}", flush=True)
            train(broker, workload)


if __name__ == "__main__":
    main()
