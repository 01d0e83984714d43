"""A proxy that knows Kafka's requests, and can delay, repeat, reorder or alter chosen ones.

late = proxy.hold(Api.END_TXN, where=of_a_task)   # The client is reset, and sends the request again.
wait_for("an EndTxn", lambda: late.sprung)
proxy.on_answer(Api.PRODUCE, lambda _: late.exchange.deliver())   # The first one arrives after all.
"""

import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Self

from tests.harness import wire
from tests.harness.stack import Broker
from tests.harness.wire import HOST, Api, Marker
from tests.harness.worker import free_port


@dataclass
class Exchange:
    """A request, and its answer once there is one. What a trap leaves in them is passed on."""

    port: int  # The broker's.
    request: bytes
    answer: bytes = b""

    def deliver(self) -> bytes:
        """Sends the request to its broker now, behind the client's back, and returns the broker's answer."""
        return wire.ask(self.port, self.request)


type Action = Callable[[Exchange], object]
type Condition = Callable[[Exchange], object]


def anything(_: Exchange) -> bool:
    return True


def of_a_task(exchange: Exchange) -> bool:
    """For Produce and the requests of a transaction: whether it is a stream thread's, and not for the control topic."""
    is_leaders = wire.transactional_id(exchange.request).endswith(("-planner", "-editor"))
    return not is_leaders and b"-control" not in exchange.request


def reset(_: Exchange) -> None:
    """The action that closes the connection in place of passing the message on."""
    raise ConnectionResetError


class Trap:
    """Springs once, on the first message that it fits. The connection waits while its action runs."""

    exchange: Exchange  # Once it has sprung.

    def __init__(self, api: Api, action: Action, where: Condition, *, on_answer: bool) -> None:
        self.sprung = False  # True from the end of the action.
        self._message = api, on_answer
        self._action = action
        self._where = where
        self._lock = threading.Lock()
        self.armed = True

    def disarm(self) -> bool:
        """Waits for an action that has begun, and says whether the trap has sprung."""
        with self._lock:
            self.armed = False
            return self.sprung

    def offer(self, exchange: Exchange) -> None:
        if (wire.api_of(exchange.request), bool(exchange.answer)) != self._message or not self.armed:
            return
        with self._lock:
            if not self.armed or not self._where(exchange):
                return
            self.armed = False
            self.exchange = exchange
            try:
                self._action(exchange)
            finally:
                self.sprung = True


def hang_up(*sockets: socket.socket) -> None:
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


def _address_on_the_wire(port: int) -> bytes:
    return HOST.encode() + port.to_bytes(4)


def ports_of(bootstrap: str) -> list[int]:
    return [int(address.rpartition(":")[2]) for address in bootstrap.split(",")]


class RequestProxy:
    """Listens for each local broker, and puts its own ports in their answers, so that clients stay behind it."""

    def __init__(self, bootstrap: str, *, port: int = 0) -> None:
        """`port` is where to listen for a lone broker."""
        self._traps: list[Trap] = []
        self._setting = threading.Lock()
        self._clients: set[socket.socket] = set()
        self._listeners = {broker: socket.create_server((HOST, port)) for broker in ports_of(bootstrap)}
        self._own_ports: dict[int, int] = {broker: own.getsockname()[1] for broker, own in self._listeners.items()}
        self.bootstrap = ",".join(f"{HOST}:{own}" for own in self._own_ports.values())
        for broker in self._listeners:
            threading.Thread(target=self._accept, args=(broker,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        hang_up(*self._listeners.values())
        self.reset_clients()

    @property
    def connections(self) -> int:
        return len(self._clients)

    def reset_clients(self) -> None:
        hang_up(*self._clients.copy())

    def on_request(self, api: Api, action: Action, where: Condition = anything) -> Trap:
        """Acts before the broker gets the request. An action that sleeps lets other connections overtake it."""
        return self._set(Trap(api, action, where, on_answer=False))

    def on_answer(self, api: Api, action: Action, where: Condition = anything) -> Trap:
        """Acts after the broker has answered, and before the client knows. Exchange.deliver repeats the request."""
        return self._set(Trap(api, action, where, on_answer=True))

    def hold(self, api: Api, where: Condition = anything, then: Callable[[], object] = tuple) -> Trap:
        """Keeps a request from the broker until `trap.exchange.deliver()`, calls `then`, and resets its client."""

        def keep(exchange: Exchange) -> None:
            then()
            reset(exchange)

        return self.on_request(api, keep, where)

    def flip_bit(self, random: Random) -> Trap:
        """In a batch that is fetched, where its CRC covers it. The broker's own copy stays whole."""

        def batches(exchange: Exchange) -> list[range]:
            return list(wire.fetched_batches(exchange.request, exchange.answer))

        def flip(exchange: Exchange) -> None:
            answer = bytearray(exchange.answer)
            answer[random.choice(random.choice(batches(exchange))[wire.CRC_COVERS_FROM :])] ^= 1 << random.randrange(8)
            exchange.answer = bytes(answer)

        return self.on_answer(Api.FETCH, flip, batches)

    def drop_marker(self, topic: str, then: Callable[[Marker], object], producer_id: int | None = None) -> Trap:
        """One commit's marker does not reach `topic`, though the coordinator is told that it did.

        For the proxy of `broker_behind_itself`. `then` is called before the producer's next transaction can begin.
        """
        nowhere = "~" * len(topic)

        def fitting(exchange: Exchange) -> list[Marker]:
            markers = wire.markers_in(exchange.request)
            return [m for m in markers if m.commits and m.topic == topic and producer_id in (None, m.producer_id)]

        def cover_up(exchange: Exchange) -> None:
            exchange.answer = wire.as_if_written(exchange.answer, nowhere, topic)

        def misdirect(exchange: Exchange) -> None:
            marker, request = fitting(exchange)[0], exchange.request
            exchange.request = request[: marker.topic_at] + nowhere.encode() + request[marker.topic_at + len(topic) :]
            self.on_answer(Api.WRITE_TXN_MARKERS, cover_up, lambda answered: answered is exchange)
            then(marker)

        return self.on_request(Api.WRITE_TXN_MARKERS, misdirect, fitting)

    def _passing(self, exchange: Exchange) -> None:
        """For a subclass: sees each request, and then its answer, before the traps do. It may wait, or `reset`."""

    def _set(self, trap: Trap) -> Trap:
        with self._setting:
            self._traps = [*(each for each in self._traps if each.armed), trap]
        return trap

    def _accept(self, port: int) -> None:
        with self._listeners[port] as listener, suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(listener.accept()[0], port), daemon=True).start()

    def _serve(self, client: socket.socket, port: int) -> None:
        self._clients.add(client)
        with client, suppress(OSError), socket.create_connection((HOST, port)) as broker:
            for each in (client, broker):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            unanswered: dict[bytes, Exchange] = {}  # By correlation id.
            answers = threading.Thread(target=self._pass_answers, args=(broker, client, unanswered), daemon=True)
            answers.start()
            with suppress(OSError):
                while True:
                    exchange = Exchange(port, wire.read_frame(client))
                    self._inspect(exchange)
                    unanswered[exchange.request[4:8]] = exchange
                    wire.write_frame(broker, exchange.request)
            hang_up(client, broker)
            answers.join()
        self._clients.discard(client)

    def _pass_answers(self, broker: socket.socket, client: socket.socket, unanswered: dict[bytes, Exchange]) -> None:
        with suppress(OSError):
            while True:
                answer = wire.read_frame(broker)
                for port, own_port in self._own_ports.items():
                    answer = answer.replace(_address_on_the_wire(port), _address_on_the_wire(own_port))
                exchange = unanswered.pop(answer[:4])
                exchange.answer = answer
                self._inspect(exchange)
                wire.write_frame(client, exchange.answer)
        hang_up(client, broker)

    def _inspect(self, exchange: Exchange) -> None:
        self._passing(exchange)
        for trap in self._traps:
            trap.offer(exchange)


@contextmanager
def broker_behind_itself(
    folder: Path, *, settings: Mapping[str, object] | None = None, newest: bool = False
) -> Iterator[tuple[Broker, RequestProxy]]:
    """A lone broker whose requests to itself, transaction markers among them, pass a proxy. Its clients' do not."""
    port = free_port()
    with (
        Broker(folder, settings=settings, newest=newest, internal_proxy=port) as broker,
        RequestProxy(broker.listener("internal"), port=port) as proxy,
    ):
        yield broker, proxy
