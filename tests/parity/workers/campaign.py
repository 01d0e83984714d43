"""Runs many scenarios on one broker, several at a time."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.harness.stack import Broker
from tests.parity.workers.scenario import generate
from tests.parity.workers.trial import WITHOUT_WATERMARKS, Build, Outcome, run_trial

# A scenario spends most of its time waiting for commits and rebalances.
DEFAULT_JOBS = min(16, 4 * len(os.sched_getaffinity(0)))
# Thousands of partitions and stores come and go, and each is synced, which is free on a file system in memory.
_MEMORY_FOLDER = Path("/dev/shm")
_MEMORY_BYTES = 2 << 30
_BROKER_SETTINGS = {"log.index.size.max.bytes": 4096, "log.segment.delete.delay.ms": 1000}


@dataclass(frozen=True)
class Campaign:
    bootstrap: str
    scratch: Path
    evidence: Path  # Gets a folder for each scenario that differs.
    jobs: int

    def run(self, seeds: Iterable[int], build: Build) -> Iterator[Outcome]:
        """Yields outcomes as they come. A broker takes each seed once for each build."""
        pool = ThreadPoolExecutor(self.jobs)
        try:
            for future in as_completed([pool.submit(self._run_one, seed, build) for seed in seeds]):
                yield future.result()
        finally:
            pool.shutdown(cancel_futures=True)

    def run_without_watermarks(self, count: int) -> list[Outcome]:
        """The first seeds whose backlog crosses a repartition, on workers that take its records as they arrive."""
        seeds = []
        for seed in range(100 * count):
            scenario = generate(seed)
            crosses = any(repartitions for _, repartitions in scenario.topology.timed_steps)
            if crosses and scenario.shape.partitions > 2 and not scenario.schedule.is_live:
                seeds.append(seed)
            if len(seeds) == count:
                break
        return list(self.run(seeds, WITHOUT_WATERMARKS))

    def _run_one(self, seed: int, build: Build) -> Outcome:
        scenario = generate(seed, build.name)
        folder, kept = self.scratch / scenario.name, self.evidence / scenario.name
        folder.mkdir()
        shutil.rmtree(kept, ignore_errors=True)
        try:
            outcome = run_trial(scenario, build, self.bootstrap, folder)
        except Exception as error:
            error.add_note(f"in the scenario of seed {seed}")
            raise
        if outcome.difference:
            (folder / "difference.txt").write_text(outcome.difference + "\n")
            shutil.copytree(folder, kept)
        shutil.rmtree(folder)
        return outcome


@contextmanager
def campaign(evidence: Path, jobs: int = DEFAULT_JOBS) -> Iterator[Campaign]:
    """With a broker of its own."""
    has_room = _MEMORY_FOLDER.is_dir() and shutil.disk_usage(_MEMORY_FOLDER).free > _MEMORY_BYTES
    with (
        tempfile.TemporaryDirectory(prefix="parity-", dir=_MEMORY_FOLDER if has_room else None) as scratch,
        Broker(Path(scratch) / "kafka", settings=_BROKER_SETTINGS) as broker,
    ):
        yield Campaign(broker.bootstrap, Path(scratch), evidence, jobs)
