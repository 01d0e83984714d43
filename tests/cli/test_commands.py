"""Usage, `describe`, `eval`, and what `worker` does before it reaches a broker."""

import re
import signal
import socket
import subprocess

import pytest

from tests.cli.command import COPY, flow, manifest, millrace, save
from tests.harness.paths import MILLRACE, ROOT
from tests.harness.wait import wait_for

ORDERS = ROOT / "examples/orders/app.yaml"
FOR_THE_OPERATOR = """
autoscaling: {minReplicas: 0, maxReplicas: 8, targetUtilization: 70, catchUpTime: 2m}
recoveryTarget: 30s
snapshots: {url: "s3://state/shop", endpoint: "http://127.0.0.1:9000", secretName: s3, keep: 3}
"""


@pytest.fixture
def no_broker():
    """An address of our own that refuses connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "a command is needed"),
        (["valdiate"], 'did you mean "validate"?'),
        (["validate"], "APP.yaml is required"),
        (["validate", ""], "give the path"),
        (["validate", "absent.yaml"], "absent.yaml: cannot be read: No such file"),
        (["validate", ROOT], "Is a directory"),
        (["validate", ORDERS, "--strict"], "--strict"),
        (["describe", ORDERS, "--format", "dot"], "mermaid"),
        (["run", ORDERS], "--input is required"),
        (["run", ORDERS, "--input", "absent.jsonl"], "absent.jsonl: cannot be read"),
        (["run", ORDERS, "--input", ROOT], "Is a directory"),
        (["run", "-", "--input", "-"], "both be standard input"),
        (["run", ORDERS, "--input", "-", "--restarts"], "--commit-seed"),
        (["eval"], "EXPR is required"),
        (["eval", "1", "+", "2"], "single quotes"),
        (["eval", "1 +"], "column"),
        (["eval", "--value", "{a}", "value"], "--value"),
    ],
)
def test_bad_usage(arguments, words):
    result = millrace(*arguments)
    assert (result.returncode, result.stdout) == (2, "") and words in result.stderr, result.stderr


@pytest.mark.parametrize(
    ("arguments", "want"),
    [
        (["1 + 2"], "3"),
        (["--", "--1"], "1"),
        (["-1"], "-1"),
        (["[[11]]"], "[[11]]"),
        (["b'\\xff'"], '"/w=="'),
        (["--value", '{"a": 2}', "value.a * 1.5"], "3.0"),
        (["value", "--value=[[11]]"], "[[11]]"),
    ],
)
def test_eval(arguments, want):
    assert millrace("eval", *arguments).stdout == want + "\n"


def test_an_expression_that_fails_exits_1():
    result = millrace("eval", "1 / 0")
    assert (result.returncode, result.stdout) == (1, "") and "zero" in result.stderr


def test_describe():
    text = millrace("describe", ORDERS).stdout
    assert "default.orders-revenue-by-region-changelog" in text
    assert "default.orders-revenue-by-region-repartition" in text
    assert "filter: value.amount > 0" in text and "revenue.sum: value.amount" in text
    assert "step groupBy changes the key\n    flow revenue, step aggregate needs" in text
    assert millrace("describe", ORDERS, "--format", "mermaid").stdout.startswith("flowchart")


@pytest.mark.parametrize("spec", ["image: shop/app:1", "image: shop/app:1\n" + flow("process: {name: mine}")])
def test_an_app_that_needs_its_image_does_not_run_here(tmp_path, no_broker, spec):
    for command in (["run", "--input", "-"], ["worker", "--bootstrap-servers", no_broker]):
        result = millrace(*command, save(tmp_path, manifest(spec)))
        assert result.returncode == 2 and "not part of this program" in result.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--threads", "0"], "--threads"),
        (["--name", "../a"], "--name"),
        (["--memory-limit", "512"], "32Mi or more"),
        (["--listen", "8080"], "write host:port"),
        (["--advertise", "http://127.0.0.1:1"], "write host:port"),
    ],
)
def test_bad_worker_flags(tmp_path, no_broker, flags, words):
    result = millrace("worker", ORDERS, "--bootstrap-servers", no_broker, "--state-dir", tmp_path, *flags)
    assert result.returncode == 2 and words in result.stderr, result.stderr


def test_a_worker_needs_brokers(tmp_path):
    result = millrace("worker", save(tmp_path, re.sub("  kafka: .*\n", "", manifest(COPY))))
    assert result.returncode == 2 and "give --bootstrap-servers" in result.stderr


def test_a_failure_is_also_written_to_the_termination_log(tmp_path, no_broker):
    log = tmp_path / "termination-log"
    flags = ["--bootstrap-servers", no_broker, "--listen", no_broker, "--state-dir", tmp_path, "--termination-log", log]
    result = millrace("worker", ORDERS, *flags)
    assert result.returncode == 1 and no_broker in log.read_text() and log.read_text() in result.stderr


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_worker_takes_the_operators_fields_and_stops_on_a_signal(tmp_path, no_broker, stop):
    command = [MILLRACE, "worker", save(tmp_path, manifest(COPY + FOR_THE_OPERATOR)), "--bootstrap-servers", no_broker]
    log = tmp_path / "log"
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors, cwd=tmp_path) as worker:
        try:
            wait_for("the worker to listen", lambda: "serving on http://127.0.0.1:" in log.read_text())
            worker.send_signal(stop)
            assert worker.wait(timeout=120) == 0, log.read_text()
        finally:
            worker.kill()
    assert re.findall(r"warning: .*? spec\.(\w+):", log.read_text()) == []


def test_listing_snapshots_needs_no_topology(tmp_path):
    result = millrace("snapshot", "list", save(tmp_path, manifest(f"snapshots: {{url: 'file://{tmp_path}'}}")))
    assert result.returncode == 0, result.stderr
