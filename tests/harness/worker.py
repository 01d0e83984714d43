"""One `millrace worker` process."""

import http.client
import json
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tests.harness.paths import MILLRACE, TOOLS
from tests.harness.process import Process
from tests.harness.wait import wait_for


def free_port() -> int:
    return int(subprocess.run([TOOLS / "free-port"], check=True, stdout=subprocess.PIPE).stdout)


class Worker(Process):
    """Keeps its state in folder/NAME, so a later worker of the same name finds the same disk."""

    def __init__(
        self,
        manifest: Path,
        bootstrap: str,
        folder: Path,
        name: str,
        flags: Sequence[str] = (),
        *,
        program: Path = MILLRACE,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.name = name
        self.port = free_port()
        self.state_dir = folder / name
        command = [str(program), "worker", str(manifest), "--bootstrap-servers", bootstrap, "--name", name]
        command += ["--state-dir", str(self.state_dir), "--listen", f"127.0.0.1:{self.port}", *flags]
        run = len(list(folder.glob(f"{name}.*.log"))) + 1
        super().__init__(command, folder / f"{name}.{run}.log", env)

    def wipe_disk(self) -> None:
        assert not self.running
        shutil.rmtree(self.state_dir, ignore_errors=True)

    def disk_mib(self) -> float:
        total = 0
        for path in self.state_dir.rglob("*"):
            with suppress(FileNotFoundError):  # A compaction has just removed it.
                total += path.stat().st_size
        return total / (1 << 20)

    def get(self, path: str) -> tuple[int, str]:
        return self.request("GET", path)

    def request(self, method: str, path: str, body: str | None = None) -> tuple[int, str]:
        """The HTTP status and body; the status is 0 when the worker does not answer."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)
        try:
            connection.request(method, path, body)
            response = connection.getresponse()
            return response.status, response.read().decode()
        except (OSError, http.client.HTTPException):
            return 0, ""
        finally:
            connection.close()

    def status(self) -> dict[str, Any]:
        """/v1/status; empty while the worker does not answer. Fails the test if the worker has ended."""
        assert self.running, f"{self.name} ended with status {self.wait()}\n{self.log_tail()}"
        code, body = self.get("/v1/status")
        return dict(json.loads(body)) if code == 200 else {}

    def tasks(self, role: str = "active", state: str | None = "running") -> dict[str, dict[str, Any]]:
        """By task id. A `state` of None takes any."""
        tasks = self.status().get("tasks", [])
        return {task["id"]: task for task in tasks if task["role"] == role and state in (None, task["state"])}

    def partitions(self, subtopology: str) -> set[int]:
        """Of the tasks that it runs."""
        return {
            int(number) for name, _, number in (task.rpartition("_") for task in self.tasks()) if name == subtopology
        }

    def read_store(self, store: str, wait: Callable[..., Any] = wait_for, *, stale: bool = False) -> dict[Any, Any]:
        """Keyed as tests.harness.kafka.final_table is. `wait` is given each page to wait for."""
        table: dict[Any, Any] = {}
        path = first = f"/v1/stores/{store}/range?limit=1000" + ("&stale=true" if stale else "")
        while path:

            def ask(path: str = path) -> Any:
                code, body = self.get(path)
                assert code in (0, 200, 503), body
                return json.loads(body) if code == 200 else None

            page = wait(f"{self.name} to answer {path}", ask)
            for row in page["rows"]:
                window = row.get("window")
                table[(row["key"], window["start"], window["end"]) if window else row["key"]] = row["value"]
            path = f"{first}&after={page['next']}" if page.get("next") else ""
        return table

    def problem(self) -> str:
        """The reason and the message, or nothing when all is well."""
        problem = self.status().get("problem")
        return f"{problem['reason']}: {problem['message']}" if problem else ""

    def kept_its_data_client(self) -> bool:
        """Whether it has joined with the client that the run is meant to test, and has not fallen back."""
        reasons = set(re.findall(r"the data client is \w+, since (.*)", self.log()))
        return bool(reasons) and reasons <= {"it is the default", "MILLRACE_DATA_CLIENT asks for it"}

    def failure(self) -> str:
        """Waits for the worker to end with status 1, and returns its log."""
        assert self.wait() == 1, self.log_tail()
        return self.log()

    def metric(self, name: str, **labels: str) -> float:
        """The sum of the samples called `name` that have those labels."""
        wanted = [f'{label}="{value}"' for label, value in labels.items()]
        samples = [line for line in self.get("/metrics")[1].splitlines() if line.startswith((name + "{", name + " "))]
        return sum(float(line.rpartition(" ")[2]) for line in samples if all(label in line for label in wanted))
