"""spec.params in expressions, how commands are given them, and where a secret one must not show."""

import json

import pytest

from tests.cli.command import flow, manifest, millrace, output_of, save, to_lines

SECRET = "hunter2-Qx/7 and a good deal more, so that a message which quotes it has to cut it short somewhere"
PARAMS = """params:
  region: eu
  zip: "01234"
  limit: {value: 10}
  tiers: {gold: [1, 2]}
  salt: {secretName: keys, key: salt}
"""


def run(folder, steps, *flags, spec="", values=({"n": 12},)):
    app = save(folder, manifest(PARAMS + spec + flow(*steps, "to: {topic: out}")))
    return millrace("run", app, "--input", "-", *flags, stdin=to_lines({"key": "a", "value": v} for v in values))


def test_params_keep_their_types_and_flags_replace_them(tmp_path):
    steps = [
        "filter: value.n > params.limit",
        'mapValues: "[params.region, params.zip, params.limit * 1.5, params.tiers.gold[1], has(params.other)]"',
    ]
    assert output_of(run(tmp_path, steps, "--param", "salt=x"))[0]["value"] == ["eu", "01234", 15, 2, False]
    flags = ["--param", "salt=x", "--param", "zip=99", "--param", "limit=2", "--param", 'tiers={"gold": [7, 8]}']
    assert output_of(run(tmp_path, steps, *flags))[0]["value"] == ["eu", "99", 3, 8, False]
    assert output_of(run(tmp_path, steps, "--param", "salt=x", "--param", "limit=12")) == []


def test_every_kind_of_expression_sees_them(tmp_path):
    spec = flow(
        "groupBy: params.region",
        'aggregate: {init: params.limit, add: "acc + params.limit"}',
        "to: {topic: out}",
        source='stream: {topic: in, timestamp: "value.n + params.limit"}',
    )
    app = save(tmp_path, manifest(PARAMS + spec))
    (record,) = output_of(millrace("run", "--param", "salt=x", app, "--input", "-", stdin='{"value": {"n": 5}}'))
    assert (record["key"], record["value"], record["timestamp"]) == ("eu", 20, 15)


def test_a_secret_comes_from_a_flag_the_environment_or_a_folder(tmp_path, monkeypatch):
    steps = ["mapValues: hash.hmacSha256(params.salt, 'x')"]
    missing = run(tmp_path, steps)
    assert missing.returncode == 2
    assert "MILLRACE_PARAM_salt" in missing.stderr and "DIR/keys/salt" in missing.stderr
    assert millrace("validate", tmp_path / "app.yaml").returncode == 0
    expected = json.loads(millrace("eval", "--param", "k=pepper", "hash.hmacSha256(params.k, 'x')").stdout)
    (tmp_path / "keys").mkdir()
    (tmp_path / "keys/salt").write_text("pepper\n")
    assert output_of(run(tmp_path, steps, "--secrets-dir", tmp_path))[0]["value"] == expected
    assert output_of(run(tmp_path, steps, "--param", "salt=pepper"))[0]["value"] == expected
    monkeypatch.setenv("MILLRACE_PARAM_salt", "pepper")
    assert output_of(run(tmp_path, steps))[0]["value"] == expected


@pytest.mark.parametrize(
    "steps",
    [
        ["peek: params.salt"],
        ["peek: \"{'s': [params.salt]}\""],
        ["mapValues: int(params.salt)"],
        ["mapValues: int(params.salt.upperAscii())"],
        ["filter: params.salt.substring(3)"],
        ["set: {s: params.salt}", "peek: value", "mapValues: int(value.s)"],
        ["map: {timestamp: params.salt}"],
        ['call: {url: "http://a.test/{params.salt}"}'],
    ],
)
@pytest.mark.parametrize("spec", ["", "onError: {action: deadLetter, topic: dead}\n"])
def test_a_secret_reaches_no_log_message_or_dead_letter(tmp_path, steps, spec):
    result = run(tmp_path, steps, "--param", f"salt={SECRET}", spec=spec)
    assert result.stderr and result.returncode != 2, result.stderr
    shown = result.stdout + result.stderr + millrace("describe", tmp_path / "app.yaml").stdout
    assert "ter2" not in shown.lower()


def test_a_failure_beside_a_secret_still_says_why(tmp_path):
    result = run(
        tmp_path, ["mapValues: params.salt + string(int(value.n))"], "--param", "salt=k3y", values=[{"n": "x"}]
    )
    assert result.returncode == 1
    assert '"x"' in result.stderr


@pytest.mark.parametrize(
    ("spec", "problem"),
    [
        (PARAMS + flow("filter: value.n > params.limt"), "there is no param `limt`; did you mean `limit`?"),
        (flow("filter: value.n > params.limit"), "add it to spec.params"),
        (PARAMS + flow("mapValues: params"), "write params.NAME"),
        ("params: {a-b: 1}\n" + flow("peek: key"), "spec.params.a-b: is not a name"),
        ("params: {a: null}\n" + flow("peek: key"), "has no value"),
        ("params: {a: {secretName: s}}\n" + flow("peek: key"), "spec.params.a.key"),
        ("params: {a: {secretName: ../s, key: k}}\n" + flow("peek: key"), "spec.params.a.secretName"),
        ("params: {a: {secretName: s, key: ../k}}\n" + flow("peek: key"), "spec.params.a.key"),
        ("params: {a: {secretKeyRef: {name: s, key: k}}}\n" + flow("peek: key"), "write {secretName"),
    ],
)
def test_mistakes_are_found_by_validate(tmp_path, spec, problem):
    result = millrace("validate", save(tmp_path, manifest(spec)))
    assert result.returncode == 2
    assert problem in result.stderr


@pytest.mark.parametrize(
    ("flag", "problem"), [("limt=1", 'did you mean "limit"'), ("limit=ten", "is not JSON"), ("limit", "NAME=VALUE")]
)
def test_a_bad_flag_is_refused(tmp_path, flag, problem):
    result = millrace("validate", save(tmp_path, manifest(PARAMS + flow("peek: key"))), "--param", flag)
    assert result.returncode == 2
    assert problem in result.stderr
