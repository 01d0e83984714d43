"""Savepoints, as a worker's routes tell of them, and apps that start from one."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from tests.harness.app import App
from tests.harness.worker import Worker


def ask(worker: Worker, name: str) -> dict[str, Any]:
    """Requests a savepoint, unless that has been done. Returns the request's entry, which is empty until it shows."""
    code, body = worker.get("/v1/snapshots")
    for request in json.loads(body)["requests"] if code == 200 else []:
        if request["name"] == name:
            return dict(request)
    worker.request("PUT", f"/v1/snapshots/{name}", '{"consistent": true}')
    return {}


def take(app: App, worker: Worker, name: str, timeout: float = 120) -> dict[str, Any]:
    """Returns the request's entry once it is done."""
    return app.wait_for(f"savepoint {name}", lambda: (entry := ask(worker, name)).get("done") and entry, timeout)


def define_clone(
    source: App, name: str, outputs: Iterable[str], partitions: int, config: Mapping[str, str] | None = None
) -> App:
    """An app with the source's manifest and inputs, and with an id and outputs of its own."""
    clone = App(source.kafka, source.folder / name, f"{name}-{source.id}")
    manifest = source.manifest.read_text()
    for output in outputs:
        clone.create_topics(partitions, output, config=config)
        manifest = manifest.replace(f"topic: {source.topic(output)}\n", f"topic: {clone.topic(output)}\n")
    parsed = yaml.safe_load(manifest)
    parsed["spec"]["applicationId"] = clone.id
    clone.manifest.write_text(yaml.safe_dump(parsed, sort_keys=False, width=1000))
    return clone
