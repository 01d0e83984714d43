"""A sample: all that a release stored for one app, and the app's input. docs/development.md lists its files.

The broker's own log directory is kept, since local state, snapshots and control records name topic ids and offsets.
Nothing that the release wrote is changed on loading.
"""

import json
import shutil
import tarfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tests.harness.kafka import Kafka, Row
from tests.harness.stack import Broker, ObjectStore
from tests.integration.offline import Timeline

FORMAT = 1
SAMPLES = Path(__file__).parent / "samples"
APPLICATION_ID = "shop"
PREFIX = "apps"  # Of the snapshots.
REQUEST = "before-upgrade"  # The name under which the snapshots were asked for.

# A sample's age must not count, so offsets and tombstones are kept for centuries.
BROKER_SETTINGS = {"offsets.retention.minutes": 2**31 - 1}
TOMBSTONE_RETENTION = {"delete.retention.ms": str(10**13)}

type Offsets = Mapping[str, Mapping[int, int]]  # By topic and partition.


def log_directory(broker: Broker) -> Path:
    return broker.folder / "1/data"


def changelogs(kafka: Kafka) -> list[str]:
    return sorted(topic for topic in kafka.topics() if topic.endswith("-changelog"))


def _without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


class Sample:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        facts = json.loads((folder / "sample.json").read_text())
        assert facts["format"] == FORMAT, f"{folder} has format {facts['format']}"
        self.topology = (folder / "topology.yaml").read_text()
        self.results: dict[str, list[str]] = facts["results"]
        # Where the changelogs and the global table's topic ended when the copy was made.
        self.offsets: dict[str, Offsets] = {
            copy: {topic: dict(enumerate(ends)) for topic, ends in topics.items()}
            for copy, topics in facts["offsets"].items()
        }
        rows = [json.loads(line) for line in (folder / "input.jsonl").read_text().splitlines()]
        self.timeline: Timeline = [(topic, Row(*row)) for topic, *row in rows]
        self.unsent = self.timeline[facts["sent"] :]

    @classmethod
    def save(
        cls,
        folder: Path,
        files: Path,
        *,
        topology: str,
        results: Mapping[str, list[str]],
        offsets: Mapping[str, Offsets],
        timeline: Timeline,
        sent: int,
    ) -> "Sample":
        """`files` has the folders kafka, snapshots and state. The broker has the first `sent` rows of `timeline`."""
        folder.mkdir(parents=True)
        ends: dict[str, Any] = {
            copy: {topic: [each[partition] for partition in sorted(each)] for topic, each in topics.items()}
            for copy, topics in offsets.items()
        }
        facts = {"format": FORMAT, "sent": sent, "results": results, "offsets": ends}
        (folder / "sample.json").write_text(json.dumps(facts, indent=1) + "\n")
        (folder / "topology.yaml").write_text(topology)
        lines = (json.dumps([topic, *row[:3]], separators=(",", ":")) + "\n" for topic, row in timeline)
        (folder / "input.jsonl").write_text("".join(lines))
        with tarfile.open(folder / "files.tar.xz", "w:xz", format=tarfile.GNU_FORMAT) as archive:
            for part in sorted(files.iterdir()):
                archive.add(part, part.name, filter=_without_owner)
        return cls(folder)

    def unpack(self, files: Path) -> None:
        with tarfile.open(self.folder / "files.tar.xz") as archive:
            archive.extractall(files, filter="data")


def load_broker(files: Path, broker: Broker) -> Kafka:
    """Starts the broker again, on the sample's logs in place of its own."""
    broker.kill()
    shutil.rmtree(log_directory(broker))
    shutil.copytree(files / "kafka", log_directory(broker))
    broker.start()
    return Kafka(broker.bootstrap)


def load_snapshots(files: Path, store: ObjectStore) -> None:
    for path in (files / "snapshots").rglob("*"):
        if path.is_file():
            store.client.fput_object(store.bucket, str(path.relative_to(files / "snapshots")), str(path))
