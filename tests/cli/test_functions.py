"""The functions `hash.*`, `math.*`, `merge`, `without` and `now`."""

import hashlib
import hmac
import json
import math
import time

import pytest

from tests.cli.command import flow, manifest, millrace, output_of, save


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def evaluate(expression, value=None):
    return millrace("eval", "--value", json.dumps(value), expression)


@pytest.mark.parametrize(
    ("expression", "value", "want"),
    [
        ("hash.sha256(value)", "Straße", sha256("Straße".encode())),
        ("hash.sha256(b'\\xff')", None, sha256(b"\xff")),
        ("hash.sha256(value.id)", {"id": 42}, sha256(b"42")),
        ("hash.sha256(value.id)", {"id": 10**30}, sha256(str(10**30).encode())),
        ("hash.sha256(value.id)", {}, None),
        ("hash.hmacSha256('k', value)", "", hmac.new(b"k", b"", "sha256").hexdigest()),
        ("hash.hmacSha256(value, 'x')", "k" * 100, hmac.new(b"k" * 100, b"x", "sha256").hexdigest()),
        ("value.merge({'b': 3, 'c': null})", {"a": 1, "b": 2, "c": 0}, {"a": 1, "b": 3, "c": None}),
        ("value.merge(value.other)", {"a": 1}, {"a": 1}),
        ("value.without(['a', 'z'])", {"a": 1, "b": {"a": 2}}, {"b": {"a": 2}}),
        ("value.without(value.drop)", {"drop": ["drop", "a"], "a": 1, "b": 2}, {"b": 2}),
        ("[math.pow(2, value), math.hypot(3, 4), math.degrees(math.pi())]", 10, [1024, 5, 180]),
        ("math.atan2(1, value)", -1, pytest.approx(math.atan2(1, -1))),
    ],
)
def test_results(expression, value, want):
    assert output_of(evaluate(expression, value)) == [want]


def test_functions_of_one_number():
    names = ["exp", "log", "log2", "log10", "cbrt", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh"]
    names += ["tanh", "radians"]
    (got,) = output_of(evaluate("[" + ", ".join(f"math.{name}(value)" for name in names) + "]", 0.3))
    assert got == pytest.approx([getattr(math, name)(0.3) for name in names])


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("hash.sha256(value)", "json.encode()"),
        ("hash.sha256(1.5)", "string()"),
        ("hash.hmacSha256('', value.secret)", "not empty"),
        ("hash.hmacSha256(value.missing, value.secret)", "not empty"),
        ("hash.hmacSha256(value.secret, [1])", "string()"),
    ],
)
def test_a_hash_that_fails_shows_no_argument(expression, message):
    failed = evaluate(expression, {"secret": "hunter2"})
    assert failed.returncode == 1 and message in failed.stderr and "hunter2" not in failed.stderr


def test_now_is_the_wall_clock(tmp_path):
    before = time.time() * 1000 - 1
    path = save(tmp_path, manifest(flow("map: {timestamp: now()}", "to: {topic: out}")))
    (line,) = output_of(millrace("run", path, "--input", "-", stdin='{"value": 1}'))
    assert before <= line["timestamp"] <= time.time() * 1000


@pytest.mark.parametrize("step", ["groupBy: int(now())", "set: {at: now()}", "filter: value.until > int(now())"])
def test_now_is_refused_on_a_table(tmp_path, step):
    refused = millrace("validate", save(tmp_path, manifest(flow(step, source="table: {topic: in}"))))
    assert refused.returncode == 2 and "toStream" in refused.stderr
