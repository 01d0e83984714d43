"""Real servers, through tools/stack."""

import io
import json
import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Self

from minio import Minio

from tests.harness.certificates import issue_certificate
from tests.harness.paths import TOOLS


class Server:
    """Up for the length of a `with` block. `node` picks one of several brokers, numbered from 1."""

    def __init__(self, kind: str, folder: Path, options: Sequence[str]) -> None:
        self.folder = folder
        self._kind = kind
        self._options = options
        self._address = ""

    def __enter__(self) -> Self:
        self._address = self._run("up", *self._options)
        return self

    def __exit__(self, *_: object) -> None:
        self._run("down")

    def stop(self, node: int | None = None) -> None:
        self._run("stop", node=node)

    def kill(self, node: int | None = None) -> None:
        self._run("kill", node=node)

    def start(self, node: int | None = None) -> None:
        """Starts what was stopped or killed, with the same data and ports."""
        self._run("start", node=node)

    def restart(self, node: int | None = None) -> None:
        self.stop(node)
        self.start(node)

    @contextmanager
    def paused(self, node: int | None = None) -> Iterator[None]:
        """For the length of a `with` block the server keeps its connections and answers nothing."""
        pid = self.pid(node)
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def pid(self, node: int | None = None) -> int:
        """The first node's by default."""
        return int(self._run("pid", node=node).split()[0])

    def _run(self, verb: str, *options: str, node: int | None = None) -> str:
        command = [str(TOOLS / "stack"), self._kind, verb, "--dir", str(self.folder), *options]
        if node is not None:
            command += ["--node", str(node)]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


class Broker(Server):
    """A cluster of `count` brokers. A `secured` one has more listeners, and `bootstrap` is the superuser's."""

    def __init__(
        self,
        folder: Path,
        *,
        count: int = 1,
        settings: Mapping[str, object] | None = None,
        host: str = "127.0.0.1",
        fast: bool = False,
        secured: bool = False,
        newest: bool = False,
        oldest: bool = False,
        internal_proxy: int | None = None,
    ) -> None:
        options = ["--brokers", str(count), "--host", host, *(["--fast"] if fast else [])]
        options += ["--secured"] if secured else []
        options += ["--newest"] if newest else []
        options += ["--oldest"] if oldest else []
        options += ["--internal-proxy", str(internal_proxy)] if internal_proxy else []
        for name, value in (settings or {}).items():
            options += ["--set", f"{name}={value}"]
        super().__init__("kafka", folder, options)

    @property
    def bootstrap(self) -> str:
        return self._address

    def listener(self, name: str) -> str:
        """The address of tls, mtls, sasl (SCRAM) or sasl_tls (PLAIN and SCRAM-SHA-512)."""
        return self._run("address", "--listener", name)

    def reassign(self, topic: str, replicas: Sequence[int]) -> None:
        """Gives its first partition those replicas. A leader that is among them stays."""
        plan = self.folder / "reassignment.json"
        plan.write_text(json.dumps({"partitions": [{"topic": topic, "partition": 0, "replicas": replicas}]}))
        self._run("reassign", "--execute", "--reassignment-json-file", str(plan))


def make_certificate(folder: Path, host: str = "127.0.0.1") -> Path:
    """Makes the `certificates` of an ObjectStore at that IP address. public.crt is its own authority."""
    folder.mkdir()
    certificate, key = issue_certificate(folder, "minio", address=host)
    certificate.rename(folder / "public.crt")
    key.rename(folder / "private.key")
    return folder


class ObjectStore(Server):
    """MinIO, with one bucket. `certificates` is a folder with public.crt and private.key, for TLS."""

    bucket = "snapshots"

    def __init__(self, folder: Path, *, host: str = "127.0.0.1", certificates: Path | None = None) -> None:
        super().__init__("minio", folder, ["--host", host, *(["--certs", str(certificates)] if certificates else [])])

    @property
    def endpoint(self) -> str:
        return self._address

    @cached_property
    def env(self) -> dict[str, str]:
        """What a worker needs in its environment."""
        keys = dict(line.split("=") for line in self._run("keys").splitlines())
        return keys | {"AWS_EC2_METADATA_DISABLED": "true"}

    @cached_property
    def client(self) -> Minio:
        """For a store without TLS."""
        keys = self.env["AWS_ACCESS_KEY_ID"], self.env["AWS_SECRET_ACCESS_KEY"]
        return Minio(self.endpoint.removeprefix("http://"), *keys, secure=False, region="us-east-1")

    def spec(self, prefix: str) -> dict[str, str]:
        """A manifest's `snapshots`."""
        return {"url": f"s3://{self.bucket}/{prefix}", "endpoint": self.endpoint}

    def objects(self, prefix: str) -> dict[str, int]:
        """The size of each object under a prefix, by name."""
        listed = self.client.list_objects(self.bucket, prefix, recursive=True)
        return {each.object_name or "": each.size or 0 for each in listed}

    def read(self, key: str) -> bytes:
        return self.client.get_object(self.bucket, key).read()

    def write(self, key: str, data: bytes) -> None:
        self.client.put_object(self.bucket, key, io.BytesIO(data), len(data))

    def remove(self, key: str) -> None:
        self.client.remove_object(self.bucket, key)
