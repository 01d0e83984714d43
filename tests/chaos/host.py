"""The machine that a worker runs on."""

import json
from collections.abc import Mapping
from enum import Enum, auto
from typing import Self

from tests.chaos.disk import Disk
from tests.chaos.network import Network
from tests.harness.app import App
from tests.harness.paths import BUILD
from tests.harness.worker import Worker

FAULTY_WORKER = BUILD / "bin/millrace-faulty"
COMMIT_STEPS = ("flushed", "changelogs_written", "offsets_sent", "committed", "applied")


class Client(Enum):
    """What a worker writes with. librdkafka speaks only the first protocol of transactions."""

    SECOND_PROTOCOL = auto()  # The built-in client, as by default.
    FIRST_PROTOCOL = auto()  # The built-in client, as on a broker before Kafka 4.
    LIBRDKAFKA = auto()


class Host:
    """A disk, a network and at most one `millrace-faulty` at a time, for the length of a `with` block."""

    def __init__(
        self,
        app: App,
        name: str,
        *flags: str,
        env: Mapping[str, str],
        mount: bool = False,
        client: Client = Client.SECOND_PROTOCOL,
    ) -> None:
        self.name = name
        self.client = client
        self.in_service = False
        self.disk_was_full = False  # In this process's life, which may therefore end with an error.
        self.disk = Disk(app.folder / name, mount=mount)
        self.network = Network(app.kafka.bootstrap, name)
        self.network.hides_second_protocol = client is Client.FIRST_PROTOCOL
        self._app = app
        self._flags = flags
        self._trap = app.folder / f"{name}.trap"
        self._sprung = app.folder / f"{name}.trap.sprung"
        self._env = {**env, "FAULT_TRAP": str(self._trap)}
        if client is Client.LIBRDKAFKA:
            self._env["MILLRACE_DATA_CLIENT"] = "librdkafka"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.in_service:
            self.worker.kill()
        self.network.close()
        self.disk.close()

    def start(self) -> Worker:
        app = self._app
        self.worker = Worker(
            app.manifest,
            self.network.bootstrap,
            app.folder,
            self.name,
            self._flags,
            program=FAULTY_WORKER,
            env=self._env,
        )
        app.workers.append(self.worker)
        self.in_service = True
        self.disk_was_full = False
        return self.worker

    def tend(self) -> None:
        """Restarts a worker that a full disk has stopped. Any other end is the product's fault."""
        if not self.in_service or self.worker.running:
            return
        status = self.worker.wait()
        assert status == 1 and self.disk_was_full, f"{self.name} ended with status {status}\n{self.worker.log_tail()}"
        self.start()

    def owns_tasks(self) -> bool:
        code, body = self.worker.get("/v1/status")
        tasks = json.loads(body).get("tasks", []) if code == 200 else []
        return any(task["role"] == "active" and task["state"] == "running" for task in tasks)

    def set_trap(self, action: str, step: str) -> None:
        """See faulty_worker.cc."""
        self._trap.write_text(f"{action} {step}\n")

    @property
    def trap_sprung(self) -> bool:
        return self._sprung.exists()

    def clear_trap(self) -> bool:
        """Lets a thread that hangs go on. Says whether the trap had sprung."""
        self._trap.unlink(missing_ok=True)
        sprung = self.trap_sprung
        self._sprung.unlink(missing_ok=True)
        return sprung
