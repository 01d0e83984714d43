"""One worker's way to the brokers, which a test can cut."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto

from tests.harness import wire
from tests.harness.request_proxy import Exchange, RequestProxy, reset

IN_EVERY_PLAN = b'"fenced":'


class Cut(Enum):
    SILENT = auto()  # Nothing passes. What was sent meanwhile arrives late, even if its sender has given up.
    RESET = auto()  # Connections are closed, and so are new ones.
    ANSWERS = auto()  # Requests reach the broker, but its answers wait.
    NEWS = auto()  # Only heartbeats and plans wait, so the worker goes on with tasks that it has lost.
    PLANS = auto()  # Only the plans on their way to it wait, so it even stays in the group.


class Network(RequestProxy):
    def __init__(self, bootstrap: str, worker: str, tap: Callable[[bytes], object] = len) -> None:
        """`tap` is shown all that passes."""
        self.hides_second_protocol = False  # Of transactions.
        self._worker = worker
        self._tap = tap
        self._cut: Cut | None = None
        self._changed = threading.Condition()
        super().__init__(bootstrap)

    @contextmanager
    def cut(self, how: Cut) -> Iterator[None]:
        self._cut = how
        if how is Cut.RESET:
            self.reset_clients()
        try:
            yield
        finally:
            with self._changed:
                self._cut = None
                self._changed.notify_all()

    def _passing(self, exchange: Exchange) -> None:
        if self._cut is Cut.RESET:
            reset(exchange)
        if self.hides_second_protocol and wire.api_of(exchange.request) == wire.Api.API_VERSIONS:
            exchange.answer = wire.without_transaction_version(exchange.answer)
        with self._changed:
            self._changed.wait_for(lambda: not self._stops(exchange))
        self._tap(exchange.answer or exchange.request)

    def _stops(self, exchange: Exchange) -> bool:
        match self._cut:
            case Cut.ANSWERS:
                return bool(exchange.answer)
            case Cut.PLANS:
                return IN_EVERY_PLAN in exchange.answer
            case Cut.NEWS:
                # The group member's client id is the incarnation. The others' start with the application id.
                is_member = wire.client_id(exchange.request).startswith(f"{self._worker}-")
                return is_member or IN_EVERY_PLAN in (exchange.answer or exchange.request)
        return self._cut is Cut.SILENT
