"""How many records a second one stream thread takes through a `call`, when the service needs 20 ms for each."""

import asyncio
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import get_context
from pathlib import Path
from typing import cast

from tests.bench.report import rounded
from tests.harness.app import App
from tests.harness.kafka import Kafka
from tests.harness.stack import Broker

RECORDS = 200_000
KEYS = 10_000
PARTITIONS = 4
SERVICE_SECONDS = 0.02
TOPOLOGY = """
- name: orders
  stream: {topic: $orders}
  steps:
    - call: {url: "{params.service}/users/{value.user}", value: "value.merge({'name': response.name})"}
    - to: {topic: $results}
"""


class _Connection(asyncio.Protocol):
    """Just enough of HTTP for GET, since the service shares the cores with the broker and the worker."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._write = cast(asyncio.Transport, transport).write
        self._later = asyncio.get_running_loop().call_later
        self._received = b""

    def data_received(self, data: bytes) -> None:
        self._received += data
        if not self._received.endswith(b"\r\n\r\n"):
            return
        body = b'{"name":"user %s"}' % self._received.split(b" ", 2)[1].rpartition(b"/")[2]
        self._received = b""
        head = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n" % len(body)
        self._later(SERVICE_SECONDS, self._write, head + body)


def _serve(listener: socket.socket) -> None:
    loop = asyncio.new_event_loop()
    loop.run_until_complete(loop.create_server(_Connection, sock=listener, backlog=1024))
    loop.run_forever()


@contextmanager
def _service() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        process = get_context("spawn").Process(target=_serve, args=(listener,), daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            process.kill()
            process.join()


def measure(broker: Broker, folder: Path, scale: float) -> dict[str, float]:
    """From a backlog, under default settings: from when the tasks run until the last result is committed."""
    records = max(1, int(RECORDS * scale))
    with _service() as service, App(Kafka(broker.bootstrap), folder / "call", "call") as app:
        app.create_topics(PARTITIONS, "orders", "results")
        app.define(TOPOLOGY, params={"service": service})
        for start in range(0, records, 50_000):
            batch = range(start, min(start + 50_000, records))
            app.produce("orders", ((f"u{n % KEYS}", {"n": n, "user": n % KEYS}) for n in batch))
        worker = app.start()
        app.wait_for("a task to run", worker.tasks)
        began, cpu_before = time.monotonic(), worker.cpu_seconds()

        def is_done() -> bool:
            status = worker.status()
            processed = sum(task["processedRecords"] for task in status.get("tasks", []))
            return processed == records and status.get("lag") == 0

        app.wait_for("the last result", is_done, timeout=10 * max(scale, 1) * 30)
        seconds, cpu_seconds = time.monotonic() - began, worker.cpu_seconds() - cpu_before
        figures = {
            "records": records,
            "service_ms": 1000 * SERVICE_SECONDS,
            "records_per_second": rounded(records / seconds),
            "records_per_cpu_second": rounded(records / cpu_seconds),
            "requests": worker.metric("millrace_call_requests_total"),
            "peak_rss_mib": rounded(worker.peak_rss_mib()),
        }
        worker.stop()
        results = [record.value for record in app.read("results")]
    last: dict[int, int] = {}
    for result in results:
        expected = last.get(result["user"], result["user"] - KEYS) + KEYS
        assert result == {"n": expected, "user": expected % KEYS, "name": f"user {expected % KEYS}"}, result
        last[result["user"]] = expected
    assert len(results) == records, f"{len(results)} results of {records} records"
    return figures
