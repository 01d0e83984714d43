"""The log as a collector reads it: every line is a JSON object."""

import json
import socket
from datetime import UTC, datetime

from tests.harness.kafka import Row
from tests.harness.scripted_api import running_operator
from tests.harness.wait import wait_for
from tests.harness.worker import Worker

JSON = {"MILLRACE_LOG_FORMAT": "json", "MILLRACE_LOG": "debug", "TZ": "Asia/Tokyo"}
PEEK = "[{name: seen, stream: {topic: $events}, steps: [{peek: value.text}, {count: {}}, {to: {topic: $counts}}]}]"
FORGERY = '"}\n{"level":"error"}\u2028\x00\x1b[2J{} %v é'


def events(process):
    """Those that are written in full."""
    *lines, _ = process.log_path.read_bytes().decode("ascii").split("\n")
    parsed = [json.loads(line) for line in lines]
    for event in parsed:
        assert {"time", "level", "message"} <= event.keys() <= {"time", "level", "message", "app", "worker", "task"}
        assert abs(datetime.fromisoformat(event["time"]) - datetime.now(UTC)).total_seconds() < 3600
    return parsed


def find(process, words):
    def search():
        return next((event for event in events(process) if words in event["message"]), None)

    return wait_for(words, search, explain=process.log_tail)


def test_a_workers_events_name_the_app_the_worker_and_the_task_up_to_its_last_words(app):
    app.create_topics(2, "events", "counts")
    app.define(PEEK)
    app.produce("events", [Row("a", {"text": FORGERY}, partition=1), Row(b"\xff\n", b'{"\xff\n', partition=1)])
    worker = app.start("a", env=JSON)
    worker.failure()

    logged = events(worker)
    assert {(event["app"], event["worker"]) for event in logged} == {(app.id, "a")}
    assert "task" not in find(worker, "serving on")
    assert {event["task"] for event in logged if "running under assignment epoch" in event["message"]} >= {"seen_1"}
    peeked = find(worker, "seen/peek: ")
    assert (peeked["level"], peeked["task"]) == ("info", "seen_1")
    assert json.loads(peeked["message"].removeprefix("seen/peek: ")) == FORGERY
    assert [event for event in logged if event["level"] == "error"] == logged[-1:]
    assert "BadRecord" in logged[-1]["message"] and worker.log().endswith("\n")


def test_librdkafkas_lines_are_events_too(app):
    app.define(PEEK)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        app.workers.append(worker := Worker(app.manifest, address, app.folder, "a", env=JSON))
        event = find(worker, "librdkafka FAIL")
    assert address in event["message"] and (event["level"], event["app"], event["worker"]) == ("debug", app.id, "a")


def test_the_operators_events_name_the_app(tmp_path):
    with running_operator(tmp_path, env=JSON) as (api, operator):
        assert "app" not in find(operator, "leading")
        wait_for("the first lists", lambda: api.watches and {"a", "b"} <= api.reconciled, explain=operator.log_tail)
        api.token = "another"
        api.add("c", "11")
        wait_for(
            "the refusal",
            lambda: any(event.get("app") == "shop/c" and event["level"] == "warning" for event in events(operator)),
            explain=operator.log_tail,
        )


def test_an_unknown_format_is_named_and_the_log_stays_text(app):
    app.define(PEEK)
    refused = app.command("worker", "--name", "a b", env={"MILLRACE_LOG_FORMAT": "JSON\n"})
    warning, error = refused.stderr.splitlines()
    assert 'warning MILLRACE_LOG_FORMAT is "JSON\\x0a"' in warning and error.startswith("error: ")
