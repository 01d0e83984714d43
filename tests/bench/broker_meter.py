"""The CPU time that a side costs the broker."""

import time
from collections.abc import Callable

from tests.bench.engines import JIT_THREADS
from tests.harness.process import cpu_seconds_of_threads

REST_SPANS = 3
POLLS_IN_A_SPAN = 4


class BrokerMeter:
    """Leaves out what would depend on a run's place in the order, or on its length.

    The first is the broker's JIT compiler. The second is what it spends at rest, and on the benchmark's own questions.
    """

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._clock = ~pid << 3 | 2  # What clock_getcpuclockid gives, which Python lacks.
        self._cores_at_rest = 0.0

    def measure_rest(self, poll: Callable[[], object], poll_seconds: float) -> None:
        """Takes the quietest of a few spans, while only `poll` uses the broker."""

        def span() -> float:
            began, used = time.monotonic(), time.clock_gettime(self._clock)
            for _ in range(POLLS_IN_A_SPAN):
                poll()
                time.sleep(poll_seconds)
            return (time.clock_gettime(self._clock) - used) / (time.monotonic() - began)

        poll()  # It connects.
        self._cores_at_rest = min(span() for _ in range(REST_SPANS))

    def seconds(self) -> float:
        """Only the difference between two calls has a meaning."""
        compiling = cpu_seconds_of_threads(self._pid, *JIT_THREADS)
        return time.clock_gettime(self._clock) - compiling - self._cores_at_rest * time.monotonic()
