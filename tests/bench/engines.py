"""Starts Millrace, Kafka Streams or Flink on a job, with the same guarantee, threads and compression."""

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
from tests.harness.wait import DEADLINE_SECONDS, wait_for
from tests.harness.worker import Worker

COMMIT_INTERVAL_MS = 100
SESSION_TIMEOUT_MS = 6000
CHECKPOINT_INTERVAL_MS = 1000
FLINK_HEAP_MIB = 3072  # Its heap backend needs that for many-keys, and its memory is compared with nothing.
JIT_THREADS = ("C1 Compiler", "C2 Compiler")
COMPRESSION = "lz4"


@dataclass(frozen=True)
class Job:
    name: str  # Its topology's in Peer.java, in tests/java/bench and tests/java/flink.
    topology: str  # Reads `$INPUT` for each of its inputs, and writes `$results`.
    inputs: tuple[str, ...]
    peer_heap_mib: int
    peer_rocksdb_mib: int = 96
    memory_mib: int | None = None  # Millrace's --memory-limit.
    data_client: str | None = None  # Its kafka.dataClient.
    threads: int = 1
    uses_registry: bool = False  # That of tests/bench/schemas.py.
    standbys: int = 0
    exactly_once: bool = True
    peer_warm_up: tuple[float, str] | None = None  # For how many seconds, on the inputs with which prefix.
    peer_settings: Mapping[str, object] = field(default_factory=dict)
    peer_jvm_flags: tuple[str, ...] = ()
    transactional_stores: bool = False  # Of Kafka Streams.
    flink_backend: str = "hashmap"
    spec: Mapping[str, object] = field(default_factory=dict)  # More of Millrace's manifest, and its environment.
    env: Mapping[str, str] = field(default_factory=dict)


class Jvm(Process):
    def __init__(self, command: list[str], log_path: Path) -> None:
        # Fewer malloc arenas keep RocksDB's freed memory from piling up in the JVM's many threads.
        super().__init__(command, log_path, {"MALLOC_ARENA_MAX": "2"})

    def cpu_seconds(self) -> float:
        """Without the JIT compiler's threads, which would be at rest in a process that had run for days."""
        return super().cpu_seconds() - self.compiler_cpu_seconds()

    def compiler_cpu_seconds(self) -> float:
        return self.cpu_seconds_of_threads(*JIT_THREADS)

    def collector_cpu_seconds(self) -> float:
        return self.cpu_seconds_of_threads("VM Thread")

    def wait_for_line(self, line: str, timeout: float = DEADLINE_SECONDS) -> None:
        def has_printed() -> bool:
            assert self.running, f"the JVM ended before it printed {line}\n{self.log_tail(60)}"
            return line in self.log()

        wait_for(f"the JVM to print {line}", has_printed, timeout=timeout, explain=self.log_tail)


class Peer(Jvm):
    """One Kafka Streams process."""

    def __init__(self, command: list[str], log_path: Path, tasks_path: Path) -> None:
        self.tasks_path = tasks_path
        tasks_path.unlink(missing_ok=True)
        super().__init__(command, log_path)


class Flink(Jvm):
    """A JobManager and a TaskManager in one process, whose job ends with its input."""

    def wait_until_finished(self) -> None:
        self.wait_for_line("FINISHED", timeout=10 * DEADLINE_SECONDS)


def partitions(process: Worker | Peer, role: str) -> set[int]:
    """Those that it runs as `active`, or has a warm `standby` of. A Peer tells only when the job has standbys."""
    if isinstance(process, Worker):
        return {int(task.rpartition("_")[2]) for task in process.tasks(role)}
    assert process.running, process.log_tail()
    return set(json.loads(process.tasks_path.read_text())[role]) if process.tasks_path.exists() else set()


def define(job: Job, app: App, input_prefix: str) -> None:
    """Writes Millrace's manifest."""
    kafka = {"bootstrapServers": app.kafka.bootstrap, "config": {"compression.type": COMPRESSION}}
    spec = {
        "kafka": kafka | ({"dataClient": job.data_client} if job.data_client else {}),
        "guarantee": "exactlyOnce" if job.exactly_once else "atLeastOnce",
        "commitInterval": f"{COMMIT_INTERVAL_MS}ms",
        "sessionTimeout": f"{SESSION_TIMEOUT_MS}ms",
        "threads": job.threads,
        **({"schemaRegistry": {"url": registry_url()}} if job.uses_registry else {}),
        **job.spec,
    }
    app.define(Template(job.topology).safe_substitute({topic: input_prefix + topic for topic in job.inputs}), **spec)


def start_millrace(job: Job, app: App, input_prefix: str, name: str, program: Path = MILLRACE) -> Worker:
    define(job, app, input_prefix)
    memory = ["--memory-limit", f"{job.memory_mib}Mi"] if job.memory_mib else []
    return app.start(name, "--standbys", str(job.standbys), *memory, env=job.env, program=program)


def start_released(job: Job, app: App, input_prefix: str, name: str) -> Worker:
    return start_millrace(job, app, input_prefix, name, released_millrace())


def start_millrace_dsl(job: Job, app: App, input_prefix: str, name: str) -> Worker:
    """For the jobs in tests/bench/dsl_app.cc."""
    env = {"BENCH_WORKLOAD": job.name, "BENCH_INPUTS": input_prefix, "BENCH_RESULTS": app.topic("results")}
    own = replace(job, topology="", spec={"image": "bench-dsl"}, env=env)
    return start_millrace(own, app, input_prefix, name, BUILD / "bin/bench-dsl")


def _java(job: Job, app: App, heap_mib: int) -> list[str]:
    """The command up to its class, as both peers have it. Also makes the topic for a warm-up's results."""
    # For one thread of work, the serial collector costs the least CPU and the least memory.
    command = [str(TOOLS / "java"), "-XX:+UseSerialGC", f"-Xms{heap_mib}m", f"-Xmx{heap_mib}m", "-XX:NewRatio=1"]
    command += ["-XX:+ExitOnOutOfMemoryError", f"-Djava.io.tmpdir={app.folder}", *job.peer_jvm_flags]
    command += [
        "-XX:-UseDynamicNumberOfCompilerThreads"
    ]  # The time of a thread that has ended could not be told apart.
    command += [f"-Dbench.registry={registry_url()}"] if job.uses_registry else []
    if job.peer_warm_up:
        command += ["-XX:TieredCompileTaskTimeout=20000"]  # So that it compiles what is queued when the warm-up ends.
        app.create_topics(app.kafka.partitions(app.topic("results")), "results-warm-up")
    return command


def start_kafka_streams(job: Job, app: App, input_prefix: str, name: str) -> Peer:
    settings = {
        "application.id": app.id,
        "bootstrap.servers": app.kafka.bootstrap,
        "state.dir": app.folder / name,
        "processing.guarantee": "exactly_once_v2" if job.exactly_once else "at_least_once",
        "commit.interval.ms": COMMIT_INTERVAL_MS,
        "consumer.session.timeout.ms": SESSION_TIMEOUT_MS,
        "num.stream.threads": job.threads,
        "enable.transactional.statestores": job.transactional_stores,
        "num.standby.replicas": job.standbys,
        "producer.compression.type": COMPRESSION,
        **job.peer_settings,
    }
    tasks_path = app.folder / f"{name}.json"
    command = [*_java(job, app, job.peer_heap_mib), f"-Dbench.rocksDbMib={job.peer_rocksdb_mib}"]
    command += ["-Dbench.warmUp={},{}".format(*job.peer_warm_up)] if job.peer_warm_up else []
    command += [f"-Dbench.tasks={tasks_path}"] if job.standbys else []
    command += ["bench.Peer", job.name, input_prefix, app.topic("results")]
    command += [f"{setting}={value}" for setting, value in settings.items()]
    peer = Peer(command, app.folder / f"{name}.peer.log", tasks_path)
    app.other_processes.append(peer)
    if job.peer_warm_up:
        peer.wait_for_line("WARMED_UP")
        peer.forget_peak_rss()
        warmed = any(app.kafka.committed(f"{app.id}.warm-up", job.peer_warm_up[1] + topic) for topic in job.inputs)
        assert warmed, f"the warm-up processed nothing\n{peer.log_tail()}"
    return peer


def start_flink(job: Job, app: App, input_prefix: str, name: str) -> Flink:
    """It warms up on the job's own input."""
    settings = {
        "execution.checkpointing.interval": f"{CHECKPOINT_INTERVAL_MS}ms",
        "execution.checkpointing.min-pause": f"{CHECKPOINT_INTERVAL_MS}ms",  # However long each one takes.
        "execution.checkpointing.dir": (app.folder / name).absolute().as_uri(),
        "state.backend.type": job.flink_backend,
    }
    command = [*_java(job, app, FLINK_HEAP_MIB), "-XX:+UseTransparentHugePages", f"-Dbench.compression={COMPRESSION}"]
    command += [f"-Dbench.warmUp={job.peer_warm_up[0]}"] if job.peer_warm_up else []
    command += ["flink.Peer", job.name, app.kafka.bootstrap, input_prefix, app.topic("results")]
    command += [f"{setting}={value}" for setting, value in settings.items()]
    flink = Flink(command, app.folder / f"{name}.flink.log")
    app.other_processes.append(flink)
    flink.wait_for_line("WARMED_UP")
    flink.forget_peak_rss()
    if job.peer_warm_up:
        warmed = any(app.kafka.end_offsets(app.topic("results-warm-up")).values())
        assert warmed, f"the warm-up processed nothing\n{flink.log_tail()}"
    return flink


# Each takes the job, the app that will end the process, what its input topics' names start with, and its own name,
# which is also that of its state folder.
ENGINES: dict[str, Callable[[Job, App, str, str], Worker | Peer]] = {
    "millrace": start_millrace,
    "kafka_streams": start_kafka_streams,
}
