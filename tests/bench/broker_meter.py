"""The CPU time that a side costs the broker."""

import time
from collections.abc import Callable
from typing import NamedTuple

from tests.bench.engines import JIT_THREADS
from tests.harness.process import cpu_seconds_of_threads

REST_SPANS = 2
REST_SPAN_SECONDS = 0.5  # An idle controller writes to its log that often.


class Reading(NamedTuple):
    at: float
    cpu_seconds: float


def beyond_rest(before: Reading, after: Reading, cores_at_rest: float) -> float:
    """Without what the broker would have spent anyway, which would count against whichever side takes longer."""
    return after.cpu_seconds - before.cpu_seconds - cores_at_rest * (after.at - before.at)


class BrokerMeter:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._clock = ~pid << 3 | 2  # What clock_getcpuclockid gives, which Python lacks.

    def read(self) -> Reading:
        """Without the JIT compiler's time, which would count against whichever side runs first."""
        compiling = cpu_seconds_of_threads(self._pid, *JIT_THREADS)
        return Reading(time.monotonic(), time.clock_gettime(self._clock) - compiling)

    def cores_at_rest(self, poll: Callable[[], object], poll_seconds: float) -> float:
        """In the quietest of a few spans, while only `poll` uses the broker. It falls as the broker warms up."""

        def span() -> float:
            before = self.read()
            while time.monotonic() < before.at + REST_SPAN_SECONDS:
                poll()
                time.sleep(poll_seconds)
            after = self.read()
            return (after.cpu_seconds - before.cpu_seconds) / (after.at - before.at)

        return min(span() for _ in range(REST_SPANS))
