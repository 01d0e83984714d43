"""The figures of each step, and `millrace tap`, on two workers that have a token."""

import json
import os
import subprocess

import pytest

from tests.cli.command import from_lines
from tests.harness.app import App
from tests.harness.kafka import Row
from tests.harness.paths import MILLRACE
from tests.harness.wait import DEADLINE_SECONDS

TOPOLOGY = """
- {name: names, globalTable: {topic: $names}}
- name: f
  stream: {topic: $in}
  steps:
    - filter: value.n > 0
    - filter: value.rare == null || value.colour == null || true
    - mapValues: "{'n': 100 / (value.n - 1), 'text': value.text, 'size': value.sise}"
    - to: {topic: $out}
"""
ENV = {"MILLRACE_TOKEN": "sesame"}


class Scene:
    def __init__(self, app):
        self.app = app
        self.workers = [app.start(name, env=ENV) for name in "ab"]

    def command(self, *arguments, env=ENV):
        line = [MILLRACE, *arguments, "--worker", f"127.0.0.1:{self.workers[0].port}"]
        return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, env=os.environ | env)

    def output(self, *arguments):
        return self.command(*arguments).communicate(timeout=DEADLINE_SECONDS)[0]

    def status(self):
        return json.loads(self.output("status", "-o", "json") or "{}")

    def steps(self):
        return {f"{step['flow']}/{step['step']}": step for step in self.status()["steps"]}

    def tap(self, *arguments):
        """Returns once it is open."""
        tap = self.command("tap", *arguments)
        assert tap.stderr.readline().endswith(" on 2 workers\n")
        return tap

    def send(self, *values):
        self.app.produce("in", [Row(f"k{n}", value, partition=n % 2) for n, value in enumerate(values)])
        self.app.wait_until_consumed("in")


@pytest.fixture(scope="module")
def scene(kafka, tmp_path_factory):
    with App(kafka, tmp_path_factory.mktemp("inside"), "inside") as app:
        app.create_topics(2, "in", "out", "names")
        app.define(TOPOLOGY, onError={"action": "skip"})
        scene = Scene(app)

        def is_shared():
            tasks = scene.status().get("tasks", [])
            owners = [task.get("owner", {}) for task in tasks if "successor" not in task]
            return {owner.get("worker") for owner in owners if owner.get("state") == "running"} == {"a", "b"}

        app.wait_for("both workers to run a task", is_shared)
        yield scene


def records_of(tap):
    output, errors = tap.communicate(timeout=DEADLINE_SECONDS)
    assert tap.returncode == 0, errors
    return from_lines(output), errors


def test_status_metrics_and_describe_have_the_figures_of_each_step(scene):
    values = [{"n": n % 4, "text": "", "size": 1} for n in range(4000)]
    values[3002]["rare"] = 1  # On one worker, and unlikely to be among its samples.
    scene.send(*values)
    scene.app.wait_for("the figures", lambda: scene.steps()["f/to"]["out"] == 2000)
    steps = scene.steps()
    assert {name: (step["in"], step["out"], step["dropped"]) for name, step in steps.items()} == {
        "f/stream": (4000, 4000, {}),
        "f/filter": (4000, 3000, {}),
        "f/filter#2": (3000, 3000, {}),
        "f/mapValues": (3000, 2000, {"skipped": 1000}),
        "f/to": (2000, 2000, {}),
        "names/globalTable": (0, 0, {}),
    }
    assert sum(step["cpuShare"] for step in steps.values()) == pytest.approx(1)
    assert "value.rare" not in steps["f/filter#2"].get("missingFields", {})
    assert list(steps["f/mapValues"]["missingFields"]) == ["value.sise"]

    warning = 'no record had the field `value.sise`, so it was always null; did you mean "size"?'
    text = scene.output("status")
    assert any(line.split()[:4] == ["f/mapValues", "3000", "2000", "1000"] for line in text.splitlines()), text
    assert f"f/mapValues: {warning}" in text
    assert all(worker.log().count(f"flow f, step mapValues: {warning}") == 1 for worker in scene.workers)
    for name, total in {"records_in_total": 3000, "records_out_total": 2000, "records_dropped_total": 1000}.items():
        assert sum(worker.metric(f"millrace_step_{name}", step="mapValues") for worker in scene.workers) == total
    assert scene.workers[0].metric("millrace_step_missing_fields", step="mapValues") == 1
    figures = "f/mapValues: 3000 in, 2000 out, 1000 dropped as skipped, "
    assert f"= {figures}" in scene.output("describe") and warning in scene.output("describe")
    assert f"<br>{figures}" in scene.output("describe", "--format", "mermaid")


def test_a_tap_shows_the_records_of_all_workers_that_pass_its_filter(scene):
    at_source = scene.tap("f/stream", "--filter", "value.n >= 50 && partition >= 0", "--limit", "2")
    at_sink = scene.tap("f", "--limit", "3")
    scene.send({"n": 51}, {"n": 101}, {"n": 0}, {"n": 2})
    records, _ = records_of(at_source)
    assert sorted((each["topic"], each["partition"], each["key"], each["value"]) for each in records) == [
        (scene.app.topic("in"), 0, "k0", {"n": 51}),
        (scene.app.topic("in"), 1, "k1", {"n": 101}),
    ]
    assert sorted(each["value"]["n"] for each in records_of(at_sink)[0]) == [1, 2, 100]


def test_a_tap_on_a_global_table(scene):
    tap = scene.tap("names", "--limit", "1")
    scene.app.produce("names", [("a", "Ada")])
    assert [each["value"] for each in records_of(tap)[0]] == ["Ada"]


def test_a_failing_filter_and_a_client_that_goes_away_leave_the_app_alone(scene):
    before = len(scene.app.read("out"))
    failing = scene.tap("f/filter", "--filter", "10 / (value.n - 2) > 0", "--limit", "1")
    scene.tap("f/filter", "--limit", "1000").kill()
    scene.send({"n": 2}, {"n": 2})
    scene.send({"n": 3})
    records, errors = records_of(failing)
    assert [each["value"] for each in records] == [{"n": 3}] and errors.count("on which the filter fails") == 1
    assert len(scene.app.read("out")) == before + 3


def test_whatever_a_record_holds_is_printed_safely(scene):
    text = "\x1b[2J\x7f\x9b\u202e\n"
    tap = scene.tap("f/stream", "--limit", "3")
    rows = [Row(text, {"n": 2, "text": text}, headers={text: b"\xff"}), Row("k", b"{\x1b\xff"), Row("k", "x" * 100_000)]
    scene.app.produce("in", [row._replace(partition=0) for row in rows])
    output = tap.communicate(timeout=DEADLINE_SECONDS)[0]
    assert all(line.isprintable() and len(line) < 2000 for line in output.split("\n"))
    odd, damaged, long = from_lines(output)
    assert (odd["key"], odd["value"]["text"], odd["headers"]) == (text, text, {text: "/w=="})
    assert damaged["valueStart"] == "{\x1b\ufffd" and damaged["valueError"] and "value" not in damaged
    assert long["valueBytes"] == 100_002


@pytest.mark.parametrize(
    ("arguments", "env", "status", "words"),
    [
        (["f"], {"MILLRACE_TOKEN": ""}, 1, "set MILLRACE_TOKEN"),
        (["f/filtre"], ENV, 1, 'did you mean "filter"?'),
        (["g"], ENV, 1, "there is no flow"),
        (["f", "--filter", "value.n >"], ENV, 2, "the filter: "),
        (["f", "--limit", "0"], ENV, 2, "--limit"),
        (["f", "--timeout", "1ms", "--filter", "false"], ENV, 0, "0 shown"),
    ],
)
def test_a_tap_that_shows_nothing_says_why(scene, arguments, env, status, words):
    tap = scene.command("tap", *arguments, env=env)
    output, errors = tap.communicate(timeout=DEADLINE_SECONDS)
    assert (tap.returncode, output) == (status, "") and words in errors, errors


def test_a_tap_hides_secret_params(app, tmp_path):
    (tmp_path / "secrets/keys").mkdir(parents=True)
    (tmp_path / "secrets/keys/api").write_text("correct-horse")
    app.create_topics(1, "in")
    params = {"key": {"secretName": "keys", "key": "api"}}
    app.define("[{name: f, stream: {topic: $in}, steps: [{mapValues: params.key}, {count: {}}]}]", params=params)
    worker = app.start("a", "--secrets-dir", str(tmp_path / "secrets"))
    app.wait_until_running(worker)
    request = json.dumps({"id": "a", "step": "f/mapValues", "limit": 1})
    assert worker.request("POST", "/v1/tap", request)[0] == 200
    app.produce("in", [("k", 1)])
    (line,) = app.wait_for("a record", lambda: json.loads(worker.request("POST", "/v1/tap", request)[1])["records"])
    assert json.loads(line)["value"] == "***"


def test_the_routes_need_the_token(scene):
    body = json.dumps({"id": "a", "step": "f", "limit": 1})
    assert [scene.workers[0].request("POST", path, body)[0] for path in ("/v1/tap", "/v1/peer/tap")] == [401, 401]
    assert scene.workers[0].get("/v1/describe")[0] == 401
