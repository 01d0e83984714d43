"""The step `call` on workers, against services that the tests start."""

import base64
import random
import re
import ssl
import threading
import time
from collections import defaultdict

import pytest

from tests.cli.command import millrace
from tests.harness.certificates import issue_certificate
from tests.harness.kafka import Row
from tests.harness.web import Response, WebServer, json_response, server_tls

ENRICH = """
- name: f
  stream: {topic: $in}
  steps:
    - call:
        {url: "{params.service}/n/{key}/{value.n}", value: "[value.n, response.twice]", concurrency: 16, timeout: 2s}
    - to: {topic: $out}
"""
T0 = 1_700_000_000_000


class Service(WebServer):
    """Doubles the number that ends the path, after a random wait, unless `trouble` has another answer."""

    def __init__(self, tls=None):
        super().__init__(tls=tls)
        self.trouble = lambda request: None
        self.random = random.Random(1)

    def answer(self, request):
        time.sleep(self.random.uniform(0, 0.01))
        return self.trouble(request) or json_response(200, {"twice": 2 * int(request.target.rpartition("/")[2])})


@pytest.fixture
def service():
    with Service() as service:
        yield service


def numbers(start, end):
    return [Row(f"k{n % 40}", {"n": n}, T0 + 100 * n) for n in range(start, end)]


def wait_for_results(app, count, topic="out"):
    with app.reader(topic) as reader:
        return reader.until(f"{count} records", lambda records: len(records) >= count)


def assert_each_once_and_in_order(records, count):
    assert sorted(record.value for record in records) == [[n, 2 * n] for n in range(count)]
    by_partition = defaultdict(list)
    for record in records:
        by_partition[record.partition].append(record.value[0])
    assert all(each == sorted(each) for each in by_partition.values())


def outages(worker):
    return [call["outage"] for task in worker.tasks().values() for call in task.get("calls", []) if "outage" in call]


def test_nothing_is_lost_or_repeated_through_an_outage_and_kills(app, service):
    app.create_topics(3, "in", "out", "other", "copied")
    copy = "- {name: g, stream: {topic: $other}, steps: [{to: {topic: $copied}}]}"
    app.define(ENRICH + copy, params={"service": service.url})
    service.trouble = lambda request: Response(503, b"") if service.random.random() < 0.02 else None
    app.produce("in", numbers(0, 600))
    worker = app.start()
    wait_for_results(app, 600)
    asked = defaultdict(list)
    for request in service.requests:
        _, _, key, n = request.target.split("/")
        asked[key].append(int(n))
    assert all(each == sorted(each) for each in asked.values())

    service.trouble = lambda request: Response(401, b"")
    app.produce("in", numbers(600, 2000))
    assert "answers with status 401" in app.wait_for("the outage to show", lambda: outages(worker))[0]
    assert worker.metric("millrace_call_outage") and worker.metric("millrace_call_failures_total")
    assert 0 < worker.metric("millrace_call_waiting_records") <= 3 * 64
    assert "its records wait" in worker.log()
    assert worker.get("/readyz")[0] == 200
    app.produce("other", [("a", 1)])
    wait_for_results(app, 1, "copied")
    assert sum(app.committed("in").values()) > 600  # So the records that wait are in the changelog alone.

    worker.kill()
    worker.wipe_disk()
    service.trouble = lambda request: None
    worker = app.start()
    wait_for_results(app, 900)
    worker.kill()
    worker = app.start()
    wait_for_results(app, 2000)
    app.wait_for("nothing to wait", lambda: worker.status().get("lag") == 0)
    assert_each_once_and_in_order(app.read("out"), 2000)


def test_joins_and_windows_after_it_wait_for_its_slowest_record(app, service):
    app.create_topics(2, "in", "prices", "joined", "counts")
    app.define(
        """
        - {name: prices, table: {topic: $prices}}
        - name: f
          stream: {topic: $in}
          steps:
            - call: {url: "{params.service}/{value.n}", value: "value.n"}
            - join: {with: prices, value: "[left, right]"}
            - to: {topic: $joined}
            - groupBy: "'all'"
            - window: {tumbling: 10s}
            - count: {}
            - suppress: {untilWindowCloses: {}}
            - to: {topic: $counts}
        """,
        params={"service": service.url},
    )
    go_on = threading.Event()
    service.trouble = lambda request: None if request.target != "/5" or go_on.is_set() else Response(503, b"")
    app.produce("prices", [Row(row.key, row.value["n"], row.timestamp) for row in numbers(0, 401)])
    app.produce("in", numbers(0, 401))
    worker = app.start()
    assert "partition" in app.wait_for("the outage to show", lambda: outages(worker))[0]
    go_on.set()
    assert [record.value for record in wait_for_results(app, 4, "counts")] == [100] * 4
    assert sorted(record.value for record in wait_for_results(app, 401, "joined")) == [[n, n] for n in range(401)]


def test_what_is_sent_and_what_becomes_of_each_answer(app, tmp_path):
    secrets = tmp_path / "secrets"
    (secrets / "users").mkdir(parents=True)
    (secrets / "users/token").write_text("t0ps3cret-token\n")
    issue_certificate(secrets / "users", "ca")
    issue_certificate(secrets / "users", "tls", authority=secrets / "users")
    tls = server_tls(*issue_certificate(tmp_path, "server", address="127.0.0.1", authority=secrets / "users"))
    tls.load_verify_locations(secrets / "users/ca.crt")
    tls.verify_mode = ssl.CERT_REQUIRED
    app.create_topics(1, "in", "out", "dead")
    with Service(tls) as service, Service() as elsewhere:
        answers = {
            "text": Response(200, b"plain", {"Content-Type": "text/plain"}),
            "untyped": Response(200, b' {"a": 1}\n'),
            "empty": Response(204, b""),
            "moved": Response(307, b"", {"Location": f"{elsewhere.url}/1"}),
            "huge": Response(200, b"x" * (2 << 20)),
            "broken": Response(200, b"{", {"Content-Type": "application/json"}),
            "refused": Response(400, b"bad token t0ps3cret-token, or key s4lty-s4lty"),
            "poison": Response(500, b""),
        }
        service.trouble = lambda request: answers[request.target[1:]]
        app.define(
            """
            - name: f
              stream: {topic: $in}
              steps:
                - mapValues: value.path
                - call:
                    url: "{params.service}/{value}"
                    body: "{'for': value}"
                    headers: {X-Key: params.key, X-None: "null"}
                    secretName: users
                    cache: 1h
                    value: "[response]"
                - to: {topic: $out}
            """,
            params={"service": service.url, "key": {"secretName": "keys", "key": "k"}},
            onError={"action": "deadLetter", "topic": app.topic("dead")},
        )
        app.produce("in", [(path, {"path": path}) for path in [*answers, "text"]])
        proxies = dict.fromkeys(("https_proxy", "HTTPS_PROXY", "all_proxy"), elsewhere.url)
        env = proxies | {"no_proxy": "", "NO_PROXY": "", "MILLRACE_PARAM_key": "s4lty-s4lty"}
        worker = app.start("a", "--secrets-dir", str(secrets), env=env)
        assert "offset 7" in app.wait_for("the outage to show", lambda: outages(worker))[0]
        skipped = millrace("skip", app.topic("in"), 0, 7, "--app", app.manifest)
        assert skipped.returncode == 0, skipped.stderr
        assert [record.value for record in wait_for_results(app, 4)] == [["plain"], [{"a": 1}], [None], ["plain"]]

    letters = app.read("dead")
    assert [letter.value["path"] for letter in letters] == ["moved", "huge", "broken", "refused", "poison"]
    assert [letter.headers["error.offset"] for letter in letters] == ["3", "4", "5", "6", "7"]
    assert "bad token ***, or key ***" in letters[3].headers["error.message"]
    (request,) = [request for request in service.requests if request.target == "/text"]
    assert (request.method, request.body) == ("POST", b'{"for":"text"}')
    assert [request.headers[name] for name in ("Authorization", "X-Key", "X-None", "Content-Type")] == [
        "Bearer t0ps3cret-token",
        "s4lty-s4lty",
        None,
        "application/json",
    ]
    assert elsewhere.requests == []
    shown = worker.log() + worker.get("/v1/status")[1] + worker.get("/metrics")[1]
    for topic in app.kafka.topics():
        if topic.startswith(app.id):
            shown += repr(app.kafka.read(topic))
    assert "t0ps3cret" not in shown and "s4lty" not in shown


def test_a_record_behind_a_repartition_is_named_and_can_be_skipped(app, service):
    app.create_topics(1, "in", "out")
    app.define(ENRICH.replace("    - call:", "    - repartition: {}\n    - call:"), params={"service": service.url})
    service.trouble = lambda request: Response(500, b"") if request.target.endswith("/1") else None
    app.produce("in", numbers(0, 3))
    worker = app.start()
    outage = app.wait_for("the outage to show", lambda: outages(worker))[0]
    assert outage.endswith(f"topic {app.topic('in')}, partition 0, offset 1")
    assert millrace("skip", app.topic("in"), 0, 1, "--app", app.manifest).returncode == 0
    assert [record.value for record in wait_for_results(app, 2)] == [[0, 0], [2, 4]]


@pytest.mark.parametrize("by_pattern", [False, pytest.param(True, marks=pytest.mark.soak)])
def test_an_edit_that_drops_its_store_loses_no_record_that_waits(app, service, by_pattern):
    app.create_topics(2, "in", "out")
    source = f"topicPattern: '{re.escape(app.id)}[.]in', repartition: false" if by_pattern else "topic: $in"
    topology = ENRICH.replace("topic: $in", source)
    app.define(topology, params={"service": service.url})
    service.trouble = lambda request: Response(503, b"")
    app.produce("in", numbers(0, 20))
    worker = app.start()
    app.wait_until_consumed("in")
    assert worker.stop() == 0

    app.define(
        f"[{{name: f, stream: {{{source}}}, steps: [{{to: {{topic: $out}}}}]}}]", params={"service": service.url}
    )
    assert "was stopped with work in hand" in app.start().failure()

    service.trouble = lambda request: None
    app.define(topology.replace("name: f", "name: renamed"), params={"service": service.url})
    app.produce("in", numbers(20, 30))
    app.start()
    assert_each_once_and_in_order(wait_for_results(app, 30), 30)


@pytest.mark.soak
def test_a_record_that_stopped_the_app_becomes_a_dead_letter_after_a_change(app, service, tmp_path):
    app.create_topics(1, "in", "out", "dead")
    (tmp_path / "login").mkdir()
    (tmp_path / "login/username").write_text("shop")
    (tmp_path / "login/password").write_text("open sesame")
    topology = ENRICH.replace("concurrency", "secretName: login, concurrency")
    app.define(topology, params={"service": service.url})
    service.trouble = lambda request: Response(503, b"")
    # The last takes more than one changelog record, since it is kept beside its input.
    app.produce("in", [*numbers(0, 2), Row("k", {"n": 2, "padding": "x" * 700_000})])
    worker = app.start("a", "--secrets-dir", str(tmp_path))
    app.wait_until_consumed("in")
    service.trouble = lambda request: Response(422, b"") if request.target.endswith("/1") else None
    assert f"topic {app.topic('in')}, partition 0, offset 1" in worker.failure()
    app.define(topology, params={"service": service.url}, onError={"action": "deadLetter", "topic": app.topic("dead")})
    app.start("b", "--secrets-dir", str(tmp_path))
    assert [record.value for record in wait_for_results(app, 2)] == [[0, 0], [2, 4]]
    assert [letter.value for letter in app.read("dead")] == [{"n": 1}]
    assert service.requests[0].headers["Authorization"] == "Basic " + base64.b64encode(b"shop:open sesame").decode()


@pytest.mark.soak
def test_tasks_move_while_the_service_hangs_for_longer_than_a_transaction_may_last(app, service):
    app.create_topics(24, "in", "out")
    app.define(ENRICH, params={"service": service.url})
    go_on = threading.Event()
    service.trouble = lambda request: go_on.wait(60) and None
    app.produce("in", numbers(0, 3000))
    first = app.start("a")
    assert "none within 2s" in app.wait_for("the outage to show", lambda: outages(first))[0]
    began = time.monotonic()
    second = app.start("b")
    app.wait_until_running(first, second)
    app.wait_for("a transaction's time-out to pass", lambda: time.monotonic() - began > 12)
    assert first.metric("millrace_rejoins_total") == 0
    assert first.stop() == 0
    go_on.set()
    wait_for_results(app, 3000)
    assert_each_once_and_in_order(app.read("out"), 3000)


@pytest.mark.soak
def test_large_answers_behind_a_slow_one_stay_within_the_memory(app, service):
    app.create_topics(1, "in", "out")
    app.define(
        """[{name: f, stream: {topic: $in}, steps: [
            {call: {url: "{params.service}/{value.n}", value: size(response)}}, {to: {topic: $out}}]}]""",
        params={"service": service.url},
    )
    go_on = threading.Event()
    large = Response(200, b"x" * 1_000_000)
    service.trouble = lambda request: large if request.target != "/0" or go_on.is_set() else Response(503, b"")
    worker = app.start("a", "--memory-limit", "256Mi")
    app.wait_until_running(worker)
    before = worker.rss_mib()
    app.produce("in", [(None, {"n": n}) for n in range(200)])
    app.wait_for("the outage to show", lambda: outages(worker))
    go_on.set()
    assert {record.value for record in wait_for_results(app, 200)} == {1_000_000}
    assert worker.peak_rss_mib() - before < 64
