"""Programs built on the C++ library: from the command line, and on the broker."""

import json
import re
import subprocess
from collections import Counter

import pytest

from tests.cli.command import flow, from_lines, manifest, save, to_lines
from tests.harness.kafka import Row
from tests.harness.paths import BUILD, ROOT
from tests.harness.wait import wait_for
from tests.harness.worker import Worker

PROGRAM = BUILD / "bin/library-program"
WORD_COUNT = BUILD / "bin/word-count"
SILENCE_ALERT = BUILD / "bin/silence-alert"


def call(*command, records=()):
    return subprocess.run(command, input=to_lines(records), capture_output=True, text=True, timeout=300)


@pytest.fixture
def start(app):
    """Starts a worker of a program that brings its own topology."""
    spec = {"applicationId": app.id, "image": "example", "kafka": {"bootstrapServers": app.kafka.bootstrap}}
    head = {"apiVersion": "millrace.dev/v1alpha1", "kind": "StreamApp", "metadata": {"name": "test"}}
    app.manifest.write_text(json.dumps({**head, "spec": spec}))

    def start(program, name):
        app.workers.append(Worker(app.manifest, app.kafka.bootstrap, app.folder, name, program=program))
        return app.workers[-1]

    return start


def test_public_headers_include_only_each_other_and_the_standard_library():
    headers = list((ROOT / "include").rglob("*.h"))
    included = {name for header in headers for name in re.findall(r"#include (\S+)", header.read_text())}
    assert "<string>" in included
    assert {name for name in included if not re.fullmatch(r'<\w+>|"millrace/[\w/]+\.h"', name)} == set()


def test_a_program_runs_and_describes_its_own_topology():
    done = call(WORD_COUNT, "run", "--input", "-", records=[{"value": "To be, or not to be?"}])
    counts = [(record["key"], record["value"]) for record in from_lines(done.stdout)]
    assert counts == [("to", 1), ("be", 1), ("or", 1), ("not", 1), ("to", 2), ("be", 2)], done.stderr
    assert "counts-changelog" in call(WORD_COUNT, "describe").stdout


def test_a_manifest_configures_a_registered_processor_and_reads_what_it_forwards(tmp_path):
    process = "process: {name: counter, stores: [seen], config: {step: 10}}"
    path = save(tmp_path, manifest(flow(process, "mapValues: value.records * value.config.step", "to: {topic: out}")))
    done = call(PROGRAM, "run", path, "--input", "-", records=[{"key": key, "value": 1} for key in "aba"])
    assert [record["value"] for record in from_lines(done.stdout)] == [10, 10, 20], done.stderr


@pytest.mark.parametrize(
    ("step", "words"), [("{name: other}", "use one of counter"), ("{name: counter, stores: [x]}", 'no store "x"')]
)
def test_a_process_step_must_name_what_the_program_has(tmp_path, step, words):
    done = call(PROGRAM, "validate", save(tmp_path, manifest(flow(f"process: {step}"))))
    assert done.returncode == 2
    assert words in done.stderr
    assert "app.yaml:11" in done.stderr


def test_word_count_is_exact_after_losing_a_worker_and_its_disk(app, start):
    kafka = app.kafka
    for topic in ("lines", "word-counts"):
        kafka.create_topic(topic, 3)
    lines = [f"w{n % 7} w{n % 5} and" for n in range(300)]

    def count(batch, all_so_far):
        kafka.produce("lines", [Row(None, line.encode()) for line in batch])
        want = Counter(" ".join(all_so_far).split())
        app.wait_for(
            "the counts", lambda: {r.key: int.from_bytes(r.raw_value) for r in kafka.read("word-counts")} == want
        )

    first = start(WORD_COUNT, "a")
    count(lines[:150], lines[:150])
    first.kill()
    start(WORD_COUNT, "b")
    count(lines[150:], lines)


def test_a_timer_fires_from_restored_state(app, start):
    kafka = app.kafka
    for topic in ("heartbeats", "device-status"):
        kafka.create_topic(topic, 2)

    def statuses():
        return sorted((record.key, record.raw_value) for record in kafka.read("device-status"))

    first = start(SILENCE_ALERT, "a")
    kafka.produce("heartbeats", [Row("pump", b""), Row("valve", b"")])
    app.wait_for("both devices to be up", lambda: len(statuses()) >= 2)
    first.kill()
    start(SILENCE_ALERT, "b")
    app.wait_for("both devices to be silent", lambda: len(statuses()) >= 4)
    assert statuses() == [("pump", b"silent"), ("pump", b"up"), ("valve", b"silent"), ("valve", b"up")]


@pytest.mark.parametrize("poisoned", [False, True])
def test_an_embedded_app_restarts_or_stops_as_its_handler_says(app, poisoned):
    app.create_topics(1, "in", "out")
    app.produce("in", [("k", value) for value in (b"one", b"hiccup", b"three")])
    said = app.folder / "said"
    command = [PROGRAM, "embed", app.id, app.kafka.bootstrap, app.folder / "state"]
    with said.open("w") as output, subprocess.Popen(command, stdin=subprocess.PIPE, stdout=output) as program:
        wait_for("the count", lambda: [record.value for record in app.read("out")][-1:] == [3])
        if poisoned:
            app.produce("in", [("k", b"poison")])
            wait_for("the failure", lambda: "poison" in said.read_text())
    lines = said.read_text().splitlines()
    uncaught = [line.partition("; to pass over")[0].split(", ")[-1] for line in lines if line.startswith("uncaught")]
    assert "state: running" in lines
    if poisoned:
        assert (program.returncode, uncaught) == (1, ["offset 1: hiccup", "offset 3: poison"])
    else:
        assert (program.returncode, uncaught) == (0, ["offset 1: hiccup"])
        assert lines[-2:] == ["state: stopped", "ended: well"]


def test_a_processor_brings_a_commit_forward(app):
    app.create_topics(1, "in")
    app.define("[{name: main, stream: {topic: $in}, steps: [{process: {name: committer}}]}]", commitInterval="30s")
    worker = app.start(program=PROGRAM)
    app.wait_until_running(worker)
    # By the interval alone, these would take minutes.
    for number in range(10):
        app.produce("in", [("k", number)])
        app.wait_until_consumed("in", timeout=20)
