"""How long a process with an empty disk takes to answer again, and what snapshots and savepoints cost."""

import json
import random
import shutil
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from tests.bench.engines import COMPRESSION, ENGINES, Job, start_millrace
from tests.bench.report import rounded
from tests.harness import savepoints
from tests.harness.app import App
from tests.harness.feeder import Feeder
from tests.harness.kafka import Kafka, Row
from tests.harness.paths import MILLRACE
from tests.harness.process import Process
from tests.harness.results import print_table
from tests.harness.stack import Broker, ObjectStore
from tests.harness.worker import Worker

PARTITIONS = 8
KEYS, KEY_BYTES, VALUE_BYTES = 10_000_000, 9, 100
LOOKUPS = 200  # Enough to reach every partition.
BACKLOG_SHARE = 0.3  # Of the keys.
PATIENCE_SECONDS = 3600
# The broker's cleaner looks for work every 15 s.
COMPACTION_QUIET_SECONDS = 20
SAVEPOINT, UPDATES_PER_SECOND, LOAD_SECONDS = "bench", 10_000, 5
PARTS = ["savepoints"]

JOB = Job(
    name="looked-up-accounts",
    topology="""
    - name: accounts
      stream: {topic: $updates, value: bytes}
      steps: [{reduce: {store: {name: accounts, value: bytes}, add: value}}]
    - name: lookups
      stream: {topic: $lookups, value: bytes}
      steps: [{join: {with: accounts, type: left, value: right}}, {to: {topic: $results, value: bytes}}]
    """,
    inputs=("updates", "lookups"),
    peer_heap_mib=1024,
    peer_settings={
        "restore.consumer.max.poll.records": 50_000,
        "restore.consumer.max.partition.fetch.bytes": 8 << 20,
        "restore.consumer.receive.buffer.bytes": -1,  # Lets the kernel size it.
        "rocksdb.config.setter": "bench.LargeRocksDb",
    },
)


class Scenario:
    """One app and one changelog, which Millrace writes and both sides restore."""

    def __init__(self, app: App, store: ObjectStore, keys: int) -> None:
        self._app = app
        self._store = store
        self._keys = keys
        self._random = random.Random(1)
        self._producer = app.kafka.producer({"compression.type": COMPRESSION, "linger.ms": 100})
        self._expected: dict[str | None, bytes] = {}  # For the keys that are looked up.
        self._snapshots = 0

    def fill(self, broker: Broker, quiet_seconds: float) -> None:
        """Leaves a compacted changelog, a snapshot, and a tail of 1% after it."""
        self._app.create_topics(PARTITIONS, "updates", "lookups", "results")
        worker = self._start_millrace("filled")
        self._update(number * 2_147_483_647 % self._keys for number in range(self._keys))
        self._update(self._random_keys(0.25))
        self._await_updates()
        worker.stop()
        self._await_compaction(broker, quiet_seconds)

        worker = self._start_millrace("filled", snapshots="main")
        self._take_snapshot(worker)
        worker.stop()

        worker = self._start_millrace("filled")  # Without snapshots, so that the tail stays a tail.
        self._update([*self._random_keys(0.01), *range(0, LOOKUPS, 2)])
        self._await_updates()
        worker.stop()

    def restore(
        self, engine: str, *, snapshot: bool = False, first: Callable[[], None] | None = None
    ) -> tuple[float, float]:
        """Seconds from the start of `first` or the process until every lookup has its right answer; its peak MiB."""
        with self._app.reader("results") as results:
            results.read_to_end()
            answers: dict[str | None, bytes | None] = {}
            self._app.produce("lookups", [(key, b"?") for key in self._expected])
            started = time.monotonic()
            if first:
                first()
            process = ENGINES[engine](self._job("main" if snapshot else None), self._app, self._app.topic(""), "empty")
            while len(answers) < len(self._expected):
                assert process.running and time.monotonic() - started < PATIENCE_SECONDS, process.log_tail()
                answers |= {record.key: record.raw_value for record in results.next_batch(0.02)}
            seconds = time.monotonic() - started
            assert answers == self._expected, f"{engine} restored wrong values"
        if snapshot and isinstance(process, Worker):
            assert {task["restoredFrom"] for task in process.tasks().values()} == {"snapshot"}, process.log_tail()
        peak_rss_mib = process.peak_rss_mib()
        process.stop()
        shutil.rmtree(self._app.folder / "empty")
        return seconds, peak_rss_mib

    def savepoint_pause_ms(self) -> tuple[float, float]:
        """The longest that lookups go unanswered while a savepoint is cut under load, and the pause that it reports."""
        worker = self._start_millrace("filled", snapshots="main")
        kafka, topic = self._app.kafka, self._app.topic

        def update(number: int) -> Row:
            key = LOOKUPS + number * 2_147_483_647 % (self._keys - LOOKUPS)
            return Row(f"{key:0{KEY_BYTES}}", self._random.randbytes(VALUE_BYTES))

        with (
            self._app.reader("results") as results,
            Feeder(kafka, topic("updates"), update, UPDATES_PER_SECOND),
            Feeder(kafka, topic("lookups"), lambda number: Row(f"{number % LOOKUPS:0{KEY_BYTES}}", b"?")),
        ):
            results.read_to_end()

            def answer_times(is_over: Callable[[], object]) -> list[float]:
                times: list[float] = []
                deadline = time.monotonic() + PATIENCE_SECONDS
                while not (times and is_over()):
                    assert worker.running and time.monotonic() < deadline, worker.log_tail()
                    times += [time.monotonic()] if results.next_batch(0.005) else []
                return times

            def for_seconds(seconds: float) -> Callable[[], bool]:
                end = time.monotonic() + seconds
                return lambda: time.monotonic() > end

            times = answer_times(for_seconds(LOAD_SECONDS))[-1:]  # Meanwhile the memtables fill.
            savepoints.ask(worker, SAVEPOINT)
            times += answer_times(lambda: f"savepoint {SAVEPOINT}: uploading" in worker.log())
            times += answer_times(for_seconds(1))
        reported = savepoints.take(self._app, worker, SAVEPOINT, PATIENCE_SECONDS)["pauseMs"]
        self._await_updates()
        self._app.wait_until_consumed("lookups")
        worker.stop()
        return 1000 * max(later - earlier for earlier, later in pairwise(times)), reported

    def rewind_seconds(self) -> float:
        """From the start of the command until a worker with an empty disk has answered every lookup."""

        def rewind() -> None:
            flags = f"--from-snapshot={SAVEPOINT}", f"--state-dir={self._app.folder}/load"
            command = [str(MILLRACE), "reset", str(self._app.manifest), *flags]
            process = Process(command, self._app.folder / "rewind.log", self._store.env)
            self._app.other_processes.append(process)
            assert process.wait(PATIENCE_SECONDS) == 0, process.log_tail()

        return self.restore("millrace", snapshot=True, first=rewind)[0]

    def second_upload_fraction(self) -> float:
        """The bytes that reach the bucket after updates to 5% of the keys, over the bytes of that snapshot."""
        worker = self._start_millrace("filled", snapshots="main")
        self._take_snapshot(worker)
        before = self._store.objects("main/")
        self._update(self._random.sample(range(self._keys), self._keys // 20))
        self._await_updates()
        state_bytes = self._take_snapshot(worker)
        worker.stop()
        return sum(size for name, size in self._store.objects("main/").items() if name not in before) / state_bytes

    def upload_under_load(self) -> tuple[float, float]:
        """The rate through a backlog during an upload of everything, over the rate without; and the upload's time."""
        self._update(self._random_keys(BACKLOG_SHARE))
        worker = self._start_millrace("filled")
        without = self._backlog_rate(lambda: False)
        worker.stop()

        self._update(self._random_keys(BACKLOG_SHARE))
        worker = self._start_millrace("filled", snapshots="fresh")
        asked, name = time.monotonic(), self._request_snapshot(worker)
        during = self._backlog_rate(lambda: self._snapshot_bytes(worker, name) > 0)
        self._app.wait_for("the snapshot", lambda: self._snapshot_bytes(worker, name), PATIENCE_SECONDS)
        seconds = time.monotonic() - asked
        worker.stop()
        return during / without, seconds

    def _backlog_rate(self, is_over: Callable[[], bool]) -> float:
        """Records a second from now, until the backlog is done or, after some progress, `is_over`."""

        def committed() -> int:
            return sum(self._app.committed("updates").values())

        end = sum(self._app.kafka.end_offsets(self._app.topic("updates")).values())
        started, first = time.monotonic(), committed()
        assert first < end, "the backlog was gone before it could be measured; use a larger --scale"
        self._app.wait_for(
            "the backlog", lambda: (now := committed()) == end or (now > first and is_over()), PATIENCE_SECONDS
        )
        return (committed() - first) / (time.monotonic() - started)

    def _random_keys(self, share: float) -> Iterable[int]:
        return (self._random.randrange(self._keys) for _ in range(int(self._keys * share)))

    def _update(self, numbers: Iterable[int]) -> None:
        def row(number: int) -> Row:
            key, value = f"{number:0{KEY_BYTES}}", self._random.randbytes(VALUE_BYTES)
            if number < LOOKUPS:
                self._expected[key] = value
            return Row(key, value)

        self._app.kafka.produce(self._app.topic("updates"), map(row, numbers), self._producer)

    def _await_updates(self) -> None:
        self._app.wait_until_consumed("updates", timeout=PATIENCE_SECONDS)

    def _await_compaction(self, broker: Broker, quiet_seconds: float) -> None:
        """The cleaner has done all that it will when its checkpoints stand still and it has no file open."""
        data = broker.folder / "1/data"
        checkpoints, since = "", time.monotonic()
        while time.monotonic() - since < quiet_seconds:
            time.sleep(0.5)
            now = (data / "cleaner-offset-checkpoint").read_text()
            if now != checkpoints or any(data.glob("*/*.cleaned")):
                checkpoints, since = now, time.monotonic()

    def _job(self, snapshots: str | None) -> Job:
        if snapshots is None:
            return JOB
        return replace(JOB, spec={"snapshots": self._store.spec(snapshots)}, env=self._store.env)

    def _start_millrace(self, name: str, snapshots: str | None = None) -> Worker:
        worker = start_millrace(self._job(snapshots), self._app, self._app.topic(""), name)
        self._app.wait_for("every task to run", lambda: len(worker.tasks()) == PARTITIONS, PATIENCE_SECONDS)
        return worker

    def _request_snapshot(self, worker: Worker) -> str:
        self._snapshots += 1
        name = f"bench-{self._snapshots}"
        assert worker.request("PUT", f"/v1/snapshots/{name}", '{"keep": false}')[0] == 202
        return name

    @staticmethod
    def _snapshot_bytes(worker: Worker, name: str) -> int:
        """0 until the request is done."""
        view = json.loads(worker.get("/v1/snapshots")[1])
        done = any(request["name"] == name and request["done"] for request in view["requests"])
        return sum(task["bytes"] for task in view["tasks"]) if done else 0

    def _take_snapshot(self, worker: Worker) -> int:
        """Returns its size in bytes."""
        name = self._request_snapshot(worker)
        return self._app.wait_for("the snapshot", lambda: self._snapshot_bytes(worker, name), PATIENCE_SECONDS)


def disk_gib(*folders: Path) -> float:
    return sum(path.stat().st_blocks * 512 for folder in folders for path in folder.rglob("*")) / 2**30


def measure_savepoints(scenario: Scenario) -> dict[str, float]:
    """It comes last, since the rewind replaces the changelog."""
    figures = dict(
        zip(("savepoint_pause_ms", "savepoint_reported_pause_ms"), scenario.savepoint_pause_ms(), strict=True)
    )
    figures["rewind_seconds"] = scenario.rewind_seconds()
    print(f"restore: rewind: {figures['rewind_seconds']:.1f} s", flush=True)
    return figures


def measure_size(
    broker: Broker, folder: Path, engines: Iterable[str], scale: float, *, only_savepoints: bool = False
) -> dict[str, float]:
    keys = max(10 * LOOKUPS, int(KEYS * scale))
    figures: dict[str, float] = {"state_gib": keys * (KEY_BYTES + VALUE_BYTES) / 2**30}
    with ObjectStore(folder / "minio") as store, App(Kafka(broker.bootstrap), folder / "app", f"restore-{keys}") as app:
        scenario = Scenario(app, store, keys)
        print(f"restore: filling {keys:,} keys", flush=True)
        scenario.fill(broker, COMPACTION_QUIET_SECONDS * min(1, 10 * scale))
        ways = {"snapshot": "millrace"} | {"changelog" if each == "millrace" else each: each for each in engines}
        ways = {"changelog": "millrace"} if only_savepoints else ways
        for way, engine in ways.items():
            seconds, peak_rss_mib = scenario.restore(engine, snapshot=way == "snapshot")
            print(f"restore: {way}: {seconds:.1f} s", flush=True)
            figures |= {f"{way}_seconds": seconds, f"{way}_peak_rss_mib": peak_rss_mib}
        if "kafka_streams" in ways:
            for way in ("snapshot", "changelog"):
                figures[f"{way}_speedup"] = figures["kafka_streams_seconds"] / figures[f"{way}_seconds"]
        if not only_savepoints:
            figures["second_upload_fraction"] = scenario.second_upload_fraction()
            figures["throughput_while_uploading"], figures["upload_seconds"] = scenario.upload_under_load()
        figures |= measure_savepoints(scenario)
        figures["rewind_seconds_over_replay"] = figures["rewind_seconds"] / figures["changelog_seconds"]
        figures["disk_gib"] = disk_gib(folder, broker.folder)
    app.remove()
    shutil.rmtree(folder)
    return {name: rounded(value) for name, value in figures.items()}


def measure(broker: Broker, folder: Path, engines: Iterable[str], scale: float) -> dict[str, float]:
    """The figures at `scale`, and at a tenth of it."""
    tenth = measure_size(broker, folder, engines, scale / 10)
    print_table([(f"restore: a tenth: {name}", value) for name, value in tenth.items()])
    return measure_size(broker, folder, engines, scale) | {f"tenth_{name}": value for name, value in tenth.items()}
