"""The few parts of Kafka's wire format that tests look into or write. A frame is a message without its length."""

import socket
import struct
from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

from tests.harness.wait import DEADLINE_SECONDS

HOST = "127.0.0.1"
CRC_COVERS_FROM = 21  # In a record batch.


class Api(IntEnum):
    PRODUCE = 0
    FETCH = 1
    LIST_OFFSETS = 2
    OFFSET_FETCH = 9
    HEARTBEAT = 12
    API_VERSIONS = 18
    ADD_PARTITIONS_TO_TXN = 24
    ADD_OFFSETS_TO_TXN = 25
    END_TXN = 26
    WRITE_TXN_MARKERS = 27
    TXN_OFFSET_COMMIT = 28
    SASL_AUTHENTICATE = 36
    ALTER_CLIENT_QUOTAS = 49


# The requests that start with a transactional id, and the version from which each has compact fields.
_COMPACT_FROM: dict[int, int] = {
    Api.PRODUCE: 9,
    Api.ADD_PARTITIONS_TO_TXN: 3,
    Api.ADD_OFFSETS_TO_TXN: 3,
    Api.END_TXN: 3,
    Api.TXN_OFFSET_COMMIT: 3,
}


def read_frame(source: socket.socket) -> bytes:
    def take(size: int) -> bytes:
        data = b""
        while len(data) < size:
            if not (more := source.recv(size - len(data), socket.MSG_WAITALL)):
                raise ConnectionResetError
            data += more
        return data

    return take(int.from_bytes(take(4)))


def write_frame(target: socket.socket, frame: bytes) -> None:
    target.sendall(len(frame).to_bytes(4) + frame)


def ask(port: int, request: bytes) -> bytes:
    """Sends a request to a local broker on a connection of its own, and returns the answer."""
    with socket.create_connection((HOST, port), DEADLINE_SECONDS) as broker:
        write_frame(broker, request)
        return read_frame(broker)


class Cursor:
    def __init__(self, frame: bytes, at: int = 0) -> None:
        self.frame = frame
        self.at = at

    def take(self, size: int) -> bytes:
        self.at += size
        assert self.at <= len(self.frame), "the message is not laid out as expected"
        return self.frame[self.at - size : self.at]

    def integer(self, size: int) -> int:
        return int.from_bytes(self.take(size), signed=True)

    def varint(self) -> int:
        byte = self.take(1)[0]
        return byte if byte < 0x80 else byte - 0x80 + (self.varint() << 7)

    def length(self) -> int:
        """Of a compact array, string or run of bytes. Null counts as empty."""
        return max(self.varint() - 1, 0)

    def string(self, *, compact: bool) -> str:
        return self.take(self.length() if compact else max(self.integer(2), 0)).decode()

    def skip_tags(self) -> None:
        for _ in range(self.varint()):
            self.varint()
            self.take(self.varint())


def _string(text: str) -> bytes:
    return len(text).to_bytes(2) + text.encode()


def _compact_length(length: int) -> bytes:
    rest, low = divmod(length + 1, 0x80)
    return bytes([low + 0x80]) + _compact_length(rest - 1) if rest else bytes([low])


def _header(api: Api, version: int) -> bytes:
    return struct.pack(">hhi", api, version, 1) + _string("test")


def api_of(request: bytes) -> int:
    return int.from_bytes(request[:2])


def _version_of(request: bytes) -> int:
    return int.from_bytes(request[2:4])


def client_id(request: bytes) -> str:
    return Cursor(request, 8).string(compact=False)


def _body(request: bytes, *, compact: bool) -> Cursor:
    cursor = Cursor(request, 8)
    cursor.string(compact=False)
    if compact:
        cursor.skip_tags()
    return cursor


def _after_transactional_id(request: bytes) -> tuple[str, Cursor]:
    compact = _version_of(request) >= _COMPACT_FROM[api_of(request)]
    cursor = _body(request, compact=compact)
    return cursor.string(compact=compact), cursor


def transactional_id(request: bytes) -> str:
    """Empty for a Produce outside a transaction."""
    return _after_transactional_id(request)[0]


def producer_id(end_txn: bytes) -> int:
    return _after_transactional_id(end_txn)[1].integer(8)


def produce_throttle_ms(answer: bytes) -> int:
    """It is the last field, unless the answer names new leaders."""
    return int.from_bytes(answer[-5:-1]) if answer[-1] == 0 else 0


def accepts_offsets(answer: bytes) -> bool:
    """For TxnOffsetCommit, by its last partition's error, which only three empty lists of tags follow."""
    return answer.endswith(bytes(5))


def speaks_second_protocol(end_txn: bytes) -> bool:
    """Of transactions (KIP-890)."""
    return _version_of(end_txn) >= 5


def without_transaction_version(api_versions: bytes) -> bytes:
    """Makes an answer to ApiVersions that of a cluster which speaks only the first protocol of transactions."""
    return api_versions.replace(b"transaction.version", b"transaction.unknown")


def with_newest_version(api_versions: bytes, api: Api, newest: int) -> bytes:
    """Makes an answer to ApiVersions, from its version 3 on, that of a broker whose `api` ends at that version."""
    cursor = Cursor(api_versions, 4)
    for _ in range(0 if cursor.integer(2) else cursor.length()):
        key, _oldest, _newest = (cursor.integer(2) for _ in range(3))
        if key == api:
            return api_versions[: cursor.at - 2] + newest.to_bytes(2) + api_versions[cursor.at :]
        cursor.skip_tags()
    return api_versions


def batches_in(data: bytes, start: int = 0, stop: int | None = None) -> Iterator[range]:
    """Where a log, or that part of an answer, holds whole batches of records. Transaction markers are left out."""
    stop = len(data) if stop is None else stop
    while (end := start + 12 + int.from_bytes(data[start + 8 : start + 12])) <= stop:
        if not data[start + CRC_COVERS_FROM + 1] & 0x20:
            yield range(start, end)
        start = end


def fetched_batches(request: bytes, answer: bytes) -> Iterator[range]:
    """Where the answer to a Fetch holds whole batches of records."""
    assert _version_of(request) >= 12
    cursor = Cursor(answer, 4)
    cursor.skip_tags()
    cursor.take(10)  # The throttle time, the error and the session.
    for _ in range(cursor.length()):
        cursor.take(16 if _version_of(request) >= 13 else cursor.length())  # The topic's id or name.
        for _ in range(cursor.length()):
            cursor.take(30)  # The partition, the error and three offsets.
            for _ in range(cursor.length()):
                cursor.take(16)  # An aborted transaction.
                cursor.skip_tags()
            cursor.take(4)  # The preferred replica.
            size = cursor.length()
            start, cursor.at = cursor.at, cursor.at + size
            yield from batches_in(answer, start, cursor.at)
            cursor.skip_tags()
        cursor.skip_tags()


@dataclass(frozen=True)
class Marker:
    """What a WriteTxnMarkers request says of one transaction and one topic."""

    producer_id: int
    producer_epoch: int
    commits: bool
    topic: str
    partitions: tuple[int, ...]
    coordinator_epoch: int
    topic_at: int  # Where the request has the name.

    def aborting(self) -> Self:
        return replace(self, commits=False)

    def request(self) -> bytes:
        one, no_tags = _compact_length(1), b"\0"
        partitions = _compact_length(len(self.partitions)) + b"".join(each.to_bytes(4) for each in self.partitions)
        topic = _compact_length(len(self.topic)) + self.topic.encode() + partitions + no_tags
        transaction = struct.pack(">qh?", self.producer_id, self.producer_epoch, self.commits)
        marker = transaction + one + topic + self.coordinator_epoch.to_bytes(4) + no_tags
        return _header(Api.WRITE_TXN_MARKERS, 1) + no_tags + one + marker + no_tags


def markers_in(request: bytes) -> Iterator[Marker]:
    cursor = _body(request, compact=True)
    for _ in range(cursor.length()):
        transaction = cursor.integer(8), cursor.integer(2), bool(cursor.integer(1))
        topics = []
        for _ in range(cursor.length()):
            name = cursor.string(compact=True)
            name_at = cursor.at - len(name)
            topics.append((name, name_at, tuple(cursor.integer(4) for _ in range(cursor.length()))))
            cursor.skip_tags()
        coordinator_epoch = cursor.integer(4)
        cursor.take(1 if _version_of(request) >= 2 else 0)  # The version of the transaction protocol.
        cursor.skip_tags()
        for name, name_at, partitions in topics:
            yield Marker(*transaction, name, partitions, coordinator_epoch, name_at)


def as_if_written(answer: bytes, sent_as: str, topic: str) -> bytes:
    """Makes an answer to WriteTxnMarkers say that the markers for `sent_as` reached `topic`, whose name is as long."""
    mended = bytearray(answer.replace(sent_as.encode(), topic.encode()))
    cursor = Cursor(answer, answer.index(sent_as.encode()) + len(sent_as))
    for _ in range(cursor.length()):
        cursor.take(6)  # The partition and its error.
        mended[cursor.at - 2 : cursor.at] = bytes(2)
        cursor.skip_tags()
    return bytes(mended)


def _set_quota(port: int, client: str, kind: str, bytes_per_second: int | None) -> None:
    """None lifts it. librdkafka has no call for this, and Kafka's own tool takes seconds to start."""
    one = (1).to_bytes(4)
    change = _string(kind) + struct.pack(">d?", bytes_per_second or 0, bytes_per_second is None)
    entry = one + _string("client-id") + _string(client) + one + change
    answer = ask(port, _header(Api.ALTER_CLIENT_QUOTAS, 0) + one + entry + b"\0")
    if error := Cursor(answer, 12).integer(2):
        raise OSError(f"the broker refused a quota for {client} with error {error}")


def set_produce_quota(port: int, client: str, bytes_per_second: int | None) -> None:
    _set_quota(port, client, "producer_byte_rate", bytes_per_second)


def set_fetch_quota(port: int, client: str, bytes_per_second: int | None) -> None:
    _set_quota(port, client, "consumer_byte_rate", bytes_per_second)
