"""Starts either side on a job, with the same guarantee, commit interval, session timeout, threads and compression."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import Template

from tests.bench.schemas import registry_url
from tests.harness.app import App
from tests.harness.paths import BUILD, MILLRACE, TOOLS
from tests.harness.process import Process
from tests.harness.release import released_millrace
from tests.harness.wait import wait_for
from tests.harness.worker import Worker

COMMIT_INTERVAL_MS = 100
SESSION_TIMEOUT_MS = 6000
THREADS = 1
COMPRESSION = "lz4"


@dataclass(frozen=True)
class Job:
    name: str  # Its topology's in tests/java/bench/Peer.java.
    topology: str  # Reads `$INPUT` for each of its inputs, and writes `$results`.
    inputs: tuple[str, ...]
    peer_heap_mib: int
    peer_rocksdb_mib: int = 96
    memory_mib: int | None = None  # Millrace's --memory-limit.
    uses_registry: bool = False  # That of tests/bench/schemas.py.
    standbys: int = 0
    exactly_once: bool = True
    peer_warm_up: tuple[float, str] | None = None  # For how many seconds, on the inputs with which prefix.
    peer_settings: Mapping[str, object] = field(default_factory=dict)
    spec: Mapping[str, object] = field(default_factory=dict)  # More of Millrace's manifest, and its environment.
    env: Mapping[str, str] = field(default_factory=dict)


class Peer(Process):
    """One Kafka Streams process."""

    def __init__(self, command: list[str], log_path: Path, tasks_path: Path) -> None:
        self.tasks_path = tasks_path
        tasks_path.unlink(missing_ok=True)
        # Fewer malloc arenas keep RocksDB's freed memory from piling up in the JVM's many threads.
        super().__init__(command, log_path, {"MALLOC_ARENA_MAX": "2"})

    def cpu_seconds(self) -> float:
        """Without the JIT compiler's threads, which would be at rest in a process that had run for days."""
        return super().cpu_seconds() - self.cpu_seconds_of_threads("C1 Compiler", "C2 Compiler")

    def collector_cpu_seconds(self) -> float:
        return self.cpu_seconds_of_threads("VM Thread")


def partitions(process: Worker | Peer, role: str) -> set[int]:
    """Those that it runs as `active`, or has a warm `standby` of. A Peer tells only when the job has standbys."""
    if isinstance(process, Worker):
        return {int(task.rpartition("_")[2]) for task in process.tasks(role)}
    assert process.running, process.log_tail()
    return set(json.loads(process.tasks_path.read_text())[role]) if process.tasks_path.exists() else set()


def start_millrace(job: Job, app: App, input_prefix: str, name: str, program: Path = MILLRACE) -> Worker:
    app.define(
        Template(job.topology).safe_substitute({topic: input_prefix + topic for topic in job.inputs}),
        kafka={"bootstrapServers": app.kafka.bootstrap, "config": {"compression.type": COMPRESSION}},
        guarantee="exactlyOnce" if job.exactly_once else "atLeastOnce",
        commitInterval=f"{COMMIT_INTERVAL_MS}ms",
        sessionTimeout=f"{SESSION_TIMEOUT_MS}ms",
        threads=THREADS,
        **({"schemaRegistry": {"url": registry_url()}} if job.uses_registry else {}),
        **job.spec,
    )
    memory = ["--memory-limit", f"{job.memory_mib}Mi"] if job.memory_mib else []
    return app.start(name, "--standbys", str(job.standbys), *memory, env=job.env, program=program)


def start_released(job: Job, app: App, input_prefix: str, name: str) -> Worker:
    return start_millrace(job, app, input_prefix, name, released_millrace())


def start_millrace_dsl(job: Job, app: App, input_prefix: str, name: str) -> Worker:
    """For the jobs in tests/bench/dsl_app.cc."""
    env = {"BENCH_WORKLOAD": job.name, "BENCH_INPUTS": input_prefix, "BENCH_RESULTS": app.topic("results")}
    own = replace(job, topology="", spec={"image": "bench-dsl"}, env=env)
    return start_millrace(own, app, input_prefix, name, BUILD / "bin/bench-dsl")


def start_kafka_streams(job: Job, app: App, input_prefix: str, name: str) -> Peer:
    settings = {
        "application.id": app.id,
        "bootstrap.servers": app.kafka.bootstrap,
        "state.dir": app.folder / name,
        "processing.guarantee": "exactly_once_v2" if job.exactly_once else "at_least_once",
        "commit.interval.ms": COMMIT_INTERVAL_MS,
        "consumer.session.timeout.ms": SESSION_TIMEOUT_MS,
        "num.stream.threads": THREADS,
        "num.standby.replicas": job.standbys,
        "producer.compression.type": COMPRESSION,
        **job.peer_settings,
    }
    tasks_path = app.folder / f"{name}.json"
    # For one stream thread and a small heap, the serial collector costs the least CPU and the least memory.
    jvm = ["-XX:+UseSerialGC", f"-Xms{job.peer_heap_mib}m", f"-Xmx{job.peer_heap_mib}m", "-XX:NewRatio=1"]
    jvm += [
        "-XX:+ExitOnOutOfMemoryError",
        f"-Djava.io.tmpdir={app.folder}",
        f"-Dbench.rocksDbMib={job.peer_rocksdb_mib}",
    ]
    jvm += ["-XX:-UseDynamicNumberOfCompilerThreads"]  # The time of a thread that has ended could not be told apart.
    if job.peer_warm_up:
        app.create_topics(app.kafka.partitions(app.topic("results")), "results-warm-up")
        jvm += ["-Dbench.warmUp={},{}".format(*job.peer_warm_up)]
    jvm += [f"-Dbench.tasks={tasks_path}"] if job.standbys else []
    command = [str(TOOLS / "java"), *jvm, "bench.Peer", job.name, input_prefix, app.topic("results")]
    command += [f"{setting}={value}" for setting, value in settings.items()]
    peer = Peer(command, app.folder / f"{name}.peer.log", tasks_path)
    app.other_processes.append(peer)
    if job.peer_warm_up:
        wait_for("the JVM to warm up", lambda: "WARMED_UP" in peer.log() or not peer.running, explain=peer.log_tail)
        warmed = app.kafka.committed(f"{app.id}.warm-up", job.peer_warm_up[1] + job.inputs[0])
        assert peer.running and warmed, f"the warm-up processed nothing\n{peer.log_tail()}"
        peer.forget_peak_rss()
    return peer


# Each takes the job, the app that will end the process, what its input topics' names start with, and its own name,
# which is also that of its state folder.
ENGINES: dict[str, Callable[[Job, App, str, str], Worker | Peer]] = {
    "millrace": start_millrace,
    "kafka_streams": start_kafka_streams,
}
