"""A child process with a log file."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tests.harness.wait import DEADLINE_SECONDS


class Process:
    """Starts at once. Whoever makes one must kill or stop it; both are harmless once it has ended."""

    def __init__(self, command: Sequence[str | Path], log_path: Path, env: Mapping[str, str] | None = None) -> None:
        self.log_path = log_path
        with log_path.open("wb") as log:
            self._child = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env={**os.environ, **(env or {})}
            )
        self.pid = self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def log_tail(self, lines: int = 25) -> str:
        return "\n".join([f"--- {self.log_path}", *self.log().splitlines()[-lines:]])

    def pause(self) -> None:
        self._child.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._child.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self._child.kill()
        self._child.wait()

    def stop(self) -> int:
        """Sends SIGTERM and returns the exit status."""
        self._child.terminate()
        return self.wait()

    def wait(self, timeout: float = DEADLINE_SECONDS) -> int:
        return self._child.wait(timeout)

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.pid)

    def cpu_seconds_of_threads(self, *prefixes: str) -> float:
        return cpu_seconds_of_threads(self.pid, *prefixes)

    def rss_mib(self) -> float:
        return self._memory_mib("VmRSS:")

    def peak_rss_mib(self) -> float:
        return self._memory_mib("VmHWM:")

    def forget_peak_rss(self) -> None:
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")

    def open_files(self) -> int:
        """Sockets included."""
        return len(os.listdir(f"/proc/{self.pid}/fd"))

    def _memory_mib(self, field: str) -> float:
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def cpu_seconds(pid: int) -> float:
    """User and system time of all the process's threads."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def cpu_seconds_of_threads(pid: int, *prefixes: str) -> float:
    """Of the living threads whose names start so."""
    total = 0.0
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
            if (thread / "comm").read_text().startswith(prefixes):
                total += int((thread / "schedstat").read_text().split()[0]) / 1e9  # `stat` counts only in 10 ms.
    return total
