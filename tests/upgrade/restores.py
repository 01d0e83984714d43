"""What a worker's log says of its restores. Results alone would not show a dropped copy: the changelog has it all."""

import re
from typing import NamedTuple

from tests.harness.worker import Worker


class Restore(NamedTuple):
    source: str
    replayed: int


def first_restores(worker: Worker) -> list[Restore]:
    """Of each stateful task. One that runs again after a rejoin comes from the worker's own disk."""
    found = re.findall(r"task (\S+): restored \(from: (\w+)\), after replaying (\d+)", worker.log())
    return list({task: Restore(source, int(records)) for task, source, records in reversed(found)}.values())


def assert_no_copy_was_dropped(worker: Worker) -> None:
    notes = {note for task in worker.status().get("tasks", []) for note in task.get("restoreNote", "").split("; ")}
    assert notes <= {"", "there is no snapshot"}, notes
    logged = re.findall(r".*(?:is refused|was removed|defined differently|cannot read).*", worker.log())
    assert not logged, logged
