"""The step `call` with no broker: its manifest, its canned answers, and what becomes of each answer."""

import json
import os
import subprocess

import pytest

from tests.cli.command import flow, manifest, millrace, output_of, save, to_lines
from tests.harness.paths import MILLRACE

DEAD_LETTERS = "onError: {action: deadLetter, topic: dead}\n"
USER = 'call: {url: "https://users.test/v1/{value.user}", value: "value.merge({\'name\': response.name})"}'


def run(folder, spec, answers, records, *flags):
    (folder / "answers.jsonl").write_text(to_lines(answers))
    app = save(folder, manifest(spec))
    return millrace("run", app, "--input", "-", "--answers", folder / "answers.jsonl", *flags, stdin=to_lines(records))


def orders(*users):
    return [{"key": "k", "value": {"user": user}, "timestamp": 1000 + n} for n, user in enumerate(users)]


def test_records_keep_their_key_time_headers_and_origin(tmp_path):
    answers = [
        {"url": "/v1/1", "response": {"name": "Ada"}},
        {"url": "https://users.test/v1/a%2F..%20%3F%23%C3%A9", "response": {"name": "Odd"}},
        {"response": {"name": "Any"}},
    ]
    records = [record | {"headers": {"trace": "t"}} for record in orders(1, "a/.. ?#é", 2)]
    results = output_of(run(tmp_path, flow(USER, "set: {at: offset}", "to: {topic: out}"), answers, records))
    assert [(each["value"]["name"], each["value"]["at"], each["timestamp"]) for each in results] == [
        ("Ada", 0, 1000),
        ("Odd", 1, 1001),
        ("Any", 2, 1002),
    ]
    assert all(each["key"] == "k" and each["headers"] == {"trace": "t"} for each in results)


def test_a_body_is_posted_and_the_response_is_the_value(tmp_path):
    spec = "params: {base: 'https://score.test/v2/'}\n" + flow(
        "call: {url: \"{params.base}/score?q={ {'a': '}'}.a }\", body: \"{'u': value.user}\"}", "to: {topic: out}"
    )
    url = "https://score.test/v2/score?q=%7D"
    answers = [{"url": url, "method": "POST", "body": {"u": user}, "response": [user]} for user in (1, 2)]
    assert [each["value"] for each in output_of(run(tmp_path, spec, answers, orders(2, 1)))] == [[2], [1]]


def test_404_is_a_null_response_and_never_a_delete(tmp_path):
    kept = flow('call: {url: "http://u.test/{key}", value: "[response]"}', "to: {topic: out}")
    assert output_of(run(tmp_path, kept, [{"status": 404, "response": "no"}], orders(1)))[0]["value"] == [None]
    for step in (USER, 'call: {url: "http://u.test/{key}"}', 'call: {url: "http://u.test/", body: key, value: key}'):
        result = run(tmp_path, flow(step, "to: {topic: out}"), [{"status": 404}], orders(1))
        assert result.returncode == 1
        assert "topic in, partition 0, offset 0" in result.stderr and "status 404" in result.stderr


@pytest.mark.parametrize(
    ("user", "answer", "message"),
    [
        (1, {"status": 422, "response": "no such plan"}, "no such plan"),
        (1, {"status": 302}, "redirects are not followed"),
        (1, {"response": "x" * (1 << 20)}, "more than 1 MiB"),
        (1, {"response": {"name": 0}}, "division by zero"),
        (None, {}, "{value.user} is null"),
        *[(user, {}, "segment 2 of the URL's path") for user in ("", ".", "..", "../a", "a\\..", "..;/a")],
        ("x" * 9000, {}, "longer than 8 KiB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_input_record_goes_to_on_error(tmp_path, user, answer, message):
    spec = DEAD_LETTERS + flow(
        "flatMapValues: \"[value.user, value.user].map(u, {'user': u})\"",
        USER,
        "mapValues: 1 / value.name",
        "to: {topic: out}",
    )
    record = {"key": "k", "value": {"user": user, "only": "in the input"}, "headers": {"trace": "t"}}
    (letter,) = output_of(run(tmp_path, spec, [answer], [record]))
    assert (letter["topic"], letter["value"]) == ("dead", record["value"])
    assert letter["headers"].items() >= {"trace": "t", "error.topic": "in", "error.offset": "0"}.items()
    assert message in letter["headers"]["error.message"]


def test_a_header_cannot_be_injected(tmp_path):
    spec = flow('call: {url: "http://u.test/", headers: {X-User: value.user}}', "to: {topic: out}")
    result = run(tmp_path, spec, [{"response": 1}], orders("fine", None, "a\r\nX-Admin: yes"))
    assert result.returncode == 1
    assert len(result.stdout.splitlines()) == 2 and "X-User would have a line break" in result.stderr


def test_a_delete_passes_in_its_turn(tmp_path):
    records = [*orders(1), {"key": "k", "value": None}, *orders(1)]
    results = output_of(run(tmp_path, flow(USER, "to: {topic: out}"), [{"response": {"name": "Ada"}}], records))
    assert [each["value"] is None for each in results] == [False, True, False]


def test_many_records_from_one_wait_in_the_store_across_restarts(tmp_path):
    spec = flow(
        "flatMapValues: value.user",
        'call: {url: "http://u.test/{value % 3}", value: value + response}',
        "to: {topic: out}",
    )
    answers = [{"url": f"/{n}", "response": 1000 * n} for n in range(3)]
    expected = [n + 1000 * (n % 3) for n in range(50)] * 4
    for seed in range(8):
        result = run(tmp_path, spec, answers, orders(*[list(range(50))] * 4), "--commit-seed", seed, "--restarts")
        assert [each["value"] for each in output_of(result)] == expected


def test_the_records_from_a_large_input_share_it_for_their_dead_letter(tmp_path):
    call = 'call: {url: "http://u.test/{value}", value: value}'
    spec = DEAD_LETTERS + flow("flatMapValues: value.items", call, f"{{name: again, {call}}}", "to: {topic: out}")
    values = [{"items": list(range(n, n + 30)), "padding": str(n) * 5000} for n in (0, 30, 60)]
    answers = [{"url": "/29", "status": 422}, {"url": "/75", "status": 422}, {}]
    for seed in range(8):
        lines = output_of(
            run(tmp_path, spec, answers, [{"value": value} for value in values], "--commit-seed", seed, "--restarts")
        )
        assert [each["value"] for each in lines if each["topic"] == "out"] == sorted(set(range(90)) - {29, 75})
        assert [each["value"] for each in lines if each["topic"] == "dead"] == [values[0], values[2]]


def test_memory_does_not_grow_with_the_square_of_an_input(tmp_path):
    app = save(tmp_path, manifest(flow("flatMapValues: value.items", 'call: {url: "http://u.test/"}')))
    (tmp_path / "answers").write_text("{}")
    (tmp_path / "input").write_text(to_lines([{"value": {"items": [1] * 1500, "padding": "x" * 500_000}}]))
    with subprocess.Popen([MILLRACE, "run", app, "--input", "input", "--answers", "answers"], cwd=tmp_path) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0 and usage.ru_maxrss < 600 << 10  # In KiB. A copy for each record takes over 700 MiB.


def test_final_results_pass_a_call_before_a_later_window_closes(tmp_path):
    spec = flow(
        "window: {tumbling: 1s}",
        "count: {store: one}",
        "suppress: {untilWindowCloses: {}}",
        "toStream: {}",
        'call: {url: "http://u.test/", value: value * response}',
        "groupBy: \"'all'\"",
        "window: {tumbling: 1m}",
        "aggregate: {store: two, fields: {n: {sum: value}}}",
        "to: {topic: out}",
    )
    results = output_of(run(tmp_path, spec, [{"response": 10}], orders(1, 2, 3), "--drain"))
    assert results[-1]["value"] == {"n": 30}


def test_run_makes_no_request_and_says_what_it_lacks(tmp_path):
    app = save(tmp_path, manifest(DEAD_LETTERS + flow(USER, "to: {topic: out}")))
    result = millrace("run", app, "--input", "-", stdin=to_lines(orders(7)))
    assert result.returncode == 1
    assert "GET https://users.test/v1/7 has no canned answer; give --answers FILE" in result.stderr
    assert "waits and asks again" in run(tmp_path, flow(USER), [{"status": 503}], orders(7)).stderr
    result = run(tmp_path, flow(USER), [{}, {"respons": 1}], orders(7))
    assert result.returncode == 2
    assert "answers.jsonl:2" in result.stderr and 'did you mean "response"' in result.stderr


def test_a_test_case_has_answers_and_params(tmp_path):
    spec = "params: {salt: {secretName: s, key: k}}\n" + flow(
        'call: {url: "http://u.test/{params.salt}"}', "to: {topic: out}"
    )
    save(tmp_path, manifest(spec))
    (tmp_path / "test.yaml").write_text("params: {salt: pepper}\n")
    (tmp_path / "answers.jsonl").write_text(json.dumps({"url": "/pepper", "response": 5}))
    (tmp_path / "input.jsonl").write_text(to_lines(orders(1)))
    (tmp_path / "expected.jsonl").write_text(json.dumps({"topic": "out", "key": "k", "value": 5, "timestamp": 1000}))
    result = millrace("test", tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr


def test_describe_shows_a_topic_after_it_only_where_time_matters(tmp_path):
    plain = millrace("describe", save(tmp_path, manifest(flow(USER, "count: {}")))).stdout
    assert "GET https://users.test/v1/{}" in plain and "url: value.user" in plain and "answered" not in plain
    timed = millrace("describe", save(tmp_path, manifest(flow(USER, "window: {tumbling: 1m}", "count: {}")))).stdout
    assert "main-call-answered-repartition, because" in timed and timed.count("Sub-topology") == 1


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ("method: GET", "call.url"),
        ('url: "file:///a"', "call.url: is no HTTP URL"),
        ('url: "http://{value.host}/a"', "lets an expression choose the server"),
        ('url: "http://a.test{value.rest}"', "lets an expression choose the server"),
        ('url: "{params.secret}/a"', "lets an expression choose the server"),
        ('url: "http://me:pw@a.test/"', "has a user name or password"),
        ('url: "http://a.test:99999/"', "no valid host and port"),
        ('url: "http://a.test/a/%2E./b"', "has . or .. in its path"),
        ('url: "http://a.test/a b"', "percent-encode it"),
        ('url: "http://a.test/%{key}"', "percent-encode it"),
        ('url: "http://a.test/#{key}"', "percent-encode it"),
        ('url: "http://a.test/{key"', "nothing closes"),
        ('url: "http://a.test/{valu}"', "did you mean `value`"),
        ('url: "http://a.test/{response}"', "unknown variable `response`"),
        ('url: "http://a.test/", method: GET, body: value', "cannot go with GET"),
        ('url: "http://a.test/", headers: {host: key}', "is a header that the worker decides"),
        ('url: "http://a.test/", headers: {"a: b": key}', "is not the name of a header"),
        ('url: "http://a.test/", concurrency: 0', "call.concurrency"),
        ('url: "http://a.test/", timeout: 1h', "call.timeout"),
    ],
)
def test_mistakes_are_found_by_validate(tmp_path, arguments, problem):
    spec = "params: {secret: {secretName: s, key: k}}\n" + flow(f"call: {{{arguments}}}")
    result = millrace("validate", save(tmp_path, manifest(spec)))
    assert result.returncode == 2
    assert problem in result.stderr and "pw" not in result.stderr.replace(str(tmp_path), "")
